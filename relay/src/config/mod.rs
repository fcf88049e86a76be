//! The relay's settings. [`Config::load`] reads the TOML file and every file that it names, so a [`Config`] works.
//!
//! `file` has the keys as they are written, `values` their spellings, and `source` turns a fault into a
//! [`ConfigError`] with file, line and key. `docs/config.md` is the reference.

mod file;
mod source;
mod values;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hyper::header::{HeaderName, HeaderValue};
use pi_env_host::Target;
use tokio_rustls::TlsAcceptor;

pub use self::file::{Enrolment, Limits, LogFormat, Telemetry};
pub use self::source::{ConfigError, read_pem};
pub use self::values::{WebAddress, parse_duration};
use self::{file::File, source::Source};
use crate::auth::{Provider, PublicKey};
use crate::http::tls;
use crate::preview::PreviewUrl;
use crate::state::StateDir;
use crate::targets::{self, Name, Store};

const CONFIG_VERSION: u32 = 1;

/// Settings that have passed every check. A reload replaces the whole value.
pub struct Config {
    pub listen: SocketAddr,
    pub state_dir: PathBuf,
    pub public_url: Option<WebAddress>,
    pub preview_url: Option<PreviewUrl>,
    pub origins: Vec<WebAddress>,
    pub grace: Duration,
    pub drain: Duration,
    pub keep_login: Duration,
    pub ide: bool,
    pub log_format: LogFormat,
    pub tls: Option<TlsAcceptor>,
    pub audience: String,
    pub public_keys: Vec<PublicKey>,
    pub provider: Option<Provider>,
    pub enrolment: Option<Enrolment>,
    pub limits: Limits,
    pub telemetry: Telemetry,
    pub targets: BTreeMap<String, Target>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let source = Source::read(path)?;
        if let Some(version) = source.version().filter(|version| *version != CONFIG_VERSION) {
            let cause = format!("this relay reads version {CONFIG_VERSION}, not {version}; upgrade the relay");
            return Err(source.error(&["version"], cause));
        }
        let file: File = source.parse()?;
        check(&file, &source)?;
        let state_dir = match &file.state_dir {
            Some(path) => Some(source.resolve(path)).filter(|_| !path.as_os_str().is_empty()),
            None => StateDir::default_path(),
        };
        let state_dir = state_dir.ok_or_else(|| source.error(&["state_dir"], "name a folder for the relay's keys"))?;
        check_enrolment(&file, &source, &state_dir)?;
        let tls = file.tls.as_ref().map(|files| {
            tls::acceptor(&source.resolve(&files.certificate), &source.resolve(&files.key))
                .map_err(|(key, cause)| source.error(&["tls", key], cause))
        });
        let public_keys = file.tokens.public_keys.iter().map(|path| {
            PublicKey::load(&source.resolve(path)).map_err(|cause| source.error(&["tokens", "public_keys"], cause))
        });
        let targets = file.targets.iter().map(|(name, settings)| {
            let target = Target::new(name, settings.clone(), source.folder()).map_err(|diagnosis| {
                // The key already says which target it is.
                source.error(&["targets", name], diagnosis.message.trim_start_matches(&format!("target {name:?}: ")))
            });
            Ok((name.clone(), target?))
        });
        Ok(Self {
            tls: tls.transpose()?,
            public_keys: public_keys.collect::<Result<_, _>>()?,
            provider: provider(&file, &source)?,
            targets: targets.collect::<Result<_, _>>()?,
            ..Self::without_files(file, state_dir)
        })
    }

    /// The defaults, with one target.
    pub fn for_target(target: Target, state_dir: PathBuf) -> Self {
        Self { targets: [(target.name().to_owned(), target)].into(), ..Self::without_files(File::default(), state_dir) }
    }

    fn without_files(file: File, state_dir: PathBuf) -> Self {
        Self {
            listen: file.listen.0,
            state_dir,
            public_url: file.public_url,
            preview_url: file.preview_url,
            origins: file.origins,
            grace: file.grace,
            drain: file.drain,
            keep_login: file.keep_login,
            ide: file.ide,
            log_format: file.log_format,
            tls: None,
            audience: file.tokens.audience,
            public_keys: Vec::new(),
            provider: None,
            enrolment: file.enrolment,
            limits: file.limits,
            telemetry: file.telemetry,
            targets: BTreeMap::new(),
        }
    }

    /// For commands, whose user may see the names of all targets.
    pub fn target(&self, name: &str) -> anyhow::Result<Target> {
        if self.enrolment.is_some() {
            return targets::look_up(self, name)
                .map(|(target, _)| target)
                .map_err(|refusal| anyhow::anyhow!(refusal.message));
        }
        self.targets.get(name).cloned().ok_or_else(|| {
            let names: Vec<_> = self.targets.keys().collect();
            anyhow::anyhow!("the config has no target {name:?}; choose one of {names:?}, or add [targets.{name}]")
        })
    }

    /// The keys in which `self` differs from `running` and that only a restart can apply.
    pub fn needs_restart(&self, running: &Self) -> Vec<&'static str> {
        let keys = [
            ("listen", self.listen != running.listen),
            ("state_dir", self.state_dir != running.state_dir),
            ("tls", self.tls.is_some() != running.tls.is_some()),
            ("log_format", self.log_format != running.log_format),
            ("telemetry", self.telemetry != running.telemetry),
        ];
        keys.into_iter().filter_map(|(key, differs)| differs.then_some(key)).collect()
    }
}

fn provider(file: &File, source: &Source) -> Result<Option<Provider>, ConfigError> {
    let (issuer, ca_file) = (file.tokens.issuer.as_deref(), file.tokens.jwks_ca_file.as_ref());
    let Some(url) = &file.tokens.jwks_url else {
        let unused = issuer.map(|_| "issuer").or(ca_file.map(|_| "jwks_ca_file"));
        let cause = "it applies only to the keys from `jwks_url`; set that, or remove this";
        return unused.map_or(Ok(None), |key| Err(source.error(&["tokens", key], cause)));
    };
    let provider = Provider::new(url, issuer, ca_file.map(|path| source.resolve(path)).as_deref());
    provider.map(Some).map_err(|(key, cause)| source.error(&["tokens", key], cause))
}

/// The settings that do not go with enrolled targets.
fn check_enrolment(file: &File, source: &Source, state_dir: &Path) -> Result<(), ConfigError> {
    if file.enrolment.is_none() {
        return Ok(());
    }
    if file.preview_url.as_ref().is_some_and(|url| !url.keeps_apps_apart()) {
        let cause = "with [enrolment], the apps of different users would share this origin; give each its own with a \
                     `*`, as in \"https://*.preview.example\"";
        return Err(source.error(&["preview_url"], cause));
    }
    let store = Store::new(state_dir);
    let is_enrolled = |name: &Name| store.read(name).is_ok_and(|record| record.target.is_some());
    match file.targets.keys().filter_map(|name| Name::parse(name).ok()).find(is_enrolled) {
        Some(name) => {
            Err(source.error(&["targets", name.as_str()], "a target of this name is enrolled; use another name"))
        }
        None => Ok(()),
    }
}

/// The rules that the types of single values do not cover.
fn check(file: &File, source: &Source) -> Result<(), ConfigError> {
    if !file.listen.0.ip().is_loopback() && file.tls.is_none() && !file.allow_plaintext {
        let cause = "tokens and files would cross the network unencrypted; add [tls], listen on 127.0.0.1 behind a \
                         proxy, or set `allow_plaintext = true` if the network is private";
        return Err(source.error(&["listen"], cause));
    }
    if let Some(origin) = file.origins.iter().find(|origin| !origin.path().is_empty()) {
        return Err(source.error(&["origins"], format!("an origin has no path; write {:?}", origin.origin())));
    }
    if let Some(previews) = &file.preview_url {
        let listen = file.listen.0.to_string();
        let pages = file.origins.iter().chain(&file.public_url).map(WebAddress::origin);
        if let Some(taken) = pages.chain([listen.as_str()]).find(|address| previews.covers(address)) {
            let cause =
                format!("it includes {taken}, where an app could act as the relay's own pages; use another name");
            return Err(source.error(&["preview_url"], cause));
        }
    }
    if file.targets.is_empty() && file.enrolment.is_none() {
        let cause = "there is none; add a table such as [targets.gpu] with `host = \"gpu-box\"` or `local = true`";
        return Err(source.error(&["targets"], cause));
    }

    let urls: [(&[&str], _); 2] =
        [(&["public_url"], &file.public_url), (&["telemetry", "otlp_endpoint"], &file.telemetry.otlp_endpoint)];
    if let Some((key, _)) = urls.iter().find(|(_, url)| url.as_ref().is_some_and(|url| !url.is_http())) {
        return Err(source.error(key, "it must start with http:// or https://"));
    }
    for (name, value) in &file.telemetry.otlp_headers {
        if HeaderName::try_from(name).is_err() || HeaderValue::try_from(value).is_err() {
            let cause = format!("{name:?} and its value must be an HTTP header: a name without spaces, and one line");
            return Err(source.error(&["telemetry", "otlp_headers"], cause));
        }
    }
    Ok(())
}
