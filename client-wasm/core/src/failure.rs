//! Why a call failed, and what Pi Durable's closed sets of codes make of it.

use std::ops::{Deref, DerefMut};

use pi_env_protocol::{WireError, code as wire};

use crate::path::{Text, text};

/// The codes that the client itself raises. The daemon's and the relay's pass through.
pub mod code {
    /// A callback of the caller threw.
    pub const CALLBACK_ERROR: &str = "callback_error";
    /// The connection was closed.
    pub const CLOSED: &str = "closed";
    /// The daemon lacks the feature.
    pub const NOT_SUPPORTED: &str = "not_supported";
    /// The token function threw, or did not answer.
    pub const TOKEN_FAILED: &str = "token_failed";
    /// A request does not fit a frame, or a result does not fit in memory.
    pub const TOO_LARGE: &str = "too_large";
    /// No socket to the relay could be had.
    pub const UNREACHABLE: &str = "unreachable";
}

/// The result of a call.
pub type Outcome<T> = Result<T, Failure>;

/// A failure, boxed so that every `Outcome` stays small.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure(Box<Details>);

/// The fields of a [`Failure`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    /// Stable, for programs.
    pub code: String,
    /// For people.
    pub message: String,
    pub path: Option<Text>,
    pub spill_path: Option<String>,
    /// The session failed, and not the request, which may or may not have run.
    pub lost: bool,
    /// No session could be opened, so nothing ran.
    pub unopened: bool,
}

impl Deref for Failure {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Failure {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl Failure {
    /// A failure of one request.
    pub fn new(code: &str, message: &str) -> Self {
        Self(Box::new(Details { code: code.into(), message: message.into(), ..Details::default() }))
    }

    /// An argument that no call could use.
    pub fn invalid(message: &str) -> Self {
        Self::new(wire::EINVAL, message)
    }

    pub(crate) fn aborted() -> Self {
        Self::new(wire::ABORTED, "aborted")
    }

    pub(crate) fn lost(code: &str, message: &str) -> Self {
        let mut failure = Self::new(code, message);
        failure.lost = true;
        failure
    }

    pub(crate) fn bad_reply() -> Self {
        Self::new(wire::UNKNOWN, "the daemon's reply is not of protocol 1; check the target's `daemon` setting")
    }

    pub(crate) fn at(mut self, path: Text) -> Self {
        self.path = Some(path);
        self
    }

    /// The code of the `FileError`.
    pub fn file_code(&self) -> &str {
        match self.code.as_str() {
            wire::ENOENT => "not_found",
            wire::EACCES | wire::EPERM | wire::WATCH_PERMISSION_DENIED => "permission_denied",
            wire::ENOTDIR => "not_directory",
            wire::EISDIR => "is_directory",
            wire::EINVAL | wire::SYMLINK | wire::NOT_REGULAR | wire::WATCH_INVALID => "invalid",
            wire::ABORTED | code::NOT_SUPPORTED if !self.lost => &self.code,
            _ => wire::UNKNOWN,
        }
    }

    /// The code of the `ExecutionError`.
    pub fn exec_code(&self) -> &str {
        match self.code.as_str() {
            _ if self.unopened => wire::SPAWN_ERROR,
            _ if self.lost => wire::UNKNOWN,
            wire::ABORTED | wire::TIMEOUT | wire::SHELL_UNAVAILABLE | code::CALLBACK_ERROR => &self.code,
            wire::SPAWN_ERROR | wire::EINVAL | code::TOO_LARGE => wire::SPAWN_ERROR,
            _ => wire::UNKNOWN,
        }
    }
}

impl From<WireError> for Failure {
    fn from(error: WireError) -> Self {
        let WireError { code, message, syscall, path, spill_path } = error;
        // Node's error has the path that the system got only if the failed call took one. Otherwise it has the
        // caller's own, lone surrogates included, which `Call::explain` fills in.
        let is_callers = ["read", "write", "fstat", "ftruncate", "fsync", "close", "rm"]
            .contains(&syscall.as_deref().unwrap_or_default())
            || [wire::SYMLINK, wire::NOT_REGULAR].contains(&code.as_str());
        let path = path.filter(|_| !is_callers);
        Self(Box::new(Details { code, message, path: path.as_deref().map(text), spill_path, ..Details::default() }))
    }
}
