//! The link's part in leaving a relay that drains. [`crate::handover`] decides when.

use pi_env_link::Millis;
use pi_env_link::control::code as refusal;

use super::{Effect, Link, Status};
use crate::Failure;

/// For this long before the end of a drain, or for its last third, no new call starts in the old session.
const CLOSING_MS: Millis = 5_000.0;

/// What the relay has said of its drain.
#[derive(Clone, Copy)]
pub struct Drain {
    last_call_at: Millis,
    pub ends_at: Millis,
}

impl Link {
    pub(super) fn handle_draining(&mut self, now: Millis, within_ms: Millis) {
        let ends_at = now + within_ms;
        // The relay says it again after each resume.
        self.drain.get_or_insert(Drain { last_call_at: ends_at - CLOSING_MS.min(within_ms / 3.0), ends_at });
    }

    /// If the relay is draining, the time from which a new call could not count on ending there.
    pub fn last_call_at(&self) -> Option<Millis> {
        self.drain.map(|drain| drain.last_call_at)
    }

    /// Closes a session that no call needs.
    pub fn leave_draining_relay(&mut self) {
        self.quit(Status::Idle, Failure::new(refusal::DRAINING, "the relay is shutting down"));
        // Nothing has failed, so the connection's state gives no reason.
        if let Some(Effect::State(_, reason)) = self.effects.back_mut() {
            *reason = None;
        }
    }
}
