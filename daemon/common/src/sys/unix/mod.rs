//! The back end for POSIX systems. What differs among them comes from `sys::flavour`.

mod access;
pub mod child;
mod ending;
mod environment;
pub mod errors;
pub mod files;
pub mod holder;
pub mod host;
pub mod pipes;
pub mod shell;
pub mod spawn;
pub mod watchdog;

use std::io;
use std::os::fd::{AsFd, AsRawFd};

pub use super::flavour::{Notifier, Subscription, needs_polling};

/// Turns the -1 of a system call into its error.
pub fn checked<T: PartialEq + From<i8>>(returned: T) -> io::Result<T> {
    if returned == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(returned) }
}

/// Repeats a system call that a signal interrupted.
pub fn retried<T: PartialEq + From<i8>>(mut call: impl FnMut() -> T) -> io::Result<T> {
    loop {
        match checked(call()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

pub fn set_nonblocking(file: impl AsFd, nonblocking: bool) -> io::Result<()> {
    let mut value = libc::c_int::from(nonblocking);
    // SAFETY: the descriptor is open, and FIONBIO reads one int.
    checked(unsafe { libc::ioctl(file.as_fd().as_raw_fd(), libc::FIONBIO, &raw mut value) }).map(drop)
}
