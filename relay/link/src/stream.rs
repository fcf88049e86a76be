//! One end of the two byte streams of a session, across any number of sockets.

use std::borrow::Cow;

use pi_env_flow::{Codec, NativeCodec};

use crate::Millis;
use crate::backlog::Backlog;
use crate::history::History;
use crate::message::{self, Kind, LinkError, Segment};
use crate::pace::Pace;

/// Less than this is acknowledged with the next message, which spares a small call two messages of its four.
const ACKNOWLEDGE_BYTES: u64 = 1024;
/// What a peer may send before it has seen a window. No window is smaller.
const FIRST_WINDOW_BYTES: u64 = 256 * 1024;

/// Bytes moved in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Of the stream, before deflating.
    pub stream_bytes: u64,
    /// Of WebSocket messages.
    pub wire_bytes: u64,
}

/// Keeps what the peer has not acknowledged and drops what arrives twice, so every byte is delivered once.
///
/// It starts detached. After every call that changes it, send what [`Stream::poll_outgoing`] gives.
#[derive(Debug)]
pub struct Stream<C = NativeCodec> {
    codec: C,
    attached: bool,
    backlog: Backlog,
    pace: Pace,
    /// Whether the peer keeps a history of what it receives on this socket, so that we may deflate against it.
    peer_keeps_history: bool,
    sent_history: History,
    received_history: Option<History>,
    acknowledged: u64,
    highest_sent: u64,
    peer_window_end: u64,
    received: u64,
    consumed: u64,
    window_bytes: u64,
    told_received: u64,
    told_window_end: u64,
    ping_wanted: bool,
    pong_owed: bool,
    ping_sent_at: Option<Millis>,
    round_trip: Option<Millis>,
    traffic_out: Traffic,
    traffic_in: Traffic,
}

impl Stream {
    /// The peer may be `window_bytes` (at least 256 KiB) ahead of [`Stream::consume`].
    pub fn new(window_bytes: usize) -> Self {
        Self::with_codec(window_bytes, NativeCodec)
    }
}

impl<C: Codec> Stream<C> {
    /// Like [`Stream::new`], with another implementation of deflate.
    pub fn with_codec(window_bytes: usize, codec: C) -> Self {
        Self {
            codec,
            attached: false,
            backlog: Backlog::default(),
            pace: Pace::new(),
            peer_keeps_history: false,
            sent_history: History::default(),
            received_history: None,
            acknowledged: 0,
            highest_sent: 0,
            peer_window_end: FIRST_WINDOW_BYTES,
            received: 0,
            consumed: 0,
            window_bytes: FIRST_WINDOW_BYTES.max(window_bytes as u64),
            told_received: 0,
            told_window_end: FIRST_WINDOW_BYTES,
            ping_wanted: false,
            pong_owed: false,
            ping_sent_at: None,
            round_trip: None,
            traffic_out: Traffic::default(),
            traffic_in: Traffic::default(),
        }
    }

    /// Keeps the recent data that it receives, so that it takes messages that refer back to it.
    pub fn keeping_history(self) -> Self {
        Self { received_history: Some(History::default()), ..self }
    }

    /// Takes the `history` of the peer's opening message.
    pub fn set_peer_keeps_history(&mut self, keeps_history: bool) {
        self.peer_keeps_history = keeps_history;
    }

    /// Queues bytes, best one frame at a time. The writer bounds the queue by [`Stream::buffered_bytes`].
    pub fn write(&mut self, bytes: Vec<u8>) {
        self.backlog.push(bytes);
    }

    /// Ends a message after what has been written. The arrival of a mark is timed, so it must not wait for later data.
    pub fn end_message(&mut self) {
        self.backlog.push_break();
    }

    /// The bytes held because they are unsent or unacknowledged.
    pub fn buffered_bytes(&self) -> usize {
        self.backlog.held_bytes()
    }

    /// How much has been written in all.
    pub fn written(&self) -> u64 {
        self.backlog.end()
    }

    /// How much of what was written the peer is known to have.
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    /// Whether enough is unacknowledged that a peer who got it would answer without being asked.
    pub fn awaits_acknowledgement(&self) -> bool {
        self.written() - self.acknowledged >= ACKNOWLEDGE_BYTES
    }

    /// How much of the peer's stream has arrived: the `received` of an opening message or its answer.
    pub fn received(&self) -> u64 {
        self.received
    }

    /// Goes on over a new socket, from the peer's `received`. Feed it no more segments from an older socket.
    pub fn attach(&mut self, peer_received: u64) -> Result<(), LinkError> {
        if !(self.acknowledged..=self.highest_sent).contains(&peer_received) {
            return Err(LinkError::BadAcknowledgement);
        }
        self.attached = true;
        self.acknowledged = peer_received;
        self.backlog.seek(peer_received);
        self.backlog.release(peer_received);
        self.pace.restart();
        // The peer may never have got the end of it. What a receiver has from an older socket is not referred to again.
        self.sent_history = History::default();
        // The ping carries the window, whose last update may have died with the old socket.
        (self.ping_wanted, self.pong_owed, self.ping_sent_at) = (true, false, None);
        Ok(())
    }

    /// Stops sending until the next [`Stream::attach`].
    pub fn detach(&mut self) {
        self.attached = false;
    }

    /// Asks the peer for a sign of life.
    pub fn ping(&mut self) {
        self.ping_wanted = true;
    }

    /// Takes a segment and gives the bytes of it that are new. Pass their count to [`Stream::consume`] once there is
    /// room for more.
    pub fn handle_segment<'a>(&mut self, now: Millis, segment: Segment<'a>) -> Result<Cow<'a, [u8]>, LinkError> {
        if segment.received > self.highest_sent {
            return Err(LinkError::BadAcknowledgement);
        }
        if segment.offset > self.received {
            return Err(LinkError::Gap);
        }
        let data = segment.data(self.received_history.as_ref(), &self.codec)?;
        let end = segment.offset + data.len() as u64;
        if end > self.window_end() {
            return Err(LinkError::Overrun);
        }
        if let Some(history) = &mut self.received_history {
            history.push(&data);
        }
        self.traffic_in.wire_bytes += (message::HEADER_BYTES + segment.body.len()) as u64;
        self.traffic_in.stream_bytes += data.len() as u64;
        self.peer_window_end = self.peer_window_end.max(segment.window_end);
        self.acknowledge(now, segment.received);
        match segment.kind {
            Kind::Ping => self.pong_owed = true,
            Kind::Pong => self.round_trip = self.ping_sent_at.take().map(|sent_at| now - sent_at).or(self.round_trip),
            Kind::Plain | Kind::Deflated | Kind::DeflatedWithHistory => {}
        }
        let repeated = (self.received.min(end) - segment.offset) as usize;
        self.received = self.received.max(end);
        Ok(if repeated == 0 { data } else { Cow::Owned(data[repeated..].to_vec()) })
    }

    /// Moves the window on by `bytes` of what [`Stream::handle_segment`] gave.
    pub fn consume(&mut self, bytes: usize) {
        self.consumed = self.received.min(self.consumed + bytes as u64);
    }

    /// The next message for the socket. Call it only when the socket can take one: what waits here costs no copy.
    pub fn poll_outgoing(&mut self, now: Millis) -> Option<Vec<u8>> {
        if !self.attached {
            return None;
        }
        let room = self.peer_window_end.saturating_sub(self.backlog.cursor());
        let size = self.backlog.next_size(room.min(self.pace.message_bytes() as u64) as usize);
        let message = if std::mem::take(&mut self.pong_owed) {
            self.header(Kind::Pong, 0)
        } else if std::mem::take(&mut self.ping_wanted) {
            self.ping_sent_at.get_or_insert(now);
            self.header(Kind::Ping, 0)
        } else if size > 0 {
            self.data_message(now, size)
        } else if self.owes_news() {
            self.header(Kind::Plain, 0)
        } else {
            return None;
        };
        self.traffic_out.wire_bytes += message.len() as u64;
        Some(message)
    }

    /// The time from the last answered ping to its answer.
    pub fn round_trip(&self) -> Option<Millis> {
        self.round_trip
    }

    /// What was sent, repeats included.
    pub fn traffic_out(&self) -> Traffic {
        self.traffic_out
    }

    /// What was received, repeats included.
    pub fn traffic_in(&self) -> Traffic {
        self.traffic_in
    }

    fn window_end(&self) -> u64 {
        self.consumed + self.window_bytes
    }

    fn acknowledge(&mut self, now: Millis, offset: u64) {
        self.acknowledged = self.acknowledged.max(offset);
        if self.acknowledged > self.backlog.cursor() {
            self.backlog.seek(self.acknowledged);
        }
        self.backlog.release(self.acknowledged);
        self.pace.acknowledged(now, self.acknowledged);
        // An idle session should hold no memory for this.
        if !self.awaits_acknowledgement() {
            self.sent_history = History::default();
        }
    }

    fn owes_news(&self) -> bool {
        let opened = self.window_end() - self.told_window_end;
        let peer_room = self.told_window_end.saturating_sub(self.received);
        self.received - self.told_received >= ACKNOWLEDGE_BYTES || opened > peer_room
    }

    fn header(&mut self, kind: Kind, data_bytes: usize) -> Vec<u8> {
        (self.told_received, self.told_window_end) = (self.received, self.window_end());
        let (received, window_end) = (self.told_received, self.told_window_end);
        Segment { kind, offset: self.backlog.cursor(), received, window_end, body: &[] }.encode(data_bytes)
    }

    fn data_message(&mut self, now: Millis, size: usize) -> Vec<u8> {
        let mut message = self.header(Kind::Plain, size);
        self.backlog.advance(size, |bytes| message.extend_from_slice(bytes));
        self.highest_sent = self.highest_sent.max(self.backlog.cursor());
        self.traffic_out.stream_bytes += size as u64;
        let data = &message[message::HEADER_BYTES..];
        let deflated = message::deflate(data, &self.sent_history, self.pace.deflate_level(), &self.codec);
        if self.peer_keeps_history && !self.pace.is_fast() && self.awaits_acknowledgement() {
            self.sent_history.push(data);
        } else {
            self.sent_history = History::default();
        }
        if let Some((kind, body)) = deflated {
            message.truncate(message::HEADER_BYTES);
            message.extend_from_slice(&body);
            message[0] = kind as u8;
        }
        if size as u64 >= ACKNOWLEDGE_BYTES {
            self.pace.sent(now, self.backlog.cursor(), message.len());
        }
        message
    }
}
