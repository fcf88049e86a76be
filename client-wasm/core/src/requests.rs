//! The requests that the daemon has not ended yet, and where their frames go.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Waker;

use pi_env_flow::Joiner;
use pi_env_protocol::event::Event;
pub use pi_env_protocol::request::{Role, Undo};
use pi_env_protocol::{Frame, RequestId};

use crate::schedule::Departure;
use crate::table::Table;
use crate::{CallId, json};

/// A request's frames, until its caller takes them. They outlive the session, so nothing that arrived is lost.
#[derive(Default)]
pub struct Inbox {
    pub frames: VecDeque<Frame>,
    pub reader: Option<Waker>,
}

/// One request, from when it is sent until its result or error arrives. It may outlive the call that sent it.
pub struct Pending {
    pub role: Role,
    pub undo: Undo,
    /// `None` once nobody waits for it.
    pub inbox: Option<Rc<RefCell<Inbox>>>,
    /// Set if the host answers it at once.
    pub departure: Option<Departure>,
    /// The call whose change this request belongs to.
    pub change: Option<CallId>,
    /// The env that runs this command.
    pub env: Option<u32>,
    /// The parts of its next frame.
    pub parts: Joiner,
}

impl Pending {
    pub fn new(role: Role, undo: Undo, inbox: Option<Rc<RefCell<Inbox>>>) -> Self {
        Self { role, undo, inbox, departure: None, change: None, env: None, parts: Joiner::default() }
    }

    /// The whole frame that `last` ends, or `None` if that is too large.
    pub fn join(&mut self, last: Frame) -> Option<Frame> {
        // The relay's replay of a terminal has the parts so far already, and is not their end.
        if !self.parts.is_empty()
            && self.role == Role::Program
            && json::read::<Event>(last.json()).is_some_and(|event| event.replay)
        {
            self.parts = Joiner::default();
        }
        self.parts.finish(last).ok()
    }
}

/// The pending requests of one session, by id.
#[derive(Default)]
pub struct Requests {
    pub pending: Table<Pending>,
}

impl Requests {
    /// Whether somebody waits for an answer, as opposed to listening for events.
    pub fn has_caller_waiting(&self) -> bool {
        let waits = |pending: &Pending| pending.inbox.is_some() && !matches!(pending.role, Role::Program | Role::Watch);
        self.pending.iter().any(|(_, pending)| waits(pending))
    }

    /// The caller has left. Gives what to do about it, unless the request has ended.
    pub fn abandon(&mut self, id: RequestId) -> Option<Undo> {
        let pending = self.pending.get(id.0)?;
        pending.inbox = None;
        Some(pending.undo)
    }

    pub fn finish(&mut self, id: RequestId) -> Option<Pending> {
        self.pending.remove(id.0)
    }
}
