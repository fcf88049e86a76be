//! Minting tokens, and checking what a token's claims allow.

use std::io;
use std::time::Duration;

use anyhow::Context;
use jsonwebtoken::{EncodingKey, Header};
use pi_env_host::{Code, Root};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::jwt::{EXPIRY_LEEWAY_SECONDS, ISSUE_LEEWAY_SECONDS, unauthorized, verify};
use super::{Grant, Grants, Pass, PublicKey, keys, revocations, unix_time};
use crate::config::Config;
use crate::refusal::{Refusal, code};
use crate::state::StateDir;

pub const MAX_SUBJECT_BYTES: usize = 256;
/// What a token without the claim `ver` is.
const TOKEN_VERSION: u32 = 1;
/// A token with the claim `root`. A relay that would ignore that claim refuses this version.
const CONFINED_TOKEN_VERSION: u32 = 2;

#[derive(Deserialize)]
struct Claims {
    sub: String,
    /// Without it a token counts as older than any revocation.
    #[serde(default)]
    iat: f64,
    exp: f64,
    /// A token for the admin routes needs none.
    target: Option<String>,
    allow: Vec<String>,
    /// The prefix keeps it apart from a claim that a backend has for its own ends.
    pi_env_device: Option<String>,
}

/// What a token that the relay mints is to say.
pub struct Terms<'a> {
    pub subject: &'a str,
    pub target: Option<&'a str>,
    pub root: Option<&'a Root>,
    pub grants: Grants,
    pub ttl: Duration,
    /// The id of a paired device, with whose removal the token ends.
    pub device: Option<&'a str>,
}

impl Claims {
    fn has_admin(&self) -> bool {
        self.allow.iter().any(|name| name == Grant::Admin.name())
    }
}

/// Every method may block on the state folder.
#[derive(Clone)]
pub enum Authority {
    Stored(StateDir),
    /// A secret that dies with the process, and its tokens with it.
    Ephemeral(String),
}

impl Authority {
    /// Makes the signing key if there is none yet.
    pub fn open(config: &Config) -> anyhow::Result<Self> {
        let state = StateDir::open(&config.state_dir)?;
        keys::current_or_new(&state).with_context(|| state.unusable())?;
        Ok(Self::Stored(state))
    }

    pub fn ephemeral() -> Self {
        Self::Ephemeral(keys::new_secret())
    }

    pub fn mint(&self, config: &Config, terms: &Terms) -> anyhow::Result<String> {
        let &Terms { subject, target, root, grants, ttl, device } = terms;
        let now = unix_time();
        let mut claims = json!({
            "sub": subject,
            "aud": config.audience,
            "iat": now.as_secs(),
            "exp": (now + ttl).as_secs(),
            "allow": grants.names(),
        });
        if let Some(target) = target {
            claims["target"] = target.into();
        }
        if let Some(device) = device {
            claims["pi_env_device"] = device.into();
        }
        if let Some(root) = root {
            (claims["ver"], claims["root"]) = (CONFINED_TOKEN_VERSION.into(), root.as_str().into());
        }
        let secret = match self {
            Self::Stored(state) => keys::current(state).with_context(|| state.unusable())?,
            Self::Ephemeral(secret) => secret.clone(),
        };
        Ok(jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(secret.as_bytes()))?)
    }

    /// Checks a token for a session of `target`. `provider_keys` are those of the identity provider that may have signed it.
    pub fn check(
        &self,
        config: &Config,
        provider_keys: &[PublicKey],
        token: &str,
        target: &str,
    ) -> Result<Pass, Refusal> {
        let (pass, claims) = self.identify(config, provider_keys, token)?;
        if claims.has_admin() && (claims.target.is_none() || pass.grants.is_empty()) {
            let message = "the grant `admin` opens no session; get a token with this target and other grants";
            return Err(Refusal::new(code::FORBIDDEN, message));
        }
        let claimed = claims.target.ok_or_else(|| unauthorized("needs the claim `target`"))?;
        if claimed != target {
            let message = format!("the token is for target {claimed:?}, not {target:?}; get one for this target");
            return Err(Refusal::new(code::FORBIDDEN, message));
        }
        if pass.grants.is_empty() {
            let message =
                "the token allows nothing; `allow` needs at least one of read, write, exec, trust and preview";
            return Err(Refusal::new(code::FORBIDDEN, message));
        }
        Ok(pass)
    }

    /// Gives the subject of a token that has the grant `admin`.
    pub fn check_admin(&self, config: &Config, provider_keys: &[PublicKey], token: &str) -> Result<String, Refusal> {
        let (pass, claims) = self.identify(config, provider_keys, token)?;
        let message = "these routes need the grant `admin`; get a token with `pi-env-relay token --allow admin`";
        if claims.has_admin() { Ok(pass.subject) } else { Err(Refusal::new(code::FORBIDDEN, message)) }
    }

    /// The checks that every token gets, whatever it is used for.
    fn identify(&self, config: &Config, provider_keys: &[PublicKey], token: &str) -> Result<(Pass, Claims), Refusal> {
        let own_keys = self.own_keys().map_err(unreadable)?;
        let keys = own_keys.iter().chain(&config.public_keys).chain(provider_keys);
        let claims = verify(token.trim(), keys, &config.audience)?;
        let root = check_version_and_root(&claims)?;
        let claims: Claims = serde_path_to_error::deserialize(Value::Object(claims)).map_err(|error| {
            unauthorized(&format!("has bad claims ({error}); it needs `sub`, `target`, and `allow` as an array"))
        })?;
        let now = unix_time().as_secs_f64();
        if claims.sub.is_empty() || claims.sub.len() > MAX_SUBJECT_BYTES {
            return Err(unauthorized(&format!("needs a `sub` of 1 to {MAX_SUBJECT_BYTES} bytes")));
        }
        if claims.iat > now + ISSUE_LEEWAY_SECONDS {
            return Err(unauthorized("was issued in the future; `iat` counts seconds, and both clocks must be right"));
        }
        let valid_for = Duration::try_from_secs_f64(claims.exp + EXPIRY_LEEWAY_SECONDS - now);
        let pass = Pass {
            subject: claims.sub.clone(),
            root,
            grants: Grants::from_names(&claims.allow),
            device: claims.pi_env_device.clone(),
            issued_at: claims.iat.min(now) as u64,
            valid_for: valid_for.map_err(|_| Refusal::expired())?,
        };
        if self.revoked_before(&pass.subject).map_err(unreadable)?.is_some_and(|before| pass.issued_at < before) {
            return Err(Refusal::revoked());
        }
        Ok((pass, claims))
    }

    /// The second before which this subject's tokens are void.
    pub fn revoked_before(&self, subject: &str) -> io::Result<Option<u64>> {
        match self {
            Self::Stored(state) => revocations::revoked_before(state, subject),
            Self::Ephemeral(_) => Ok(None),
        }
    }

    /// Voids the subject's tokens. `iat` counts whole seconds, so it takes in the current one and then waits it out:
    /// a token minted once this has returned is good.
    pub fn revoke(state: &StateDir, subject: &str) -> anyhow::Result<()> {
        let before = unix_time().as_secs() + 1;
        revocations::store(state, subject, before).with_context(|| state.unusable())?;
        std::thread::sleep(Duration::from_secs(before).saturating_sub(unix_time()));
        Ok(())
    }

    /// Signs with a new key from now on, and still accepts the one before.
    pub fn rotate(state: &StateDir) -> anyhow::Result<()> {
        keys::rotate(state).with_context(|| state.unusable())
    }

    /// Stops accepting the key before the current one.
    pub fn retire(state: &StateDir) -> anyhow::Result<()> {
        keys::retire(state).with_context(|| state.unusable())
    }

    /// The relay's signing secret, and then the previous one until it is retired.
    pub fn secrets(&self) -> io::Result<Vec<String>> {
        let secrets = match self {
            Self::Stored(state) => [Some(keys::current(state)?), keys::previous(state)?],
            Self::Ephemeral(secret) => [Some(secret.clone()), None],
        };
        Ok(secrets.into_iter().flatten().collect())
    }

    fn own_keys(&self) -> io::Result<Vec<PublicKey>> {
        Ok(self.secrets()?.iter().map(|secret| PublicKey::from_secret(secret)).collect())
    }
}

/// Gives the token's root. The two claims must agree, so that a mistake in either never yields an unconfined session.
fn check_version_and_root(claims: &Map<String, Value>) -> Result<Option<Root>, Refusal> {
    let version = claims.get("ver").cloned().unwrap_or(TOKEN_VERSION.into());
    match claims.get("root") {
        None if version == TOKEN_VERSION => Ok(None),
        Some(_) if version == TOKEN_VERSION => {
            Err(unauthorized("has a `root` without `ver: 2`, so an older relay would not confine it; add that claim"))
        }
        Some(root) if version == CONFINED_TOKEN_VERSION => {
            let root = root.as_str().unwrap_or_default().parse();
            root.map(Some).map_err(|cause| unauthorized(&format!("has a bad `root`; {cause}")))
        }
        _ => {
            let message = format!(
                "the token is of version {version}, and this relay knows {TOKEN_VERSION}, and \
                 {CONFINED_TOKEN_VERSION} with a `root`; correct the claims, or upgrade the relay"
            );
            Err(Refusal::new(code::VERSION_MISMATCH, message))
        }
    }
}

/// Nobody gets in while keys or revocations cannot be read.
fn unreadable(error: io::Error) -> Refusal {
    tracing::error!(%error, "cannot read keys or revocations in state_dir");
    Refusal::new(Code::StateUnusable.as_str(), "the relay cannot read its `state_dir`; its log has the cause")
}
