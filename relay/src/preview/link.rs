//! Preview links: making them, and checking the secret in one. A link is signed, so the relay stores nothing about it.
//!
//! The secret is `v1.CLAIMS.SIGNATURE`, where the claims are JSON and both parts are base64url. It is signed with a key
//! that is derived from the relay's signing key, so neither a link nor a token can pass for the other. A claim that
//! narrows what a link allows needs a new version, which an older relay then refuses.

use std::sync::Arc;
use std::time::Duration;

use data_encoding::BASE64URL_NOPAD;
use pi_env_host::tasks;
use pi_env_protocol::reply::PreviewLink;
use pi_env_protocol::{WireError, code};
use pi_env_session::LinkMaker;
use ring::hmac;
use serde::{Deserialize, Serialize};
use tracing::{error, info};

use super::Site;
use super::pages::{OPEN_PATH, Problem};
use crate::auth::{Pass, unix_time};
use crate::config::Config;
use crate::refusal::code::{REVOKED, UNKNOWN_TARGET};
use crate::relay::{REVOCATION_CHECK_EVERY, Relay};
use crate::targets::TargetInUse;

const VERSION: &str = "v1";
const DEFAULT_TTL: Duration = Duration::from_secs(3600);

/// What a good link says.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    #[serde(rename = "sub")]
    subject: String,
    pub target: String,
    pub port: u16,
    /// The maker's root, to which the daemon that carries the preview is confined too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    root: Option<String>,
    /// The paired device that made the link, with whose removal it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    device: Option<String>,
    /// When the maker's token was issued, in seconds. With the link's own time, a session that has not yet been told
    /// of a revocation could make a link that outlives it.
    #[serde(rename = "iat")]
    token_issued_at: u64,
    #[serde(rename = "expMs")]
    expires_at_ms: u64,
}

/// Answers `exposePort` for a session of `target` that was opened with `pass`.
pub fn link_maker(relay: &Arc<Relay>, pass: &Pass, target: &str) -> LinkMaker {
    let (relay, pass, target) = (relay.clone(), pass.clone(), target.to_owned());
    // The key is read from the state folder, which may be on a slow disk.
    Box::new(move |port, ttl| tokio::task::block_in_place(|| make(&relay, &pass, &target, port, ttl)))
}

fn make(relay: &Relay, maker: &Pass, target: &str, port: u16, ttl: Option<Duration>) -> Result<PreviewLink, WireError> {
    let config = relay.config();
    let Some(url) = &config.preview_url else {
        return Err(WireError::new(code::NOT_SUPPORTED, "this relay has no previews; set `preview_url` in its config"));
    };
    let longest = config.limits.preview_ttl;
    let ttl = ttl.unwrap_or(DEFAULT_TTL.min(longest));
    if port == 0 || ttl.is_zero() {
        return Err(WireError::new(code::EINVAL, "`port` and `ttl` must be more than zero"));
    }
    if ttl > longest {
        let seconds = longest.as_secs();
        let message =
            format!("`ttl` is above {seconds} seconds; ask for less, or raise the relay's `limits.preview_ttl`");
        return Err(WireError::new(code::EINVAL, message));
    }
    let keys = signing_keys(relay, &config).map_err(|problem| WireError::new(code::UNKNOWN, problem.cause()))?;
    let link = Link {
        subject: maker.subject.clone(),
        target: target.to_owned(),
        port,
        root: maker.root.as_ref().map(ToString::to_string),
        device: maker.device.clone(),
        token_issued_at: maker.issued_at,
        expires_at_ms: (unix_time() + ttl).as_millis() as u64,
    };
    let claims = serde_json::to_vec(&link).unwrap_or_else(|_| unreachable!("claims have string keys"));
    let signed = format!("{VERSION}.{}", BASE64URL_NOPAD.encode(&claims));
    let signature = BASE64URL_NOPAD.encode(hmac::sign(&keys[0], signed.as_bytes()).as_ref());
    info!(subject = link.subject, target, port, ttl_seconds = ttl.as_secs(), "preview link made");
    // Browsers send a fragment to no server, so the secret is in no access log and no `Referer`.
    let url = format!("{}{OPEN_PATH}#{signed}.{signature}", url.origin_of(target, port));
    Ok(PreviewLink { url, expires_at: link.expires_at_ms })
}

impl Link {
    /// The first of `secrets` that is good for `site`, with its place among them and its target. If none is, the
    /// first one's problem.
    pub async fn find(
        relay: &Arc<Relay>,
        site: &Site,
        secrets: Vec<String>,
    ) -> Result<(usize, Self, TargetInUse), Problem> {
        let (relay, site) = (relay.clone(), site.clone());
        let find = move || {
            let config = relay.config();
            let keys = signing_keys(&relay, &config)?;
            let mut first_problem = None;
            for (place, secret) in secrets.iter().enumerate() {
                match Self::verify(secret, &keys).and_then(|link| link.check(&relay, &config, &site)) {
                    Ok((link, target)) => return Ok((place, link, target)),
                    Err(problem) => _ = first_problem.get_or_insert(problem),
                }
            }
            Err(first_problem.unwrap_or(Problem::NoLink))
        };
        tasks::run_blocking(find).await.unwrap_or(Err(Problem::RelayStopping))
    }

    /// Returns when `secret`, which this link was read from, is no longer good.
    pub async fn ended(&self, relay: &Arc<Relay>, site: &Site, secret: &str) -> Problem {
        loop {
            tokio::time::sleep(REVOCATION_CHECK_EVERY.min(self.time_left())).await;
            if let Err(problem) = Self::find(relay, site, vec![secret.to_owned()]).await {
                return problem;
            }
        }
    }

    fn time_left(&self) -> Duration {
        Duration::from_millis(self.expires_at_ms).saturating_sub(unix_time())
    }

    fn verify(secret: &str, keys: &[hmac::Key]) -> Result<Self, Problem> {
        let read = || {
            let (signed, signature) = secret.rsplit_once('.')?;
            let signature = BASE64URL_NOPAD.decode(signature.as_bytes()).ok()?;
            keys.iter().find(|key| hmac::verify(key, signed.as_bytes(), &signature).is_ok())?;
            let claims = signed.strip_prefix(VERSION)?.strip_prefix('.')?;
            serde_json::from_slice(&BASE64URL_NOPAD.decode(claims.as_bytes()).ok()?).ok()
        };
        read().ok_or(Problem::BadLink)
    }

    fn check(self, relay: &Relay, config: &Config, site: &Site) -> Result<(Self, TargetInUse), Problem> {
        if site.origin_of(&self.target, self.port) != site.origin() {
            return Err(Problem::OtherPreview);
        }
        if self.time_left().is_zero() {
            return Err(Problem::Expired);
        }
        let revoked_before = relay.authority.revoked_before(&self.subject).map_err(unreadable)?;
        if revoked_before.is_some_and(|before| self.token_issued_at < before) {
            return Err(Problem::Revoked);
        }
        if self.device.as_ref().is_some_and(|id| relay.devices.is_removed(&self.target, id)) {
            return Err(Problem::Revoked);
        }
        let root = self.root.as_deref().map(str::parse).transpose().map_err(|_| Problem::BadLink)?;
        if config.preview_url.is_none() {
            return Err(Problem::TargetGone);
        }
        match relay.targets.acquire(config, &self.target, self.token_issued_at) {
            Ok(target) => Ok((self, target.confined_to(root))),
            Err(refusal) if refusal.code == UNKNOWN_TARGET => Err(Problem::TargetGone),
            Err(refusal) if refusal.code == REVOKED => Err(Problem::Revoked),
            Err(_) => Err(Problem::StateUnusable),
        }
    }
}

/// The current key, and then the previous one until it is retired.
fn signing_keys(relay: &Relay, config: &Config) -> Result<Vec<hmac::Key>, Problem> {
    let purpose = format!("pi-env-relay preview links for {}", config.audience);
    let derive = |secret: String| {
        let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), purpose.as_bytes());
        hmac::Key::new(hmac::HMAC_SHA256, derived.as_ref())
    };
    Ok(relay.authority.secrets().map_err(unreadable)?.into_iter().map(derive).collect())
}

fn unreadable(error: std::io::Error) -> Problem {
    error!(%error, "cannot read keys or revocations in state_dir");
    Problem::StateUnusable
}
