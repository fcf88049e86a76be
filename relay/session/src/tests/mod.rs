//! A [`Session`] between a client's [`Stream`] and a daemon that the test plays, on a virtual clock.

mod buffers;
mod lifetime;
mod owners;
mod pacing;
mod requests;

use std::time::Duration;

use pi_env_link::control::{Open, OpenMode, RelayControl};
use pi_env_link::{LINK_VERSION, Message, Millis, Stream};
use pi_env_protocol::{Frame, FrameDecoder, FrameType, RequestId};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::refusal::Refusal;
use crate::{Arrival, Grant, Hangup, Limits, Pass, Session};

const SECOND: Millis = 1000.0;
const GRACE: Duration = Duration::from_secs(900);
const MIB: usize = 1024 * 1024;

fn pass(grants: &[Grant], seconds: u64) -> Pass {
    let grants = grants.iter().copied().collect();
    Pass {
        subject: "me".into(),
        root: None,
        grants,
        device: None,
        issued_at: 0,
        valid_for: Duration::from_secs(seconds),
    }
}

fn full_pass() -> Pass {
    pass(&Grant::ALL, 1_000_000)
}

fn open(owner: &str, dial: u32, mode: OpenMode, received: u64) -> Open {
    let (token, target, session, trace) = Default::default();
    Open {
        version: LINK_VERSION,
        token,
        target,
        session,
        owner: owner.into(),
        dial,
        mode,
        received,
        history: false,
        trace,
    }
}

fn frame(kind: FrameType, id: u32, json: Value, payload: &[u8]) -> Frame {
    Frame::new(kind, RequestId(id), &json, payload).unwrap()
}

fn json_of(frame: &Frame) -> Value {
    frame.parse().unwrap()
}

fn decode(decoder: &mut FrameDecoder, mut bytes: &[u8]) -> Vec<Frame> {
    std::iter::from_fn(|| decoder.decode(&mut bytes).unwrap()).collect()
}

struct Rig {
    now: Millis,
    session: Session,
    owner: String,
    dial: u32,
    stream: Stream,
    decoder: FrameDecoder,
    /// What reached the client and the daemon.
    frames: Vec<Frame>,
    controls: Vec<RelayControl>,
    hangups: Vec<Option<&'static str>>,
    at_daemon: Vec<Frame>,
    daemon_pings: usize,
    daemon_decoder: FrameDecoder,
    socket_carries: bool,
    client_consumes: bool,
    daemon_reads: bool,
    daemon_speaks: bool,
}

impl Rig {
    fn starting(pass: &Pass, limits: Limits, grace: Duration) -> Self {
        Self {
            now: 0.0,
            session: Session::new(0.0, &open("first", 1, OpenMode::New, 0), pass, limits, grace),
            owner: "first".into(),
            dial: 1,
            stream: Stream::new(0),
            decoder: FrameDecoder::default(),
            frames: Vec::new(),
            controls: Vec::new(),
            hangups: Vec::new(),
            at_daemon: Vec::new(),
            daemon_pings: 0,
            daemon_decoder: FrameDecoder::default(),
            socket_carries: true,
            client_consumes: true,
            daemon_reads: true,
            daemon_speaks: true,
        }
    }

    fn started(mut self) -> Self {
        self.session.handle_started(self.now, RawValue::from_string("{}".into()).unwrap());
        self.settle();
        self
    }

    fn new() -> Self {
        Self::with_limits(Limits::default())
    }

    fn with_limits(limits: Limits) -> Self {
        Self::starting(&full_pass(), limits, GRACE).started()
    }

    fn with_pass(pass: &Pass) -> Self {
        Self::starting(pass, Limits::default(), GRACE).started()
    }

    /// Moves everything that can move without time passing.
    fn settle(&mut self) {
        while self.deliver_to_client() | self.deliver_to_relay() | self.deliver_to_daemon() {}
        if let Some(Hangup(reason)) = self.session.poll_hangup() {
            self.hangups.push(reason.map(|reason| reason.code));
            self.stream.detach();
        }
    }

    fn deliver_to_client(&mut self) -> bool {
        let Some(message) = self.socket_carries.then(|| self.session.poll_outgoing(self.now)).flatten() else {
            return false;
        };
        match Message::parse(&message).unwrap() {
            Message::Control(json) => {
                let control = serde_json::from_slice(json).unwrap();
                if let RelayControl::Opened(opened) = &control {
                    self.stream.attach(opened.received).unwrap();
                }
                self.controls.push(control);
            }
            Message::Segment(segment) => {
                let data = self.stream.handle_segment(self.now, segment).unwrap();
                self.frames.extend(decode(&mut self.decoder, &data));
                if self.client_consumes {
                    self.stream.consume(usize::MAX / 2);
                }
            }
        }
        true
    }

    fn deliver_to_relay(&mut self) -> bool {
        let message = self.socket_carries.then(|| self.stream.poll_outgoing(self.now)).flatten();
        message.map(|message| self.session.handle_message(self.now, &message)).is_some()
    }

    fn deliver_to_daemon(&mut self) -> bool {
        if !self.daemon_reads || !self.session.has_daemon_input() {
            return false;
        }
        // An odd size, so that writes end inside frames.
        let bytes: Vec<u8> =
            self.session.daemon_input().iter().flat_map(|slice| slice.iter().copied()).take(70_001).collect();
        self.session.handle_daemon_accepted(bytes.len());
        let (pings, rest): (Vec<_>, _) =
            decode(&mut self.daemon_decoder, &bytes).into_iter().partition(|frame| *frame == Frame::ping());
        self.daemon_pings += pings.len();
        self.at_daemon.extend(rest);
        true
    }

    /// Jumps from deadline to deadline.
    fn wait(&mut self, time: Millis) {
        let end = self.now + time;
        self.settle();
        while self.session.ended().is_none()
            && let Some(deadline) = self.session.poll_deadline().filter(|deadline| *deadline <= end)
        {
            self.now = self.now.max(deadline);
            if self.daemon_speaks && self.session.wants_daemon_output() {
                self.session.handle_daemon_output(self.now, Frame::ping().as_bytes());
            }
            self.session.handle_deadline(self.now);
            self.settle();
            let next = self.session.poll_deadline().filter(|_| self.session.ended().is_none());
            assert!(next.is_none_or(|next| next > self.now), "a deadline that stays due would spin the driver");
        }
        self.now = end;
    }

    fn send(&mut self, frame: Frame) {
        self.stream.write(frame.into_bytes());
        self.settle();
    }

    fn request(&mut self, id: u32, json: Value) {
        self.send(frame(FrameType::Request, id, json, b""));
    }

    fn daemon_sends(&mut self, frame: Frame) {
        self.session.handle_daemon_output(self.now, frame.as_bytes());
        self.settle();
    }

    fn daemon_prints(&mut self, id: u32, output: &[u8]) {
        self.daemon_sends(frame(FrameType::Event, id, json!({"kind": "output"}), output));
    }

    fn daemon_answers(&mut self, id: u32, json: Value) {
        self.daemon_sends(frame(FrameType::Result, id, json, b""));
    }

    fn start_command(&mut self, id: u32) {
        self.request(id, json!({"op": "exec", "command": "x", "cwd": "/", "credit": 1000}));
    }

    fn start_terminal(&mut self, id: u32, keep: Option<&str>) {
        self.request(id, json!({"op": "pty", "cwd": "/", "cols": 80, "rows": 24, "credit": 1000, "keep": keep}));
        self.daemon_sends(frame(FrameType::Event, id, json!({"kind": "started", "pid": 100 + id}), b""));
    }

    fn cut(&mut self) {
        self.session.handle_socket_lost(self.now);
        self.stream.detach();
    }

    fn resume_with(&mut self, pass: &Pass) -> Result<Arrival, Refusal> {
        self.dial += 1;
        self.stream.detach();
        let open = open(&self.owner, self.dial, OpenMode::Resume, self.stream.received());
        let arrival = self.session.handle_open(self.now, &open, pass);
        self.socket_carries = true;
        self.settle();
        arrival
    }

    fn resume(&mut self) {
        assert_eq!(self.resume_with(&full_pass()), Ok(Arrival::Resumed));
    }

    /// Takes the session over as a reloaded page does, and forgets what was seen until now.
    fn reload(&mut self, owner: &str) {
        let arrival = self.session.handle_open(self.now, &open(owner, 1, OpenMode::Ticket, 0), &full_pass());
        assert_eq!(arrival, Ok(Arrival::NewOwner));
        (self.owner, self.dial, self.stream, self.decoder) = (owner.into(), 1, Stream::new(0), FrameDecoder::default());
        (self.frames, self.controls, self.at_daemon) = Default::default();
        self.settle();
    }

    fn output(&self, id: u32) -> Vec<u8> {
        self.frames.iter().filter(|frame| frame.id().0 == id).flat_map(Frame::payload).copied().collect()
    }

    fn reply(&self, id: u32) -> Option<Value> {
        self.frames.iter().find(|frame| frame.id().0 == id && frame.kind() != Some(FrameType::Event)).map(json_of)
    }

    /// The requests with this `op` that reached the daemon.
    fn asked(&self, op: &str) -> Vec<Value> {
        self.at_daemon.iter().map(json_of).filter(|json| json["op"] == op).collect()
    }

    /// The highest offset that the daemon may print to.
    fn credit(&self, id: u32) -> u64 {
        let grants = self.asked("credit").into_iter().filter(|json| json["target"] == id);
        grants.filter_map(|json| json["offset"].as_u64()).fold(1000, u64::max)
    }

    fn count_controls(&self, is_wanted: impl Fn(&RelayControl) -> bool) -> usize {
        self.controls.iter().filter(|control| is_wanted(control)).count()
    }

    fn end(&self) -> Option<&'static str> {
        self.session.ended().map(|reason| reason.code)
    }
}
