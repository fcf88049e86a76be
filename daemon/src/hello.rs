//! What the daemon says about itself, and which additions to the protocol it offers.

use pi_env_protocol::reply::Hello;
use pi_env_protocol::{PROTOCOL_VERSION, feature};

use crate::{VERSION, sys};

/// Our additions. One that is off is as unknown as it is to Pi's daemon.
#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    pub confine: bool,
    pub prefetch: bool,
    pub credit: bool,
    pub save: bool,
    pub order: bool,
    pub pacing: bool,
    pub tools: bool,
    pub hang_up: bool,
}

impl Features {
    /// All of them, or those in the comma-separated `PI_ENV_FEATURES`.
    pub fn from_environment() -> Self {
        let listed = std::env::var("PI_ENV_FEATURES").ok();
        let on = |name| listed.as_ref().is_none_or(|listed| listed.split(',').any(|item| item.trim() == name));
        Self {
            confine: on(feature::CONFINE),
            prefetch: on(feature::PREFETCH),
            credit: on(feature::CREDIT),
            save: on(feature::SAVE),
            order: on(feature::ORDER),
            pacing: on(feature::PACING),
            tools: on(feature::TOOLS),
            hang_up: sys::HAS_HANG_UP && on(feature::HANG_UP),
        }
    }
}

pub fn hello(features: Features) -> Hello {
    let offered = [
        (feature::LIST_FILES, true),
        (feature::PROCESS, true),
        (feature::PREFETCH, features.prefetch),
        (feature::CREDIT, features.credit),
        (feature::SAVE, features.save),
        (feature::ORDER, features.order),
        (feature::PACING, features.pacing),
        (feature::TOOLS, features.tools),
        (feature::HANG_UP, features.hang_up),
        (feature::CONFINE, features.confine && sys::confinement::is_available()),
    ];
    Hello {
        protocol: PROTOCOL_VERSION,
        version: VERSION.into(),
        pid: std::process::id(),
        os: sys::OS.into(),
        arch: std::env::consts::ARCH.into(),
        home: sys::home(),
        tmpdir: sys::tmpdir(),
        separator: std::path::MAIN_SEPARATOR_STR.into(),
        cwd: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
        drive_cwds: sys::drive_cwds(),
        root: sys::confinement::current().map(|confinement| confinement.root.to_string_lossy().into_owned()),
        features: offered.into_iter().filter(|(_, on)| *on).map(|(name, _)| name.into()).collect(),
    }
}
