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

use super::ending::{Sessions, await_hang_up, kill_group, kill_sessions, kill_unless_hung_up};
use super::{checked, retried, set_nonblocking, watchdog};
use crate::sys::{Ending, TerminalSize, flavour};
use crate::threads::{self, lock};

/// Whether an [`Ending`] other than a kill works.
pub const HAS_HANG_UP: bool = true;

const STOPPED_PAUSE: Duration = Duration::from_millis(50);

static RUNNING: Mutex<Sessions> = Mutex::new(Sessions::new());

/// The leader of a session. It is reaped only when this is dropped, so its id cannot pass to another process before.
pub struct Child {
    pid: pid_t,
    waker: PipeWriter,
    /// Our side, until the hang-up.
    terminal: Mutex<Option<File>>,
    ending: OnceLock<Ending>,
    exit_code: OnceLock<u32>,
}

impl Child {
    /// Takes charge of a process that has just started. With `as_node`, its exit code is the one that Node would give.
    pub(super) fn adopt(pid: u32, waker: PipeWriter, terminal: Option<File>, as_node: bool) -> io::Result<Arc<Self>> {
        let child = Arc::new(Self {
            pid: pid as pid_t,
            waker,
            terminal: terminal.into(),
            ending: OnceLock::new(),
            exit_code: OnceLock::new(),
        });
        lock(&RUNNING).insert(child.pid, Ending::Kill);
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

    /// Asks the system, so it is true also in the moment before [`Self::exit_code`] is set.
    pub fn has_exited(&self) -> bool {
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        let options = libc::WEXITED | libc::WNOWAIT | libc::WNOHANG;
        // SAFETY: zeroes are a valid `siginfo_t`, which stays as it is while the program runs.
        let how = unsafe {
            libc::waitid(libc::P_PID, self.pid as libc::id_t, info.as_mut_ptr(), options);
            info.assume_init().si_code
        };
        matches!(how, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED)
    }

    /// Chooses, once, how a terminal's session ends. That holds also if the daemon is killed.
    pub fn set_ending(&self, ending: Ending) {
        if self.ending.set(ending).is_ok() {
            lock(&RUNNING).insert(self.pid, ending);
            watchdog::set_ending(self.pid, ending);
        }
    }

    pub fn ending(&self) -> Ending {
        self.ending.get().copied().unwrap_or_default()
    }

    /// After [`super::pipes::Pipes::hang_up`], waits for the session to end as its [`Ending`] says.
    pub fn await_hang_up(&self) {
        await_hang_up(Sessions::from([(self.pid, self.ending())]));
    }

    pub(super) fn close_terminal(&self) {
        lock(&self.terminal).take();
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
        set_size(lock(&self.terminal).as_ref().map_or(-1, File::as_raw_fd), size)
    }

    /// The group in front of the terminal, unless that is the program's own.
    pub fn foreground(&self) -> Option<Foreground> {
        // SAFETY: the descriptor is open.
        let group = unsafe { libc::tcgetpgrp(lock(&self.terminal).as_ref()?.as_raw_fd()) };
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
        watchdog::unregister(self.pid);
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

/// Kills the running programs, except terminals that get a hang-up. The daemon's exit gives them that.
pub(super) fn kill_running() {
    kill_unless_hung_up(&lock(&RUNNING));
}
