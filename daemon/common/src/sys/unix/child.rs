//! A running program, as any thread may handle it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use libc::pid_t;
use pi_env_protocol::reply::Foreground;

use super::{checked, retried, set_nonblocking, watchdog};
use crate::sys::{TerminalSize, flavour};
use crate::threads::{self, lock};

/// A process can fork while its session is being killed, so that is repeated.
const KILL_PASSES: usize = 8;
const STOPPED_PAUSE: Duration = Duration::from_millis(50);

static RUNNING: Mutex<BTreeSet<pid_t>> = Mutex::new(BTreeSet::new());

/// The leader of a session. It is reaped only when this is dropped, so its id cannot pass to another process before.
pub struct Child {
    pid: pid_t,
    waker: PipeWriter,
    terminal: Option<File>,
    exit_code: OnceLock<u32>,
}

impl Child {
    pub(super) fn adopt(pid: u32, waker: PipeWriter, terminal: Option<File>, as_node: bool) -> io::Result<Arc<Self>> {
        let child = Arc::new(Self { pid: pid as pid_t, waker, terminal, exit_code: OnceLock::new() });
        lock(&RUNNING).insert(child.pid);
        set_nonblocking(&child.waker, true)?;
        let waited = child.clone();
        threads::spawn("exit", move || {
            let _ = waited.exit_code.set(wait_for_exit(waited.pid, as_node));
            waited.wake();
        })?;
        Ok(child)
    }

    pub fn pid(&self) -> u32 {
        self.pid as u32
    }

    /// Set once the program itself has ended, which also wakes its [`super::pipes::Pipes`].
    pub fn exit_code(&self) -> Option<u32> {
        self.exit_code.get().copied()
    }

    /// Ends the current or the next [`super::pipes::Pipes::wait`]. Never blocks.
    pub fn wake(&self) {
        let _ = (&self.waker).write(&[0]);
    }

    /// Kills the program and what can be reached with it at once. Never blocks.
    pub fn kill_group(&self) {
        kill_group(self.pid);
    }

    /// Kills the program and all that it started, also after its exit. A process that called `setsid` escapes.
    pub fn kill_all(&self) {
        kill_sessions(&BTreeSet::from([self.pid]));
    }

    pub fn resize(&self, size: TerminalSize) -> io::Result<()> {
        set_size(self.terminal.as_ref().map_or(-1, File::as_raw_fd), size)
    }

    /// The group in front of the terminal, unless that is the program's own.
    pub fn foreground(&self) -> Option<Foreground> {
        // SAFETY: the descriptor is open.
        let group = unsafe { libc::tcgetpgrp(self.terminal.as_ref()?.as_raw_fd()) };
        (group > 0 && group != self.pid).then(|| Foreground { pid: group as u32, name: flavour::process_name(group) })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Only if no thread could be had to wait for it.
        if self.exit_code().is_none() {
            self.kill_all();
        }
        lock(&RUNNING).remove(&self.pid);
        watchdog::discharge(self.pid);
        // SAFETY: the process is our child, and the status may be null.
        let _ = retried(|| unsafe { libc::waitpid(self.pid, std::ptr::null_mut(), 0) });
    }
}

fn wait_for_exit(pid: pid_t, as_node: bool) -> u32 {
    loop {
        let (mut info, until) = (MaybeUninit::<libc::siginfo_t>::zeroed(), libc::WEXITED | libc::WNOWAIT);
        // SAFETY: zeroes are a valid `siginfo_t`, and `waitid` fills in the status.
        let (how, status) = unsafe {
            let _ = retried(|| libc::waitid(libc::P_PID, pid as libc::id_t, info.as_mut_ptr(), until));
            (info.assume_init().si_code, info.assume_init().si_status() as u32)
        };
        match how {
            libc::CLD_EXITED => return status,
            // macOS reports these without being asked.
            libc::CLD_STOPPED | libc::CLD_CONTINUED => std::thread::sleep(STOPPED_PAUSE),
            // Node has no name for a real-time signal, and then reports the exit status, which is 0.
            _ if as_node && status > 31 => return 0,
            _ => return 128 + status,
        }
    }
}

pub(super) fn set_size(terminal: RawFd, size: TerminalSize) -> io::Result<()> {
    let size = libc::winsize { ws_col: size.cols, ws_row: size.rows, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: TIOCSWINSZ reads one `winsize`.
    checked(unsafe { libc::ioctl(terminal, libc::TIOCSWINSZ, &raw const size) }).map(drop)
}

pub(super) fn kill_running() {
    kill_sessions(&lock(&RUNNING));
}

fn kill_group(leader: pid_t) {
    // SAFETY: `kill` takes no pointers, and the id is that of a session that we started.
    unsafe {
        if libc::kill(-leader, libc::SIGKILL) != 0 {
            libc::kill(leader, libc::SIGKILL);
        }
    }
}

/// A shell with job control puts each job in a group of its own, so killing the leader's group is not enough.
pub(super) fn kill_sessions(leaders: &BTreeSet<pid_t>) {
    leaders.iter().copied().for_each(kill_group);
    let mut killed = leaders.clone();
    for _ in 0..KILL_PASSES * usize::from(!leaders.is_empty()) {
        let known = killed.len();
        for pid in flavour::all_processes() {
            // SAFETY: neither call takes a pointer.
            unsafe {
                if leaders.contains(&libc::getsid(pid)) && killed.insert(pid) {
                    libc::kill(pid, libc::SIGKILL);
                }
            }
        }
        if killed.len() == known {
            break;
        }
    }
}
