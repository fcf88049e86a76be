//! A session on a relay that is shutting down.
//!
//! Only the client knows whether a call has more requests to come. So it is told of the drain, and closes the session
//! when its calls have ended. For a client that does not know that message, the relay ends the session itself once it
//! is sure that the client is there and has nothing to do. A client that is away may resume until the drain ends.

use pi_env_link::Millis;

use crate::Session;

/// How long a client must have had all its answers, and have asked nothing more. Its next request may be on its way,
/// and the link sizes a message to take up to a second.
const QUIET_MS: Millis = 2_000.0;

/// When the drain began, and when the relay ends the session whatever it is doing.
#[derive(Clone, Copy)]
pub(crate) struct Drain {
    began_at: Millis,
    ends_at: Millis,
}

impl Session {
    /// The relay will end this session at `ends_at`, so it should end by itself before then.
    pub fn drain(&mut self, now: Millis, ends_at: Millis) {
        self.drain = Some(Drain { began_at: now, ends_at });
        self.announce_drain(now);
    }

    /// Tells the current socket, once it is open.
    pub(crate) fn announce_drain(&mut self, now: Millis) {
        if let Some(drain) = self.drain {
            self.client.announce_drain(drain.ends_at - now);
        }
    }

    /// When to end the session for a client that does not do so itself.
    pub(crate) fn drained_at(&self) -> Option<Millis> {
        let is_present = self.client.is_attached() && self.client_answered_at >= self.drain?.began_at;
        let is_idle = !self.switchboard.has_work() && self.client.unacknowledged_bytes() == 0;
        (self.is_running() && is_present && is_idle).then(|| self.last_frame_at.max(self.client_answered_at) + QUIET_MS)
    }
}
