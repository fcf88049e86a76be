//! A session's side towards the client: who owns it, with which grants, and its two streams.

use std::collections::VecDeque;

use pi_env_link::control::{Open, OpenMode, Opened};
use pi_env_link::{Millis, Segment, Stream};
use pi_env_protocol::{Frame, FrameDecoder, FrameType};

use crate::attachment::{Attachment, Hangup};
use crate::refusal::{Refusal, code};
use crate::{Grants, Pass};

/// A reply with less content than this is no piece of a download.
const MIN_PIECE_BYTES: usize = 512;
const MAX_FORMER_OWNERS: usize = 256;

/// What becomes of a socket that is not refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// It replaces its owner's socket.
    Resumed,
    /// It replaces the socket of an owner who must be told `evicted`.
    NewOwner,
    /// A later dial has overtaken it; close it.
    Late,
}

/// The client as the session sees it. It outlives sockets. Its owner changes when another connection, such as a
/// reloaded page, shows the session's secret id, which the API calls a ticket.
pub struct Client {
    owner: String,
    former_owners: VecDeque<String>,
    /// The owner numbers its attempts to connect. This is the number of the latest one that has arrived.
    dial: u32,
    grants: Grants,
    presence: Presence,
    hangup: Option<Hangup>,
    window_bytes: usize,
    streams: Streams,
    /// In and out, of former owners.
    earlier_traffic: (u64, u64),
}

enum Presence {
    Attached(Attachment),
    Detached { since: Millis },
}

/// What starts afresh with each owner.
struct Streams {
    link: Stream,
    decoder: FrameDecoder,
    inbox: VecDeque<Frame>,
    inbox_bytes: usize,
    /// What was received and has not been credited to the link's window yet.
    unconsumed_bytes: usize,
    /// Whether the daemon has sent this owner a mark of flow control.
    has_marks: bool,
}

impl Streams {
    fn new(window_bytes: usize) -> Self {
        Self {
            link: Stream::new(window_bytes),
            decoder: FrameDecoder::default(),
            inbox: VecDeque::new(),
            inbox_bytes: 0,
            unconsumed_bytes: 0,
            has_marks: false,
        }
    }
}

impl Client {
    pub fn new(now: Millis, open: &Open, pass: &Pass, window_bytes: usize) -> Self {
        let mut streams = Streams::new(window_bytes);
        streams.link.attach(0).unwrap_or_else(|_| unreachable!("a new stream starts at 0"));
        streams.link.set_peer_keeps_history(open.history);
        Self {
            owner: open.owner.clone(),
            former_owners: VecDeque::new(),
            dial: open.dial,
            grants: pass.grants,
            presence: Presence::Attached(Attachment::new(now, pass)),
            hangup: None,
            window_bytes,
            streams,
            earlier_traffic: (0, 0),
        }
    }

    /// A socket that is refused or late changes nothing.
    pub fn attach(&mut self, now: Millis, open: &Open, pass: &Pass) -> Result<Arrival, Refusal> {
        let grants = self.narrowed(pass)?;
        let arrival = if open.owner == self.owner {
            if open.dial <= self.dial {
                return Ok(Arrival::Late);
            }
            self.streams.link.attach(open.received).map_err(Refusal::protocol_error)?;
            Arrival::Resumed
        } else if open.mode == OpenMode::Ticket && !self.former_owners.contains(&open.owner) {
            let mut streams = Streams::new(self.window_bytes);
            streams.link.attach(open.received).map_err(Refusal::protocol_error)?;
            self.earlier_traffic = self.traffic();
            self.streams = streams;
            self.former_owners.push_front(std::mem::replace(&mut self.owner, open.owner.clone()));
            self.former_owners.truncate(MAX_FORMER_OWNERS);
            Arrival::NewOwner
        } else {
            return Err(Refusal::evicted());
        };
        self.streams.link.set_peer_keeps_history(open.history);
        (self.dial, self.grants, self.hangup) = (open.dial, grants, None);
        self.presence = Presence::Attached(Attachment::new(now, pass));
        Ok(arrival)
    }

    pub fn open(&mut self, now: Millis, opened: Opened) {
        if let Presence::Attached(socket) = &mut self.presence {
            socket.open(now, opened);
        }
    }

    /// The ping that follows shows when the client has read it.
    pub fn announce_drain(&mut self, within_ms: Millis) {
        if let Presence::Attached(socket) = &mut self.presence
            && socket.is_open()
        {
            socket.announce_drain(within_ms);
            self.streams.link.ping();
        }
    }

    pub fn renew(&mut self, now: Millis, pass: &Pass) -> Result<(), Refusal> {
        self.grants = self.narrowed(pass)?;
        if let Presence::Attached(socket) = &mut self.presence {
            socket.set_expiry(now, pass);
        }
        Ok(())
    }

    fn narrowed(&self, pass: &Pass) -> Result<Grants, Refusal> {
        Some(self.grants.intersection(pass.grants)).filter(|grants| !grants.is_empty()).ok_or_else(|| {
            let message = format!("the token has none of this session's grants ({}); open a new session", self.grants);
            Refusal::new(code::FORBIDDEN, message)
        })
    }

    pub fn detach(&mut self, now: Millis) {
        if self.is_attached() {
            self.presence = Presence::Detached { since: now };
            self.streams.link.detach();
        }
    }

    pub fn hang_up(&mut self, now: Millis, reason: Option<Refusal>) {
        self.detach(now);
        self.hangup = Some(Hangup(reason));
    }

    pub fn heard(&mut self, now: Millis) {
        if let Presence::Attached(socket) = &mut self.presence {
            socket.heard_at = now;
        }
    }

    /// Says whether the segment brought data.
    pub fn handle_segment(&mut self, now: Millis, segment: Segment<'_>) -> Result<bool, Refusal> {
        if !matches!(&self.presence, Presence::Attached(socket) if socket.is_open()) {
            return Err(Refusal::protocol_error("a segment came before `opened`"));
        }
        let streams = &mut self.streams;
        let data = streams.link.handle_segment(now, segment).map_err(Refusal::protocol_error)?;
        streams.unconsumed_bytes += data.len();
        let mut rest = &*data;
        while let Some(frame) = streams.decoder.decode(&mut rest).map_err(Refusal::protocol_error)? {
            streams.inbox_bytes += frame.as_bytes().len();
            streams.inbox.push_back(frame);
        }
        Ok(!data.is_empty())
    }

    pub fn handle_deadline(&mut self, now: Millis) {
        if let Presence::Attached(socket) = &mut self.presence
            && let Some(Hangup(reason)) = socket.handle_deadline(now, &mut self.streams.link)
        {
            self.hang_up(now, reason);
        }
    }

    pub fn deadline(&self) -> Option<Millis> {
        if let Presence::Attached(socket) = &self.presence { Some(socket.deadline()) } else { None }
    }

    pub fn poll_outgoing(&mut self, now: Millis, wants_ack: bool) -> Option<Vec<u8>> {
        let Presence::Attached(socket) = &mut self.presence else { return None };
        socket.poll_outgoing(now, &mut self.streams.link, wants_ack)
    }

    pub fn poll_hangup(&mut self) -> Option<Hangup> {
        self.hangup.take()
    }

    pub fn next_frame(&mut self) -> Option<Frame> {
        let Some(frame) = self.streams.inbox.pop_front() else {
            self.streams.inbox.shrink_to(16);
            return None;
        };
        self.streams.inbox_bytes -= frame.as_bytes().len();
        Some(frame)
    }

    /// Lets the client send a full window beyond what has arrived.
    pub fn open_window(&mut self) {
        self.streams.link.consume(std::mem::take(&mut self.streams.unconsumed_bytes));
    }

    pub fn write(&mut self, frame: Frame) {
        // The client times the arrival of marks or, without them, of a download's pieces. Later data must not delay it.
        let is_mark = frame.kind() == Some(FrameType::Mark);
        let is_piece = frame.kind() == Some(FrameType::Result) && frame.payload().len() >= MIN_PIECE_BYTES;
        self.streams.has_marks |= is_mark;
        self.streams.link.write(frame.into_bytes());
        if is_mark || (is_piece && !self.streams.has_marks) {
            self.streams.link.end_message();
        }
    }

    pub fn log(&mut self, text: String) {
        if let Presence::Attached(socket) = &mut self.presence {
            socket.log(text);
        }
    }

    pub fn grants(&self) -> Grants {
        self.grants
    }

    pub fn is_attached(&self) -> bool {
        self.detached_since().is_none()
    }

    pub fn detached_since(&self) -> Option<Millis> {
        if let Presence::Detached { since } = self.presence { Some(since) } else { None }
    }

    pub fn received(&self) -> u64 {
        self.streams.link.received()
    }

    pub fn unacknowledged_bytes(&self) -> usize {
        self.streams.link.buffered_bytes()
    }

    pub fn owes_ack(&self) -> bool {
        self.streams.link.awaits_acknowledgement()
    }

    pub fn held_bytes(&self) -> usize {
        self.unacknowledged_bytes() + self.streams.inbox_bytes + self.streams.decoder.partial_bytes()
    }

    /// The bytes of WebSocket messages in and out.
    pub fn traffic(&self) -> (u64, u64) {
        let (link, (earlier_in, earlier_out)) = (&self.streams.link, self.earlier_traffic);
        (earlier_in + link.traffic_in().wire_bytes, earlier_out + link.traffic_out().wire_bytes)
    }
}
