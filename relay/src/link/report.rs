//! What the operator sees of one session: its lines in the log and its share of the metrics.

use std::time::{Instant, SystemTime};

use pi_env_host::{Root, Target};
use pi_env_session::{Session, Totals};
use tracing::field::display;
use tracing::info;

use super::registry::Registration;
use super::socket::Peer;
use crate::auth::Grants;
use crate::refusal::Refusal;
use crate::telemetry::target_label;

/// Writes one session's events to the log and the metrics, from its start to its end.
pub struct Report {
    pub registration: Registration,
    /// The widest that the session had.
    grants: Grants,
    peer: Peer,
    started_at: SystemTime,
    started: Instant,
    resumes: u64,
    /// What the metrics hold of this session.
    totals: Totals,
    held_bytes: usize,
    attached: bool,
}

impl Report {
    pub fn start(registration: Registration, target: &Target, grants: Grants, peer: Peer) -> Self {
        let Registration { relay, subject, number, .. } = &registration;
        relay.metrics.sessions_started.with_label_values(&[target_label(target)]).inc();
        let (target, forwarded_for) = (target.name(), peer.forwarded_for.map(display));
        let root = registration.root.as_ref().map(Root::as_str);
        info!(session = number, subject, target, root, %grants, peer = %peer.address, forwarded_for, "session started");
        relay.metrics.sessions(true).inc();
        Self {
            registration,
            grants,
            peer,
            started_at: SystemTime::now(),
            started: Instant::now(),
            resumes: 0,
            totals: Totals::default(),
            held_bytes: 0,
            attached: true,
        }
    }

    pub fn resumed(&mut self, peer: Peer, new_owner: bool) {
        let address = |peer: Peer| peer.forwarded_for.unwrap_or(peer.address.ip());
        // A link that flaps is no news; another address or owner is.
        if new_owner || address(peer) != address(self.peer) {
            let (session, forwarded_for) = (self.registration.number, peer.forwarded_for.map(display));
            info!(session, new_owner, peer = %peer.address, forwarded_for, "session resumed");
        }
        self.peer = peer;
        self.resumes += 1;
        self.registration.relay.metrics.resumes.inc();
    }

    pub fn update(&mut self, session: &Session) {
        let metrics = &self.registration.relay.metrics;
        let (totals, held_bytes) = (session.totals(), session.held_bytes());
        metrics.bytes_in.inc_by(totals.bytes_in - self.totals.bytes_in);
        metrics.bytes_out.inc_by(totals.bytes_out - self.totals.bytes_out);
        metrics.denied_requests.inc_by(totals.denied - self.totals.denied);
        metrics.buffered.add(held_bytes as i64 - self.held_bytes as i64);
        if self.attached != session.is_attached() {
            metrics.sessions(self.attached).dec();
            metrics.sessions(!self.attached).inc();
        }
        (self.totals, self.held_bytes, self.attached) = (totals, held_bytes, session.is_attached());
    }

    /// Writes the audit line. It has the reason's code only, since the message may quote the daemon's stderr.
    pub fn end(self, reason: &Refusal) {
        self.registration.relay.metrics.sessions_ended.with_label_values(&[reason.code]).inc();
        info!(
            session = self.registration.number,
            subject = self.registration.subject,
            target = self.registration.target(),
            root = self.registration.root.as_ref().map(Root::as_str),
            grants = %self.grants,
            started = %humantime::format_rfc3339_millis(self.started_at),
            duration_ms = self.started.elapsed().as_millis() as u64,
            bytes_in = self.totals.bytes_in,
            bytes_out = self.totals.bytes_out,
            requests = self.totals.requests,
            denied = self.totals.denied,
            resumes = self.resumes,
            end = reason.code,
            "session ended"
        );
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        let metrics = &self.registration.relay.metrics;
        metrics.sessions(self.attached).dec();
        metrics.buffered.sub(self.held_bytes as i64);
    }
}
