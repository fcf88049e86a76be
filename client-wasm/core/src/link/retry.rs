//! What follows a failed socket or a refusal: another dial, or the end of the session.

use pi_env_link::Millis;
use pi_env_link::control::{ClientControl, Closed, OpenMode, code as refusal};
use pi_env_protocol::code as wire;

use super::{Effect, Event, Link, LinkSession, Phase, Status, encode};
use crate::{Failure, code};

const FIRST_BACKOFF_MS: Millis = 200.0;
const LONGEST_BACKOFF_MS: Millis = 5_000.0;
/// How long a first open goes on trying a relay that has answered, but is busy or was cut off.
const OPEN_PATIENCE_MS: Millis = 10_000.0;

/// The failures since the session last had a socket.
#[derive(Default)]
pub struct Outage {
    since: Option<Millis>,
    failures: u32,
    pub reached_relay: bool,
    was_expired: bool,
    /// The end of the drain that the last session left. Without a second relay, no session can open before then.
    drain_ends_at: Millis,
}

impl Link {
    /// Handles a failed socket. An open session is retried until its grace ends, but a first open gives up soon.
    pub(super) fn retry(&mut self, now: Millis, failure: Failure) {
        let since = *self.outage.since.get_or_insert(now);
        let patience = if self.outage.reached_relay { OPEN_PATIENCE_MS } else { 0.0 };
        if !self.session.is_established()
            && self.outage.failures > 0
            && now - since.max(self.outage.drain_ends_at) >= patience
        {
            return self.give_up_opening(failure);
        }
        if now >= self.grace_end() {
            return self.handle_grace_end();
        }
        if self.is_open() {
            self.events.push_back(Event::Paused);
            self.effects.push_back(Effect::State(Status::Reconnecting, Some(failure)));
        }
        self.outage.failures += 1;
        if self.outage.failures == 1 {
            return self.dial(now);
        }
        self.hang_up();
        let longest = LONGEST_BACKOFF_MS.min(FIRST_BACKOFF_MS * f64::from(1 << (self.outage.failures - 2).min(8)));
        let jitter = f64::from(self.host.random() as u8) / 512.0;
        self.phase = Phase::Backoff { until: now + longest * (1.0 - jitter) };
    }

    /// Handles a timeout or a missing token. Retries if this session has ever reached the relay, and otherwise fails
    /// the open, so that a wrong URL is reported quickly.
    pub(super) fn handle_dial_failure(&mut self, now: Millis, failure: Failure) {
        if self.session.is_established() || self.outage.reached_relay {
            self.retry(now, failure);
        } else {
            self.give_up_opening(failure);
        }
    }

    /// Keeps the session's id, so that the next open finds the session if the relay did start it.
    fn give_up_opening(&mut self, failure: Failure) {
        self.end(Status::Idle, failure);
    }

    pub(super) fn handle_refusal(&mut self, now: Millis, closed: &Closed) {
        let failure = Failure::new(&closed.code, &closed.message);
        self.outage.reached_relay = true;
        match closed.code.as_str() {
            refusal::BUSY => self.retry(now, failure),
            refusal::DRAINING => {
                // A balancer that only hashes the key would send every retry to the same relay.
                self.session.route = super::random_id(&*self.host);
                self.retry(now, failure);
            }
            refusal::EXPIRED if self.can_renew && !self.outage.was_expired => {
                self.outage.was_expired = true;
                self.retry(now, failure);
            }
            refusal::LOST if self.session.mode == OpenMode::Ticket => {
                self.replace_session(None);
                self.dial(now);
            }
            code => {
                self.end(Status::Idle, failure);
                // A session outlives a bad token, so its ticket stays good for a better one.
                let lives = matches!(code, refusal::EXPIRED | refusal::UNAUTHORIZED)
                    || !self.session.is_established() && code != refusal::EVICTED;
                let ticket = self.ticket().filter(|_| lives);
                self.replace_session(ticket.as_deref());
            }
        }
    }

    pub(super) fn grace_end(&self) -> Millis {
        let since = self.outage.since.filter(|_| self.session.is_established());
        since.map_or(Millis::INFINITY, |since| since + self.session.grace_ms)
    }

    pub(super) fn handle_grace_end(&mut self) {
        let message = "the session is lost: the relay could not be reached again within its `grace`; the next call \
                       opens a new one";
        self.end(Status::Idle, Failure::new(refusal::LOST, message));
        self.replace_session(None);
    }

    /// Ends a session that cannot go on, at both ends.
    pub fn abandon(&mut self, message: &str) {
        self.quit(Status::Idle, Failure::new(refusal::LOST, message));
    }

    pub fn close(&mut self, now: Millis) {
        if !self.is_closed() {
            while let Some(message) = self.session.stream.poll_outgoing(now) {
                self.effects.push_back(Effect::Send(message));
            }
            self.quit(Status::Closed, Self::closed());
            self.phase = Phase::Closed;
        }
    }

    pub fn closed() -> Failure {
        Failure::lost(code::CLOSED, "the connection is closed; call `connect` for a new one")
    }

    pub(super) fn quit(&mut self, status: Status, failure: Failure) {
        if matches!(self.phase, Phase::Opening | Phase::Open) {
            self.effects.push_back(Effect::Send(encode(&ClientControl::Close {})));
        }
        self.end(status, failure);
        self.replace_session(None);
    }

    fn end(&mut self, status: Status, mut failure: Failure) {
        self.hang_up();
        self.outage = Outage::default();
        if let Some(drain) = self.drain.take() {
            (self.outage.reached_relay, self.outage.drain_ends_at) = (true, drain.ends_at);
            self.events.push_back(Event::Drained);
        }
        (failure.lost, failure.unopened) = (true, !self.session.is_established());
        self.effects.push_back(Effect::State(status, Some(failure.clone())));
        if failure.code == refusal::LOST {
            // The name that Pi's own client gives a lost link.
            failure.code = wire::UNKNOWN.into();
        }
        self.events.push_back(Event::Ended(failure));
    }

    fn replace_session(&mut self, ticket: Option<&str>) {
        self.session = LinkSession::new(&self.host, ticket);
    }
}
