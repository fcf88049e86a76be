//! What becomes of each frame: forwarded, answered by the relay, or dropped.
//!
//! The switchboard checks every request against the grants, and remembers the live requests and open handles, which
//! is what it takes to clean up after an owner and to grant credit in its place.

use std::collections::BTreeMap;
use std::time::Duration;

use pi_env_link::FIRST_RELAY_REQUEST_ID;
use pi_env_protocol::reply::{Attached, FileKind, Hello, KeptTerminal, Opened, Terminals};
use pi_env_protocol::request::{Access, Handle, Meaning, PaceMode, Request, Role, Undo};
use pi_env_protocol::{Frame, FrameType, RequestId, WireError, code, feature};
use serde_json::value::RawValue;

use crate::credit::Credit;
use crate::daemon::{DaemonPipe, small_frame};
use crate::pacing::Pacing;
use crate::refusal::Refusal;
use crate::terminal::Terminal;
use crate::{Grant, Grants, Limits, LinkMaker};

const MAX_TERMINAL_NAME_BYTES: usize = 256;
/// Reading JSON takes memory by the value, many times its size as text.
const MAX_JSON_VALUES: usize = 500_000;

/// The requests, handles and terminals of one session. Every frame in either direction passes through it.
pub struct Switchboard {
    pub link_maker: Option<LinkMaker>,
    limits: Limits,
    live: BTreeMap<RequestId, LiveRequest>,
    terminals: BTreeMap<RequestId, Terminal>,
    handles: BTreeMap<Handle, Source>,
    highest_id: u32,
    has_outage_credit: bool,
    pacing: Pacing,
    /// Whether the daemon's `hello` lists the feature `tools`.
    daemon_has_tools: bool,
    requests: u64,
    denied: u64,
}

/// Whether reading a handle consumes its data.
#[derive(Clone, Copy)]
enum Source {
    Stored,
    /// A pipe or a device, whose bytes a read takes from their rightful reader.
    Stream,
}

impl Source {
    fn of(opened: &Opened) -> Self {
        let is_other = opened.stat.as_ref().is_some_and(|stat| stat.kind == FileKind::Other);
        if is_other || opened.stat_error.is_some() { Self::Stream } else { Self::Stored }
    }
}

/// A request that the daemon has yet to end.
struct LiveRequest {
    /// Its frames go to the current owner.
    forwards_to_owner: bool,
    /// The grant that it needed, which its credit and input need too.
    access: Option<Access>,
    opens_handle: bool,
    /// A watcher or a job's follower, which its client starts again in the next session.
    only_listens: bool,
    output_bytes: u64,
    credit: Option<Credit>,
}

impl LiveRequest {
    fn new(request: &Request) -> Self {
        let Meaning { access, role, undo, credit, .. } = request.meaning();
        let opens_handle = undo == Undo::CloseHandle;
        let only_listens = match request {
            Request::Process(process) => process.tool.as_ref().is_some_and(|tool| tool.only_listens()),
            _ => role == Role::Watch,
        };
        Self {
            forwards_to_owner: true,
            access,
            opens_handle,
            only_listens,
            output_bytes: 0,
            credit: credit.map(Credit::new),
        }
    }

    /// Output that is not forwarded fills no buffer, so it needs no share.
    fn top_up(&mut self, id: RequestId, daemon: &mut DaemonPipe) {
        if let Some(credit) = &mut self.credit {
            credit.top_up(
                id,
                self.output_bytes,
                if self.forwards_to_owner { credit.share_bytes } else { usize::MAX },
                daemon,
            );
        }
    }
}

impl Switchboard {
    pub fn new(limits: Limits) -> Self {
        Self {
            link_maker: None,
            limits,
            live: BTreeMap::new(),
            terminals: BTreeMap::new(),
            handles: BTreeMap::new(),
            highest_id: 0,
            has_outage_credit: false,
            pacing: Pacing::default(),
            daemon_has_tools: false,
            requests: 0,
            denied: 0,
        }
    }

    /// Takes note of what the daemon offers.
    pub fn handle_hello(&mut self, hello: &RawValue) {
        let hello = serde_json::from_str::<Hello>(hello.get());
        self.daemon_has_tools = hello.is_ok_and(|hello| hello.has(feature::TOOLS));
    }

    /// Gives the relay's own answer, if it has one. An error ends the session.
    pub fn handle_client_frame(
        &mut self,
        frame: Frame,
        grants: Grants,
        daemon: &mut DaemonPipe,
    ) -> Result<Vec<Frame>, Refusal> {
        let id = frame.id();
        match frame.kind() {
            Some(FrameType::Request | FrameType::Part)
                if id.0 >= FIRST_RELAY_REQUEST_ID || self.live.contains_key(&id) =>
            {
                Err(Refusal::protocol_error(format_args!("request id {} is in use or reserved", id.0)))
            }
            Some(FrameType::Request) => {
                self.highest_id = self.highest_id.max(id.0);
                self.requests += 1;
                let had_parts = self.pacing.end_parts(id);
                let answer = self.handle_request(frame, grants, daemon);
                if had_parts && !self.live.contains_key(&id) {
                    daemon.send(Frame::discard(id));
                }
                Ok(answer.unwrap_or_else(|error| vec![small_frame(FrameType::Error, id, &error)]))
            }
            Some(FrameType::Cancel)
                if self.live.get(&id).is_some_and(|live| live.forwards_to_owner || grants.has(Grant::Exec)) =>
            {
                // The name is free at once, so that closing a terminal and opening its successor cannot race.
                self.terminals.remove(&id);
                daemon.send(frame);
                Ok(Vec::new())
            }
            Some(FrameType::Part | FrameType::Mark | FrameType::Receipt | FrameType::Discard)
                if self.pacing.is_on() =>
            {
                self.forward_pacing_frame(frame, daemon).map(|()| Vec::new())
            }
            _ => Ok(Vec::new()),
        }
    }

    /// None of these frames does anything on the host, so they need no grant.
    fn forward_pacing_frame(&mut self, frame: Frame, daemon: &mut DaemonPipe) -> Result<(), Refusal> {
        let id = frame.id();
        match frame.kind() {
            Some(FrameType::Part) => {
                self.pacing.add_part(&frame)?;
                self.highest_id = self.highest_id.max(id.0);
            }
            Some(FrameType::Discard) => {
                let had_parts = self.pacing.end_parts(id);
                // The output of a kept terminal is not this client's to discard until it has attached.
                let is_own = self.live.get(&id).is_some_and(|live| live.forwards_to_owner);
                if !had_parts && !is_own {
                    return Ok(());
                }
            }
            _ => {}
        }
        daemon.send(frame);
        Ok(())
    }

    fn handle_request(
        &mut self,
        frame: Frame,
        grants: Grants,
        daemon: &mut DaemonPipe,
    ) -> Result<Vec<Frame>, WireError> {
        let (id, request) = (frame.id(), parse(frame.json())?);
        check_grant(self.access_for(&request), grants)
            .and(self.check_stream_read(&request, grants))
            .inspect_err(|_| self.denied += 1)?;
        // These let other requests end, so they get room beyond the limit.
        let relieves = matches!(request, Request::Credit { .. } | Request::Close { .. } | Request::Pace { .. });
        if self.live.len() >= self.limits.requests_per_session * if relieves { 2 } else { 1 } {
            let message =
                "too many requests at once; wait for some, or raise the relay's `limits.requests_per_session`";
            return Err(WireError::new(code::EAGAIN, message));
        }
        // The arms that return are answered by the relay. The others only take a note, and the request is forwarded.
        match &request {
            Request::Process(process) if process.tool.is_some() && !self.daemon_has_tools => {
                let message = "this target's daemon has no host tools; remove the target's `daemon` setting";
                return Err(WireError::new(code::NOT_SUPPORTED, message));
            }
            Request::Pace { mode } => self.pacing.set_mode(*mode),
            Request::ListTerminals => return self.list_terminals(id),
            Request::AttachTerminal { target } => return self.attach_terminal(id, *target),
            Request::ExposePort { port, ttl_ms } => return self.expose_port(id, *port, *ttl_ms),
            Request::Pty(pty) => pty.keep.iter().try_for_each(|name| self.keep_terminal(id, name))?,
            Request::Close { handle } | Request::SaveCommit { handle } => drop(self.handles.remove(handle)),
            Request::Credit { target, offset } => {
                if let Some(credit) = self.live.get_mut(target).and_then(|live| live.credit.as_mut()) {
                    credit.handle_client_grant(*offset);
                }
            }
            _ => {}
        }
        self.live.insert(id, LiveRequest::new(&request));
        daemon.send(frame);
        Ok(Vec::new())
    }

    /// Credit and input need the grant of the request that they are for, since a host tool may need less than `exec`.
    fn access_for(&self, request: &Request) -> Option<Access> {
        let target = match request {
            Request::Credit { target, .. }
            | Request::ProcessWrite { target }
            | Request::ProcessCloseStdin { target } => self.live.get(target),
            _ => None,
        };
        target.map_or(request.meaning().access, |live| live.access)
    }

    /// A daemon's own input is a pipe that `/dev/stdin` opens. Whoever takes bytes out of it moves the frame boundary,
    /// and can so have a payload read as a request that was never checked. Reads with an offset fail on a pipe.
    fn check_stream_read(&self, request: &Request, grants: Grants) -> Result<(), WireError> {
        let Request::Pread { handle, offset: None, .. } = request else { return Ok(()) };
        match self.handles.get(handle) {
            _ if grants.has(Grant::Exec) => Ok(()),
            Some(Source::Stored) => Ok(()),
            Some(Source::Stream) => {
                let message = "reading a pipe or a device needs the grant `exec`; use a token that allows it";
                Err(WireError::new(code::EACCES, message))
            }
            // It may be a guess at a handle whose `open` is still under way.
            None => Err(WireError::new(code::EBADF, format!("EBADF: handle {} is not open", handle.0))),
        }
    }

    /// Gives the frame back if it is for the client.
    pub fn handle_daemon_frame(&mut self, frame: Frame, daemon: &mut DaemonPipe) -> Option<Frame> {
        let id = frame.id();
        let forwards_to_owner = match frame.kind()? {
            FrameType::Event | FrameType::Part => {
                let live = self.live.get_mut(&id)?;
                live.output_bytes += frame.payload().len() as u64;
                if let Some(credit) = &mut live.credit {
                    credit.share_bytes = credit.share_bytes.saturating_sub(frame.as_bytes().len());
                }
                live.top_up(id, daemon);
                if let Some(terminal) = self.terminals.get_mut(&id) {
                    terminal.record(&frame, self.limits.replay_per_terminal);
                }
                live.forwards_to_owner
            }
            FrameType::Result | FrameType::Error => {
                let live = self.live.remove(&id)?;
                self.terminals.remove(&id);
                if live.opens_handle
                    && let Ok(opened @ Opened { handle, .. }) = frame.parse()
                {
                    if live.forwards_to_owner {
                        self.handles.insert(handle, Source::of(&opened));
                    } else {
                        daemon.ask(&Request::Close { handle });
                    }
                }
                live.forwards_to_owner
            }
            FrameType::Mark | FrameType::Receipt => self.pacing.is_on(),
            FrameType::Request | FrameType::Cancel | FrameType::Ping | FrameType::Discard => false,
        };
        forwards_to_owner.then_some(frame)
    }

    /// Ends all that the old owner had, except its kept terminals.
    pub fn change_owner(&mut self, daemon: &mut DaemonPipe) {
        for (id, live) in self.live.iter_mut().filter(|(_, live)| live.forwards_to_owner) {
            live.forwards_to_owner = false;
            if self.terminals.contains_key(id) {
                live.top_up(*id, daemon);
            } else {
                // A change of the old owner must not land on top of one that the new owner makes.
                daemon.send(Frame::withdraw(*id));
                if self.pacing.is_on() {
                    daemon.send(Frame::discard(*id));
                }
            }
        }
        self.pacing.announce(PaceMode::Off, daemon);
        for handle in std::mem::take(&mut self.handles).into_keys() {
            daemon.ask(&Request::Close { handle });
        }
    }

    /// Grants credit in place of a client that is away. `bytes` are divided evenly among its programs, so that one that
    /// floods cannot stall a build.
    pub fn grant_outage_credit(&mut self, bytes: usize, daemon: &mut DaemonPipe) {
        self.has_outage_credit = true;
        self.pacing.announce(PaceMode::Away, daemon);
        let programs = self.live.values().filter(|live| live.forwards_to_owner && live.credit.is_some()).count();
        for (id, live) in &mut self.live {
            if let Some(credit) =
                live.credit.as_mut().filter(|credit| live.forwards_to_owner && !credit.is_paused_by_client)
            {
                credit.set_share(bytes / programs, live.output_bytes);
                if self.pacing.is_on() {
                    credit.grant_share(*id, live.output_bytes, daemon);
                }
                live.top_up(*id, daemon);
            }
        }
    }

    pub fn end_outage_credit(&mut self) {
        if std::mem::take(&mut self.has_outage_credit) {
            self.live.values_mut().filter_map(|live| live.credit.as_mut()).for_each(|credit| credit.share_bytes = 0);
        }
    }

    pub fn has_outage_credit(&self) -> bool {
        self.has_outage_credit
    }

    /// Whether ending the session would cut something short.
    pub fn has_work(&self) -> bool {
        !self.handles.is_empty() || self.live.values().any(|live| !live.only_listens)
    }

    pub fn first_free_id(&self) -> u32 {
        self.highest_id + 1
    }

    pub fn replay_bytes(&self) -> usize {
        self.terminals.values().map(Terminal::held_bytes).sum()
    }

    /// All requests, and those of them that the grants did not cover.
    pub fn counts(&self) -> (u64, u64) {
        (self.requests, self.denied)
    }

    fn keep_terminal(&mut self, id: RequestId, name: &str) -> Result<(), WireError> {
        if name.len() > MAX_TERMINAL_NAME_BYTES {
            return Err(WireError::new(code::EINVAL, format!("`keep` is longer than {MAX_TERMINAL_NAME_BYTES} bytes")));
        }
        if self.terminals.values().any(|terminal| terminal.name == name) {
            let message = format!("a terminal is already kept as {name:?}; attach to it, or choose another name");
            return Err(WireError::new(code::EEXIST, message));
        }
        if self.terminals.len() >= self.limits.kept_terminals {
            let message = "too many kept terminals; close one, or raise the relay's `limits.kept_terminals`";
            return Err(WireError::new(code::EMFILE, message));
        }
        self.terminals.insert(id, Terminal::new(name.to_owned()));
        Ok(())
    }

    fn expose_port(&self, id: RequestId, port: u16, ttl_ms: Option<u64>) -> Result<Vec<Frame>, WireError> {
        let make = self
            .link_maker
            .as_ref()
            .ok_or_else(|| WireError::new(code::NOT_SUPPORTED, "this relay has no previews"))?;
        Ok(vec![small_frame(FrameType::Result, id, &make(port, ttl_ms.map(Duration::from_millis))?)])
    }

    fn list_terminals(&self, id: RequestId) -> Result<Vec<Frame>, WireError> {
        let describe = |(target, terminal): (&RequestId, &Terminal)| {
            Some(KeptTerminal { name: terminal.name.clone(), target: *target, pid: terminal.pid? })
        };
        let terminals = Terminals { terminals: self.terminals.iter().filter_map(describe).collect() };
        let reply = Frame::new(FrameType::Result, id, &terminals, &[]);
        Ok(vec![reply.map_err(|error| WireError::new(code::EINVAL, error.to_string()))?])
    }

    fn attach_terminal(&mut self, id: RequestId, target: RequestId) -> Result<Vec<Frame>, WireError> {
        let Some((terminal, live)) = self.terminals.get_mut(&target).zip(self.live.get_mut(&target)) else {
            return Err(WireError::new(code::EBADF, "that terminal has ended, or was not opened with `keep`"));
        };
        live.forwards_to_owner = true;
        let mut frames = terminal.replay(target);
        frames.push(small_frame(FrameType::Result, id, &Attached { offset: live.output_bytes }));
        Ok(frames)
    }
}

fn parse(json: &[u8]) -> Result<Request, WireError> {
    if json.len() > MAX_JSON_VALUES && json.iter().filter(|byte| b",[{".contains(byte)).count() > MAX_JSON_VALUES {
        return Err(WireError::new(code::EINVAL, format!("the request has more than {MAX_JSON_VALUES} values")));
    }
    Request::parse(json)
}

fn check_grant(access: Option<Access>, grants: Grants) -> Result<(), WireError> {
    let message = match access.map(Grant::needed_for) {
        None => "the relay does not know this operation; upgrade the relay".to_owned(),
        Some(Some(grant)) if !grants.has(grant) => {
            format!(
                "this needs the grant `{}`, and the session has only {grants}; use a token that allows it",
                grant.name()
            )
        }
        Some(_) => return Ok(()),
    };
    Err(WireError::new(code::EACCES, message))
}
