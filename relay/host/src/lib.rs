//! Starts pi-env daemons, as children of this process or on any host that the system's `ssh` reaches.
//!
//! A [`Target`] says where a daemon runs. [`Hosts`] holds what targets share, above all the trusted host keys and
//! the ssh logins, and [`Hosts::launch`] turns a target into a running [`Daemon`]. Every failure is a [`Diagnosis`]
//! with a stable [`Code`]. `docs/hosts.md` describes the whole path. This crate runs on Unix; the hosts may be anything.
//!
//! This crate and the relay both start their tasks through [`tasks`].

mod backoff;
mod confinement;
mod daemon;
mod deploy;
mod diagnosis;
mod dialogue;
mod enrolled;
mod keys;
mod launch;
mod logins;
mod logout;
mod platform;
mod process;
mod ssh;
pub mod state;
mod stderr;
mod sys;
mod target;
pub mod tasks;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use daemon::Daemon;
pub use diagnosis::{Code, Diagnosis, Step};
pub use enrolled::{AddressRules, Machine, generate_key};
pub use keys::{HostKeyScan, Standing, parse_fingerprint};
pub use logins::DEFAULT_KEEP_LOGIN;
pub use pi_env_protocol::confinement::Root;
pub use process::Process;
pub use target::{Target, TargetSettings, config_path};

/// What a launch reports while it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// ssh is connecting and logging in.
    Login,
    /// The daemon is being uploaded.
    Upload {
        /// The bytes that have arrived on the host.
        sent: u64,
        /// The daemon's size.
        total: u64,
    },
    /// The daemon is verified and is being started.
    Starting,
    /// A line from ssh or from the host's start-up files.
    Log(String),
    /// Advice about the host, which blocks nothing.
    Warning(String),
    /// A line of the daemon's stderr. These go on for as long as it runs.
    Stderr(String),
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Login => f.write_str("logging in"),
            Self::Upload { sent, total } => {
                write!(f, "uploading the daemon: {} of {} KiB", sent.div_ceil(1024), total.div_ceil(1024))
            }
            Self::Starting => f.write_str("starting the daemon"),
            Self::Warning(text) => write!(f, "warning: {text}"),
            Self::Log(line) | Self::Stderr(line) => f.write_str(line),
        }
    }
}

type Report = Arc<dyn Fn(Progress) + Send + Sync>;

/// The way to all targets. Clones share one set of caches.
#[derive(Clone, Debug)]
pub struct Hosts(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    state_dir: PathBuf,
    pins: tokio::sync::OnceCell<ssh::Pins>,
    hashes: deploy::Hashes,
    /// The script that last worked for each target. On Windows, trying `sh` first would waste a login.
    scripts: Mutex<HashMap<String, deploy::Script>>,
    /// The targets whose weak key exchange has been reported.
    warned: Mutex<HashSet<String>>,
    logins: logins::Logins,
    backoff: backoff::Backoff,
}

impl Hosts {
    /// Keeps host keys in `state_dir/known_hosts` and generated ssh configs in `state_dir/ssh`. Does no I/O.
    pub fn new(state_dir: &Path) -> Self {
        Self(Arc::new(Shared {
            state_dir: std::path::absolute(state_dir).unwrap_or_else(|_| state_dir.to_owned()),
            pins: Default::default(),
            hashes: Default::default(),
            scripts: Default::default(),
            warned: Default::default(),
            logins: Default::default(),
            backoff: Default::default(),
        }))
    }

    /// The only file whose host keys are trusted for this target.
    fn known_hosts_of(&self, settings: &target::SshTarget) -> PathBuf {
        settings.enrolment.as_ref().map_or(&self.0.state_dir, |enrolment| &enrolment.folder).join("known_hosts")
    }

    /// Drops what is remembered of the target `name`. Its idle logins end, and each other one with its last session.
    pub fn forget_target(&self, name: &str) {
        lock(&self.0.scripts).remove(name);
        lock(&self.0.warned).remove(name);
        self.0.backoff.forget_target(name);
        self.0.logins.retire_target(name);
    }
}

/// Locks state that is valid after every single change, so that a panic elsewhere cannot have broken it.
fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Runs file system work off the async threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tasks::run_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(_) => std::future::pending().await,
    }
}
