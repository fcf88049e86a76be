//! The JSON of an error frame, and the codes that either side acts on.

use serde::{Deserialize, Serialize};

/// Why a request failed. Only `code` and `path` are contractual.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WireError {
    /// A libuv error name, or one of [`code`].
    pub code: String,
    /// A sentence for people.
    #[serde(default)]
    pub message: String,
    /// The system call that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub syscall: Option<String>,
    /// The path that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Where the output of a command that timed out or was aborted went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spill_path: Option<String>,
}

impl WireError {
    /// An error that names no path.
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), ..Self::default() }
    }
}

impl std::fmt::Display for WireError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for WireError {}

/// Error codes that are raised by name or acted on. The other system errors carry their libuv names too.
#[expect(missing_docs, reason = "each constant is its own value")]
pub mod code {
    pub const EACCES: &str = "EACCES";
    pub const EAGAIN: &str = "EAGAIN";
    pub const EBADF: &str = "EBADF";
    pub const EBUSY: &str = "EBUSY";
    pub const ECONNREFUSED: &str = "ECONNREFUSED";
    pub const ECONNRESET: &str = "ECONNRESET";
    pub const EEXIST: &str = "EEXIST";
    pub const EINVAL: &str = "EINVAL";
    pub const EISDIR: &str = "EISDIR";
    pub const ELOOP: &str = "ELOOP";
    pub const EMFILE: &str = "EMFILE";
    pub const EMLINK: &str = "EMLINK";
    pub const ENAMETOOLONG: &str = "ENAMETOOLONG";
    pub const ENOENT: &str = "ENOENT";
    pub const ENOSPC: &str = "ENOSPC";
    pub const EROFS: &str = "EROFS";
    pub const EXDEV: &str = "EXDEV";
    pub const ENOTDIR: &str = "ENOTDIR";
    pub const ENOTEMPTY: &str = "ENOTEMPTY";
    pub const ENOTSUP: &str = "ENOTSUP";
    pub const EPERM: &str = "EPERM";
    pub const UNKNOWN_SYSTEM_ERROR: &str = "UNKNOWN";

    pub const ERR_FS_EISDIR: &str = "ERR_FS_EISDIR";
    pub const NOT_REGULAR: &str = "NOT_REGULAR";
    pub const SYMLINK: &str = "SYMLINK";

    pub const ABORTED: &str = "aborted";
    pub const JOB_DAMAGED: &str = "job_damaged";
    pub const JOB_ELSEWHERE: &str = "job_elsewhere";
    pub const NOT_SUPPORTED: &str = "not_supported";
    pub const SHELL_UNAVAILABLE: &str = "shell_unavailable";
    pub const SPAWN_ERROR: &str = "spawn_error";
    pub const TIMEOUT: &str = "timeout";
    pub const UNKNOWN: &str = "unknown";

    pub const WATCH_INVALID: &str = "invalid";
    pub const WATCH_PERMISSION_DENIED: &str = "permission_denied";
}
