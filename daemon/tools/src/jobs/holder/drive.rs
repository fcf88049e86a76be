//! The holder's main loop, from the start of the program to the end of its output. Output is always read, whoever
//! follows it.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use pi_env_common::sys::{self, Interest, Pipes};
use pi_env_protocol::KILLED_EXIT_CODE;
use pi_env_protocol::event::OutputStream;
use pi_env_protocol::tools::jobs::JobDefinition;

use super::output::{Ending, Reaction};
use super::shared::{MAX_QUEUED_INPUT_BYTES, Shared};

const READ_BYTES: usize = 64 * 1024;
/// After the exit, reading ends once this passes without output, as in `exec`. Something in the background may hold
/// the pipes.
const QUIET: Duration = Duration::from_millis(100);
/// After the exit, reading ends at the latest after this long, so that a busy background process does not keep the job
/// running. A job that stands in for an `exec` has no such limit unless it is killed, since `exec` has none.
const MAX_DRAIN: Duration = Duration::from_secs(1);
/// The time between the polite signal of `stop` and SIGKILL.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// Nothing tells a process that the rest of another's group has ended, so during a stop it looks this often.
const GROUP_CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// A process that is stuck in the kernel does not die, and the job ends without it.
const MAX_KILL_WAIT: Duration = Duration::from_secs(2);

pub fn drive(shared: &Shared, pipes: &mut Pipes, definition: &JobDefinition) -> Ending {
    let now = Instant::now();
    let mut driver = Driver {
        shared,
        pipes,
        is_exec: definition.exec.is_some(),
        stop_signal: if definition.terminal.is_some() { sys::SIGHUP } else { sys::SIGTERM },
        buffer: vec![0; READ_BYTES],
        timeout_at: definition.timeout_ms.and_then(|millis| now.checked_add(Duration::from_millis(millis))),
        timed_out: false,
        kill_group_at: None,
        killed_at: None,
        exited_at: None,
        last_output_at: now,
    };
    while driver.step() {}
    if driver.timed_out {
        Ending::Timeout
    } else {
        Ending::Exited(shared.child.exit_code().unwrap_or(KILLED_EXIT_CODE))
    }
}

/// Reads until nothing holds the pipes. A process that the job left in the background would die of SIGPIPE otherwise.
pub fn discard_output(pipes: &mut Pipes) {
    pipes.close_input();
    let mut buffer = vec![0; READ_BYTES];
    while !pipes.output_ended() {
        for stream in pipes.wait(Interest { output: true, input: false }, None).into_iter().flatten() {
            pipes.read(stream, &mut buffer);
        }
    }
}

/// The loop's state. Its times tell which stage the job is in:
///
/// | Stage | Set | Ends |
/// |---|---|---|
/// | Running | None of those below | At the exit, a stop or the timeout |
/// | Stopping | `kill_group_at` | When the process group is empty, or with SIGKILL at that time |
/// | Killed | `killed_at` | At the exit, or after `MAX_KILL_WAIT` |
/// | Draining | `exited_at` | At the end of the output, after `QUIET` without any, or after `MAX_DRAIN` |
struct Driver<'a> {
    shared: &'a Shared,
    pipes: &'a mut Pipes,
    is_exec: bool,
    stop_signal: i32,
    buffer: Vec<u8>,
    timeout_at: Option<Instant>,
    timed_out: bool,
    /// Set during a stop, while something of the process group may be left.
    kill_group_at: Option<Instant>,
    killed_at: Option<Instant>,
    exited_at: Option<Instant>,
    last_output_at: Instant,
}

impl Driver<'_> {
    /// Waits for one thing to happen. False once the job has ended.
    fn step(&mut self) -> bool {
        let now = Instant::now();
        self.handle_lifecycle(now);
        let is_stopping = self.kill_group_at.is_some();
        if self.exited_at.is_some() && !is_stopping && self.pipes.output_ended() {
            return false;
        }

        let quiet_at = self.exited_at.filter(|_| !is_stopping).map(|exited| exited.max(self.last_output_at) + QUIET);
        let give_up_at = self.give_up_at().filter(|_| !is_stopping);
        let group_check_at = self.exited_at.filter(|_| is_stopping).map(|_| now + GROUP_CHECK_INTERVAL);
        let wake_at =
            [self.timeout_at, self.kill_group_at, group_check_at, quiet_at, give_up_at].into_iter().flatten().min();
        let interest = Interest { output: true, input: self.feed_input() };
        let ready = self.pipes.wait(interest, wake_at.map(|at| at.saturating_duration_since(now)));
        let read_bytes: usize = ready.into_iter().flatten().map(|stream| self.read(stream)).sum();

        // `now` is from before the wait on purpose. The pipes are then read once more after a deadline has passed, so a
        // stall of this process loses no output.
        let is_quiet = read_bytes == 0 && quiet_at.is_some_and(|at| now >= at);
        !is_quiet && give_up_at.is_none_or(|at| now < at)
    }

    fn give_up_at(&self) -> Option<Instant> {
        match (self.exited_at, self.killed_at) {
            (Some(exited), Some(killed)) => Some(exited.max(killed) + MAX_DRAIN),
            (Some(exited), None) => (!self.is_exec).then(|| exited + MAX_DRAIN),
            (None, killed) => killed.map(|killed| killed + MAX_KILL_WAIT),
        }
    }

    /// Acts on the program's exit, the timeout and a request to stop.
    fn handle_lifecycle(&mut self, now: Instant) {
        let child = &self.shared.child;
        if self.exited_at.is_none() && child.exit_code().is_some() {
            self.exited_at = Some(now);
            // In `exec` the timeout also ends the wait for the output of background processes.
            self.timeout_at = self.timeout_at.filter(|_| self.is_exec);
        }
        if self.timeout_at.take_if(|at| now >= *at).is_some() {
            self.timed_out = true;
            self.kill();
        }
        if std::mem::take(&mut self.shared.state().stop_is_requested) {
            self.begin_stop(now);
        }
        if self.kill_group_at.take_if(|at| now >= *at).is_some() {
            child.kill_group();
            self.killed_at = Some(now);
        } else if self.exited_at.is_some() && self.kill_group_at.is_some() && !sys::group_has_others(child) {
            self.kill_group_at = None;
        }
    }

    fn begin_stop(&mut self, now: Instant) {
        if self.is_exec {
            // That is what an abort does to an `exec`.
            self.kill();
        } else if self.kill_group_at.is_none() && self.killed_at.is_none() {
            sys::signal_group(&self.shared.child, self.stop_signal);
            // A stopped process acts on a signal only once it runs again.
            sys::signal_group(&self.shared.child, sys::SIGCONT);
            self.kill_group_at = Some(now + STOP_GRACE);
        }
    }

    fn kill(&mut self) {
        self.shared.child.kill_all();
        self.killed_at.get_or_insert_with(Instant::now);
        self.timeout_at = None;
    }

    /// Writes as much input as the program takes now, and says whether more is waiting.
    fn feed_input(&mut self) -> bool {
        let mut state = self.shared.state();
        let queued_bytes = state.input.len();
        while !state.input.is_empty() {
            match self.pipes.write(state.input.as_slices().0) {
                Ok(count) => drop(state.input.drain(..count)),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => break,
                Err(_) => state.drop_input(),
            }
        }
        if queued_bytes >= MAX_QUEUED_INPUT_BYTES {
            self.shared.input_taken.notify_all();
        }
        if state.input.is_empty() && state.input_is_closed {
            self.pipes.close_input();
        }
        !state.input.is_empty()
    }

    fn read(&mut self, stream: OutputStream) -> usize {
        let count = self.pipes.read(stream, &mut self.buffer);
        if count == 0 {
            return 0;
        }
        let mut state = self.shared.state();
        match state.output.push(stream, &self.buffer[..count]) {
            // A program that sends terminal queries and never reads the answers must not fill the holder's memory.
            Reaction::Answer(answer) if state.input.len() < MAX_QUEUED_INPUT_BYTES => state.input.extend(answer),
            Reaction::Kill if self.killed_at.is_none() => self.kill(),
            _ => {}
        }
        state.answer_watchers();
        self.last_output_at = Instant::now();
        count
    }
}
