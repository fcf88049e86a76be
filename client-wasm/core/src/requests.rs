//! The requests that the daemon has not ended yet, and where their frames go.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Waker;

pub use pi_env_protocol::request::{Role, Undo};
use pi_env_protocol::{Frame, RequestId};

use crate::CallId;
use crate::schedule::Departure;
use crate::table::Table;

/// A request's frames, until its caller takes them. They outlive the session, so nothing that arrived is lost.
#[derive(Default)]
pub struct Inbox {
    pub frames: VecDeque<Frame>,
    pub reader: Option<Waker>,
}

pub struct Pending {
    pub role: Role,
    pub undo: Undo,
    /// `None` once nobody waits for it.
    pub inbox: Option<Rc<RefCell<Inbox>>>,
    pub departure: Option<Departure>,
    /// The call whose change this request belongs to.
    pub change: Option<CallId>,
    /// The env that runs this command.
    pub env: Option<u32>,
}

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
