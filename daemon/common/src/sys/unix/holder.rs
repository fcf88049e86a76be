//! The system calls that only host tools need: leaving the login, locks, signals and the host's name.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use libc::pid_t;
pub use libc::{SIGCONT, SIGHUP, SIGTERM};

use super::child::Child;
use super::{checked, host};
use crate::sys::{flavour, report_file_size_limit_as_error};

/// Goes on as an orphan in a session of its own, so that nothing which kills the ssh login's processes, by their
/// session or by their ancestry, reaches it. The process must still have one thread.
pub fn become_holder() {
    // SAFETY: with one thread, the child may do anything. If there can be no child, this process is the holder.
    unsafe {
        if libc::fork() > 0 {
            libc::_exit(0);
        }
        libc::setsid();
    }
    flavour::name_this_process(c"pi-job");
    report_file_size_limit_as_error();
    // Each viewer takes a descriptor.
    host::raise_descriptor_limit();
}

/// Kills this process's parent, whose id was `parent`, and returns once it is gone or has had 5 s to go.
pub fn kill_parent(parent: u32) {
    // After the parent's death its id may be another process's.
    let is_alive = || std::os::unix::process::parent_id() == parent;
    if is_alive() {
        // SAFETY: `kill` takes no pointers.
        unsafe { libc::kill(parent as pid_t, libc::SIGKILL) };
    }
    let began = std::time::Instant::now();
    while is_alive() && began.elapsed().as_secs() < 5 {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// Locks a file until it is closed, or the process ends. Fails if someone else has a lock on it.
pub fn lock_exclusively(file: &File) -> io::Result<()> {
    flock(file, libc::LOCK_EX)
}

/// Whether someone holds the lock of [`lock_exclusively`]. Any number of processes can ask at once.
pub fn is_locked(file: &File) -> io::Result<bool> {
    match flock(file, libc::LOCK_SH) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(true),
        other => other.map(|()| false),
    }
}

fn flock(file: &File, kind: libc::c_int) -> io::Result<()> {
    // SAFETY: the descriptor is open.
    checked(unsafe { libc::flock(file.as_raw_fd(), kind | libc::LOCK_NB) }).map(drop)
}

/// False for a path that does not exist.
pub fn belongs_to_another_account(path: &Path) -> bool {
    // SAFETY: `geteuid` takes no pointers.
    path.metadata().is_ok_and(|file| file.uid() != unsafe { libc::geteuid() })
}

pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the pointer and length describe all of `name` but its last byte, which so stays a NUL.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// The number of a signal that is named as in `SIGINT`.
pub fn signal_named(name: &str) -> Option<i32> {
    macro_rules! by_name {
        ($($signal:ident)*) => {
            match name {
                $(stringify!($signal) => Some(libc::$signal),)*
                _ => None,
            }
        };
    }
    by_name!(
        SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM SIGTERM
        SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGWINCH SIGIO SIGSYS
    )
}

/// Sends a signal to the program's process group.
pub fn signal_group(child: &Child, signal: i32) {
    // SAFETY: `kill` takes no pointers. The child is not reaped yet, so the id is still that of its group.
    unsafe { libc::kill(-(child.pid() as pid_t), signal) };
}

/// Whether the program's process group has a member besides the program itself.
pub fn group_has_others(child: &Child) -> bool {
    let leader = child.pid() as pid_t;
    // SAFETY: `getpgid` takes no pointers.
    flavour::all_processes().into_iter().any(|pid| pid != leader && unsafe { libc::getpgid(pid) } == leader)
}
