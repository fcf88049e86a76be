//! Everything that a session decides, without a socket or a clock. `docs/link.md` is its specification.
//!
//! [`Session`] joins three parts: `client` is the link with its owner and token, `daemon` is the pipe to the daemon,
//! and `switchboard` decides what becomes of each frame between them. `handle_*` takes input, `poll_*` hands over
//! output, and after any input the caller polls.

mod attachment;
mod client;
mod credit;
mod daemon;
mod drain;
mod grants;
mod limits;
mod pacing;
pub mod refusal;
mod switchboard;
mod terminal;
#[cfg(test)]
mod tests;

use std::io::IoSlice;
use std::time::Duration;

use pi_env_link::control::{ClientControl, Open, Opened};
use pi_env_link::{Message, Millis, Segment};
use pi_env_protocol::reply::PreviewLink;
use pi_env_protocol::{SILENCE_LIMIT_MS, WireError};
use serde_json::value::RawValue;

pub use self::daemon::DaemonPipe;
pub use self::grants::{Grant, Grants, Pass};
pub use self::{attachment::Hangup, client::Arrival, limits::Limits};
use self::{client::Client, switchboard::Switchboard};
use crate::refusal::{Refusal, code};

/// What a session may hold however full the relay is, so that it never stalls for good.
pub const SMALLEST_BUFFER_BYTES: usize = 256 * 1024;
/// The client's window stays shut while more than this waits for the daemon.
const INPUT_BACKLOG_BYTES: usize = 1024 * 1024;
/// How much the relay itself answers to a client that does not read, before it stops taking that client's frames.
const OWN_ANSWER_BYTES: usize = 1024 * 1024;
/// How long after losing a socket the relay grants credit in the client's place. Most reconnects are quicker.
const OUTAGE_CREDIT_AFTER_MS: Millis = 1_000.0;
/// A client that leaves output unanswered this long counts as away, though its socket is kept far longer.
const UNANSWERED_MS: Millis = 5_000.0;
/// The grace of a session that no client has seen open, and the least time for sending an ended session's last words.
const SHORT_GRACE_MS: Millis = 30_000.0;

/// Makes the preview link for a port and a time to live. The keys and the clock that this needs are the relay's.
pub type LinkMaker = Box<dyn Fn(u16, Option<Duration>) -> Result<PreviewLink, WireError> + Send>;

/// One daemon and the client that owns it, across any number of sockets.
pub struct Session {
    limits: Limits,
    grace_ms: Millis,
    client: Client,
    daemon: DaemonPipe,
    switchboard: Switchboard,
    phase: Phase,
    ever_opened: bool,
    drain: Option<drain::Drain>,
    crowded: bool,
    last_frame_at: Millis,
    /// When the client last spoke, or had nothing to answer.
    client_answered_at: Millis,
    /// The size of the answers that the relay itself has made since the buffer became full.
    own_answer_bytes: usize,
}

enum Phase {
    Starting,
    Running {
        hello: Box<RawValue>,
    },
    /// The daemon is gone, but the client has not received all that it said.
    Finishing {
        hello: Box<RawValue>,
        reason: Refusal,
        since: Millis,
    },
    Ended(Refusal),
}

/// Totals since the session began, for the audit line and the metrics.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// Of WebSocket messages from the client.
    pub bytes_in: u64,
    /// Of WebSocket messages to the client.
    pub bytes_out: u64,
    /// All requests.
    pub requests: u64,
    /// The requests that the grants did not cover.
    pub denied: u64,
}

impl Session {
    /// A session whose daemon is starting, with the socket that brought `open` attached.
    pub fn new(now: Millis, open: &Open, pass: &Pass, limits: Limits, grace: Duration) -> Self {
        Self {
            limits,
            grace_ms: grace.as_millis() as Millis,
            client: Client::new(now, open, pass, limits.buffer_per_session / 2),
            daemon: DaemonPipe::new(now),
            switchboard: Switchboard::new(limits),
            phase: Phase::Starting,
            ever_opened: false,
            drain: None,
            crowded: false,
            last_frame_at: now,
            client_answered_at: now,
            own_answer_bytes: 0,
        }
    }

    /// Lets the session answer `exposePort`.
    pub fn with_link_maker(mut self, link_maker: LinkMaker) -> Self {
        self.switchboard.link_maker = Some(link_maker);
        self
    }

    /// Another socket asks for this session. Unless it is refused or late, it replaces the current one.
    pub fn handle_open(&mut self, now: Millis, open: &Open, pass: &Pass) -> Result<Arrival, Refusal> {
        if self.ended().is_some() {
            return Err(Refusal::unknown_session());
        }
        let arrival = self.client.attach(now, open, pass)?;
        if arrival == Arrival::Late {
            return Ok(arrival);
        }
        self.note_presence(now);
        if arrival == Arrival::NewOwner {
            self.switchboard.change_owner(&mut self.daemon);
        }
        self.announce(now);
        Ok(arrival)
    }

    /// The daemon has answered `hello`.
    pub fn handle_started(&mut self, now: Millis, hello: Box<RawValue>) {
        if matches!(self.phase, Phase::Starting) {
            self.switchboard.handle_hello(&hello);
            self.phase = Phase::Running { hello };
            // Nothing is queued yet, and the daemon's silence counts from now.
            self.daemon = DaemonPipe::new(now);
            self.last_frame_at = now;
            self.announce(now);
        }
    }

    /// Takes a message from the current socket. A token that it returns is for the caller to check and then pass to
    /// [`Session::handle_renewal`].
    pub fn handle_message(&mut self, now: Millis, bytes: &[u8]) -> Option<String> {
        if !self.client.is_attached() {
            return None;
        }
        self.client.heard(now);
        self.note_presence(now);
        let outcome = match Message::parse(bytes) {
            Ok(Message::Segment(segment)) => self.handle_segment(now, segment),
            Ok(Message::Control(json)) => match serde_json::from_slice(json) {
                Ok(ClientControl::Renew { token }) => return Some(token),
                Ok(ClientControl::Close {}) => Err(Refusal::new(code::CLOSED, "the client closed the session")),
                Ok(_) => Err(Refusal::protocol_error("a socket takes one opening message")),
                // From a later release.
                Err(_) => Ok(()),
            },
            Err(error) => Err(Refusal::protocol_error(error)),
        };
        outcome.unwrap_or_else(|reason| self.end(reason));
        None
    }

    /// A token that fails costs the client its socket, not its session.
    pub fn handle_renewal(&mut self, now: Millis, checked: Result<Pass, Refusal>) {
        if let Err(refusal) = checked.and_then(|pass| self.client.renew(now, &pass)) {
            self.client.hang_up(now, Some(refusal));
        }
    }

    /// The current socket has closed or failed.
    pub fn handle_socket_lost(&mut self, now: Millis) {
        self.client.detach(now);
    }

    /// Takes bytes of the daemon's stdout.
    pub fn handle_daemon_output(&mut self, now: Millis, mut bytes: &[u8]) {
        while self.is_running() {
            match self.daemon.read_frame(now, &mut bytes) {
                Ok(Some(frame)) => {
                    if let Some(frame) = self.switchboard.handle_daemon_frame(frame, &mut self.daemon) {
                        self.last_frame_at = now;
                        if !self.client.owes_ack() {
                            self.client_answered_at = now;
                        }
                        self.client.write(frame);
                    }
                }
                Ok(None) => return,
                Err(error) => {
                    let message = format!(
                        "the daemon's output is corrupt ({error}); check whether the shell's start-up files run a \
                         background command that writes to stdout"
                    );
                    self.handle_daemon_ended(now, Refusal::new(code::DAEMON_FAILED, message));
                }
            }
        }
    }

    /// `bytes` of [`Session::daemon_input`] are written.
    pub fn handle_daemon_accepted(&mut self, bytes: usize) {
        self.daemon.advance(bytes);
        self.take_client_frames().unwrap_or_else(|reason| self.end(reason));
    }

    /// The daemon has ended or could not start. The session ends once the client has all that it said.
    pub fn handle_daemon_ended(&mut self, now: Millis, reason: Refusal) {
        // What still waits for the daemon can never be written, so its memory is freed.
        self.daemon = DaemonPipe::new(now);
        self.phase = match std::mem::replace(&mut self.phase, Phase::Starting) {
            Phase::Starting => Phase::Ended(reason),
            Phase::Running { hello } => Phase::Finishing { hello, reason, since: now },
            phase => phase,
        };
        self.finish_if_delivered();
    }

    /// The time of [`Session::poll_deadline`] has come. Early is harmless.
    pub fn handle_deadline(&mut self, now: Millis) {
        let is_due = |deadline: Option<Millis>| deadline.is_some_and(|deadline| deadline <= now);
        self.client.handle_deadline(now);
        if self.is_running() && !self.daemon.tick(now, self.wants_daemon_output()) {
            let seconds = SILENCE_LIMIT_MS / 1000;
            let message =
                format!("the daemon was silent for {seconds} s; the host, or the way to it, is down; try again");
            self.handle_daemon_ended(now, Refusal::new(code::HOST_DISCONNECTED, message));
        }
        if is_due(self.outage_credit_at()) {
            // The rest is left for replies, and for programs without credit.
            self.switchboard.grant_outage_credit(self.limits.buffer_per_session / 4 * 3, &mut self.daemon);
        }
        if is_due(self.drained_at()) {
            self.handle_daemon_ended(now, Refusal::shut_down());
        }
        if is_due(self.abandoned_at()) {
            self.end(match &self.phase {
                Phase::Finishing { reason, .. } => reason.clone(),
                _ => Refusal::new(code::LOST, "the client did not come back within the grace"),
            });
        }
    }

    /// Ends the session now, whatever it holds.
    pub fn end(&mut self, reason: Refusal) {
        if self.ended().is_none() {
            self.phase = Phase::Ended(reason);
        }
    }

    /// While the relay as a whole holds too much, each session gets only the smallest buffer.
    pub fn set_crowded(&mut self, crowded: bool) {
        self.crowded = crowded;
    }

    /// The next message for the socket. Call it only when the socket can take one.
    pub fn poll_outgoing(&mut self, now: Millis) -> Option<Vec<u8>> {
        let is_ending = self.drain.is_some() || matches!(self.phase, Phase::Finishing { .. });
        self.client.poll_outgoing(now, self.is_full() || is_ending)
    }

    /// Whether to close the current socket, while the session goes on.
    pub fn poll_hangup(&mut self) -> Option<Hangup> {
        self.client.poll_hangup()
    }

    /// When to call [`Session::handle_deadline`].
    pub fn poll_deadline(&self) -> Option<Millis> {
        let tick = self.is_running().then(|| self.daemon.next_tick());
        let deadlines = [self.client.deadline(), tick, self.outage_credit_at(), self.drained_at(), self.abandoned_at()];
        deadlines.into_iter().flatten().reduce(Millis::min)
    }

    /// The start of what waits for the daemon.
    pub fn daemon_input(&self) -> Vec<IoSlice<'_>> {
        self.daemon.slices()
    }

    /// Whether anything waits for the daemon.
    pub fn has_daemon_input(&self) -> bool {
        self.daemon.queued_bytes() > 0
    }

    /// Whether there is room for more of the daemon's output.
    pub fn wants_daemon_output(&self) -> bool {
        self.is_running() && !self.is_full()
    }

    /// Text for the client's `onLog`. It is dropped unless a socket takes it soon.
    pub fn log(&mut self, text: String) {
        self.client.log(text);
    }

    /// Whether the daemon has started and is still needed.
    pub fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running { .. })
    }

    /// Whether it has a socket.
    pub fn is_attached(&self) -> bool {
        self.client.is_attached()
    }

    /// Why the session has ended, once it has.
    pub fn ended(&self) -> Option<&Refusal> {
        if let Phase::Ended(reason) = &self.phase { Some(reason) } else { None }
    }

    /// The data held in both directions.
    pub fn held_bytes(&self) -> usize {
        self.client.held_bytes() + self.daemon.held_bytes() + self.switchboard.replay_bytes()
    }

    /// The figures so far.
    pub fn totals(&self) -> Totals {
        let ((bytes_in, bytes_out), (requests, denied)) = (self.client.traffic(), self.switchboard.counts());
        Totals { bytes_in, bytes_out, requests, denied }
    }

    fn note_presence(&mut self, now: Millis) {
        self.client_answered_at = now;
        self.switchboard.end_outage_credit();
    }

    fn announce(&mut self, now: Millis) {
        let (Phase::Running { hello } | Phase::Finishing { hello, .. }) = &self.phase else { return };
        self.ever_opened |= self.client.is_attached();
        self.client.open(
            now,
            Opened {
                received: self.client.received(),
                hello: hello.clone(),
                grace_ms: self.grace_ms as u64,
                first_request_id: self.switchboard.first_free_id(),
                pacing: true,
            },
        );
        self.announce_drain(now);
    }

    fn handle_segment(&mut self, now: Millis, segment: Segment<'_>) -> Result<(), Refusal> {
        if self.client.handle_segment(now, segment)? {
            self.last_frame_at = now;
        }
        self.finish_if_delivered();
        self.take_client_frames()
    }

    /// A full buffer stops only the relay's own answers: a cancel must get through to a program that floods.
    fn take_client_frames(&mut self) -> Result<(), Refusal> {
        while self.is_running() {
            if !self.is_full() {
                self.own_answer_bytes = 0;
            } else if self.own_answer_bytes > OWN_ANSWER_BYTES {
                break;
            }
            let Some(frame) = self.client.next_frame() else {
                if self.daemon.queued_bytes() <= INPUT_BACKLOG_BYTES.min(self.buffer_limit()) {
                    self.client.open_window();
                }
                break;
            };
            for answer in self.switchboard.handle_client_frame(frame, self.client.grants(), &mut self.daemon)? {
                self.own_answer_bytes += answer.as_bytes().len();
                self.client.write(answer);
            }
        }
        Ok(())
    }

    fn finish_if_delivered(&mut self) {
        if let Phase::Finishing { reason, .. } = &self.phase
            && self.client.unacknowledged_bytes() == 0
        {
            self.end(reason.clone());
        }
    }

    fn buffer_limit(&self) -> usize {
        if self.crowded { SMALLEST_BUFFER_BYTES } else { self.limits.buffer_per_session }
    }

    fn is_full(&self) -> bool {
        self.client.unacknowledged_bytes() >= self.buffer_limit()
    }

    fn outage_credit_at(&self) -> Option<Millis> {
        let unanswered = || self.client.owes_ack().then_some(self.client_answered_at + UNANSWERED_MS);
        let away_at = self.client.detached_since().map(|since| since + OUTAGE_CREDIT_AFTER_MS).or_else(unanswered);
        away_at.filter(|_| self.is_running() && !self.switchboard.has_outage_credit())
    }

    fn abandoned_at(&self) -> Option<Millis> {
        let grace = if self.ever_opened { self.grace_ms } else { self.grace_ms.min(SHORT_GRACE_MS) };
        match (self.client.detached_since(), &self.phase) {
            (Some(since), _) => Some(since + grace),
            (None, Phase::Finishing { since, .. }) => Some(since + grace.max(SHORT_GRACE_MS)),
            (None, _) => None,
        }
    }
}
