//! The keys of the config file, and their defaults.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use pi_env_host::{AddressRules, DEFAULT_KEEP_LOGIN, TargetSettings};
use serde::Deserialize;

use super::values::{Listen, WebAddress, buffer_size, count, duration, size, timeout};
use crate::preview::PreviewUrl;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The config file as it is written, before the files that it names are read.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of settings")]
pub struct File {
    #[serde(rename = "version")]
    _version: u32,
    pub listen: Listen,
    pub allow_plaintext: bool,
    pub state_dir: Option<PathBuf>,
    pub public_url: Option<WebAddress>,
    pub preview_url: Option<PreviewUrl>,
    pub origins: Vec<WebAddress>,
    #[serde(deserialize_with = "duration")]
    pub grace: Duration,
    #[serde(deserialize_with = "duration")]
    pub drain: Duration,
    #[serde(deserialize_with = "duration")]
    pub keep_login: Duration,
    pub ide: bool,
    pub log_format: LogFormat,
    pub tls: Option<Tls>,
    pub tokens: Tokens,
    pub enrolment: Option<Enrolment>,
    pub limits: Limits,
    pub telemetry: Telemetry,
    pub targets: BTreeMap<String, TargetSettings>,
}

impl Default for File {
    fn default() -> Self {
        Self {
            _version: super::CONFIG_VERSION,
            listen: Listen((Ipv4Addr::LOCALHOST, 7420).into()),
            allow_plaintext: false,
            state_dir: None,
            public_url: None,
            preview_url: None,
            origins: Vec::new(),
            grace: Duration::from_secs(15 * 60),
            drain: Duration::from_secs(30),
            keep_login: DEFAULT_KEEP_LOGIN,
            ide: true,
            log_format: LogFormat::Text,
            tls: None,
            tokens: Tokens::default(),
            enrolment: None,
            limits: Limits::default(),
            telemetry: Telemetry::default(),
            targets: BTreeMap::new(),
        }
    }
}

/// The format of the log's lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

/// The table `[tls]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `certificate` and `key`")]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// The table `[tokens]`: whose tokens the relay accepts, beside its own.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Tokens {
    pub audience: String,
    pub public_keys: Vec<PathBuf>,
    pub jwks_url: Option<String>,
    pub jwks_ca_file: Option<PathBuf>,
    pub issuer: Option<String>,
}

impl Default for Tokens {
    fn default() -> Self {
        Self {
            audience: "pi-env-relay".into(),
            public_keys: Vec::new(),
            jwks_url: None,
            jwks_ca_file: None,
            issuer: None,
        }
    }
}

/// The table `[enrolment]`. Without it, the routes that enrol targets do not exist.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Enrolment {
    pub private_networks: AddressRules,
}

/// The table `[limits]`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Limits {
    #[serde(deserialize_with = "timeout")]
    pub opening_time: Duration,
    #[serde(deserialize_with = "size")]
    pub opening_size: usize,
    #[serde(deserialize_with = "count")]
    pub unauthenticated_sockets: usize,
    #[serde(deserialize_with = "count")]
    pub failed_attempts_per_minute: usize,
    #[serde(deserialize_with = "count")]
    pub sessions: usize,
    #[serde(deserialize_with = "count")]
    pub sessions_per_subject: usize,
    #[serde(deserialize_with = "count")]
    pub logins_per_target: usize,
    #[serde(deserialize_with = "count")]
    pub login_queue: usize,
    #[serde(deserialize_with = "timeout")]
    pub login_wait: Duration,
    #[serde(deserialize_with = "buffer_size")]
    pub buffer_per_session: usize,
    #[serde(deserialize_with = "buffer_size")]
    pub buffer_total: usize,
    #[serde(deserialize_with = "count")]
    pub requests_per_session: usize,
    #[serde(deserialize_with = "count")]
    pub kept_terminals: usize,
    #[serde(deserialize_with = "size")]
    pub replay_per_terminal: usize,
    #[serde(deserialize_with = "count")]
    pub preview_requests: usize,
    #[serde(deserialize_with = "timeout")]
    pub preview_ttl: Duration,
    #[serde(deserialize_with = "timeout")]
    pub device_token_ttl: Duration,
}

impl Limits {
    /// The limits that each session enforces by itself.
    pub fn of_session(&self) -> pi_env_session::Limits {
        let Self { buffer_per_session, requests_per_session, kept_terminals, replay_per_terminal, .. } = *self;
        pi_env_session::Limits { buffer_per_session, requests_per_session, kept_terminals, replay_per_terminal }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let session = pi_env_session::Limits::default();
        Self {
            opening_time: Duration::from_secs(20),
            opening_size: 32 * KIB,
            unauthenticated_sockets: 1024,
            failed_attempts_per_minute: 100,
            sessions: 4096,
            sessions_per_subject: 1024,
            // sshd starts to drop logins when ten are under way.
            logins_per_target: 8,
            login_queue: 1024,
            login_wait: Duration::from_secs(120),
            buffer_per_session: session.buffer_per_session,
            buffer_total: 1024 * MIB,
            requests_per_session: session.requests_per_session,
            kept_terminals: session.kept_terminals,
            replay_per_terminal: session.replay_per_terminal,
            preview_requests: 256,
            preview_ttl: Duration::from_secs(7 * 24 * 3600),
            device_token_ttl: Duration::from_secs(10 * 60),
        }
    }
}

/// The table `[telemetry]`.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Telemetry {
    pub otlp_endpoint: Option<WebAddress>,
    pub otlp_headers: BTreeMap<String, String>,
    pub service_name: String,
    pub metrics_listen: Option<Listen>,
}

impl Default for Telemetry {
    fn default() -> Self {
        let service_name = "pi-env-relay".into();
        Self { otlp_endpoint: None, otlp_headers: BTreeMap::new(), service_name, metrics_listen: None }
    }
}
