//! A session's side towards the daemon: the frames that wait for it, the relay's own requests, and pings.

use std::collections::VecDeque;
use std::io::IoSlice;

use pi_env_link::{FIRST_RELAY_REQUEST_ID, Millis};
use pi_env_protocol::request::Request;
use pi_env_protocol::{Frame, FrameDecoder, FrameError, FrameType, PING_INTERVAL_MS, RequestId, SILENCE_LIMIT_MS};

const FRAMES_PER_WRITE: usize = 64;

/// The frames to and from one daemon, without I/O. Its owner writes [`Self::slices`] and calls [`Self::tick`].
pub struct DaemonPipe {
    queue: VecDeque<Frame>,
    /// Of the first frame.
    written_bytes: usize,
    queued_bytes: usize,
    decoder: FrameDecoder,
    own_requests: u32,
    next_tick: Millis,
    heard_at: Millis,
}

impl DaemonPipe {
    /// An empty pipe to a daemon that has just answered.
    pub fn new(now: Millis) -> Self {
        Self {
            queue: VecDeque::new(),
            written_bytes: 0,
            queued_bytes: 0,
            decoder: FrameDecoder::default(),
            own_requests: 0,
            next_tick: now + PING_INTERVAL_MS as Millis,
            heard_at: now,
        }
    }

    /// Queues a frame.
    pub fn send(&mut self, frame: Frame) {
        self.queued_bytes += frame.as_bytes().len();
        self.queue.push_back(frame);
    }

    /// Sends a request of the relay's own, whose reply nobody waits for.
    pub fn ask(&mut self, request: &Request) {
        self.own_requests = self.own_requests.wrapping_add(1);
        let id = RequestId(FIRST_RELAY_REQUEST_ID | self.own_requests);
        self.send(small_frame(FrameType::Request, id, request));
    }

    /// The start of what is queued.
    pub fn slices(&self) -> Vec<IoSlice<'_>> {
        let starts = std::iter::once(self.written_bytes).chain(std::iter::repeat(0));
        let frames = self.queue.iter().take(FRAMES_PER_WRITE);
        frames.zip(starts).map(|(frame, start)| IoSlice::new(&frame.as_bytes()[start..])).collect()
    }

    /// `bytes` of [`Self::slices`] are written.
    pub fn advance(&mut self, bytes: usize) {
        self.queued_bytes -= bytes;
        self.written_bytes += bytes;
        while let Some(length) = self.queue.front().map(|frame| frame.as_bytes().len())
            && length <= self.written_bytes
        {
            self.written_bytes -= length;
            self.queue.pop_front();
        }
        if self.queue.is_empty() {
            self.queue.shrink_to(16);
        }
    }

    /// Takes the daemon's output off the front of `bytes` until a frame is whole.
    pub fn read_frame(&mut self, now: Millis, bytes: &mut &[u8]) -> Result<Option<Frame>, FrameError> {
        self.heard_at = now;
        self.decoder.decode(bytes)
    }

    /// Pings when that is due, and says whether the daemon counts as alive. Time in which the relay is not
    /// `listening` is no silence.
    pub fn tick(&mut self, now: Millis, listening: bool) -> bool {
        if now < self.next_tick {
            return true;
        }
        self.next_tick = now + PING_INTERVAL_MS as Millis;
        // Any byte counts as a sign of life, so a ping would add nothing to a queue that is not empty.
        if self.queue.is_empty() {
            self.send(Frame::ping());
        }
        if !listening {
            self.heard_at = self.next_tick;
        }
        now - self.heard_at <= SILENCE_LIMIT_MS as Millis
    }

    /// When [`Self::tick`] next has something to do.
    pub fn next_tick(&self) -> Millis {
        self.next_tick
    }

    /// What waits to be written.
    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    /// What is held in both directions.
    pub fn held_bytes(&self) -> usize {
        self.queued_bytes + self.decoder.partial_bytes()
    }
}

/// A frame without payload, whose JSON the caller knows to be far below a frame's limit.
pub fn small_frame(kind: FrameType, id: RequestId, json: &impl serde::Serialize) -> Frame {
    Frame::new(kind, id, json, &[]).unwrap_or_else(|_| unreachable!("the relay's own frames are small"))
}
