//! The requests that the daemon has not ended yet, and where their frames go.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Waker;

use pi_env_link::Millis;
pub use pi_env_protocol::request::{Role, Undo};
use pi_env_protocol::{Frame, RequestId};

use crate::schedule::Departure;
use crate::table::Table;

/// How long a mutation that nobody waits for may hold up later ones, once the relay has it. One that takes longer is
/// stuck, as on a FIFO, and must not stop all work.
const STRAY_LIMIT_MS: Millis = 10_000.0;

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
    /// Where its frame ends in the stream to the relay.
    pub end_offset: u64,
    /// The env that runs this command.
    pub env: Option<u32>,
}

/// A mutation that was sent and that nobody waits for.
struct Stray {
    id: RequestId,
    end_offset: u64,
    limit: Option<Millis>,
}

#[derive(Default)]
pub struct Requests {
    pub pending: Table<Pending>,
    strays: Vec<Stray>,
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
        let Pending { role, undo, end_offset, .. } = *pending;
        if role == Role::Mutation {
            self.add_stray(id, end_offset);
        }
        Some(undo)
    }

    pub fn add_stray(&mut self, id: RequestId, end_offset: u64) {
        self.strays.push(Stray { id, end_offset, limit: None });
    }

    pub fn finish(&mut self, id: RequestId) -> Option<Pending> {
        self.strays.retain(|stray| stray.id != id);
        self.pending.remove(id.0)
    }

    /// While this holds, a new mutation could be overtaken by an older one.
    pub fn has_strays(&self) -> bool {
        !self.strays.is_empty()
    }

    /// Starts and checks the strays' clocks, and gives the next time at which one runs out.
    pub fn age_strays(&mut self, now: Millis, acknowledged: u64) -> Option<Millis> {
        self.strays.retain_mut(|stray| {
            stray.end_offset > acknowledged || now < *stray.limit.get_or_insert(now + STRAY_LIMIT_MS)
        });
        self.strays.iter().filter_map(|stray| stray.limit).reduce(Millis::min)
    }
}
