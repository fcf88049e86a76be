//! System errors by their libuv names.

use std::io;

use pi_env_protocol::code;

/// The error's code on the wire. One that the system did not raise, as for a NUL in a path, is `UNKNOWN`.
pub fn error_code(error: &io::Error) -> &'static str {
    macro_rules! by_name {
        ($($name:ident)*) => {
            match error.raw_os_error() {
                $(Some(libc::$name) => stringify!($name),)*
                _ => code::UNKNOWN_SYSTEM_ERROR,
            }
        };
    }
    by_name!(
        EPERM ENOENT EIO EBADF EAGAIN ENOMEM EACCES EBUSY EEXIST EXDEV ENOTDIR EISDIR EINVAL ENFILE EMFILE ETXTBSY EFBIG
        ENOSPC EROFS EMLINK ENAMETOOLONG ENOTEMPTY ELOOP ENOSYS ENOTSUP
    )
}
