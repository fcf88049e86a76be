//! What all connections of one relay share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use pi_env_host::Hosts;
use tokio_util::task::TaskTracker;

use crate::auth::{Authority, FailedAttempts, Pass};
use crate::config::Config;
use crate::link::{Logins, Registry};
use crate::lock;
use crate::preview::Upstreams;
use crate::refusal::Refusal;
use crate::telemetry::Metrics;

/// `revoke` may run on another machine that shares the state folder, where no file event would reach us.
pub const REVOCATION_CHECK_EVERY: Duration = Duration::from_millis(500);

pub struct Relay {
    config: Mutex<Arc<Config>>,
    pub authority: Authority,
    pub hosts: Hosts,
    pub sessions: Registry,
    pub previews: Upstreams,
    pub logins: Logins,
    pub attempts: FailedAttempts,
    /// Of any kind, to keep one address from flooding the log.
    pub refusals: FailedAttempts,
    pub metrics: Metrics,
    /// Sessions and last messages, which a shutdown waits for.
    pub tasks: TaskTracker,
}

impl Relay {
    pub fn new(config: Config, authority: Authority) -> Arc<Self> {
        let hosts = Hosts::new(&config.state_dir);
        hosts.renew_logins(config.keep_login);
        Arc::new(Self {
            hosts,
            config: Mutex::new(Arc::new(config)),
            authority,
            sessions: Registry::default(),
            previews: Upstreams::default(),
            logins: Logins::default(),
            attempts: FailedAttempts::default(),
            refusals: FailedAttempts::default(),
            metrics: Metrics::new(),
            tasks: TaskTracker::new(),
        })
    }

    pub fn config(&self) -> Arc<Config> {
        lock(&self.config).clone()
    }

    /// Running sessions keep the grace and the limits that they began with. New ones log in anew.
    pub fn set_config(&self, config: Config) {
        self.hosts.renew_logins(config.keep_login);
        *lock(&self.config) = Arc::new(config);
    }

    pub async fn check_token(self: &Arc<Self>, token: String, target: &str) -> Result<Pass, Refusal> {
        let (relay, target) = (self.clone(), target.to_owned());
        let checked = tokio::task::spawn_blocking(move || relay.authority.check(&relay.config(), &token, &target));
        checked.await.unwrap_or_else(|_| Err(Refusal::shut_down()))
    }

    /// Ends the sessions of revoked subjects, for as long as the relay runs.
    pub async fn enforce_revocations(self: Arc<Self>) {
        loop {
            tokio::time::sleep(REVOCATION_CHECK_EVERY).await;
            let (relay, subjects) = (self.clone(), self.sessions.subjects());
            if subjects.is_empty() {
                continue;
            }
            let sweep = move || {
                for subject in subjects {
                    if let Ok(Some(before)) = relay.authority.revoked_before(&subject) {
                        relay.sessions.revoke(&subject, before);
                    }
                }
            };
            let _ = tokio::task::spawn_blocking(sweep).await;
        }
    }
}
