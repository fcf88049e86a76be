//! A call's hold on what it has in the daemon: an [`Exchange`] for a request and a [`Lease`] for a handle. Dropping
//! either cleans up there, so an operation can leave by `?` at any point.

use std::cell::RefCell;
use std::rc::Rc;

use pi_env_link::Millis;
use pi_env_protocol::request::{Handle, Meaning, Request};
use pi_env_protocol::{Frame, FrameType, RequestId, WireError};
use serde::de::DeserializeOwned;

use crate::call::Shared;
use crate::requests::{Inbox, Pending, Role, Undo};
use crate::state::State;
use crate::{Call, CallId, Failure, Outcome, json};

/// How long an abort waits to learn what became of a mutation.
pub const MUTATION_PATIENCE_MS: Millis = 1_000.0;

/// One request that was sent, and the frames that came for it. Dropping it before its reply undoes what it can.
pub struct Exchange {
    pub id: RequestId,
    shared: Rc<Shared>,
    generation: u32,
    /// The call that sent it, if it changes anything.
    change: Option<CallId>,
    undo: Undo,
    inbox: Rc<RefCell<Inbox>>,
    /// Which of its call's round trips this is.
    round_trip: u32,
}

impl Call {
    /// Sends at once, so it must directly follow [`Call::ready`] or a turn in a pipeline.
    pub(crate) fn send(&self, request: &Request, payload: &[u8]) -> Outcome<Exchange> {
        self.send_as(None, request, payload)
    }

    pub(crate) fn count_sent(&self, bytes: usize) {
        self.cost.update(|mut cost| {
            cost.bytes_sent += bytes as u64;
            cost
        });
    }

    /// Like [`Call::send`], under the id of its parts if it has any.
    pub(crate) fn send_as(&self, id: Option<RequestId>, request: &Request, payload: &[u8]) -> Outcome<Exchange> {
        let inbox = Rc::<RefCell<Inbox>>::default();
        let (id, size) = self.state().send(id, request, payload, Some(inbox.clone()))?;
        self.count_sent(size);
        let Meaning { role, undo, .. } = request.meaning();
        if role == Role::Mutation {
            self.state().note_change_sent(self.id, id);
        }
        Ok(self.exchange(id, role, undo, inbox))
    }

    /// Takes the frames of a terminal that an earlier connection opened.
    pub(crate) fn adopt(&self, id: RequestId) -> Option<Exchange> {
        let (role, undo, inbox) = (Role::Program, Undo::Cancel, Rc::<RefCell<Inbox>>::default());
        let pending = &mut self.state().session.requests.pending;
        pending.get(id.0).is_none().then(|| {
            pending.insert(id.0, Pending::new(role, undo, Some(inbox.clone())));
            self.exchange(id, role, undo, inbox)
        })
    }

    fn exchange(&self, id: RequestId, role: Role, undo: Undo, inbox: Rc<RefCell<Inbox>>) -> Exchange {
        let (shared, generation) = (self.shared.clone(), self.generation.get());
        let change = (role == Role::Mutation).then_some(self.id);
        Exchange { id, shared, generation, change, undo, inbox, round_trip: self.cost().round_trips + 1 }
    }

    /// One request without a payload, and its result.
    pub(crate) async fn request(&self, request: Request) -> Outcome<Frame> {
        let role = request.meaning().role;
        self.check_abort()?;
        self.ready(role).await?;
        self.check_abort()?;
        if role == Role::Mutation {
            self.set_patience(MUTATION_PATIENCE_MS);
        }
        let exchange = self.send(&request, &[])?;
        if role == Role::Mutation {
            self.finish_sending();
        }
        exchange.next(self).await
    }

    pub(crate) fn lease(&self, handle: Handle, role: Role) -> Lease {
        let change = (role == Role::Mutation).then_some(self.id);
        Lease { handle, generation: self.generation.get(), change, is_open: true, shared: self.shared.clone() }
    }
}

impl Exchange {
    /// The next event or the result.
    pub fn next(&self, call: &Call) -> impl Future<Output = Outcome<Frame>> {
        call.wait(|state| self.poll(call, state))
    }

    pub fn poll(&self, call: &Call, state: &State) -> Option<Outcome<Frame>> {
        let mut inbox = self.inbox.borrow_mut();
        let Some(frame) = inbox.frames.pop_front() else {
            inbox.reader = Some(call.waker.clone());
            return (state.generation != self.generation).then(|| Err(state.ending.clone()));
        };
        call.cost.update(|mut cost| {
            cost.bytes_received += frame.as_bytes().len() as u64;
            cost.round_trips = cost.round_trips.max(self.round_trip);
            cost
        });
        Some(match frame.kind() {
            Some(FrameType::Error) => parse::<WireError>(&frame).and_then(|error| Err(error.into())),
            _ => Ok(frame),
        })
    }

    /// The next frame, if it is here already and is such a one.
    pub fn take_if(&self, is_wanted: impl FnOnce(&Frame) -> bool) -> Option<Frame> {
        let frames = &mut self.inbox.borrow_mut().frames;
        frames.front().is_some_and(is_wanted).then(|| frames.pop_front())?
    }

    /// Drops the frames ahead of the first such one, if that is here already.
    pub fn skip_to(&self, is_wanted: impl FnMut(&Frame) -> bool) {
        let frames = &mut self.inbox.borrow_mut().frames;
        for _ in 0..frames.iter().position(is_wanted).unwrap_or(0) {
            frames.pop_front();
        }
    }

    /// Stops listening to a terminal, and leaves it running.
    pub fn disown(self) {
        let mut state = self.shared.state.borrow_mut();
        if state.generation == self.generation {
            state.session.requests.finish(self.id);
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let state = &mut *self.shared.state.borrow_mut();
        if state.generation != self.generation {
            return;
        }
        match (state.session.requests.abandon(self.id), self.inbox.borrow().frames.back()) {
            (Some(Undo::Cancel), _) => state.link.write(Frame::cancel(self.id)),
            (None, Some(unread)) if self.undo == Undo::CloseHandle => state.close_unclaimed(unread, self.change),
            _ => {}
        }
        let has_output = |pending: &Pending| pending.role == Role::Read || pending.undo == Undo::Cancel;
        if state.session.scheduler.is_paced && state.session.requests.pending.peek(self.id.0).is_some_and(has_output) {
            state.link.write(Frame::discard(self.id));
        }
    }
}

pub fn parse<T: DeserializeOwned>(frame: &Frame) -> Outcome<T> {
    json::read(frame.json()).ok_or_else(Failure::bad_reply)
}

/// An open handle. Nobody waits for the `close` of one that is dropped, which saves every read a round trip.
pub struct Lease {
    pub handle: Handle,
    pub generation: u32,
    /// The call that writes through it, if any.
    change: Option<CallId>,
    is_open: bool,
    shared: Rc<Shared>,
}

impl Lease {
    /// Sends a request that frees the handle, for a caller who wants its reply.
    pub fn end(&mut self, call: &Call, request: &Request) -> Outcome<Exchange> {
        let exchange = call.send(request, &[])?;
        self.is_open = false;
        // A `close` changes nothing by itself, but for a written file it is the end of the change.
        if let Some(writer) = self.change.filter(|_| exchange.change.is_none()) {
            call.state().note_change_sent(writer, exchange.id);
        }
        call.finish_sending();
        Ok(exchange)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.shared.state.borrow_mut();
        if self.is_open && state.generation == self.generation {
            state.close_handle(self.handle, self.change);
        }
    }
}
