//! The two send queues, the loop that writes them, and the back-pressure on those who fill them.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use pi_env_protocol::{Frame, FrameError, FrameType, RequestId};

use crate::threads::{lock, wait_until};

/// A reply above this size is bulk, and one write takes about this much bulk before control gets its next turn.
pub const SMALL_BYTES: usize = 64 * 1024;
/// Above this much queued bulk, its sources wait.
const BULK_BYTES: usize = 4 * 1024 * 1024;
/// What a queued frame costs beside its bytes, so that a flood of tiny ones is bounded too.
const FRAME_OVERHEAD_BYTES: usize = 128;
/// The most frames in one write.
const BATCH_FRAMES: usize = 256;
/// How long reads that are under way may keep others waiting. They could be stuck on a dead mount.
const RESERVATION_PATIENCE: Duration = Duration::from_millis(100);

/// Runs on the writer's thread, so it must not block.
pub type Callback = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// Always goes first.
    Control,
    Bulk,
}

/// A frame on its way out.
pub struct Outgoing {
    head: Vec<u8>,
    payload: Vec<u8>,
    on_written: Option<Callback>,
}

impl Outgoing {
    pub fn new(kind: FrameType, id: RequestId, json: &[u8], payload: Vec<u8>) -> Result<Self, FrameError> {
        Ok(Self { head: Frame::head(kind, id, json, payload.len())?, payload, on_written: None })
    }

    pub fn on_written(self, on_written: Option<Callback>) -> Self {
        Self { on_written, ..self }
    }

    fn cost(&self) -> usize {
        self.head.len() + self.payload.len() + FRAME_OVERHEAD_BYTES
    }
}

#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    filled: Condvar,
    drained: Condvar,
}

#[derive(Default)]
struct State {
    control: VecDeque<Outgoing>,
    bulk: VecDeque<Outgoing>,
    /// Includes what is being written.
    bulk_bytes: usize,
    reserved_bytes: usize,
    reservations_made: u64,
    on_room: Vec<Callback>,
    closed: bool,
}

impl Outbox {
    /// Never blocks.
    pub fn send(&self, queue: Queue, frame: Outgoing) {
        let mut state = lock(&self.state);
        match queue {
            _ if state.closed => return,
            Queue::Control => state.control.push_back(frame),
            Queue::Bulk => {
                state.bulk_bytes += frame.cost();
                state.bulk.push_back(frame);
            }
        }
        drop(state);
        self.filled.notify_one();
    }

    /// Queues a ping, unless the last frames are still waiting for a client that does not read.
    pub fn ping(&self) {
        if lock(&self.state).control.is_empty() {
            let ping = Outgoing { head: Frame::ping().into_bytes(), payload: Vec::new(), on_written: None };
            self.send(Queue::Control, ping);
        }
    }

    /// Whether more bulk is welcome. If not, the callback that `on_room` makes is called when it is.
    pub fn has_room(&self, on_room: impl FnOnce() -> Option<Callback>) -> bool {
        let mut state = lock(&self.state);
        let has_room = state.bulk_bytes <= BULK_BYTES;
        if !has_room {
            state.on_room.extend(on_room());
        }
        has_room
    }

    /// Waits for room for a reply of up to `bytes`, and holds it until the reservation is dropped.
    pub fn reserve(&self, bytes: usize) -> Reservation<'_> {
        if bytes <= SMALL_BYTES {
            return Reservation { outbox: self, bytes: 0 };
        }
        let fits = |state: &State| state.bulk_bytes + state.reserved_bytes <= BULK_BYTES;
        let mut state = lock(&self.state);
        loop {
            let made_before = state.reservations_made;
            state = wait_until(&self.drained, state, Some(RESERVATION_PATIENCE), fits);
            if fits(&state) || (state.bulk_bytes == 0 && state.reservations_made == made_before) {
                break;
            }
        }
        state.reserved_bytes += bytes;
        state.reservations_made += 1;
        Reservation { outbox: self, bytes }
    }

    /// Takes no more frames.
    pub fn close(&self) {
        lock(&self.state).closed = true;
        self.filled.notify_one();
    }

    /// Writes frames until the outbox is closed and empty.
    pub fn write_to(&self, mut output: impl Write) -> io::Result<()> {
        loop {
            let (batch, bulk_bytes) = self.next_batch();
            if batch.is_empty() {
                return Ok(());
            }
            write_batch(&mut output, &batch)?;
            let mut state = lock(&self.state);
            state.bulk_bytes -= bulk_bytes;
            let on_room = if state.bulk_bytes <= BULK_BYTES { std::mem::take(&mut state.on_room) } else { Vec::new() };
            drop(state);
            if bulk_bytes > 0 {
                self.drained.notify_all();
            }
            batch.into_iter().filter_map(|frame| frame.on_written).chain(on_room).for_each(|callback| callback());
        }
    }

    fn next_batch(&self) -> (Vec<Outgoing>, usize) {
        let has_work = |state: &State| state.closed || !state.control.is_empty() || !state.bulk.is_empty();
        let mut state = wait_until(&self.filled, lock(&self.state), None, has_work);
        let count = state.control.len().min(BATCH_FRAMES);
        let mut batch: Vec<_> = state.control.drain(..count).collect();
        let mut bulk_bytes = 0;
        while batch.len() < BATCH_FRAMES
            && bulk_bytes < SMALL_BYTES
            && let Some(frame) = state.bulk.pop_front()
        {
            bulk_bytes += frame.cost();
            batch.push(frame);
        }
        (batch, bulk_bytes)
    }
}

fn write_batch(output: &mut impl Write, batch: &[Outgoing]) -> io::Result<()> {
    let parts = batch.iter().flat_map(|frame| [&frame.head, &frame.payload]).filter(|part| !part.is_empty());
    let mut slices: Vec<_> = parts.map(|part| IoSlice::new(part)).collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        match output.write_vectored(rest) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(count) => IoSlice::advance_slices(&mut rest, count),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Room in the bulk queue for a reply that is being read.
pub struct Reservation<'a> {
    outbox: &'a Outbox,
    bytes: usize,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if self.bytes > 0 {
            lock(&self.outbox.state).reserved_bytes -= self.bytes;
            self.outbox.drained.notify_all();
        }
    }
}
