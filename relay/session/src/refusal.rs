//! Why the relay turns a socket away or ends a session. `docs/troubleshooting.md` lists the codes.

use std::fmt::Display;

use pi_env_link::control::{Closed, RelayControl};

/// The link's own codes, which clients act on, and the relay's, which are all final.
#[allow(missing_docs, reason = "docs/troubleshooting.md describes each")]
pub mod code {
    pub use pi_env_link::control::code::*;

    pub const CLOSED: &str = "closed";
    pub const DAEMON_FAILED: &str = "daemon_failed";
    pub const FORBIDDEN: &str = "forbidden";
    pub const HOST_REFUSED: &str = "host_refused";
    pub const ORIGIN_REFUSED: &str = "origin_refused";
    pub const PROTOCOL_ERROR: &str = "protocol_error";
    pub const REVOKED: &str = "revoked";
    pub const TOO_LARGE: &str = "too_large";
    pub const TOO_MANY_ATTEMPTS: &str = "too_many_attempts";
    pub const UNKNOWN_TARGET: &str = "unknown_target";
    pub const VERSION_MISMATCH: &str = "version_mismatch";
}

/// A stable code, and a sentence with the cause and how to fix it. It never holds a token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// For programs.
    pub code: &'static str,
    /// For people.
    pub message: String,
}

impl Refusal {
    /// A refusal with any code.
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// `setting` is a key of the config's `[limits]`.
    pub fn busy(cause: impl Display, setting: &str) -> Self {
        Self::new(code::BUSY, format!("{cause}; try again, or raise `limits.{setting}` in the relay's config"))
    }

    /// The client has broken the link protocol.
    pub fn protocol_error(cause: impl Display) -> Self {
        let message = format!("the client broke the link protocol: {cause}; use the pi-env-web of the relay's release");
        Self::new(code::PROTOCOL_ERROR, message)
    }

    /// The token has run out.
    pub fn expired() -> Self {
        Self::new(code::EXPIRED, "the token has expired; get a new one, or pass `token` as a function that renews it")
    }

    /// The token's subject was revoked.
    pub fn revoked() -> Self {
        Self::new(code::REVOKED, "the access of this token's subject was revoked; only a token issued since will do")
    }

    /// The paired device that the token was minted for is gone.
    pub fn device_removed() -> Self {
        Self::new(code::REVOKED, "this device was removed from the relay; pair it again")
    }

    /// Another owner has the session.
    pub fn evicted() -> Self {
        Self::new(code::EVICTED, "another connection has taken over this session; the next call opens a new one")
    }

    /// The session is not on this relay.
    pub fn unknown_session() -> Self {
        Self::new(code::LOST, "the session has ended, or was on another relay; the next call opens a new one")
    }

    /// The relay is ending.
    pub fn shut_down() -> Self {
        Self::new(code::LOST, "the relay has shut down; the next call opens a new session")
    }

    /// The last message on a socket.
    pub fn encode(&self) -> Vec<u8> {
        RelayControl::Closed(Closed { code: self.code.into(), message: self.message.clone() }).encode()
    }
}
