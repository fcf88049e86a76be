//! What the reading thread may do to a running program: stop it, feed it, resize it and grant it credit.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use pi_env_protocol::reply::{Done, InFront};
use pi_env_protocol::{Frame, WireError, code};

use crate::failure::Outcome;
use crate::responder::Responder;
use crate::running::Cancellable;
use crate::sys::{self, Child, Ending, Pipes, TerminalSize};
use crate::threads::lock;

/// Which request started a program: `exec`, `pty` or `process`. A later request must name a program of its own kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Command,
    Terminal,
    Process,
}

/// Why a program is killed. A later variant outranks an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// The request ends with the exit code.
    Kill,
    Abort,
    Timeout,
}

/// The state that a program's thread shares with the thread that reads frames. No method blocks: each records a request
/// and wakes the program's thread, which acts on it. It can be used before the program has started.
pub struct Control {
    pub kind: Kind,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Present from the start of the program to the end of its request.
    child: Option<Arc<Child>>,
    stop: Option<Stop>,
    /// The offset up to which output may flow, for a request that asked for credit.
    credit: Option<u64>,
    input: VecDeque<Input>,
    input_end: InputEnd,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum InputEnd {
    #[default]
    Open,
    AfterQueued,
    Closed,
}

struct Input {
    frame: Frame,
    written: usize,
    /// With credit, the answer waits until the bytes are written.
    answer: Option<Responder>,
}

impl Drop for Input {
    fn drop(&mut self) {
        if let Some(answer) = self.answer.take() {
            answer.finish(Ok(Done {}));
        }
    }
}

/// The error for a request whose target has ended or never existed.
pub fn not_running() -> WireError {
    WireError::new(code::EBADF, "EBADF: no such program is running")
}

impl Cancellable for Control {
    fn cancel(&self, is_kill: bool) {
        self.stop(if is_kill { Stop::Kill } else { Stop::Abort });
    }

    fn has_own_thread(&self) -> bool {
        true
    }
}

impl Control {
    pub(super) fn new(kind: Kind, credit: Option<u64>) -> Self {
        Self { kind, state: Mutex::new(State { credit, ..State::default() }) }
    }

    /// Kills the program, or for an abort of a terminal that gets a hang-up, has its thread hang it up.
    pub(super) fn stop(&self, why: Stop) {
        self.change(|state| state.stop = state.stop.max(Some(why)));
        // The program's thread follows up with the whole session, but it may be stuck in a write to the spill file.
        if let Ok(child) = self.child()
            && (why != Stop::Abort || child.ending() == Ending::Kill)
        {
            child.kill_group();
        }
    }

    /// Lets output flow up to `offset`. Credit never shrinks.
    pub fn grant(&self, offset: u64) {
        self.change(|state| state.credit = state.credit.map(|granted| granted.max(offset)));
    }

    /// Queues the frame's payload as input.
    pub fn write(&self, frame: Frame, to: Responder) {
        self.change(|state| match state.input_end {
            InputEnd::Closed => to.fail(WireError::new(code::EBADF, "EBADF: the program's input is closed")),
            InputEnd::AfterQueued => to.finish(Ok(Done {})),
            InputEnd::Open if state.credit.is_some() => {
                state.input.push_back(Input { frame, written: 0, answer: Some(to) })
            }
            InputEnd::Open => {
                to.finish(Ok(Done {}));
                state.input.push_back(Input { frame, written: 0, answer: None });
            }
        });
    }

    /// Queues the frame's payload as input that no request waits for, before the program starts.
    pub(super) fn write_first(&self, frame: Frame) {
        lock(&self.state).input.push_back(Input { frame, written: 0, answer: None });
    }

    /// Closes the program's stdin once the queued input is written.
    pub fn close_input(&self) -> Done {
        self.change(|state| {
            if state.input_end == InputEnd::Open {
                state.input_end = InputEnd::AfterQueued;
            }
        });
        Done {}
    }

    pub(super) fn resize(&self, size: TerminalSize) -> Outcome<Done> {
        let resized = self.child()?.resize(size).map(|()| Done {});
        resized.map_err(|error| WireError::new(sys::error_code(&error), format!("cannot resize the terminal: {error}")))
    }

    pub fn foreground(&self) -> Outcome<InFront> {
        Ok(InFront { foreground: self.child()?.foreground() })
    }

    pub(super) fn attach(&self, child: Arc<Child>) {
        lock(&self.state).child = Some(child);
    }

    pub(super) fn child(&self) -> Outcome<Arc<Child>> {
        lock(&self.state).child.clone().ok_or_else(not_running)
    }

    pub(super) fn stopped(&self) -> Option<Stop> {
        lock(&self.state).stop
    }

    pub(super) fn credit(&self) -> u64 {
        lock(&self.state).credit.unwrap_or(u64::MAX)
    }

    /// Writes as much input as the program takes now, and says whether more is waiting.
    pub(super) fn feed(&self, pipes: &mut Pipes) -> bool {
        let mut state = lock(&self.state);
        while let Some(input) = state.input.front_mut() {
            let rest = &input.frame.payload()[input.written..];
            match pipes.write(rest) {
                Ok(count) if count == rest.len() => _ = state.input.pop_front(),
                Ok(count) => {
                    input.written += count;
                    return true;
                }
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                    return true;
                }
                Err(_) => {
                    state.input.clear();
                    state.input_end = InputEnd::AfterQueued;
                }
            }
        }
        if state.input_end == InputEnd::AfterQueued {
            state.input_end = InputEnd::Closed;
            pipes.close_input();
        }
        false
    }

    /// Answers the writes that still wait, and lets go of the program.
    pub(super) fn finish(&self) {
        let mut state = lock(&self.state);
        (state.child, state.input_end) = (None, InputEnd::Closed);
        state.input.clear();
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        if let Some(child) = &state.child {
            child.wake();
        }
    }
}
