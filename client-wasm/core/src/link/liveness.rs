//! When a silent socket is pinged, and when it is given up. Any message is a sign of life.

use pi_env_link::Millis;

const QUIET_WHILE_WAITING_MS: Millis = 2_000.0;
const QUIET_WHILE_IDLE_MS: Millis = 10_000.0;
const ANSWER_MS: Millis = 6_000.0;
/// A timer this late means that the page was frozen, and the answer may be queued behind it.
const LATE_MS: Millis = 1_000.0;

/// The time of the last message on one socket, and the deadline of the ping that is in flight.
#[derive(Default)]
pub struct Liveness {
    heard_at: Millis,
    answer_due: Option<Millis>,
    forgiven: bool,
}

/// What to do about the socket now.
pub enum Verdict {
    Wait,
    Ping,
    GiveUp,
}

impl Liveness {
    pub fn heard(&mut self, now: Millis) {
        *self = Self { heard_at: now, ..Self::default() };
    }

    /// The network may have changed, so a live socket has less time than usual to show itself.
    pub fn doubt(&mut self, now: Millis, round_trip: Millis) {
        let due = now + ANSWER_MS.min(QUIET_WHILE_WAITING_MS + 3.0 * round_trip);
        self.answer_due = Some(self.answer_due.map_or(due, |earlier| earlier.min(due)));
    }

    pub fn deadline(&self, call_waits: bool) -> Millis {
        self.answer_due.unwrap_or(self.heard_at + if call_waits { QUIET_WHILE_WAITING_MS } else { QUIET_WHILE_IDLE_MS })
    }

    pub fn check(&mut self, now: Millis, call_waits: bool) -> Verdict {
        match self.answer_due {
            _ if now < self.deadline(call_waits) => Verdict::Wait,
            None => {
                self.answer_due = Some(now + ANSWER_MS);
                Verdict::Ping
            }
            Some(due) if now - due > LATE_MS && !self.forgiven => {
                (self.answer_due, self.forgiven) = (Some(now + LATE_MS), true);
                Verdict::Wait
            }
            Some(_) => Verdict::GiveUp,
        }
    }
}
