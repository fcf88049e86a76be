//! Turns system errors into the wire's, worded as Node words them.

use std::io;
use std::path::Path;

use pi_env_protocol::{WireError, code};

use crate::sys;

/// A value, or the error to send to the client.
pub type Outcome<T> = Result<T, WireError>;

/// A message quotes this much of a name, which may be as long as a frame.
const QUOTED_CHARS: usize = 1024;

/// Names the call and the path of a system error.
pub trait During<T> {
    fn during(self, syscall: &str, path: impl AsRef<Path>) -> Outcome<T>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, syscall: &str, path: impl AsRef<Path>) -> Outcome<T> {
        self.map_err(|error| system(&error, syscall, path.as_ref()))
    }
}

pub fn system(error: &io::Error, syscall: &str, path: &Path) -> WireError {
    // Any other answer would tell a confined session what exists outside its root.
    if error.raw_os_error().is_some() && sys::confinement::is_outside(path) {
        return worded(code::EACCES, "outside the folder that this session is confined to".into(), syscall, path);
    }
    let code = sys::error_code(error);
    let mut failure = worded(code, description(code).map_or_else(|| error.to_string(), Into::into), syscall, path);
    // Node refuses a NUL before it calls the system, and its error then names no path.
    if error.raw_os_error().is_none() {
        failure.path = None;
    }
    failure
}

/// An error that the daemon finds by itself.
pub fn refusal(code: &str, syscall: &str, path: impl AsRef<Path>) -> WireError {
    worded(code, description(code).unwrap_or_default().into(), syscall, path.as_ref())
}

pub fn invalid(message: &str) -> WireError {
    WireError::new(code::EINVAL, message)
}

pub fn aborted() -> WireError {
    WireError::new(code::ABORTED, "aborted")
}

/// `text`, or its start if it is too long for a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS) {
        Some((end, _)) => format!("'{}…'", &text[..end]),
        None => format!("'{text}'"),
    }
}

fn worded(code: &str, description: String, syscall: &str, path: &Path) -> WireError {
    let path = path.to_string_lossy().into_owned();
    let message = format!("{code}: {description}, {syscall} {}", quoted(&path));
    WireError { syscall: Some(syscall.into()), path: Some(path), ..WireError::new(code, message) }
}

fn description(code: &str) -> Option<&'static str> {
    Some(match code {
        "EACCES" => "permission denied",
        "EAGAIN" => "resource temporarily unavailable",
        "EBADF" => "bad file descriptor",
        "EBUSY" => "resource busy or locked",
        "EEXIST" => "file already exists",
        "EFAULT" => "bad address in system call argument",
        "EFBIG" => "file too large",
        "EINVAL" => "invalid argument",
        "EIO" => "i/o error",
        "EISDIR" => "illegal operation on a directory",
        "ELOOP" => "too many symbolic links encountered",
        "EMFILE" => "too many open files",
        "EMLINK" => "too many links",
        "ENAMETOOLONG" => "name too long",
        "ENFILE" => "file table overflow",
        "ENOENT" => "no such file or directory",
        "ENOMEM" => "not enough memory",
        "ENOSPC" => "no space left on device",
        "ENOSYS" => "function not implemented",
        "ENOTDIR" => "not a directory",
        "ENOTEMPTY" => "directory not empty",
        "ENOTSUP" => "operation not supported on socket",
        "EPERM" => "operation not permitted",
        "EROFS" => "read-only file system",
        "ETXTBSY" => "text file is busy",
        "EXDEV" => "cross-device link not permitted",
        code::ERR_FS_EISDIR => "path is a directory",
        code::NOT_REGULAR => "not a regular file",
        code::SYMLINK => "refusing to follow a symbolic link",
        _ => return None,
    })
}
