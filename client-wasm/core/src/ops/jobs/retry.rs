//! Going on in a new session after one was lost, which is safe for jobs because they belong to the host.

use pi_env_link::Millis;
use pi_env_link::control::code as refusal;
use pi_env_protocol::code as wire_code;

use crate::link::Link;
use crate::{Call, Failure, Outcome, code};

const FIRST_BACKOFF_MS: Millis = 125.0;
const LONGEST_BACKOFF_MS: Millis = 4_000.0;
/// Reasons for which no session could be opened that pass by themselves. Every other one is a refusal.
const OUTAGES: [&str; 8] = [
    code::UNREACHABLE,
    code::TOKEN_FAILED,
    wire_code::UNKNOWN,
    refusal::BUSY,
    refusal::DRAINING,
    refusal::DAEMON_EXITED,
    refusal::HOST_DISCONNECTED,
    refusal::HOST_UNREACHABLE,
];

/// Decides whether a call tries again, and waits until it may.
pub struct Retry {
    /// Without this, the call fails as any other does when no new session can be opened.
    outlasts_outages: bool,
    failures: u32,
}

impl Retry {
    pub fn new(outlasts_outages: bool) -> Self {
        Self { outlasts_outages, failures: 0 }
    }

    /// The host has answered, so the next loss is retried at once.
    pub fn note_progress(&mut self) {
        self.failures = 0;
    }

    /// Gives the failure back if it is final. Otherwise waits, and moves the call to the next session.
    pub async fn after(&mut self, call: &Call, failure: Failure) -> Outcome<()> {
        // If a session was ended by a refusal, the next one is refused for the same reason.
        let passes = !failure.unopened || (self.outlasts_outages && OUTAGES.contains(&failure.code.as_str()));
        if !failure.lost || failure.code == code::CLOSED || !passes {
            return Err(failure);
        }
        let now = call.state().now;
        let retry_at = if self.failures == 0 {
            now
        } else {
            // The end is a multiple of the backoff, so that all calls of a connection share one dial.
            let backoff = LONGEST_BACKOFF_MS.min(FIRST_BACKOFF_MS * f64::from(1 << (self.failures - 1).min(8)));
            ((now / backoff).floor() + 1.0) * backoff
        };
        self.failures += 1;
        call.wait(|state| {
            if state.link.is_closed() {
                return Some(Err(Link::closed()));
            }
            // Another call may open the next session sooner.
            let has_new_session = state.generation != call.generation.get() && state.link.is_open();
            if state.now >= retry_at || has_new_session {
                call.generation.set(state.generation);
                return Some(Ok(()));
            }
            state.wake_at(retry_at, call.id);
            call.watch_link(state);
            None
        })
        .await
    }
}
