//! Leaving a relay that drains, without failing a call.
//!
//! A connection has one session at a time, which keeps its changes in order. It closes that session at a moment when
//! no call needs it, and the next call opens one on another relay. To bring such a moment about under load, new calls
//! wait while the calls in progress are all young, since those will probably end soon. Beside an older one, such as a
//! build or a terminal, new calls go on as usual, except at the very end of the drain.
//!
//! Watchers and the followers of jobs never count, because they go on in the next session by themselves.

use pi_env_link::Millis;

use crate::state::State;
use crate::table::Table;
use crate::{Call, CallId};

/// New calls wait for a call in progress until it is this old.
const YOUNG_MS: Millis = 2_000.0;

/// The calls that need the current session, and whether new ones may join them.
#[derive(Default)]
pub struct Handover {
    /// When each began to use it. One that opened a reader or a program stays until that is closed.
    users: Table<Millis>,
    /// New calls wait for the next session. It changes only between polls, so that none overtakes those that wait.
    is_holding: bool,
    /// When to decide that again.
    pub deadline: Option<Millis>,
}

impl Call {
    /// Makes this call a user of the open session, unless it is new and has to wait for the next one.
    pub(crate) fn try_join_session(&self, state: &mut State) -> bool {
        let is_held = state.session.handover.is_holding && state.session.handover.users.peek(self.id.0).is_none();
        if !is_held {
            self.join_session(state);
        }
        !is_held
    }

    /// For a call that can run in this session only.
    pub(crate) fn join_session(&self, state: &mut State) {
        self.has_joined.set(true);
        if state.session.handover.users.peek(self.id.0).is_none() {
            state.session.handover.users.insert(self.id.0, state.now);
        }
    }

    /// From now on the end of the session does this call no harm.
    pub(crate) fn leave_session(&self) {
        self.state().session.handover.release(self.id);
    }

    /// Moves a call that has sent nothing past a session that ended in a drain.
    pub(crate) fn skip_drained_session(&self, state: &State) {
        if !self.has_joined.get() && state.drained_generation == Some(self.generation.get()) {
            self.generation.update(|generation| generation + 1);
        }
    }
}

impl Handover {
    /// That call has ended, or what it opened is closed.
    pub fn release(&mut self, call: CallId) {
        self.users.remove(call.0);
    }
}

impl State {
    /// Takes the next step of a drain, if there is one. Call it when no call can run; it may wake some.
    pub fn advance_handover(&mut self) {
        let Some(last_call_at) = self.link.last_call_at() else { return };
        let session = &mut self.session;
        // Ids rise with each call, so the first is the oldest.
        let oldest = session.handover.users.iter().next().map(|(_, since)| *since);
        // An aborted change that is still in flight could land on top of one from the next session.
        let is_changing = || session.requests.pending.iter().any(|(_, pending)| pending.change.is_some());
        if oldest.is_none() && self.link.is_open() && !is_changing() {
            self.link.leave_draining_relay();
            return self.absorb();
        }
        let young_until = oldest.map(|since| since + YOUNG_MS).filter(|until| self.now < *until);
        let is_holding = young_until.is_some() || self.now >= last_call_at;
        session.handover.deadline = young_until.or(Some(last_call_at)).filter(|_| self.now < last_call_at);
        if std::mem::replace(&mut session.handover.is_holding, is_holding) && !is_holding {
            self.wake_link_watchers();
        }
    }
}
