//! What all connections of one relay share.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pi_env_host::{Hosts, tasks};
use tokio_util::task::TaskTracker;

use crate::auth::{Authority, FailedAttempts, Pass, ProviderKeys, PublicKey};
use crate::config::Config;
use crate::devices::Devices;
use crate::link::{Logins, Registry};
use crate::lock;
use crate::preview::Upstreams;
use crate::refusal::{Refusal, code};
use crate::targets::{TargetInUse, Targets};
use crate::telemetry::Metrics;

/// `revoke`, or the deletion of a target, may happen on another machine that shares the state folder, where no file event would reach us.
pub const REVOCATION_CHECK_EVERY: Duration = Duration::from_millis(500);

/// The state of a running relay. There is one, and every task holds it through an `Arc`.
pub struct Relay {
    config: Mutex<Arc<Config>>,
    pub authority: Authority,
    provider_keys: Mutex<Option<ProviderKeys>>,
    pub hosts: Hosts,
    pub targets: Targets,
    pub devices: Devices,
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
            targets: Targets::default(),
            devices: Devices::new(&config.state_dir, authority.clone()),
            provider_keys: Mutex::new(watch_provider(&config, None)),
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

    /// Starts a task that a shutdown waits for.
    pub fn spawn_tracked(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(tasks::boxed(task));
    }

    pub fn config(&self) -> Arc<Config> {
        lock(&self.config).clone()
    }

    /// Running sessions keep the grace and the limits that they began with. New ones log in anew, and those of
    /// a removed target end. May block.
    pub fn set_config(&self, config: Config) {
        self.hosts.renew_logins(config.keep_login);
        let previous = lock(&self.provider_keys).clone();
        *lock(&self.provider_keys) = watch_provider(&config, previous.as_ref());
        *lock(&self.config) = Arc::new(config);
        self.end_removed_targets(None);
    }

    /// Checks a token for `target`, and finds that target.
    pub async fn check_token(self: &Arc<Self>, token: String, target: &str) -> Result<(Pass, TargetInUse), Refusal> {
        let (relay, target, keys) = (self.clone(), target.to_owned(), self.provider_keys_for(&token).await);
        let check = move || {
            let config = relay.config();
            let mut pass = relay.authority.check(&config, &keys, &token, &target)?;
            if let Some(id) = &pass.device {
                if relay.devices.is_removed(&target, id) {
                    return Err(Refusal::device_removed());
                }
                // Whatever is begun with the token must end with a revocation that would end the device.
                pass.issued_at = relay.devices.find(&target, id)?.access.issued_at;
            }
            relay.targets.acquire(&config, &target, pass.issued_at).map(|target| (pass, target))
        };
        tasks::run_blocking(check).await.unwrap_or_else(|_| Err(Refusal::shut_down()))
    }

    /// Gives the subject of a token that has the grant `admin`.
    pub async fn check_admin_token(self: &Arc<Self>, token: String) -> Result<String, Refusal> {
        let (relay, keys) = (self.clone(), self.provider_keys_for(&token).await);
        let checked = tasks::run_blocking(move || relay.authority.check_admin(&relay.config(), &keys, &token));
        checked.await.unwrap_or_else(|_| Err(Refusal::shut_down()))
    }

    async fn provider_keys_for(&self, token: &str) -> Vec<PublicKey> {
        let Some(keys) = lock(&self.provider_keys).clone() else { return Vec::new() };
        keys.candidates_for(token).await
    }

    /// Counts a wrong token against its sender, and hides the cause from one who has sent too many.
    pub fn count_failed_attempt(&self, sender: IpAddr, refusal: Refusal) -> Refusal {
        let allowed = self.config().limits.failed_attempts_per_minute;
        if refusal.code != code::UNAUTHORIZED || self.attempts.record(sender) <= allowed {
            return refusal;
        }
        let message = "the token is wrong, and this address is past `limits.failed_attempts_per_minute`; use a good token, or wait a minute to learn the cause";
        Refusal::new(code::TOO_MANY_ATTEMPTS, message)
    }

    /// Ends all that uses a target which is gone, and drops what is kept by its name. With `only`, it looks at that name
    /// alone. May block.
    pub fn end_removed_targets(&self, only: Option<&str>) {
        for name in self.targets.sweep(&self.config(), only) {
            self.hosts.forget_target(&name);
            self.logins.forget_target(&name);
        }
    }

    /// Notices the targets that other relays delete, for as long as this one runs.
    pub async fn enforce_removals(self: Arc<Self>) {
        loop {
            tokio::time::sleep(REVOCATION_CHECK_EVERY).await;
            let relay = self.clone();
            let _ = tasks::run_blocking(move || relay.end_removed_targets(None)).await;
        }
    }

    /// Ends the sessions of revoked subjects and of removed devices, for as long as the relay runs.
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
                relay.sessions.end_removed_devices(|target, id| relay.devices.is_removed(target, id));
            };
            let _ = tasks::run_blocking(sweep).await;
        }
    }
}

/// The keys of the config's identity provider, which are kept fresh until they are dropped.
fn watch_provider(config: &Config, previous: Option<&ProviderKeys>) -> Option<ProviderKeys> {
    let keys = ProviderKeys::new(config.provider.clone()?, &config.state_dir, previous);
    keys.keep_fresh();
    Some(keys)
}
