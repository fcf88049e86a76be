//! A host whose files are in memory and whose programs are loops, behind the daemon's real [`Sender`].
//!
//! A program is named after its output in [`crate::content::output`], with an optional size, or it is `cat` or `sink`.

use std::collections::{BTreeMap, HashMap, VecDeque};

use pi_env_client::Millis;
use pi_env_flow::{Joiner, Outgoing, Sender};
use pi_env_protocol::reply::Hello;
use pi_env_protocol::request::{PaceMode, Request};
use pi_env_protocol::{Frame, FrameDecoder, FrameType, RequestId};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::content::output;

pub const ALL_FEATURES: &[&str] = &["process", "prefetch", "credit", "save", "pacing"];
pub const STOCK_FEATURES: &[&str] = &["process"];
const READ_BYTES: u64 = 64 * 1024;
/// The host's clock has another origin than the client's.
const CLOCK_OFFSET_MS: Millis = 1e9;

#[derive(Default)]
pub struct Daemon {
    pub features: &'static [&'static str],
    pub files: HashMap<String, Vec<u8>>,
    /// Replies for this path are kept here, as if the disk hung.
    pub stuck: Option<(String, Vec<Outgoing<RequestId>>)>,
    /// Like a network disk that is full, and says so only when a file is closed.
    pub fails_to_close: bool,
    /// How much faster its clock runs than the client's, in ms per ms.
    pub clock_drift: f64,
    /// How much the programs have written, and all that they have read.
    pub printed_bytes: u64,
    pub input: Vec<u8>,
    counts: HashMap<String, usize>,
    handles: Vec<String>,
    programs: BTreeMap<RequestId, Program>,
    decoder: FrameDecoder,
    parts: HashMap<RequestId, Joiner>,
    unpaced: VecDeque<Outgoing<RequestId>>,
    sender: Option<Sender<RequestId>>,
    now: Millis,
}

struct Program {
    name: String,
    offset: u64,
    end: u64,
    credit: u64,
    /// For a window or a watcher, which merge what happens meanwhile: when the next delivery may go. It is infinite
    /// while the last one has not left.
    next_delivery: Option<Millis>,
}

impl Daemon {
    /// Forgets all that belongs to a session, and gives the new one's `hello`.
    pub fn restart(&mut self) -> Box<RawValue> {
        (self.programs, self.decoder, self.parts, self.unpaced, self.sender) = Default::default();
        let features = self.features.iter().map(|name| name.to_string()).collect();
        serde_json::value::to_raw_value(&Hello { protocol: 1, home: "/".into(), features, ..Hello::default() }).unwrap()
    }

    /// How many requests with this `op` have run.
    pub fn count(&self, op: &str) -> usize {
        self.counts.get(op).copied().unwrap_or(0)
    }

    pub fn held_bytes(&self) -> usize {
        self.sender.as_ref().map_or(0, Sender::held_bytes)
    }

    pub fn unstick(&mut self) {
        self.stuck.take().unwrap().1.into_iter().for_each(|reply| self.send(reply));
    }

    pub fn handle_input(&mut self, now: Millis, mut bytes: &[u8]) {
        self.now = now;
        while let Some(frame) = self.decoder.decode(&mut bytes).unwrap() {
            let (id, clock) = (frame.id(), self.clock());
            match frame.kind().unwrap() {
                FrameType::Request => {
                    let whole = self.parts.remove(&id).unwrap_or_default().finish(frame).unwrap();
                    self.run(&whole);
                }
                FrameType::Cancel if self.programs.remove(&id).is_some() => {
                    self.send(outgoing(FrameType::Error, id, json!({"code": "aborted", "message": "aborted"}), &[]));
                }
                FrameType::Ping => self.unpaced.push_back(frame.into()),
                FrameType::Part => self.parts.entry(id).or_default().push(&frame),
                FrameType::Mark => {
                    self.unpaced.push_back(frame.receipt(clock).into());
                    self.sender.as_mut().unwrap().handle_mark(clock, &frame);
                }
                FrameType::Receipt => self.sender.as_mut().unwrap().handle_receipt(clock, &frame),
                FrameType::Discard => {
                    self.parts.remove(&id);
                    self.sender.as_mut().unwrap().discard(clock, id);
                }
                _ => {}
            }
        }
    }

    /// The next frame on stdout.
    pub fn poll_output(&mut self, now: Millis) -> Option<Vec<u8>> {
        self.now = now;
        let frame = self.poll_frame().or_else(|| {
            self.programs.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.drive(id));
            self.poll_frame()
        })?;
        if let Some(program) = frame.on_written.and_then(|id| self.programs.get_mut(&id)) {
            program.next_delivery = Some(now + 50.0);
        }
        Some([&frame.head(), frame.payload()].concat())
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.programs.values().filter_map(|program| program.next_delivery).reduce(Millis::min)
    }

    fn clock(&self) -> Millis {
        CLOCK_OFFSET_MS + self.now * (1.0 + self.clock_drift)
    }

    fn poll_frame(&mut self) -> Option<Outgoing<RequestId>> {
        let clock = self.clock();
        self.unpaced.pop_front().or_else(|| self.sender.as_mut()?.poll_frame(clock))
    }

    fn send(&mut self, frame: Outgoing<RequestId>) {
        let clock = self.clock();
        match &mut self.sender {
            Some(sender) => sender.push(clock, frame),
            None => self.unpaced.push_back(frame),
        }
    }

    /// Lets a program print as much as it may.
    fn drive(&mut self, id: RequestId) {
        while let Some(program) =
            self.programs.get_mut(&id).filter(|program| !["cat", "sink"].contains(&&*program.name))
        {
            if program.offset == program.end {
                self.programs.remove(&id);
                return self.send(outgoing(FrameType::Result, id, json!({"exitCode": 0}), &[]));
            }
            let room = (program.credit.min(program.end) - program.offset).min(READ_BYTES) as usize;
            let may_print = match program.next_delivery {
                Some(at) => at <= self.now,
                None => room > 0 && self.sender.as_mut().is_none_or(|sender| sender.has_room(id, || None)),
            };
            if !may_print {
                return;
            }
            let mut event = if program.name == "watch" {
                let paths: Vec<_> =
                    output("noise", program.offset, room).chunks(16).map(|name| format!("/{name:?}")).collect();
                program.offset += room as u64;
                outgoing(FrameType::Event, id, json!({"kind": "change", "paths": paths}), &[])
            } else {
                let bytes = output(&program.name, program.offset, room);
                program.offset += bytes.len() as u64;
                self.printed_bytes += bytes.len() as u64;
                outgoing(FrameType::Event, id, json!({"kind": "output", "stream": "stdout"}), bytes)
            };
            if let Some(at) = &mut program.next_delivery {
                (*at, event.on_written) = (Millis::INFINITY, Some(id));
            }
            self.send(event);
        }
    }

    fn start(&mut self, id: RequestId, command: &str, credit: Option<u64>, merges: bool) {
        let (name, end) =
            command.split_once(' ').map_or((command, u64::MAX), |(name, size)| (name, size.parse().unwrap()));
        let (credit, next_delivery) = (credit.unwrap_or(u64::MAX), merges.then_some(self.now));
        self.programs.insert(id, Program { name: name.into(), offset: 0, end, credit, next_delivery });
        let first = if name == "watch" {
            json!({"kind": "ready", "mode": "native"})
        } else {
            json!({"kind": "started", "pid": 1})
        };
        self.send(outgoing(FrameType::Event, id, first, &[]));
    }

    fn run(&mut self, frame: &Frame) {
        *self.counts.entry(frame.parse::<Value>().unwrap()["op"].as_str().unwrap().into()).or_default() += 1;
        let id = frame.id();
        match Request::parse(frame.json()).unwrap() {
            Request::Exec(exec) => return self.start(id, &exec.command.unwrap(), exec.credit, exec.window.is_some()),
            Request::Process(process) => return self.start(id, &process.argv.unwrap()[0], process.credit, false),
            Request::Watch(_) => return self.start(id, "watch", None, true),
            Request::ProcessWrite { target } => {
                self.input.extend(frame.payload());
                if self.programs.get(&target).is_some_and(|program| program.name == "cat") {
                    self.send(outgoing(FrameType::Event, target, json!({"kind": "output"}), frame.payload()));
                }
            }
            Request::Credit { target, offset } => {
                self.programs.entry(target).and_modify(|program| program.credit = program.credit.max(offset));
            }
            Request::Pace { mode: PaceMode::On } => self.sender.get_or_insert_with(|| Sender::new(0)).restart(),
            Request::Pace { mode: PaceMode::Away } => self.sender.as_mut().unwrap().handle_client_away(),
            request => return self.run_on_files(request, frame),
        }
        self.send(outgoing(FrameType::Result, id, json!({}), &[]));
    }

    fn run_on_files(&mut self, request: Request, frame: &Frame) {
        let info = |size: usize| json!({"kind": "file", "size": size, "mtimeSec": 0, "mtimeNsec": 0});
        let (mut payload, mut subject) = (&[][..], String::new());
        let mut kind = FrameType::Result;
        let result = match request {
            Request::Lstat { .. } => info(0),
            Request::Open(open) => {
                self.handles.push(open.path.clone());
                let file = &self.files[&open.path];
                payload = &file[..file.len().min(open.prefetch.unwrap_or(0) as usize)];
                let prefetched = json!({"info": info(file.len()), "ranges": [{"offset": 0, "length": payload.len()}]});
                json!({"handle": self.handles.len(), "stat": info(file.len()), "prefetched": open.prefetch.map(|_| prefetched)})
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
            Request::Close { .. } | Request::SaveCommit { .. } if self.fails_to_close => {
                kind = FrameType::Error;
                json!({"code": "ENOSPC", "message": "the disk is full"})
            }
            _ => json!({}),
        };
        let mut reply = outgoing(kind, frame.id(), result, payload);
        reply.keeps_json_whole = true;
        match &mut self.stuck {
            Some((path, held)) if *path == subject => held.push(reply),
            _ => self.send(reply),
        }
    }
}

fn outgoing(kind: FrameType, id: RequestId, json: Value, payload: &[u8]) -> Outgoing<RequestId> {
    Outgoing::new(kind, id, json.to_string().into_bytes(), payload.to_vec()).unwrap()
}
