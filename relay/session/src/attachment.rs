//! What a session keeps about its current socket: the control messages for it, its token's end, and its liveness.

use std::collections::VecDeque;

use pi_env_link::control::{Opened, RelayControl};
use pi_env_link::{Millis, Stream};

use crate::Pass;
use crate::refusal::Refusal;

const WORKING_EVERY_MS: Millis = 2_000.0;
const PING_AFTER_MS: Millis = 15_000.0;
const CLIENT_SILENCE_LIMIT_MS: Millis = 45_000.0;
const EXPIRY_WARNING_MS: Millis = 60_000.0;
const MAX_QUEUED_LOGS: usize = 64;

/// Close the socket, after this last message if there is one.
#[derive(Debug)]
pub struct Hangup(pub Option<Refusal>);

/// The state that belongs to one socket, and is dropped with it.
pub struct Attachment {
    pub heard_at: Millis,
    pinged_at: Millis,
    /// When to say `working` again; `None` once `opened` is on its way.
    working_at: Option<Millis>,
    expires_at: Millis,
    warn_at: Option<Millis>,
    controls: VecDeque<RelayControl>,
    /// No data was sent since the last request for an acknowledgement.
    asked_for_ack: bool,
}

impl Attachment {
    pub fn new(now: Millis, pass: &Pass) -> Self {
        let mut attachment = Self {
            heard_at: now,
            pinged_at: now,
            working_at: Some(now + WORKING_EVERY_MS),
            expires_at: Millis::NEG_INFINITY,
            warn_at: None,
            controls: [RelayControl::Working {}].into(),
            asked_for_ack: false,
        };
        attachment.set_expiry(now, pass);
        attachment
    }

    pub fn set_expiry(&mut self, now: Millis, pass: &Pass) {
        let left = pass.valid_for.as_millis() as Millis;
        // A token function that has only the same token to give is not asked again and again.
        let is_same_token = (now + left - self.expires_at).abs() < 500.0;
        self.expires_at = now + left;
        if !is_same_token {
            self.warn_at = Some(self.expires_at - EXPIRY_WARNING_MS.min(left / 2.0));
        }
    }

    /// Sends `opened`, after which segments flow.
    pub fn open(&mut self, now: Millis, opened: Opened) {
        self.controls.retain(|control| !matches!(control, RelayControl::Working {}));
        self.controls.push_back(RelayControl::Opened(opened));
        // The client had nothing to say while it waited, which was no silence.
        (self.working_at, self.heard_at) = (None, now);
    }

    pub fn announce_drain(&mut self, within_ms: Millis) {
        self.controls.push_back(RelayControl::Draining { within_ms: within_ms as u64 });
    }

    pub fn is_open(&self) -> bool {
        self.working_at.is_none()
    }

    pub fn log(&mut self, text: String) {
        if self.controls.len() < MAX_QUEUED_LOGS {
            self.controls.push_back(RelayControl::Log(text));
        }
    }

    pub fn handle_deadline(&mut self, now: Millis, link: &mut Stream) -> Option<Hangup> {
        if self.expires_at <= now {
            return Some(Hangup(Some(Refusal::expired())));
        }
        if self.warn_at.take_if(|at| *at <= now).is_some() {
            self.controls.push_back(RelayControl::Expiring {});
        }
        if self.working_at.is_some_and(|at| at <= now) {
            self.working_at = Some(now + WORKING_EVERY_MS);
            self.controls.push_back(RelayControl::Working {});
        }
        if self.is_open() && self.ping_at() <= now {
            self.pinged_at = now;
            link.ping();
        }
        (self.is_open() && self.heard_at + CLIENT_SILENCE_LIMIT_MS <= now).then_some(Hangup(None))
    }

    pub fn deadline(&self) -> Millis {
        let liveness = self.working_at.unwrap_or(self.ping_at().min(self.heard_at + CLIENT_SILENCE_LIMIT_MS));
        liveness.min(self.warn_at.unwrap_or(self.expires_at))
    }

    /// With `wants_ack` a ping follows the last data, since a client acknowledges a short tail only when asked.
    pub fn poll_outgoing(&mut self, now: Millis, link: &mut Stream, wants_ack: bool) -> Option<Vec<u8>> {
        if let Some(control) = self.controls.pop_front() {
            return Some(control.encode());
        }
        if !self.is_open() {
            return None;
        }
        let sent_before = link.traffic_out().stream_bytes;
        if let Some(message) = link.poll_outgoing(now) {
            self.asked_for_ack &= link.traffic_out().stream_bytes == sent_before;
            return Some(message);
        }
        if wants_ack && !std::mem::replace(&mut self.asked_for_ack, true) {
            link.ping();
        }
        link.poll_outgoing(now)
    }

    fn ping_at(&self) -> Millis {
        self.heard_at.max(self.pinged_at) + PING_AFTER_MS
    }
}
