//! A clock that runs only while the daemon does.
//!
//! To call a request stuck, the client must know that the daemon had the time to serve it. The wall clock cannot tell,
//! since it also runs through an outage or a pause of the host. So the client counts small requests, each sent a second
//! after the one before was answered, and only while something waits on the count.

use pi_env_link::Millis;
use pi_env_protocol::request::Request;
use pi_env_protocol::{PROTOCOL_VERSION, RequestId};

use crate::state::State;

const INTERVAL_MS: Millis = 1_000.0;

/// The count of answered heartbeats, and the state of the next one.
#[derive(Default)]
pub struct Heartbeat {
    pub count: u32,
    in_flight: Option<RequestId>,
    due_at: Millis,
}

impl State {
    /// When the next heartbeat is due, if anything waits for one.
    pub fn heartbeat_deadline(&self) -> Option<Millis> {
        let session = &self.session;
        let is_wanted = session.changes.awaits_heartbeat(session.heartbeat.count) || session.slots.has_queue();
        (is_wanted && session.heartbeat.in_flight.is_none()).then_some(session.heartbeat.due_at)
    }

    pub fn send_due_heartbeat(&mut self) {
        if self.heartbeat_deadline().is_some_and(|due_at| due_at <= self.now) {
            self.session.heartbeat.in_flight = self.tell(&Request::Hello { protocol: PROTOCOL_VERSION });
        }
    }

    /// Counts the reply to `id`, if that request was the heartbeat.
    pub fn count_heartbeat(&mut self, id: RequestId) {
        let heartbeat = &mut self.session.heartbeat;
        if heartbeat.in_flight.take_if(|sent| *sent == id).is_some() {
            heartbeat.count += 1;
            heartbeat.due_at = self.now + INTERVAL_MS;
            self.wake_held_back();
            self.discount_stuck_slots();
        }
    }
}
