//! A small process that cleans up after a daemon that had no chance to, as after SIGKILL.
//!
//! It reads from a pipe which programs run and which drafts exist. When the pipe closes, it kills and removes them.
//! A terminal that gets a hang-up is killed only after its grace, so for those it also outlives a daemon that exits.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, BufReader, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use libc::pid_t;

use super::ending::{Sessions, await_hang_up, kill_unless_hung_up};
use super::{checked, set_nonblocking};
use crate::sys::{Ending, flavour};

/// A message is one of these, a number of four bytes, and for a draft that many bytes of its path.
const ADD_PROGRAM: u8 = 1;
const DROP_PROGRAM: u8 = 2;
const ADD_DRAFT: u8 = 3;
const DROP_DRAFT: u8 = 4;
const HANG_UP_PROGRAM: u8 = 5;
const LEAVE_BACKGROUND_OF_PROGRAM: u8 = 6;

const MAX_STOP_WAIT: Duration = Duration::from_secs(1);

static WATCHDOG: OnceLock<(pid_t, PipeWriter)> = OnceLock::new();
static STOPPING: AtomicBool = AtomicBool::new(false);

/// The process must still have one thread, since the watchdog is a fork that runs on without an exec.
pub(super) fn start() -> io::Result<()> {
    let (messages, writer) = io::pipe()?;
    // A watchdog that someone has stopped must not hold up the daemon.
    set_nonblocking(&writer, true)?;
    // SAFETY: with one thread, the child may do anything.
    match checked(unsafe { libc::fork() })? {
        0 => {
            drop(writer);
            // SAFETY: nothing here uses the standard streams, which would keep the client from seeing the daemon's end.
            // A session of its own keeps a kill of the daemon's group from reaching it.
            unsafe {
                libc::setsid();
                (0..3).for_each(|stream| _ = libc::close(stream));
                flavour::name_this_process(c"pi-watchdog");
                run(messages);
                libc::_exit(0)
            }
        }
        pid => _ = WATCHDOG.set((pid, writer)),
    }
    Ok(())
}

fn run(messages: PipeReader) {
    let mut messages = BufReader::new(messages);
    let (mut programs, mut drafts) = (Sessions::new(), BTreeSet::new());
    let mut header = [0; 5];
    while messages.read_exact(&mut header).is_ok() {
        let [kind, number @ ..] = header;
        let number = i32::from_ne_bytes(number);
        let mut path = || {
            let mut bytes = vec![0; number as usize];
            OsString::from_vec(messages.read_exact(&mut bytes).map(|()| bytes).unwrap_or_default())
        };
        match kind {
            ADD_PROGRAM => _ = programs.insert(number, Ending::Kill),
            HANG_UP_PROGRAM => _ = programs.insert(number, Ending::HangUp),
            LEAVE_BACKGROUND_OF_PROGRAM => _ = programs.insert(number, Ending::LeaveBackground),
            DROP_PROGRAM => _ = programs.remove(&number),
            ADD_DRAFT => _ = drafts.insert(path()),
            _ => _ = drafts.remove(&path()),
        }
    }
    let terminals = kill_unless_hung_up(&programs);
    drafts.into_iter().for_each(|path| _ = std::fs::remove_file(path));
    // Only the daemon's exit hangs the terminals up, and the daemon waits for this process before it exits. So this
    // process ends now, and leaves the waiting to a child.
    // SAFETY: this process has one thread.
    if !terminals.is_empty() && unsafe { libc::fork() } <= 0 {
        await_hang_up(terminals);
    }
}

/// Lets the watchdog finish, which catches a program that is just starting, and reaps it.
pub(super) fn stop() {
    STOPPING.store(true, Ordering::SeqCst);
    let (Some((pid, writer)), Ok(null)) = (WATCHDOG.get(), std::fs::File::open("/dev/null")) else { return };
    let started = Instant::now();
    // SAFETY: no pointer but a null status is passed. The pipe closes, but its number stays valid for other threads.
    unsafe {
        libc::dup2(null.as_raw_fd(), writer.as_raw_fd());
        while libc::waitpid(*pid, std::ptr::null_mut(), libc::WNOHANG) == 0 && started.elapsed() < MAX_STOP_WAIT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Has the session of `pid` killed if the daemon dies. It is called between fork and exec, and fails if the daemon is
/// ending.
pub(super) fn register(pid: pid_t) -> io::Result<()> {
    if STOPPING.load(Ordering::SeqCst) {
        return Err(io::Error::from_raw_os_error(libc::ECANCELED));
    }
    send(&header(ADD_PROGRAM, pid));
    Ok(())
}

pub(super) fn set_ending(pid: pid_t, ending: Ending) {
    let kind = match ending {
        Ending::Kill => ADD_PROGRAM,
        Ending::HangUp => HANG_UP_PROGRAM,
        Ending::LeaveBackground => LEAVE_BACKGROUND_OF_PROGRAM,
    };
    send(&header(kind, pid));
}

pub(super) fn unregister(pid: pid_t) {
    send(&header(DROP_PROGRAM, pid));
}

/// Asks that a file be removed if the daemon dies, or takes that back. It is a best effort.
pub fn remove_if_killed(path: &Path, remove: bool) {
    let path = path.as_os_str().as_bytes();
    let message = [&header(if remove { ADD_DRAFT } else { DROP_DRAFT }, path.len() as i32), path].concat();
    // A longer write could mix with that of another thread.
    if message.len() <= libc::PIPE_BUF {
        send(&message);
    }
}

fn header(kind: u8, number: i32) -> [u8; 5] {
    let [a, b, c, d] = number.to_ne_bytes();
    [kind, a, b, c, d]
}

fn send(message: &[u8]) {
    if let Some((_, writer)) = WATCHDOG.get() {
        let _ = (&*writer).write(message);
    }
}
