//! Who may do what. An [`Authority`] mints and checks tokens; one that passes is a [`Pass`] with its [`Grants`].
//!
//! Keys and revocations are read from the state folder at each check, so a running relay sees what commands store.

mod attempts;
mod jwks;
mod jwt;
mod keys;
mod revocations;
mod token;

use std::time::{Duration, SystemTime};

pub use pi_env_session::{Grant, Grants, Pass};

pub use self::attempts::FailedAttempts;
pub use self::jwks::{Provider, ProviderKeys};
pub use self::keys::{PublicKey, new_secret};
pub use self::token::{Authority, MAX_SUBJECT_BYTES, Terms};

/// The time since 1970, which is what tokens count in.
pub fn unix_time() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
