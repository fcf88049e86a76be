//! The back end for Windows 10 and later. The contract of each exported item is with its namesake in `unix`.
//!
//! Files follow libuv, as Node uses it. A program runs in a `job` of its own, which is what a session is on POSIX,
//! and its streams are the overlapped pipes of `ends`, so one thread can wait for all of them.

pub mod child;
mod console;
mod ends;
mod environment;
pub mod errors;
pub mod files;
pub mod host;
mod job;
mod paths;
mod permissions;
pub mod pipes;
mod search;
pub mod shell;
pub mod spawn;

use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null;
use std::time::Duration;

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::Threading::{CreateEventW, INFINITE, SetEvent, WaitForMultipleObjects};

use super::Listener;

pub mod watchdog {
    //! The system ends the programs of a daemon that was terminated, through their jobs.

    /// Nothing outlives a terminated daemon to do this, since sshd ends a login's processes together.
    pub fn remove_if_killed(_path: &std::path::Path, _remove: bool) {}
}

/// Watchers poll, as Node's do: the open directory that a native watch needs keeps its parents from being renamed.
pub fn needs_polling(_path: &Path) -> bool {
    true
}

/// No value of this type exists, because watchers always poll here.
pub enum Notifier {}

/// No value of this type exists, because there is no [`Notifier`] to make one.
pub enum Subscription {}

impl Notifier {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn subscribe(&self, _path: &Path, _listener: Listener) -> io::Result<Subscription> {
        match *self {}
    }
}

/// Turns the FALSE of a system call into its error.
fn checked(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn system_error(number: u32) -> io::Error {
    io::Error::from_raw_os_error(number as i32)
}

fn is_error(error: &io::Error, numbers: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|number| numbers.contains(&(number as u32)))
}

/// # Safety
/// `handle` is what a call that makes a new handle has just returned.
unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the handle is open, and nothing else owns it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// The text in UTF-16, with a NUL at its end and nowhere else.
fn wide(text: impl AsRef<OsStr>) -> io::Result<Vec<u16>> {
    if text.as_ref().as_encoded_bytes().contains(&0) {
        return Err(io::Error::other("a path, an argument or a variable holds a NUL"));
    }
    Ok(text.as_ref().encode_wide().chain([0]).collect())
}

struct Event(OwnedHandle);

impl Event {
    /// Unless it `stays_set`, a wait that it ends clears it.
    fn new(stays_set: bool) -> io::Result<Self> {
        // SAFETY: both pointers may be null, and the handle is new.
        unsafe { owned(CreateEventW(null(), stays_set.into(), 0, null())) }.map(Self)
    }

    fn set(&self) {
        // SAFETY: the handle is open.
        unsafe { SetEvent(self.handle()) };
    }

    fn handle(&self) -> HANDLE {
        self.0.as_raw_handle()
    }
}

fn wait_for_any(handles: &[HANDLE], limit: Option<Duration>) {
    let millis = limit.map_or(INFINITE, |limit| limit.as_micros().div_ceil(1000).min((INFINITE - 1).into()) as u32);
    // SAFETY: the pointer and the count describe `handles`. One that is not open only makes the call fail.
    unsafe { WaitForMultipleObjects(handles.len() as u32, handles.as_ptr(), 0, millis) };
}
