//! The daemon's side of flow control: a queue for each request, drained in turns as the [`Window`] has room.

use std::collections::{HashMap, VecDeque};

use pi_env_protocol::{Frame, FrameError, FrameType, RequestId};

use crate::{Millis, NativeCodec, Size, Turns, Window};

/// A reply up to this size, with nothing of its request ahead of it, is not paced: the client has asked for each one.
const SMALL_REPLY_BYTES: usize = 1024;
/// What a queued frame costs beside its bytes, so that a flood of tiny ones is bounded too.
const FRAME_OVERHEAD_BYTES: usize = 128;
/// Above this much in all queues, a source gets room only when its own queue is empty.
const CROWDED_BYTES: usize = 4 * 1024 * 1024;
/// What all queues may hold while the client is away. It is above the credit that a relay grants then by default.
const AWAY_BYTES: usize = 16 * 1024 * 1024;
/// How many discarded requests are remembered, for frames that they have yet to make.
const MAX_DISCARDED: usize = 256;

/// A frame on its way out. `T` is what its owner wants back once it has left, such as a callback.
pub struct Outgoing<T> {
    kind: FrameType,
    id: RequestId,
    json: Vec<u8>,
    payload: Vec<u8>,
    /// How much of the JSON and the payload has left in parts.
    json_sent: usize,
    payload_sent: usize,
    /// The relay reads this frame's JSON, which must therefore stay in one piece.
    pub keeps_json_whole: bool,
    /// Stays with the last piece of the frame.
    pub on_written: Option<T>,
}

impl<T> Outgoing<T> {
    /// Fails if the frame would be too large.
    pub fn new(kind: FrameType, id: RequestId, json: Vec<u8>, payload: Vec<u8>) -> Result<Self, FrameError> {
        Frame::length(json.len(), payload.len())?;
        Ok(Self::unchecked(kind, id, json, payload))
    }

    fn unchecked(kind: FrameType, id: RequestId, json: Vec<u8>, payload: Vec<u8>) -> Self {
        Self { kind, id, json, payload, json_sent: 0, payload_sent: 0, keeps_json_whole: false, on_written: None }
    }

    /// The frame up to its payload.
    pub fn head(&self) -> Vec<u8> {
        Frame::head(self.kind, self.id, self.json(), self.payload().len())
            .unwrap_or_else(|_| unreachable!("the size was checked, and only shrinks"))
    }

    /// The bytes that follow [`Outgoing::head`].
    pub fn payload(&self) -> &[u8] {
        &self.payload[self.payload_sent..]
    }

    /// The memory that it holds.
    pub fn cost(&self) -> usize {
        self.json.len() + self.payload.len() + FRAME_OVERHEAD_BYTES
    }

    fn json(&self) -> &[u8] {
        &self.json[self.json_sent..]
    }

    fn len(&self) -> usize {
        self.json().len() + self.payload().len()
    }

    /// What a part may be cut from: the payload, and after that large JSON.
    fn divisible(&self) -> &[u8] {
        let splits_json = self.payload().is_empty() && !self.keeps_json_whole;
        if splits_json { self.json() } else { self.payload() }
    }

    /// Cuts off a part, unless the rest of the frame is about `bytes` or cannot be divided.
    fn split_off(&mut self, bytes: usize) -> Option<Self> {
        let divisible_json_bytes = if self.keeps_json_whole { 0 } else { self.json().len() };
        // A last piece of a few bytes would cost a turn and a message of its own.
        if self.payload().len() + divisible_json_bytes <= bytes + bytes / 8 {
            return None;
        }
        let part = self.divisible()[..bytes.min(self.divisible().len())].to_vec();
        Some(if self.payload().is_empty() {
            self.json_sent += part.len();
            Self::unchecked(FrameType::Part, self.id, part, Vec::new())
        } else {
            self.payload_sent += part.len();
            Self::unchecked(FrameType::Part, self.id, Vec::new(), part)
        })
    }
}

impl<T> From<Frame> for Outgoing<T> {
    /// For a small frame that we have made ourselves, whose type is therefore known.
    fn from(frame: Frame) -> Self {
        let kind = frame.kind().unwrap_or_else(|| unreachable!("our own frames have a known type"));
        Self::unchecked(kind, frame.id(), frame.raw_json().to_vec(), frame.payload().to_vec())
    }
}

/// The frames of one request that wait for their turn.
struct Stream<T> {
    frames: VecDeque<Outgoing<T>>,
    held_bytes: usize,
    on_room: Option<T>,
}

/// Paces all that a daemon sends. Frames of one request keep their order, and those of different requests do not.
///
/// After any input, write what [`Sender::poll_frame`] gives, and act on [`Sender::take_woken`].
pub struct Sender<T> {
    window: Window,
    /// Frames that may be written now.
    ready: VecDeque<Outgoing<T>>,
    /// Each is in `turns`. One that has run empty stays until its next turn, so that it cannot pass for a newcomer.
    streams: HashMap<RequestId, Stream<T>>,
    turns: Turns<RequestId>,
    held_bytes: usize,
    held_reply_bytes: usize,
    woken: Vec<T>,
    discarded: VecDeque<RequestId>,
    next_mark: u32,
    client_is_away: bool,
}

impl<T> Sender<T> {
    /// Its marks count up from `first_mark`, so that a receipt for an earlier sender is not taken for one of its own.
    pub fn new(first_mark: u32) -> Self {
        Self {
            window: Window::default(),
            ready: VecDeque::new(),
            streams: HashMap::new(),
            turns: Turns::default(),
            held_bytes: 0,
            held_reply_bytes: 0,
            woken: Vec::new(),
            discarded: VecDeque::new(),
            next_mark: first_mark,
            client_is_away: false,
        }
    }

    /// Queues an event, a result or an error.
    pub fn push(&mut self, now: Millis, mut frame: Outgoing<T>) {
        let (id, is_event) = (frame.id, frame.kind == FrameType::Event);
        if (is_event || frame.len() > SMALL_REPLY_BYTES) && self.discarded.contains(&id) {
            if is_event {
                return self.woken.extend(frame.on_written);
            }
            (frame.payload, frame.payload_sent) = (Vec::new(), 0);
        }
        if self.streams.get(&id).is_none_or(|stream| stream.frames.is_empty()) {
            if !is_event && frame.len() <= SMALL_REPLY_BYTES {
                return self.ready.push_back(frame);
            }
            if self.window.may_overdraw(frame.len()) {
                return self.release(now, frame, 1.0);
            }
        }
        let stream = self.streams.entry(id).or_insert_with(|| {
            self.turns.join(id, true);
            Stream { frames: VecDeque::new(), held_bytes: 0, on_room: None }
        });
        stream.held_bytes += frame.cost();
        self.held_bytes += frame.cost();
        self.held_reply_bytes += if is_event { 0 } else { frame.cost() };
        stream.frames.push_back(frame);
    }

    /// Whether the program of request `id` should be read further. If not, what `on_room` gives is woken when it should.
    pub fn has_room(&mut self, id: RequestId, on_room: impl FnOnce() -> Option<T>) -> bool {
        let limit = self.stream_limit();
        let Some(stream) = self.streams.get_mut(&id).filter(|stream| stream.held_bytes > limit) else { return true };
        stream.on_room = on_room().or(stream.on_room.take());
        false
    }

    /// The memory that results and errors hold while they wait.
    pub fn held_reply_bytes(&self) -> usize {
        self.held_reply_bytes
    }

    /// The memory that all waiting frames hold.
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// Takes a receipt frame.
    pub fn handle_receipt(&mut self, now: Millis, receipt: &Frame) {
        self.client_is_away = false;
        self.window.handle_receipt(now, receipt.id().0, receipt.arrival_time());
    }

    /// Takes a mark of the client. Answering it is left to the caller.
    pub fn handle_mark(&mut self, now: Millis, mark: &Frame) {
        self.window.handle_peer_mark(now, mark);
    }

    /// The client is back on a new socket.
    pub fn restart(&mut self) {
        self.client_is_away = false;
        self.window.restart();
    }

    /// Lets output pile up until the next receipt, so that programs run on without the client.
    pub fn handle_client_away(&mut self) {
        self.client_is_away = true;
        self.woken.extend(self.streams.values_mut().filter_map(|stream| stream.on_room.take()));
    }

    /// The client has no use for more of this request. Its reply still goes, without a payload, since the reply ends
    /// the request and may name a handle.
    pub fn discard(&mut self, now: Millis, id: RequestId) {
        self.discarded.truncate(MAX_DISCARDED - 1);
        self.discarded.push_front(id);
        while let Some(frame) = self.pop_frame(id) {
            if frame.kind == FrameType::Event {
                self.woken.extend(frame.on_written);
            } else {
                return self.push(now, frame);
            }
        }
    }

    /// Whether [`Sender::poll_frame`] or [`Sender::take_woken`] may have something.
    pub fn has_work(&self, now: Millis) -> bool {
        !self.ready.is_empty() || !self.woken.is_empty() || (self.turns.head().is_some() && self.window.has_room(now))
    }

    /// The next frame to write.
    pub fn poll_frame(&mut self, now: Millis) -> Option<Outgoing<T>> {
        while self.ready.is_empty() && self.window.has_room(now) {
            let id = self.turns.head()?;
            self.take_turn(now, id);
        }
        self.ready.pop_front()
    }

    /// What waited for room that has come, or for a frame that was discarded.
    pub fn take_woken(&mut self) -> Vec<T> {
        std::mem::take(&mut self.woken)
    }

    /// Ends the pacing. Gives all frames in an order in which they may be written, all that waits, and the next mark.
    pub fn finish(mut self) -> (VecDeque<Outgoing<T>>, Vec<T>, u32) {
        for stream in self.streams.into_values() {
            self.ready.extend(stream.frames);
            self.woken.extend(stream.on_room);
        }
        (self.ready, self.woken, self.next_mark)
    }

    /// How much a program may have queued. All of that is shown before the prompt that follows a Ctrl-C.
    fn stream_limit(&self) -> usize {
        match (self.client_is_away, self.held_bytes) {
            (true, ..AWAY_BYTES) => usize::MAX,
            (_, ..CROWDED_BYTES) => self.window.limit().plain as usize / 4,
            _ => 0,
        }
    }

    fn take_turn(&mut self, now: Millis, id: RequestId) {
        self.turns.leave(id);
        let Some(frame) = self.streams.get_mut(&id).and_then(|stream| stream.frames.front_mut()) else {
            self.streams.remove(&id);
            return;
        };
        self.turns.join(id, false);
        let data = if frame.divisible().is_empty() { frame.json() } else { frame.divisible() };
        let ratio = self.window.ratio_of(data, &NativeCodec);
        if let Some(piece) = frame.split_off(self.window.piece_bytes(ratio)).or_else(|| self.pop_frame(id)) {
            self.release(now, piece, ratio);
        }
    }

    fn pop_frame(&mut self, id: RequestId) -> Option<Outgoing<T>> {
        let limit = self.stream_limit();
        let stream = self.streams.get_mut(&id)?;
        let frame = stream.frames.pop_front()?;
        stream.held_bytes -= frame.cost();
        self.held_bytes -= frame.cost();
        self.held_reply_bytes -= if frame.kind == FrameType::Event { 0 } else { frame.cost() };
        self.woken.extend(stream.on_room.take_if(|_| stream.held_bytes <= limit));
        Some(frame)
    }

    /// Counts a piece against the window, and makes it ready with the marks that it calls for.
    fn release(&mut self, now: Millis, piece: Outgoing<T>, ratio: f64) {
        let size = Size::new(piece.len(), ratio);
        if self.window.wants_leading_mark(now, size) {
            let id = self.push_mark();
            self.window.add_leading_mark(now, id);
        }
        self.ready.push_back(piece);
        self.window.add(now, size);
        if self.window.wants_mark() {
            let id = self.push_mark();
            self.window.add_mark(now, id, true);
        }
    }

    fn push_mark(&mut self) -> u32 {
        let id = self.next_mark;
        self.next_mark = id.wrapping_add(1);
        self.ready.push_back(self.window.mark_frame(id).into());
        id
    }
}
