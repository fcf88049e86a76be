//! The client's end of `docs/link.md`: it dials, opens or resumes the session, and dials again when the socket fails.
//!
//! This file follows a socket from its dial to its end. `retry` decides what to do when one fails.

mod drain;
mod effect;
mod liveness;
mod retry;
mod session;

use std::collections::VecDeque;
use std::rc::Rc;

use pi_env_link::control::{ClientControl, HostKey, HostKeyAction, HostKeys, OpenMode, Opened, RelayControl};
use pi_env_link::{LINK_VERSION, LinkError, Message, Millis, Segment, Stream};
use pi_env_protocol::Frame;
use pi_env_protocol::reply::Hello;

pub use self::effect::{Effect, SocketId, Status};
use self::liveness::{Liveness, Verdict};
use self::retry::Outage;
use self::session::LinkSession;
pub use self::session::random_id;
use crate::{Failure, Host, Options, Outcome, code};

const TOKEN_LIMIT_MS: Millis = 30_000.0;
const DIAL_LIMIT_MS: Millis = 8_000.0;
/// A dial this old may have begun on a network that is gone.
const STALE_DIAL_MS: Millis = 1_000.0;

/// What the link tells the rest of the client.
pub enum Event {
    Started(Box<Opened<Hello>>),
    Paused,
    Resumed,
    Frame(Frame),
    HostKeys(HostKeys),
    /// The session, or the attempt to open one, is over.
    Ended(Failure),
    /// The session that ends with the next event was on a relay that drains.
    Drained,
}

enum Phase {
    Idle,
    Backoff { until: Millis },
    AwaitingToken { since: Millis },
    Dialing { since: Millis, opening: Vec<u8> },
    Opening,
    Open,
    Closed,
}

/// The connection to the relay. It has at most one socket at a time, and its session outlives each of them.
pub struct Link {
    host: Rc<dyn Host>,
    target: String,
    can_renew: bool,
    /// If set, the next socket carries this request and opens no session.
    pub host_key_request: Option<HostKeyAction>,
    phase: Phase,
    socket: SocketId,
    session: LinkSession,
    liveness: Liveness,
    outage: Outage,
    drain: Option<drain::Drain>,
    pub effects: VecDeque<Effect>,
    pub events: VecDeque<Event>,
}

impl Link {
    pub fn new(host: Rc<dyn Host>, options: Options) -> Self {
        Self {
            session: LinkSession::new(&host, options.ticket.as_deref()),
            host,
            target: options.target,
            can_renew: options.can_renew,
            host_key_request: None,
            phase: Phase::Idle,
            socket: SocketId::default(),
            liveness: Liveness::default(),
            outage: Outage::default(),
            drain: None,
            effects: VecDeque::new(),
            events: VecDeque::new(),
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    pub fn has_session(&self) -> bool {
        self.session.is_established()
    }

    pub fn ticket(&self) -> Option<String> {
        self.session.ticket()
    }

    pub fn stream(&self) -> &Stream<Rc<dyn Host>> {
        &self.session.stream
    }

    pub fn write(&mut self, frame: Frame) {
        self.session.stream.write(frame.into_bytes());
    }

    /// Keeps what is written next out of the message that carries what was written last.
    pub fn end_message(&mut self) {
        self.session.stream.end_message();
    }

    /// Begins to open a session, unless there is one.
    pub fn open(&mut self, now: Millis) {
        if matches!(self.phase, Phase::Idle) {
            self.effects.push_back(Effect::State(Status::Connecting, None));
            self.dial(now);
        }
    }

    fn dial(&mut self, now: Millis) {
        self.hang_up();
        self.phase = Phase::AwaitingToken { since: now };
        self.effects.push_back(Effect::AskToken(self.socket));
    }

    fn hang_up(&mut self) {
        if matches!(self.phase, Phase::Dialing { .. } | Phase::Opening | Phase::Open) {
            self.effects.push_back(Effect::HangUp);
        }
        self.socket.0 += 1;
        self.session.stream.detach();
        self.phase = Phase::Idle;
    }

    pub fn handle_token(
        &mut self,
        now: Millis,
        socket: SocketId,
        token: Outcome<String>,
        trace: Vec<(String, String)>,
    ) {
        match (&self.phase, token) {
            _ if socket != self.socket => {}
            (Phase::AwaitingToken { .. }, Ok(token)) => {
                let target = self.target.clone();
                let opening = match self.host_key_request.clone() {
                    Some(action) => ClientControl::HostKey(HostKey { version: LINK_VERSION, token, target, action }),
                    None => self.session.opening(token, target, trace),
                };
                self.phase = Phase::Dialing { since: now, opening: encode(&opening) };
                self.effects.push_back(Effect::Dial(socket, self.session.route.clone()));
            }
            (Phase::AwaitingToken { .. }, Err(failure)) => self.handle_dial_failure(now, failure),
            (_, Ok(token)) => self.effects.push_back(Effect::Send(encode(&ClientControl::Renew { token }))),
            // The relay will say `expired`, and the dial after that asks again.
            (_, Err(_)) => {}
        }
    }

    pub fn handle_socket_open(&mut self, now: Millis, socket: SocketId) {
        if let Phase::Dialing { opening, .. } = &mut self.phase
            && socket == self.socket
        {
            self.effects.push_back(Effect::Send(std::mem::take(opening)));
            self.phase = Phase::Opening;
            self.liveness.heard(now);
        }
    }

    pub fn handle_socket_end(&mut self, now: Millis, socket: SocketId, failure: Failure) {
        if socket == self.socket {
            self.retry(now, failure);
        }
    }

    pub fn handle_message(&mut self, now: Millis, socket: SocketId, bytes: &[u8]) {
        if socket != self.socket {
            return;
        }
        self.liveness.heard(now);
        let handled = match Message::parse(bytes) {
            Ok(Message::Control(json)) => {
                crate::json::read(json).map_or(Ok(()), |control| self.handle_control(now, control))
            }
            Ok(Message::Segment(segment)) => self.handle_segment(now, segment),
            Err(error) => Err(error.describe()),
        };
        if let Err(cause) = handled {
            self.abandon(&["the link is corrupt: ", cause, "; check that `url` is that of a relay"].concat());
        }
    }

    fn handle_control(&mut self, now: Millis, control: RelayControl<Hello>) -> Result<(), &'static str> {
        match control {
            RelayControl::Working {} => self.outage.reached_relay = true,
            RelayControl::Log(text) => self.effects.push_back(Effect::Log(text)),
            RelayControl::Expiring {} if self.can_renew => self.effects.push_back(Effect::AskToken(self.socket)),
            RelayControl::Expiring {} => {}
            RelayControl::Draining { within_ms } => self.handle_draining(now, within_ms as Millis),
            RelayControl::HostKeys(keys) => {
                self.hang_up();
                self.events.push_back(Event::HostKeys(keys));
            }
            RelayControl::Closed(closed) => self.handle_refusal(now, &closed),
            RelayControl::Opened(opened) => {
                self.session.stream.attach(opened.received).map_err(LinkError::describe)?;
                self.session.grace_ms = opened.grace_ms as Millis;
                self.events.push_back(if self.session.is_established() {
                    Event::Resumed
                } else {
                    Event::Started(Box::new(opened))
                });
                (self.session.mode, self.phase, self.outage) = (OpenMode::Resume, Phase::Open, Outage::default());
                self.effects.push_back(Effect::State(Status::Connected, None));
            }
        }
        Ok(())
    }

    fn handle_segment(&mut self, now: Millis, segment: Segment<'_>) -> Result<(), &'static str> {
        let LinkSession { stream, decoder, .. } = &mut self.session;
        let data = stream.handle_segment(now, segment).map_err(LinkError::describe)?;
        stream.consume(data.len());
        let mut rest = &data[..];
        while let Some(frame) = decoder.decode(&mut rest).map_err(|_| "a frame is malformed, or larger than 16 MiB")? {
            self.events.push_back(Event::Frame(frame));
        }
        Ok(())
    }

    /// The runtime says that it is back online, or visible again.
    pub fn handle_wake(&mut self, now: Millis) {
        match self.phase {
            Phase::Backoff { .. } => self.dial(now),
            Phase::AwaitingToken { since } | Phase::Dialing { since, .. }
                if self.session.is_established() && now - since > STALE_DIAL_MS =>
            {
                self.dial(now);
            }
            Phase::Open => {
                self.liveness.doubt(now, self.session.stream.round_trip().unwrap_or(0.0));
                self.session.stream.ping();
            }
            _ => {}
        }
    }

    pub fn deadline(&self, call_waits: bool) -> Option<Millis> {
        let step = match self.phase {
            Phase::Idle | Phase::Closed => return None,
            Phase::Backoff { until } => until,
            Phase::AwaitingToken { since } => since + TOKEN_LIMIT_MS,
            Phase::Dialing { since, .. } => since + DIAL_LIMIT_MS,
            Phase::Opening => self.liveness.deadline(true),
            Phase::Open => self.liveness.deadline(call_waits),
        };
        Some(step.min(self.grace_end()))
    }

    pub fn handle_deadline(&mut self, now: Millis, call_waits: bool) {
        if self.deadline(call_waits).is_none_or(|deadline| now < deadline) {
            return;
        }
        match self.phase {
            _ if now >= self.grace_end() => self.handle_grace_end(),
            Phase::Backoff { .. } => self.dial(now),
            Phase::AwaitingToken { .. } => {
                self.handle_dial_failure(
                    now,
                    Failure::new(code::TOKEN_FAILED, "the token function gave no answer in 30 s"),
                );
            }
            Phase::Dialing { .. } => {
                let message = "the relay gave no answer in 8 s; check `url`, the network and any firewall";
                self.handle_dial_failure(now, Failure::new(code::UNREACHABLE, message));
            }
            _ => match self.liveness.check(now, call_waits || !self.is_open()) {
                Verdict::Wait => {}
                Verdict::Ping => self.session.stream.ping(),
                Verdict::GiveUp => {
                    let message = "the link to the relay has gone silent; check the network";
                    self.handle_dial_failure(now, Failure::new(code::UNREACHABLE, message));
                }
            },
        }
    }

    pub fn poll_effect(&mut self, now: Millis) -> Option<Effect> {
        self.effects.pop_front().or_else(|| self.session.stream.poll_outgoing(now).map(Effect::Send))
    }
}

fn encode(control: &ClientControl) -> Vec<u8> {
    crate::json::write(control, usize::MAX).unwrap_or_default()
}
