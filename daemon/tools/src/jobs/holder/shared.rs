//! What the holder's main thread and the threads of its connections share.

use std::collections::VecDeque;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use pi_env_common::sys::Child;
use pi_env_common::threads::{lock, wait_until};
use pi_env_protocol::FrameType;

use super::output::{Ending, Output};
use crate::frames::write_frame;
use crate::jobs::control::Progress;
use crate::jobs::store::End;

/// Writers wait once this much input is queued for a program that does not read.
pub const MAX_QUEUED_INPUT_BYTES: usize = 1024 * 1024;

/// Whoever changes the state for the main thread wakes it through `child`.
pub struct Shared {
    pub child: Arc<Child>,
    state: Mutex<State>,
    /// Signalled when queued input was taken or dropped.
    pub input_taken: Condvar,
}

/// The part of [`Shared`] that is behind its lock. The log is written under it, so a stalled disk stalls the whole
/// holder. Nothing may wait for a tool or for the program while holding it.
pub struct State {
    pub output: Output,
    pub input: VecDeque<u8>,
    /// No more input is accepted, and stdin closes once the queue is empty.
    pub input_is_closed: bool,
    pub stop_is_requested: bool,
    /// The log is complete. That is so a little before `end` is set, which waits for the record on disk.
    has_ended: bool,
    end: Option<End>,
    /// Connections that wait for the job to have printed so many bytes.
    watchers: Vec<(Arc<UnixStream>, u64)>,
}

impl Shared {
    pub fn new(child: Arc<Child>, output: Output) -> Self {
        let state = State {
            output,
            input: VecDeque::new(),
            input_is_closed: false,
            stop_is_requested: false,
            has_ended: false,
            end: None,
            watchers: Vec::new(),
        };
        Self { child, state: Mutex::new(state), input_taken: Condvar::new() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Queues input, and then waits until there is room for more. Queueing first keeps the order of arrival.
    pub fn write(&self, bytes: &[u8]) {
        let mut state = self.state();
        if !state.input_is_closed {
            state.input.extend(bytes);
            self.child.wake();
        }
        drop(wait_until(&self.input_taken, state, None, |state| state.input.len() < MAX_QUEUED_INPUT_BYTES));
    }

    pub fn announce_end(&self, end: End) {
        let mut state = self.state();
        state.end = Some(end);
        state.drop_input();
        self.input_taken.notify_all();
        state.answer_watchers();
    }
}

impl State {
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// See [`Output::finish`]. From here on no resize may add to the log, whose length the end record holds.
    pub fn finish_output(&mut self, ending: Ending) -> (End, Option<Vec<u8>>) {
        self.has_ended = true;
        self.output.finish(ending)
    }

    /// For a program that takes no more input.
    pub fn drop_input(&mut self) {
        self.input = VecDeque::new();
        self.input_is_closed = true;
    }

    pub fn add_watcher(&mut self, connection: Arc<UnixStream>, bytes: u64) {
        self.remove_watcher(&connection);
        self.watchers.push((connection, bytes));
        self.answer_watchers();
    }

    pub fn remove_watcher(&mut self, connection: &Arc<UnixStream>) {
        self.watchers.retain(|(watcher, _)| !Arc::ptr_eq(watcher, connection));
    }

    /// This cannot block: a tool reads each answer before it asks again, and an answer is far smaller than a socket's
    /// buffer.
    pub fn answer_watchers(&mut self) {
        let printed = self.output.printed();
        let is_due = |(_, bytes): &mut (_, u64)| self.end.is_some() || printed.offset >= *bytes;
        for (connection, _) in self.watchers.extract_if(.., is_due) {
            let _ = write_frame(&*connection, FrameType::Result, &Progress { printed, end: self.end.clone() }, &[]);
        }
    }
}
