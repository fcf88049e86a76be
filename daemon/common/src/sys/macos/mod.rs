//! The flavour of POSIX that macOS is. The contract of each exported item is with its namesake in `linux`.

mod attributes;
mod fsevents;
mod routes;

use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, File, OpenOptions};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use libc::pid_t;

pub use self::attributes::copy_attributes;
pub use self::fsevents::{Notifier, Subscription};
use super::unix::checked;

/// Room for the processes that start between counting and listing them.
const NEW_PROCESSES: usize = 256;

/// FSEvents hears nothing of what other machines do to a network volume.
pub fn needs_polling(path: &Path) -> bool {
    let flags = |path: &Path| {
        let (path, mut found) = (CString::new(path.as_os_str().as_bytes()).ok()?, MaybeUninit::uninit());
        // SAFETY: the path is a C string, and on success `statfs` has filled in `found`.
        unsafe { (libc::statfs(path.as_ptr(), found.as_mut_ptr()) == 0).then(|| found.assume_init().f_flags) }
    };
    path.ancestors().find_map(flags).is_some_and(|flags| flags & libc::MNT_LOCAL as u32 == 0)
}

/// APFS writes every change to new blocks, so space that is reserved for a file would not be what it uses.
pub fn allocate(_file: &File, _size: u64) -> io::Result<bool> {
    Ok(false)
}

pub fn open_terminal() -> io::Result<(File, File, PathBuf)> {
    let open = |path: &OsStr| OpenOptions::new().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path);
    let ours = open("/dev/ptmx".as_ref())?;
    let mut name = [0u8; 128];
    // SAFETY: the descriptor is open, and TIOCPTYGNAME writes at most 128 bytes.
    unsafe {
        checked(libc::grantpt(ours.as_raw_fd()))?;
        checked(libc::unlockpt(ours.as_raw_fd()))?;
        checked(libc::ioctl(ours.as_raw_fd(), libc::TIOCPTYGNAME.into(), name.as_mut_ptr()))?;
    }
    let name = CStr::from_bytes_until_nul(&name).map_err(io::Error::other)?;
    let path = OsStr::from_bytes(name.to_bytes());
    Ok((ours, open(path)?, path.into()))
}

pub fn reset_signal_actions() {
    // SIGUSR2 is the last signal here.
    for signal in 1..=libc::SIGUSR2 {
        // SAFETY: no handler is installed. SIGKILL and SIGSTOP only make the call fail.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

pub fn all_processes() -> Vec<pid_t> {
    // SAFETY: without a buffer the call only counts. With one, the pointer and the size in bytes describe `pids`.
    unsafe {
        let mut pids = vec![0; libc::proc_listallpids(std::ptr::null_mut(), 0).max(0) as usize + NEW_PROCESSES];
        let count = libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val::<[pid_t]>(&pids) as libc::c_int);
        pids.truncate(count.max(0) as usize);
        // The kernel is listed as 0, which to `getsid` and `kill` means the caller.
        pids.retain(|pid| *pid > 0);
        pids
    }
}

/// A zombie has no session here, so the question never comes up for one.
pub fn is_zombie(_pid: pid_t) -> bool {
    false
}

pub fn process_name(pid: pid_t) -> Option<String> {
    let mut name = [0u8; 64];
    // SAFETY: the pointer and length describe `name`.
    let length = unsafe { libc::proc_name(pid, name.as_mut_ptr().cast(), name.len() as u32) };
    (length > 0).then(|| String::from_utf8_lossy(&name[..length as usize]).into_owned())
}

/// Here a process goes by the name of its file.
pub fn name_this_process(_name: &CStr) {}

pub fn seal_inherited_descriptors() {
    let entries = fs::read_dir("/dev/fd").into_iter().flatten().map_while(Result::ok);
    let descriptors = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
    for descriptor in descriptors.filter(|descriptor| *descriptor > 2) {
        // SAFETY: this only sets a flag, or fails for a descriptor that is closed by now.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}
