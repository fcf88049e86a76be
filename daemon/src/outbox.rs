//! What waits to be sent, the loop that writes it, and the back-pressure on those who add to it.
//!
//! Frames wait in two queues. The control queue, with small replies, goes ahead of the bulk queue, with output and large
//! replies. Once the client asks for pacing, all wait in a [`Sender`] instead.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};
use std::sync::{Condvar, LazyLock, Mutex};
use std::time::{Duration, Instant};

use pi_env_flow::{Millis, Sender};
use pi_env_protocol::request::PaceMode;
use pi_env_protocol::{Frame, RequestId};

use crate::threads::{lock, wait_until};

/// A reply above this size is bulk, and one write takes about this much bulk before control gets its next turn.
pub const MAX_CONTROL_BYTES: usize = 64 * 1024;
/// Above this much queued bulk, its sources wait.
const BULK_BYTES: usize = 4 * 1024 * 1024;
/// The most frames in one write.
const BATCH_FRAMES: usize = 256;
/// How long reads that are under way may keep others waiting. They could be stuck on a dead mount.
const RESERVATION_PATIENCE: Duration = Duration::from_millis(100);

/// Runs on the writer's thread, so it must not block.
pub type Callback = Box<dyn FnOnce() + Send>;

/// Which of the two queues a frame waits in. Frames of one queue keep their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// Always goes first.
    Control,
    Bulk,
}

/// A frame on its way out.
pub type Outgoing = pi_env_flow::Outgoing<Callback>;

/// The frames on their way to the client. Any thread may add to it, and one thread writes them out.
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
    paced: Option<Sender<Callback>>,
    next_mark: u32,
}

impl State {
    /// What large replies hold, or without pacing all bulk.
    fn reply_bytes(&self) -> usize {
        self.bulk_bytes + self.paced.as_ref().map_or(0, Sender::held_reply_bytes)
    }

    /// Queues what the sender holds as control frames, which no later frame of the same request can overtake.
    fn stop_pacing(&mut self) {
        if let Some((frames, waiting, next_mark)) = self.paced.take().map(Sender::finish) {
            self.control.extend(frames);
            self.on_room.extend(waiting);
            self.next_mark = next_mark;
        }
    }
}

impl Outbox {
    /// Never blocks.
    pub fn send(&self, queue: Queue, frame: Outgoing) {
        let mut state = lock(&self.state);
        if state.closed {
            return;
        }
        match (&mut state.paced, queue) {
            (Some(sender), _) => sender.push(now(), frame),
            (None, Queue::Control) => state.control.push_back(frame),
            (None, Queue::Bulk) => {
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
            self.change(|state| state.control.push_back(Frame::ping().into()));
        }
    }

    /// Serves a `pace` request.
    pub fn set_pace(&self, mode: PaceMode) {
        self.change(|state| match (mode, &mut state.paced) {
            (PaceMode::On, None) => {
                // Control frames go first, so the bulk that waits stays ahead of what its requests send later.
                state.bulk_bytes -= state.bulk.iter().map(Outgoing::cost).sum::<usize>();
                state.control.append(&mut state.bulk);
                state.paced = Some(Sender::new(state.next_mark));
            }
            (PaceMode::On, Some(sender)) => sender.restart(),
            (PaceMode::Away, Some(sender)) => sender.handle_client_away(),
            (PaceMode::Away | PaceMode::Off, _) => state.stop_pacing(),
        });
    }

    /// Answers a mark of the client, ahead of all data.
    pub fn answer_mark(&self, mark: &Frame) {
        self.change(|state| {
            state.control.push_back(mark.receipt(now()).into());
            state.paced.iter_mut().for_each(|sender| sender.handle_mark(now(), mark));
        });
    }

    /// Takes the client's receipt for one of our marks.
    pub fn handle_receipt(&self, receipt: &Frame) {
        self.change(|state| state.paced.iter_mut().for_each(|sender| sender.handle_receipt(now(), receipt)));
    }

    /// Drops the output of a request whose caller has left.
    pub fn discard(&self, id: RequestId) {
        self.change(|state| state.paced.iter_mut().for_each(|sender| sender.discard(now(), id)));
        self.drained.notify_all();
    }

    fn change(&self, apply: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        if !state.closed {
            apply(&mut state);
        }
        drop(state);
        self.filled.notify_one();
    }

    /// Whether more output of request `id` is welcome. If not, the callback that `on_room` makes is called when it is.
    pub fn has_room(&self, id: RequestId, on_room: impl FnOnce() -> Option<Callback>) -> bool {
        let mut state = lock(&self.state);
        if let Some(sender) = &mut state.paced {
            return sender.has_room(id, on_room);
        }
        let has_room = state.bulk_bytes <= BULK_BYTES;
        if !has_room {
            state.on_room.extend(on_room());
        }
        has_room
    }

    /// Waits for room for a reply of up to `bytes`, and holds it until the reservation is dropped.
    pub fn reserve(&self, bytes: usize) -> Reservation<'_> {
        if bytes <= MAX_CONTROL_BYTES {
            return Reservation { outbox: self, bytes: 0 };
        }
        let fits = |state: &State| state.reply_bytes() + state.reserved_bytes <= BULK_BYTES;
        let mut state = lock(&self.state);
        loop {
            let made_before = state.reservations_made;
            state = wait_until(&self.drained, state, Some(RESERVATION_PATIENCE), fits);
            // If only reservations are in the way, and none was made during the wait, their reads may be stuck.
            let others_are_stuck = state.reply_bytes() == 0 && state.reservations_made == made_before;
            if fits(&state) || others_are_stuck {
                break;
            }
        }
        state.reserved_bytes += bytes;
        state.reservations_made += 1;
        Reservation { outbox: self, bytes }
    }

    /// Takes no more frames.
    pub fn close(&self) {
        self.change(|state| {
            state.stop_pacing();
            state.closed = true;
        });
    }

    /// Writes frames until the outbox is closed and empty.
    pub fn write_to(&self, mut output: impl Write) -> io::Result<()> {
        loop {
            let Some((batch, bulk_bytes)) = self.next_batch() else { return Ok(()) };
            write_batch(&mut output, &batch)?;
            let mut state = lock(&self.state);
            state.bulk_bytes -= bulk_bytes;
            let mut woken = state.paced.as_mut().map(Sender::take_woken).unwrap_or_default();
            if state.bulk_bytes <= BULK_BYTES {
                woken.append(&mut state.on_room);
            }
            drop(state);
            if batch.iter().any(|frame| frame.cost() > MAX_CONTROL_BYTES) || bulk_bytes > 0 {
                self.drained.notify_all();
            }
            batch.into_iter().filter_map(|frame| frame.on_written).chain(woken).for_each(|callback| callback());
        }
    }

    /// The frames for one write, and how much of that is counted as bulk. `None` once there will be no more.
    fn next_batch(&self) -> Option<(Vec<Outgoing>, usize)> {
        let has_frames = |state: &State| {
            !state.control.is_empty()
                || !state.bulk.is_empty()
                || state.paced.as_ref().is_some_and(|sender| sender.has_work(now()))
        };
        let mut state = wait_until(&self.filled, lock(&self.state), None, |state| state.closed || has_frames(state));
        if state.closed && !has_frames(&state) {
            return None;
        }
        let count = state.control.len().min(BATCH_FRAMES);
        let mut batch: Vec<_> = state.control.drain(..count).collect();
        let mut bulk_bytes = 0;
        while batch.len() < BATCH_FRAMES
            && bulk_bytes < MAX_CONTROL_BYTES
            && let Some(frame) = state.bulk.pop_front()
        {
            bulk_bytes += frame.cost();
            batch.push(frame);
        }
        let mut paced_bytes = 0;
        while batch.len() < BATCH_FRAMES
            && paced_bytes < MAX_CONTROL_BYTES
            && let Some(frame) = state.paced.as_mut().and_then(|sender| sender.poll_frame(now()))
        {
            paced_bytes += frame.cost();
            batch.push(frame);
        }
        Some((batch, bulk_bytes))
    }
}

/// The clock of marks and receipts.
fn now() -> Millis {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64() * 1000.0
}

fn write_batch(output: &mut impl Write, batch: &[Outgoing]) -> io::Result<()> {
    let heads: Vec<_> = batch.iter().map(Outgoing::head).collect();
    let parts =
        batch.iter().zip(&heads).flat_map(|(frame, head)| [head, frame.payload()]).filter(|part| !part.is_empty());
    let mut slices: Vec<_> = parts.map(IoSlice::new).collect();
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
