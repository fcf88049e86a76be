//! The flavour of POSIX that Linux and Android are. Another flavour exports the same items.

mod attributes;
mod inotify;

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
pub use self::inotify::{Notifier, Subscription};
use super::unix::{checked, retried};

/// File systems that take watches but do not report changes made elsewhere.
const UNRELIABLE_FILE_SYSTEMS: [u32; 12] = [
    0x6969,      // NFS
    0x517b,      // SMB
    0xff53_4d42, // CIFS
    0xfe53_4d42, // SMB2
    0x6573_5546, // FUSE
    0x0102_1997, // 9P
    0x0bd0_0bd0, // Lustre
    0x4750_4653, // GPFS
    0x00c3_6400, // Ceph
    0x5346_414f, // OpenAFS
    0x6b41_4653, // kAFS
    0x5dca_2df5, // sdcardfs
];

/// Whether a watch of `path`, which may not exist yet, polls unless the request says otherwise.
pub fn needs_polling(path: &Path) -> bool {
    let file_system = |path: &Path| {
        let (path, mut found) = (CString::new(path.as_os_str().as_bytes()).ok()?, MaybeUninit::uninit());
        // SAFETY: the path is a C string, and on success `statfs` has filled in `found`.
        unsafe { (libc::statfs(path.as_ptr(), found.as_mut_ptr()) == 0).then(|| found.assume_init().f_type as u32) }
    };
    path.ancestors().find_map(file_system).is_some_and(|kind| UNRELIABLE_FILE_SYSTEMS.contains(&kind))
}

/// Reserves space for the file's first `size` bytes, holes included. False if its file system cannot do that.
pub fn allocate(file: &File, size: u64) -> io::Result<bool> {
    // SAFETY: the descriptor is open.
    match retried(|| unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, 0, size as libc::off_t) }) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EOPNOTSUPP | libc::ENOSYS | libc::EINVAL)) => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

/// A new terminal: our side and the program's, both closed on exec, and the path of the program's.
pub fn open_terminal() -> io::Result<(File, File, PathBuf)> {
    let open = |path: &OsStr| OpenOptions::new().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path);
    let ours = open("/dev/ptmx".as_ref())?;
    let mut name = [0u8; 64];
    // SAFETY: the descriptor is open, and the pointer and length describe `name`.
    unsafe {
        checked(libc::unlockpt(ours.as_raw_fd()))?;
        if libc::ptsname_r(ours.as_raw_fd(), name.as_mut_ptr().cast(), name.len()) != 0 {
            return Err(io::Error::other("the new terminal has no name"));
        }
    }
    let name = CStr::from_bytes_until_nul(&name).map_err(io::Error::other)?;
    let path = OsStr::from_bytes(name.to_bytes());
    Ok((ours, open(path)?, path.into()))
}

/// Gives every signal its default action. It may be called between fork and exec.
///
/// This asks the kernel directly. The C library refuses to change the signals that it uses for threads, and glibc's
/// `posix_spawn`, which starts a job's holder, leaves those ignored.
pub fn reset_signal_actions() {
    const LAST_SIGNAL: libc::c_long = 64;
    const SIGNAL_SET_BYTES: usize = 8;
    // In the kernel's `sigaction`, all zeroes mean the default action with no flags.
    let default_action = [0u64; 4];
    for signal in 1..=LAST_SIGNAL {
        let no_old_action = std::ptr::null_mut::<u64>();
        // SAFETY: the array is as large as the kernel's structure. SIGKILL and SIGSTOP only make the call fail.
        unsafe {
            libc::syscall(libc::SYS_rt_sigaction, signal, default_action.as_ptr(), no_old_action, SIGNAL_SET_BYTES)
        };
    }
}

/// The ids of all processes that this user can see.
pub fn all_processes() -> Vec<pid_t> {
    numbers_in("/proc")
}

/// Whether a process has ended and only waits to be reaped, which in a container may never happen.
pub fn is_zombie(pid: pid_t) -> bool {
    // The state follows the name, which is in parentheses and may contain any byte.
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit(|byte| *byte == b')').next().is_some_and(|rest| rest.starts_with(b" Z"))
}

/// The short name of a process.
pub fn process_name(pid: pid_t) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.strip_suffix(b"\n").unwrap_or(&name)).into_owned())
}

/// Sets the name that `ps` and `killall` go by, where the system can.
pub fn name_this_process(name: &CStr) {
    // SAFETY: the name is a C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

/// Keeps descriptors that the daemon inherited from reaching its programs.
pub fn seal_inherited_descriptors() {
    for descriptor in numbers_in("/proc/self/fd").into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: this only sets a flag, or fails for a descriptor that is closed by now.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

fn numbers_in(directory: &str) -> Vec<i32> {
    let entries = fs::read_dir(directory).into_iter().flatten().map_while(Result::ok);
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
