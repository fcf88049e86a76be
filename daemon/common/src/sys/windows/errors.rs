//! System errors by their libuv names.

use std::io;

use pi_env_protocol::code;

/// Windows has no number that always means `ENOTDIR`. Bit 29 marks one as an application's own.
pub(super) const NOT_A_DIRECTORY: u32 = 1 << 29 | 267;
/// `ERROR_INVALID_FUNCTION`, which is what reading a directory gives.
pub(super) const IS_A_DIRECTORY: u32 = 1;

pub fn error_code(error: &io::Error) -> &'static str {
    match error.raw_os_error().unwrap_or(0) as u32 {
        IS_A_DIRECTORY => "EISDIR",
        NOT_A_DIRECTORY => "ENOTDIR",
        2 | 3 | 15 | 123 | 126 | 161 | 267 | 4392 => "ENOENT",
        4 => "EMFILE",
        5 | 1314 => "EPERM",
        6 => "EBADF",
        8 | 14 => "ENOMEM",
        13 | 87 | 122 | 131 | 1464 => "EINVAL",
        17 => "EXDEV",
        19 => "EROFS",
        32 | 33 => "EBUSY",
        39 | 82 | 112 => "ENOSPC",
        50 => "ENOTSUP",
        80 | 183 => "EEXIST",
        145 => "ENOTEMPTY",
        206 => "ENAMETOOLONG",
        740 | 1920 => "EACCES",
        998 => "EFAULT",
        1921 => "ELOOP",
        _ => code::UNKNOWN_SYSTEM_ERROR,
    }
}
