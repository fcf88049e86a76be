//! The seam to the operating system. Nothing outside it uses `libc`, `unsafe` or a platform's `cfg`.
//!
//! One back end is chosen at compile time. This file has the types that all share and the list of what each must
//! export; `unix` documents the contract of every item. `unix` in turn takes what POSIX leaves open from a flavour,
//! which is `macos`, or `linux` for Linux and Android.
#![allow(unsafe_code, reason = "system calls that the standard library lacks")]

pub mod confinement;
#[cfg(any(target_os = "linux", target_os = "android"))]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(all(test, target_os = "linux"))]
#[path = "macos/routes.rs"]
mod macos_routes;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::OsStr;
use std::fs::FileType;

use pi_env_protocol::reply::FileKind;

#[cfg(any(target_os = "linux", target_os = "android"))]
use self::linux as flavour;
#[cfg(target_os = "macos")]
use self::macos as flavour;
#[cfg(unix)]
use self::unix as backend;
#[cfg(windows)]
use self::windows as backend;
// The daemon's own process and its surroundings.
pub use backend::host::{OS, drive_cwds, home, is_client_gone, start, stop, tmpdir};
// Files.
pub use backend::errors::error_code;
pub use backend::files::{
    MAX_PATH_BYTES, allocate, check_writable, close, copy_access, fstat, has_hidden_attribute, lstat, lstat_entry,
    make_directory, make_private_directory, open, raw_name, read, read_directory, realpath, remove_directory,
    remove_file, rename, stat, sync_directory,
};
// Programs.
pub use backend::child::{Child, HAS_HANG_UP};
pub use backend::pipes::Pipes;
pub use backend::shell::{login_shell, shell_command};
pub use backend::spawn::{HAS_TERMINALS, spawn};
pub use backend::watchdog::remove_if_killed;
// Jobs, which only POSIX systems have.
#[cfg(unix)]
pub use backend::holder::*;
// Watching.
pub use backend::{Notifier, Subscription, needs_polling};

/// What the system knows of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub kind: FileKind,
    pub size: u64,
    pub mtime_sec: i64,
    /// From 0 to 999,999,999, before 1970 too.
    pub mtime_nsec: u32,
    /// When anything about the file last changed. It is only compared.
    pub ctime: (i64, i64),
    pub dev: u64,
    pub ino: u64,
}

pub fn kind_of(file_type: FileType) -> FileKind {
    match file_type {
        _ if file_type.is_symlink() => FileKind::Symlink,
        _ if file_type.is_dir() => FileKind::Directory,
        _ if file_type.is_file() => FileKind::File,
        _ => FileKind::Other,
    }
}

/// Makes a write past `ulimit -f` fail as EFBIG, where it would otherwise kill the process.
pub fn report_file_size_limit_as_error() {
    // SAFETY: no handler is installed.
    #[cfg(unix)]
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}

/// Whether a file has hard links, under which a change to it raises no notice. Only POSIX back ends have notices.
pub fn has_other_names(path: &std::path::Path) -> bool {
    #[cfg(unix)]
    let names = |file: std::fs::Metadata| std::os::unix::fs::MetadataExt::nlink(&file);
    #[cfg(not(unix))]
    let names = |_| 1;
    path.symlink_metadata().is_ok_and(|file| file.is_file() && names(file) > 1)
}

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenAs {
    /// Node's `r`. It opens directories too, and waits for a FIFO's writer.
    Read,
    /// With `no_follow`, a final link fails as `ELOOP`.
    ReadWithoutWaiting { no_follow: bool },
    /// Node's `r+`.
    Update,
    /// Node's `w`.
    Overwrite,
    /// Node's `a`.
    Append,
    /// For writing an existing file, which is not truncated.
    WriteInPlace,
    /// Node's `wx+`. A private file is for its owner alone.
    New { private: bool },
}

/// A program to start.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Sought on the program's own `PATH`.
    pub program: String,
    /// With argument 0.
    pub argv: Vec<String>,
    pub cwd: String,
    /// Laid over the daemon's environment if `inherit_env`.
    pub env: Vec<(String, String)>,
    pub inherit_env: bool,
    pub wiring: Wiring,
}

/// What a program's standard streams are.
#[derive(Clone, Debug)]
pub enum Wiring {
    /// As in Node's `exec`. Stdin is empty, or holds the text that [`shell_command`] gave.
    Command { input: Option<String> },
    /// Three pipes.
    Process,
    /// A terminal, whose output reads as stdout.
    Terminal(TerminalSize),
}

/// What becomes of a program's POSIX session when its request or the daemon ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    /// All of it is killed at once.
    #[default]
    Kill,
    /// Its terminal is hung up, and what still runs a few seconds later is killed.
    HangUp,
    /// Its terminal is hung up, and only the program itself is killed if it does not exit.
    LeaveBackground,
}

/// A terminal's size in characters.
#[derive(Clone, Copy, Debug)]
pub struct TerminalSize {
    pub cols: u16,
    pub rows: u16,
}

/// What [`Pipes::wait`] waits for, beside a wake-up and the program's exit.
#[derive(Clone, Copy, Debug)]
pub struct Interest {
    /// Output to read, or its end.
    pub output: bool,
    /// Room for input.
    pub input: bool,
}

/// What a [`Subscription`] reports.
#[derive(Clone, Copy, Debug)]
pub enum Notice<'a> {
    /// This entry of the directory was made, written, changed, moved or removed.
    Entry(&'a OsStr),
    /// That happened to the subscribed path itself, or to an entry that the system does not name.
    Itself,
    /// Notices were dropped.
    Lost,
}

/// Runs on a thread that all subscriptions share, so it must be quick, and must not subscribe or unsubscribe.
pub type Listener = Box<dyn Fn(Notice<'_>) + Send>;
