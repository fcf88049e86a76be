//! Input to a terminal or a process. Writes are queued in order, and wait while too much input is in flight.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use pi_env_protocol::reply::{Foreground, InFront};
use pi_env_protocol::request::Request;
use pi_env_protocol::{RequestId, code as wire_code};

use super::exact;
use super::write::Source;
use crate::exchange::{Exchange, parse};
use crate::pieces::Extent;
use crate::pipeline::Pipeline;
use crate::requests::Role;
use crate::state::State;
use crate::{Call, CallId, Failure, Outcome};

const MOST_UNANSWERED_BYTES: usize = 1024 * 1024;
/// What a request counts for at least, so that empty and tiny writes are bounded too.
const REQUEST_BYTES: usize = 64;

/// The input side of one program: the writes that wait for their turn, and those that the daemon has not answered.
pub(super) struct Input {
    target: RequestId,
    generation: u32,
    is_terminal: bool,
    ended: Cell<bool>,
    line: RefCell<VecDeque<CallId>>,
    unanswered: RefCell<VecDeque<(Exchange, usize)>>,
    unanswered_bytes: Cell<usize>,
}

impl Input {
    pub fn new(target: RequestId, generation: u32, is_terminal: bool) -> Self {
        let (ended, line, unanswered, unanswered_bytes) = Default::default();
        Self { target, generation, is_terminal, ended, line, unanswered, unanswered_bytes }
    }

    /// Fails the writes that are still queued.
    pub fn end(&self, call: &Call) {
        self.ended.set(true);
        call.state().runnable.extend(self.line.borrow().iter());
    }

    fn of(call: &Call, opener: CallId) -> Outcome<Rc<Self>> {
        let input = call.resource::<Self>(opener).ok_or_else(gone)?;
        call.check_generation(input.generation)?;
        Ok(input)
    }

    /// Waits until `call` heads the line and the program has taken enough of the earlier input.
    async fn room(&self, call: &Call) -> Outcome<()> {
        loop {
            if call.wait(|state| self.poll_room(call, state)).await? {
                return Ok(());
            }
            let answered = self.unanswered.borrow_mut().pop_front();
            self.unanswered_bytes.update(|bytes| bytes - answered.map_or(0, |(_, size)| size));
        }
    }

    /// Gives true if there is room, and false if the oldest request has been answered.
    fn poll_room(&self, call: &Call, state: &mut State) -> Option<Outcome<bool>> {
        if self.ended.get() {
            return Some(Err(gone()));
        }
        if self.line.borrow().front() != Some(&call.id) {
            return None;
        }
        if let Err(failure) = call.poll_ready(state, Role::Input)? {
            return Some(Err(failure));
        }
        if self.unanswered.borrow().front().is_some_and(|(oldest, _)| oldest.poll(call, state).is_some()) {
            return Some(Ok(false));
        }
        (self.unanswered_bytes.get() < MOST_UNANSWERED_BYTES).then_some(Ok(true))
    }

    /// Sends behind all earlier writes. `None` closes stdin.
    pub async fn write(&self, call: &Call, source: Option<&dyn Source>) -> Outcome<()> {
        self.line.borrow_mut().push_back(call.id);
        let outcome = self.send(call, source).await;
        let mut line = self.line.borrow_mut();
        if let Some(place) = line.iter().position(|id| *id == call.id) {
            line.remove(place);
        }
        call.state().runnable.extend(line.front());
        outcome
    }

    async fn send(&self, call: &Call, source: Option<&dyn Source>) -> Outcome<()> {
        let target = self.target;
        let request = match source {
            None => Request::ProcessCloseStdin { target },
            Some(_) if self.is_terminal => Request::PtyWrite { target },
            Some(_) => Request::ProcessWrite { target },
        };
        let nothing = Vec::new();
        let source = source.unwrap_or(&nothing);
        let (size, mut sent) = (source.size(), 0);
        let mut pipeline = Pipeline::up(call, Role::Input, size);
        loop {
            self.room(call).await?;
            pipeline.step(true).await?;
            let piece = call.cut_piece(source, sent, Extent::Piece)?;
            let length = piece.bytes.len();
            let (exchange, weight) = (call.send_piece(&request, &piece, None)?, length + REQUEST_BYTES);
            self.unanswered.borrow_mut().push_back((exchange, weight));
            self.unanswered_bytes.update(|bytes| bytes + weight);
            sent += length;
            if sent == size {
                return Ok(());
            }
        }
    }
}

/// `write`, or with `None` `closeStdin`. It ends when the bytes are on their way.
pub async fn write(call: &Call, opener: CallId, source: Option<&dyn Source>) -> Outcome<()> {
    Input::of(call, opener)?.write(call, source).await
}

/// `resize`. It is not queued behind writes, since a program that reads nothing may still redraw.
pub async fn resize(call: &Call, opener: CallId, size: [f64; 2]) -> Outcome<()> {
    let (target, [cols, rows]) = (Input::of(call, opener)?.target, dimensions(size)?);
    call.request(Request::PtyResize { target, cols, rows }).await.map(drop)
}

/// `foreground`.
pub async fn foreground(call: &Call, opener: CallId) -> Outcome<Option<Foreground>> {
    let target = Input::of(call, opener)?.target;
    Ok(parse::<InFront>(&call.request(Request::PtyForeground { target }).await?)?.foreground)
}

pub(super) fn dimensions(size: [f64; 2]) -> Outcome<[u64; 2]> {
    match size.map(exact) {
        [Some(cols @ 1..=4096), Some(rows @ 1..=4096)] => Ok([cols, rows]),
        _ => Err(Failure::invalid("`cols` and `rows` must be whole numbers from 1 to 4096")),
    }
}

fn gone() -> Failure {
    Failure::new(wire_code::EBADF, "the program has ended")
}
