//! A running program, as any thread may handle it.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use pi_env_protocol::reply::Foreground;
use windows_sys::Win32::System::Threading::{GetExitCodeProcess, GetProcessId};

use super::console::Console;
use super::job::Job;
use super::{Event, wait_for_any};
use crate::sys::{Ending, TerminalSize};
use crate::threads::{self, lock};

/// A console has no counterpart of `nohup`, and its programs end with their job object.
pub const HAS_HANG_UP: bool = false;

/// How long a closed console may take to paint its last screen.
const LAST_PAINT: Duration = Duration::from_secs(1);

/// While this holds the process open, its id cannot pass to another.
pub struct Child {
    process: OwnedHandle,
    job: Arc<Job>,
    console: Mutex<Option<Console>>,
    exit_code: OnceLock<u32>,
    pub(super) wakeup: Event,
    /// Set when no more output will be read.
    pub(super) drained: Event,
}

impl Child {
    pub(super) fn adopt(process: OwnedHandle, job: Arc<Job>, console: Option<Console>) -> io::Result<Arc<Self>> {
        let (wakeup, drained) = (Event::new(false)?, Event::new(true)?);
        let child =
            Arc::new(Self { process, job, console: console.into(), exit_code: OnceLock::new(), wakeup, drained });
        let waited = child.clone();
        threads::spawn("exit", move || waited.wait_for_exit())?;
        Ok(child)
    }

    fn wait_for_exit(&self) {
        wait_for_any(&[self.process.as_raw_handle()], None);
        let mut exit_code = 0;
        // SAFETY: the handle is open, and the pointer is valid.
        unsafe { GetExitCodeProcess(self.process.as_raw_handle(), &mut exit_code) };
        // A console is a process of its own, which is still painting the program's last words.
        let console = lock(&self.console).take();
        if let Some(console) = console {
            self.job.kill();
            drop(console);
            wait_for_any(&[self.drained.handle()], Some(LAST_PAINT));
        }
        let _ = self.exit_code.set(exit_code);
        self.wake();
    }

    pub fn pid(&self) -> u32 {
        // SAFETY: the handle is open.
        unsafe { GetProcessId(self.process.as_raw_handle()) }
    }

    pub fn exit_code(&self) -> Option<u32> {
        self.exit_code.get().copied()
    }

    pub fn has_exited(&self) -> bool {
        self.exit_code().is_some()
    }

    pub fn set_ending(&self, _ending: Ending) {}

    pub fn ending(&self) -> Ending {
        Ending::Kill
    }

    pub fn await_hang_up(&self) {}

    pub fn wake(&self) {
        self.wakeup.set();
    }

    pub fn kill_group(&self) {
        self.job.kill();
    }

    pub fn kill_all(&self) {
        self.job.kill();
    }

    pub fn resize(&self, size: TerminalSize) -> io::Result<()> {
        lock(&self.console).as_ref().map_or(Ok(()), |console| console.resize(size))
    }

    pub fn foreground(&self) -> Option<Foreground> {
        self.job.foreground(self.pid())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // What had to die with the program has been killed. A command may leave a server running, as in Node.
        if self.exit_code().is_some() {
            self.job.release();
        }
    }
}
