//! The far end: the link's opening rules around a real `Stream`, and a daemon whose files are in memory.

use std::collections::HashMap;

use pi_env_client::Millis;
use pi_env_link::control::{ClientControl, Closed, Open, OpenMode, Opened, RelayControl};
use pi_env_link::{Message, Stream};
use pi_env_protocol::reply::Hello;
use pi_env_protocol::request::Request;
use pi_env_protocol::{Frame, FrameDecoder, FrameType};
use serde_json::{Value, json};

pub const GRACE_MS: Millis = 900_000.0;

pub struct Relay {
    pub files: HashMap<String, Vec<u8>>,
    /// The `op` of every request, in the order run.
    pub ran: Vec<String>,
    /// Replies for this path are kept here, as if the disk hung.
    pub stuck: Option<(String, Vec<Frame>)>,
    /// Refusals for the next opening messages.
    pub refusals: Vec<&'static str>,
    pub session: Option<Session>,
    /// Like a network disk that is full, and says so only when a file is closed.
    pub fails_to_close: bool,
    handles: Vec<String>,
}

pub struct Session {
    id: String,
    dial: u32,
    pub socket: usize,
    pub stream: Stream,
    decoder: FrameDecoder,
}

impl Relay {
    pub fn new() -> Self {
        let (files, ran, stuck, refusals, session, fails_to_close, handles) = Default::default();
        Self { files, ran, stuck, refusals, session, fails_to_close, handles }
    }

    /// Gives the answer to an opening message.
    pub fn handle(&mut self, now: Millis, socket: usize, bytes: &[u8]) -> Option<Vec<u8>> {
        match Message::parse(bytes).unwrap() {
            Message::Control(json) => match serde_json::from_slice(json).unwrap() {
                ClientControl::Open(open) => return self.open(socket, open).map(|answer| answer.encode()),
                ClientControl::Close {} => self.session = None,
                _ => {}
            },
            Message::Segment(segment) => {
                let session = self.session.as_mut().filter(|session| session.socket == socket)?;
                let data = session.stream.handle_segment(now, segment).unwrap();
                session.stream.consume(data.len());
                let mut rest = &data[..];
                let frames: Vec<_> = std::iter::from_fn(|| session.decoder.decode(&mut rest).unwrap()).collect();
                frames
                    .iter()
                    .filter(|frame| frame.kind() == Some(FrameType::Request))
                    .for_each(|frame| self.run(frame));
            }
        }
        None
    }

    fn open(&mut self, socket: usize, open: Open) -> Option<RelayControl> {
        let refuse = |code: &str| Some(RelayControl::Closed(Closed { code: code.into(), message: code.into() }));
        if let Some(code) = self.refusals.pop() {
            return refuse(code);
        }
        if self.session.as_ref().is_none_or(|session| session.id != open.session) {
            if open.mode != OpenMode::New {
                return refuse("lost");
            }
            let (stream, decoder) = (Stream::new(8 << 20), FrameDecoder::default());
            self.session = Some(Session { id: open.session, dial: 0, socket, stream, decoder });
        }
        let session = self.session.as_mut().filter(|session| open.dial > session.dial)?;
        (session.dial, session.socket) = (open.dial, socket);
        session.stream.attach(open.received).unwrap();
        let hello = Hello { protocol: 1, home: "/".into(), ..Hello::default() };
        let (received, hello) = (session.stream.received(), serde_json::value::to_raw_value(&hello).unwrap());
        Some(RelayControl::Opened(Opened { received, hello, grace_ms: GRACE_MS as u64, first_request_id: 1 }))
    }

    fn run(&mut self, frame: &Frame) {
        self.ran.push(frame.parse::<Value>().unwrap()["op"].as_str().unwrap().into());
        let info = |size: usize| json!({"kind": "file", "size": size, "mtimeSec": 0, "mtimeNsec": 0});
        let (mut payload, mut subject) = (&[][..], String::new());
        let mut kind = FrameType::Result;
        let result = match Request::parse(frame.json()).unwrap() {
            Request::Lstat { .. } => info(0),
            Request::Open(open) => {
                self.handles.push(open.path.clone());
                json!({"handle": self.handles.len(), "stat": info(self.files[&open.path].len())})
            }
            Request::Pread { handle, length, offset } => {
                subject = self.handles[handle.0 as usize - 1].clone();
                let rest = self.files[&subject].get(offset.unwrap_or(0) as usize..).unwrap_or_default();
                payload = &rest[..rest.len().min(length as usize)];
                json!({})
            }
            Request::Write(write) => {
                let file = self.files.entry(write.path.clone()).or_default();
                file.truncate(if write.append { file.len() } else { 0 });
                file.extend(frame.payload());
                self.handles.push(write.path.clone());
                subject = write.path;
                if write.keep { json!({"handle": self.handles.len()}) } else { json!({}) }
            }
            Request::WriteChunk { handle } => {
                self.files.get_mut(&self.handles[handle.0 as usize - 1]).unwrap().extend(frame.payload());
                json!({})
            }
            Request::Close { .. } if self.fails_to_close => {
                kind = FrameType::Error;
                json!({"code": "ENOSPC", "message": "the disk is full"})
            }
            _ => json!({}),
        };
        let reply = Frame::new(kind, frame.id(), &result, payload).unwrap();
        match &mut self.stuck {
            Some((path, held)) if *path == subject => held.push(reply),
            _ => self.session.as_mut().unwrap().stream.write(reply.into_bytes()),
        }
    }

    pub fn unstick(&mut self) {
        for reply in self.stuck.take().unwrap().1 {
            self.session.as_mut().unwrap().stream.write(reply.into_bytes());
        }
    }

    pub fn count(&self, op: &str) -> usize {
        self.ran.iter().filter(|ran| *ran == op).count()
    }
}
