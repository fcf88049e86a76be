//! The daemon's own process: its streams, signals and limits, and what `hello` tells of the host.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::sync::OnceLock;

use super::{child, set_nonblocking, watchdog};
use crate::sys::flavour;
use crate::threads;

/// Also true of the static build for Android, which to the compiler is one for Linux.
pub(super) const IS_ANDROID: bool = cfg!(any(target_os = "android", feature = "android"));
/// The `os` of `hello`.
pub const OS: &str = if IS_ANDROID { "android" } else { std::env::consts::OS };

/// Room for all handles and for thousands of programs. The second is the most that macOS grants.
const DESCRIPTORS: [libc::rlim_t; 2] = [65_536, 10_240];
const ENDING_SIGNALS: [libc::c_int; 3] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP];

/// The limit that the daemon started with, which programs get back: many still use `select`.
pub(super) static ORIGINAL_DESCRIPTORS: OnceLock<libc::rlimit> = OnceLock::new();

/// Prepares the process, which must still have one thread, and gives its unbuffered, blocking stdin and stdout.
/// `exit` is called on a thread of its own, with the status to end with, when the system asks the daemon to end.
pub fn start(exit: fn(i32)) -> io::Result<(File, File)> {
    let ending = signal_set(&ENDING_SIGNALS);
    // SAFETY: the set is initialised, and no handler is installed.
    unsafe {
        libc::pthread_sigmask(libc::SIG_BLOCK, &ending, std::ptr::null_mut());
        // An ignored SIGCHLD is inherited, and would discard exit codes.
        for signal in ENDING_SIGNALS.into_iter().chain([libc::SIGCHLD]) {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
    crate::sys::report_file_size_limit_as_error();
    flavour::seal_inherited_descriptors();
    watchdog::start()?;
    raise_descriptor_limit();
    threads::spawn("signals", move || {
        let mut signal = 0;
        // SAFETY: both pointers are valid, and every thread has these signals blocked.
        while unsafe { libc::sigwait(&ending, &mut signal) } != 0 {}
        exit(128 + signal);
    })?;
    let (input, output) = (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    let _ = (set_nonblocking(&input, false), set_nonblocking(&output, false));
    Ok((input.into(), output.into()))
}

/// Kills every running program with all that it started, or leaves it to its [`crate::sys::Ending`]. No program
/// starts afterwards.
pub fn stop() {
    child::kill_running();
    watchdog::stop();
}

/// Whether the reader of stdout has closed it. Requests that still wait in stdin then belong to a session that is over.
pub fn is_client_gone() -> bool {
    let mut stdout = libc::pollfd { fd: libc::STDOUT_FILENO, events: 0, revents: 0 };
    // SAFETY: the pointer is to one entry.
    unsafe { libc::poll(&mut stdout, 1, 0) };
    stdout.revents & (libc::POLLERR | libc::POLLHUP) != 0
}

pub(super) fn signal_set(signals: &[libc::c_int]) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), *signal);
        }
        set.assume_init()
    }
}

pub(super) fn raise_descriptor_limit() {
    let mut original = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is valid.
    if unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut original) } != 0 {
        return;
    }
    let _ = ORIGINAL_DESCRIPTORS.set(original);
    for wanted in DESCRIPTORS {
        let raised = libc::rlimit { rlim_cur: wanted.clamp(original.rlim_cur, original.rlim_max), ..original };
        // SAFETY: the pointer is valid.
        if unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raised) } == 0 {
            return;
        }
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// Node's `os.homedir()`.
pub fn home() -> String {
    variable("HOME").or_else(|| Some(std::env::home_dir()?.to_string_lossy().into_owned())).unwrap_or_default()
}

/// Node's `os.tmpdir()`.
pub fn tmpdir() -> String {
    let named = ["TMPDIR", "TMP", "TEMP"].into_iter().filter_map(variable).find(|value| !value.is_empty());
    let mut directory = named.unwrap_or_else(|| {
        if IS_ANDROID {
            let prefix = variable("PREFIX").filter(|prefix| !prefix.is_empty());
            format!("{}/tmp", prefix.as_deref().unwrap_or("/data/data/com.termux/files/usr"))
        } else {
            "/tmp".into()
        }
    });
    if directory.len() > 1 && directory.ends_with('/') {
        directory.pop();
    }
    directory
}

/// The working directory of each drive.
pub fn drive_cwds() -> Vec<(String, String)> {
    Vec::new()
}
