//! What a target's name stands for, and ending everything that uses a target when it is removed.
//!
//! A name is a target of the config, or one that is enrolled in the [`Store`]. [`Targets::acquire`] gives it as a
//! [`TargetInUse`], which learns of its removal by a reload or by a `DELETE` on any relay.
//!
//! There are three ways to make something end with its target:
//! - A task holds a [`TargetInUse`], and awaits [`TargetInUse::removed`].
//! - A credential passes its time of issue to [`Targets::acquire`], which refuses it for a later target of that name.
//! - A file goes in [`Target::enrolled_folder`], which is deleted with the target.

mod store;

use std::collections::HashMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pi_env_host::{Code, Root, Target};
use tokio_util::sync::CancellationToken;

pub use self::store::{Enrolled, Name, Put, Record, Store};
use crate::config::Config;
use crate::lock;
use crate::refusal::{Refusal, code};

/// How long after the end of its idle login an enrolled target is remembered. It covers the backoff after a failure.
const REMEMBER_UNUSED: Duration = Duration::from_secs(60);

/// The targets that this relay uses, or has used recently.
#[derive(Default)]
pub struct Targets(Mutex<HashMap<Identity, Usage>>);

/// The name, and the folder that tells one enrolment of it from the next.
type Identity = (String, Option<PathBuf>);

struct Usage {
    /// Each [`TargetInUse`] holds a reference, so their count is the number of users.
    removal: Arc<CancellationToken>,
    last_used: Instant,
}

/// A target with the settings that it had when it was acquired. The relay watches for its removal while this lives.
#[derive(Clone)]
pub struct TargetInUse {
    target: Target,
    removal: Arc<CancellationToken>,
}

impl TargetInUse {
    /// Returns once the target has been removed, with the reason to give to its users.
    pub async fn removed(&self) -> Refusal {
        self.removal.cancelled().await;
        Refusal::new(code::UNKNOWN_TARGET, format!("the target {:?} was removed from the relay", self.target.name()))
    }

    /// As [`Target::confined_to`].
    pub fn confined_to(self, root: Option<Root>) -> Self {
        Self { target: self.target.confined_to(root), ..self }
    }

    /// Whether both are the same target, and not an earlier and a later one of one name.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.removal, &other.removal)
    }
}

impl Deref for TargetInUse {
    type Target = Target;

    fn deref(&self) -> &Target {
        &self.target
    }
}

impl Targets {
    /// The target `name`, for the holder of a credential that was issued in the second `issued_at`. May block.
    pub fn acquire(&self, config: &Config, name: &str, issued_at: u64) -> Result<TargetInUse, Refusal> {
        let (target, tokens_from) = look_up(config, name)?;
        if issued_at < tokens_from {
            let message = format!("the token is for an earlier target {name:?}, which was deleted; get a new token");
            return Err(Refusal::new(code::REVOKED, message));
        }
        let identity = (name.to_owned(), target.enrolled_folder().map(Path::to_owned));
        let mut usages = lock(&self.0);
        let usage =
            usages.entry(identity).or_insert_with(|| Usage { removal: Arc::default(), last_used: Instant::now() });
        usage.last_used = Instant::now();
        Ok(TargetInUse { target, removal: usage.removal.clone() })
    }

    /// Tells the users of each target that is gone, and stops watching enrolled targets that have long been unused.
    /// Gives the names of both kinds, of which the relay need remember nothing. With `only`, it looks at that name
    /// alone. May block.
    pub fn sweep(&self, config: &Config, only: Option<&str>) -> Vec<String> {
        let is_wanted = |identity: &&Identity| only.is_none_or(|name| identity.0 == name);
        let mut gone: Vec<_> = lock(&self.0).keys().filter(is_wanted).cloned().collect();
        gone.retain(|identity| is_gone(config, identity));
        let mut usages = lock(&self.0);
        let mut names = Vec::new();
        for (identity, usage) in gone.iter().filter_map(|identity| usages.remove_entry(identity)) {
            usage.removal.cancel();
            names.push(identity.0);
        }
        usages.retain(|(name, folder), usage| {
            if Arc::strong_count(&usage.removal) > 1 {
                usage.last_used = Instant::now();
            }
            let is_stale = folder.is_some() && usage.last_used.elapsed() > config.keep_login + REMEMBER_UNUSED;
            names.extend(is_stale.then(|| name.clone()));
            !is_stale
        });
        names
    }
}

/// Gives the target, and the second from which tokens are good for it. The refusal lists no other target, since a token
/// is for one. May block.
pub fn look_up(config: &Config, name: &str) -> Result<(Target, u64), Refusal> {
    let store = Store::new(&config.state_dir);
    let (tokens_from, enrolled) = match (&config.enrolment, Name::parse(name)) {
        (Some(enrolment), Ok(name)) => {
            let Record { tokens_from, target, .. } = store.read(&name).map_err(unusable_store)?;
            (tokens_from, target.map(|target| (store.folder_of(&name, &target), target.machine, enrolment)))
        }
        _ => (0, None),
    };
    let target = match (config.targets.get(name), enrolled) {
        (Some(configured), None) => configured.clone(),
        (None, Some((folder, machine, enrolment))) => {
            Target::enrolled(name, machine, &folder, enrolment.private_networks.clone())
                .map_err(|diagnosis| Refusal::new(diagnosis.code.as_str(), diagnosis.message))?
        }
        // Either choice would let the tokens of one target into the other.
        (Some(_), Some(_)) => {
            let message = format!("{name:?} is both enrolled and in the relay's config; rename the one in the config");
            return Err(Refusal::new(Code::InvalidTarget.as_str(), message));
        }
        (None, None) => {
            let advice = if config.enrolment.is_some() { "enrol it" } else { "add it to the relay's config" };
            let message = format!("the relay has no target {name:?}; check the name, or {advice}");
            return Err(Refusal::new(code::UNKNOWN_TARGET, message));
        }
    };
    Ok((target, tokens_from))
}

/// Logs the cause, which names paths on the relay's machine, and gives what a caller may be told.
pub fn unusable_store(error: std::io::Error) -> Refusal {
    tracing::error!(%error, "cannot use the enrolled targets in state_dir");
    Refusal::new(Code::StateUnusable.as_str(), "the relay cannot use its `state_dir`; its log has the cause")
}

/// A record that cannot be read at the moment ends nothing.
fn is_gone(config: &Config, (name, folder): &Identity) -> bool {
    let Some(folder) = folder else { return !config.targets.contains_key(name) };
    let (Some(_), Ok(name)) = (&config.enrolment, Name::parse(name)) else { return true };
    let store = Store::new(&config.state_dir);
    store.read(&name).is_ok_and(|record| record.target.is_none_or(|target| store.folder_of(&name, &target) != *folder))
}
