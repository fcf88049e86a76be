//! The rotating keys of an identity provider: `tokens.jwks_url`.
//!
//! [`ProviderKeys`] holds the last key set that was fetched from the [`Provider`]. A token whose key is in it never
//! waits for the provider. The set is fetched again regularly, so that a withdrawn key stops working, and for an unknown
//! key, so that a new one works at once. A failed fetch changes nothing, and a copy in the state folder lets a relay
//! start during an outage.

mod provider;
mod set;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use data_encoding::HEXLOWER;
use pi_env_host::tasks;
use ring::digest::{SHA256, digest};
use tracing::{info, warn};

pub use self::provider::Provider;
use self::set::NamedKey;
use super::{PublicKey, jwt};
use crate::lock;

const REFRESH_EVERY: Duration = Duration::from_secs(5 * 60);
const RETRY_AFTER_FAILURE: Duration = Duration::from_secs(30);
/// Anybody can make up a key's id, so this bounds the load that strangers can put on the provider.
const PAUSE_AFTER_UNKNOWN_KEY: Duration = Duration::from_secs(5);

/// The keys of one provider. Clones share them.
#[derive(Clone)]
pub struct ProviderKeys(Arc<Shared>);

struct Shared {
    provider: Provider,
    copy: PathBuf,
    /// `None` until a set has been fetched, or read from the copy.
    keys: Mutex<Option<Arc<[NamedKey]>>>,
    /// Locked for the length of a fetch.
    history: Arc<tokio::sync::Mutex<History>>,
}

#[derive(Default)]
struct History {
    last_ended: Option<Instant>,
    last_ended_for_unknown_key: Option<Instant>,
    is_failing: bool,
}

impl ProviderKeys {
    /// Does no I/O. `previous` are the keys from before a reload, which serve until the first fetch if the provider is
    /// the same.
    pub fn new(provider: Provider, state_dir: &Path, previous: Option<&Self>) -> Self {
        let name = HEXLOWER.encode(digest(&SHA256, provider.url.to_string().as_bytes()).as_ref());
        let copy = state_dir.join("jwks").join(format!("{name}.json"));
        let previous = previous.filter(|old| old.0.copy == copy && old.0.provider.issuer == provider.issuer);
        let keys = Mutex::new(previous.and_then(|old| lock(&old.0.keys).clone()));
        Self(Arc::new(Shared { provider, copy, keys, history: Arc::default() }))
    }

    /// Fetches the set now and then regularly, until all clones are dropped.
    pub fn keep_fresh(&self) {
        let shared = Arc::downgrade(&self.0);
        tasks::spawn(async move {
            while let Some(keys) = shared.upgrade().map(Self) {
                let has_failed = keys.fetch(keys.0.history.clone().lock_owned().await, false).await;
                drop(keys);
                tokio::time::sleep(if has_failed { RETRY_AFTER_FAILURE } else { REFRESH_EVERY }).await;
            }
        });
    }

    /// The provider's keys that may have signed `token`. If there is none and the token names the provider, this waits
    /// for at most one fetch.
    pub async fn candidates_for(&self, token: &str) -> Vec<PublicKey> {
        let Some(signer) = jwt::claimed_signer(token) else { return Vec::new() };
        let known = self.matching(signer.key_id.as_deref());
        if !known.is_empty() || signer.issuer.as_ref() != Some(&self.0.provider.issuer) {
            return known;
        }
        let asked_at = Instant::now();
        let history = self.0.history.clone().lock_owned().await;
        let has_just_fetched = history.last_ended.is_some_and(|ended| ended > asked_at);
        let must_pause = history.last_ended_for_unknown_key.is_some_and(|at| at.elapsed() < PAUSE_AFTER_UNKNOWN_KEY);
        if !has_just_fetched && !must_pause {
            self.fetch(history, true).await;
        }
        self.matching(signer.key_id.as_deref())
    }

    fn matching(&self, id: Option<&str>) -> Vec<PublicKey> {
        let keys = lock(&self.0.keys).clone().unwrap_or_default();
        let matches = |key: &&NamedKey| id.is_none() || key.id.is_none() || key.id.as_deref() == id;
        keys.iter().filter(matches).map(|named| named.key.clone()).collect()
    }

    /// Says whether it failed. The fetch keeps the lock and is recorded even if its caller hangs up, or hanging up
    /// would be a way round the pause.
    async fn fetch(&self, mut history: tokio::sync::OwnedMutexGuard<History>, for_unknown_key: bool) -> bool {
        let shared = self.0.clone();
        let fetch = move || {
            let outcome = shared.fetch_and_store();
            match (&outcome, history.is_failing) {
                (Err(cause), false) => warn!(cause, "cannot fetch `tokens.jwks_url`; the last keys stay in use"),
                (Ok(()), true) => info!("`tokens.jwks_url` can be fetched again"),
                _ => {}
            }
            if outcome.is_err() {
                shared.fall_back_on_copy();
            }
            (history.is_failing, history.last_ended) = (outcome.is_err(), Some(Instant::now()));
            if for_unknown_key {
                history.last_ended_for_unknown_key = history.last_ended;
            }
            history.is_failing
        };
        tasks::run_blocking(fetch).await.unwrap_or(true)
    }
}

impl Shared {
    fn fetch_and_store(&self) -> Result<(), String> {
        let text = self.provider.fetch()?;
        let keys = set::parse(&text, &self.provider.issuer)?;
        if !std::fs::read_to_string(&self.copy).is_ok_and(|stored| stored == text) {
            info!(usable_keys = keys.len(), "the identity provider has a new key set");
            if let Err(error) = pi_env_host::state::replace(&self.copy, text.as_bytes()) {
                warn!(%error, "cannot keep a copy of the key set in state_dir");
            }
        }
        *lock(&self.keys) = Some(keys.into());
        Ok(())
    }

    fn fall_back_on_copy(&self) {
        if lock(&self.keys).is_none() {
            let stored = std::fs::read_to_string(&self.copy).ok();
            *lock(&self.keys) = stored.and_then(|text| set::parse(&text, &self.provider.issuer).ok()).map(Arc::from);
        }
    }
}
