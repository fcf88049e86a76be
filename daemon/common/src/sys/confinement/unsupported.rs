//! Systems without Landlock, where no process is ever confined. `linux` documents each item.

use std::convert::Infallible;
use std::io;
use std::path::Path;
#[cfg(unix)]
use std::process::Command;

use super::{Confinement, Plan};
#[cfg(unix)]
use crate::sys::Launch;

pub fn is_available() -> bool {
    false
}

pub fn enter(_plan: &Plan) -> io::Result<Infallible> {
    Err(io::Error::other("only Linux can confine a session; use a Linux host"))
}

pub fn current() -> Option<&'static Confinement> {
    None
}

pub fn forbid_tracing() {}

pub fn close_terminals() -> io::Result<()> {
    Ok(())
}

pub fn close_sockets() -> io::Result<()> {
    Ok(())
}

pub fn with_terminals<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    work()
}

pub fn is_outside(_path: &Path) -> bool {
    false
}

#[cfg(unix)]
pub fn metadata(path: &Path, follow: bool) -> io::Result<std::fs::Metadata> {
    if follow { path.metadata() } else { path.symlink_metadata() }
}

#[cfg(unix)]
pub fn realpath(path: &Path) -> io::Result<std::path::PathBuf> {
    path.canonicalize()
}

#[cfg(unix)]
pub fn connect(path: &Path) -> io::Result<std::os::unix::net::UnixStream> {
    std::os::unix::net::UnixStream::connect(path)
}

#[cfg(unix)]
pub fn start_program<T>(launch: &Launch, spawn: fn(&Launch) -> io::Result<T>) -> io::Result<T> {
    spawn(launch)
}

#[cfg(unix)]
pub fn restrict_program(_command: &mut Command, _launch: &Launch, _terminal: Option<&Path>) -> io::Result<()> {
    Ok(())
}
