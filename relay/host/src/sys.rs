//! The system calls that the standard library lacks, above all those that tie a child to the relay.
#![allow(unsafe_code, reason = "this is the crate's platform seam")]

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{LazyLock, mpsc};

use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

type Job = Box<dyn FnOnce() + Send>;

/// Linux sends the parent-death signal when the forking *thread* ends, so one thread that never ends does all
/// forking. That also keeps the cost of a fork off the async threads.
static SPAWNER: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
    let (sender, jobs) = mpsc::channel::<Job>();
    // Without the thread the receiver is dropped, and every spawn reports that.
    let _ = std::thread::Builder::new().name("spawner".into()).spawn(move || jobs.into_iter().for_each(|job| job()));
    sender
});

/// Whether a child can reach the relay's terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Terminal {
    /// It leads a session of its own, so it cannot prompt, and its helpers are signalled with it.
    None,
    /// It stays in the relay's process group, since only the foreground group may read the terminal.
    Shared,
}

/// A child of the relay. Dropping it sends SIGTERM, and on Linux so does the relay's death.
#[derive(Debug)]
pub(crate) struct Leader(pub Child, Terminal);

impl Leader {
    pub async fn spawn(mut command: Command, terminal: Terminal) -> io::Result<Self> {
        let relay = std::process::id();
        // SAFETY: between fork and exec the closure makes only async-signal-safe calls, and allocates nothing.
        unsafe {
            command.pre_exec(move || {
                if terminal == Terminal::None {
                    libc::setsid();
                }
                #[cfg(any(target_os = "linux", target_os = "android"))]
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM as libc::c_ulong);
                if libc::getppid() as u32 == relay { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
            });
        }
        let (sender, spawned) = oneshot::channel();
        let runtime = Handle::current();
        let _ = SPAWNER.send(Box::new(move || {
            let _entered = runtime.enter();
            let _ = sender.send(command.spawn().map(|child| Self(child, terminal)));
        }));
        spawned.await.map_err(|_| io::Error::other("no thread is left to start programs"))?
    }

    /// Signals the child, with its process group if it has its own. Does nothing once the child is reaped, when its id
    /// may be another's.
    pub fn signal(&self, signal: libc::c_int) {
        if let Some(id) = self.0.id() {
            let send = if self.1 == Terminal::None { libc::killpg } else { libc::kill };
            // SAFETY: neither call takes a pointer.
            unsafe { send(id as libc::pid_t, signal) };
        }
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        self.signal(libc::SIGTERM);
    }
}

/// Asks that a socket hold `bytes` of unread data. The system may grant less, which costs only speed.
pub(crate) fn set_send_buffer(socket: BorrowedFd<'_>, bytes: libc::c_int) {
    let length = size_of_val(&bytes) as libc::socklen_t;
    // SAFETY: the descriptor is open, and the pointer and length describe `bytes`.
    unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_SNDBUF, (&raw const bytes).cast(), length)
    };
}

/// Whether this is a folder that only the relay's user can enter.
pub(crate) fn is_private_folder(found: &Metadata) -> bool {
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    found.is_dir() && found.mode() & 0o077 == 0 && found.uid() == unsafe { libc::geteuid() }
}

/// Waits for the exclusive lock on `path`, which lasts until the file is dropped.
pub fn lock_file(path: &Path) -> io::Result<File> {
    let file = File::options().create(true).append(true).mode(0o600).open(path)?;
    // SAFETY: the descriptor is open, and `flock` takes no pointers.
    while unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX) } != 0 {
        let error = io::Error::last_os_error();
        match error.raw_os_error() {
            Some(libc::EINTR) => {}
            // Some network file systems have no locks. Two edits at once can then lose one, but never tear the file.
            Some(libc::ENOLCK | libc::ENOSYS | libc::EOPNOTSUPP) => break,
            _ => return Err(error),
        }
    }
    Ok(file)
}
