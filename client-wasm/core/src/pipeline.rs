//! A transfer in pieces. It sends one whenever flow control gives it a turn, and takes the replies in order.

use std::collections::VecDeque;

use pi_env_flow::{MAX_WINDOW_BYTES, SMALL_BYTES, Size};
use pi_env_link::Millis;
use pi_env_protocol::Frame;
use pi_env_protocol::request::Request;

use crate::exchange::Exchange;
use crate::requests::Role;
use crate::schedule::Direction;
use crate::state::State;
use crate::{Call, Outcome};

/// While a download waits for room, probes show whether what fills the lane is stuck on the host.
const PROBE_INTERVAL_MS: Millis = 1_000.0;
/// The bounds of a piece that is asked of a daemon which paces, and so cuts it further itself.
const MIN_ASKED_BYTES: usize = 16 * 1024;
const MAX_ASKED_BYTES: usize = 512 * 1024;
/// A download asks for its share in this many pieces, so that the rest is still on its way when one has arrived.
const PIECES_AHEAD: usize = 4;
/// What may be asked ahead is divided among at most this many downloads, which keeps a product within 32 bits.
const MAX_SHARES: usize = 256;

/// What the owner of a [`Pipeline`] is to do next.
pub enum Step {
    /// Send a piece now.
    Turn,
    /// The result of the oldest piece, and that piece's size.
    Reply(Frame, usize),
    /// Nothing is in flight, and no turn was wanted.
    Drained,
}

/// The pieces of one transfer that are in flight, oldest first.
pub struct Pipeline<'a> {
    call: &'a Call,
    direction: Direction,
    role: Role,
    pieces: VecDeque<(Exchange, usize)>,
    /// Of `pieces`. Replies pile up behind one that is late, so the lane's own limit is not enough.
    bytes: usize,
    in_line: bool,
    has_had_turn: bool,
    /// All that an upload has to send, if that is so little that it may go out of turn.
    small_bytes: Option<usize>,
    /// Whether it is one of the scheduler's `downloads`, and in which generation.
    counted_in: Option<u32>,
}

impl<'a> Pipeline<'a> {
    /// A download.
    pub fn down(call: &'a Call) -> Self {
        let mut pipeline = Self::new(call, Direction::Down, Role::Read);
        let state = &mut *call.state();
        state.session.scheduler.downloads += 1;
        pipeline.counted_in = Some(state.generation);
        pipeline
    }

    /// An upload of `bytes` in requests of this role.
    pub fn up(call: &'a Call, role: Role, bytes: usize) -> Self {
        let mut pipeline = Self::new(call, Direction::Up, role);
        pipeline.small_bytes = Some(bytes).filter(|bytes| *bytes <= SMALL_BYTES);
        pipeline
    }

    fn new(call: &'a Call, direction: Direction, role: Role) -> Self {
        let pieces = VecDeque::new();
        Self {
            call,
            direction,
            role,
            pieces,
            bytes: 0,
            in_line: false,
            has_had_turn: false,
            small_bytes: None,
            counted_in: None,
        }
    }

    /// Waits for a reply or, if it `wants_turn`, for that.
    pub async fn step(&mut self, wants_turn: bool) -> Outcome<Step> {
        let call = self.call;
        let wants_turn = wants_turn && self.bytes < MAX_WINDOW_BYTES;
        if !wants_turn {
            self.leave_line(&mut call.state());
        }
        let step = call.wait(|state| self.poll(state, wants_turn)).await?;
        match step {
            Step::Turn => {
                self.has_had_turn = true;
                self.leave_line(&mut call.state());
            }
            Step::Reply(_, size) => {
                self.bytes -= size;
                self.pieces.pop_front();
            }
            Step::Drained => {}
        }
        Ok(step)
    }

    /// Waits for the reply to a piece of `size` bytes that was sent in a turn.
    pub fn push(&mut self, exchange: Exchange, size: usize) {
        self.pieces.push_back((exchange, size));
        self.bytes += size;
    }

    /// How much a download should ask for in its turn.
    pub fn bytes_to_ask(&self) -> usize {
        let scheduler = &mut self.call.state().session.scheduler;
        if scheduler.is_paced {
            let share = scheduler.ahead_bytes() / scheduler.downloads.max(1);
            return (share / PIECES_AHEAD).clamp(MIN_ASKED_BYTES, MAX_ASKED_BYTES);
        }
        let ratio = scheduler.download_ratio;
        scheduler.lane(Direction::Down).window.piece_bytes(ratio)
    }

    /// Asks for a piece of a download: for `size` bytes, of which it expects `expected`.
    pub fn ask(&mut self, request: &Request, size: usize, expected: usize) -> Outcome<()> {
        let is_paced = self.call.state().session.scheduler.is_paced;
        if !is_paced {
            let state = &mut *self.call.state();
            state.begin_piece(Direction::Down, Size::new(expected, state.session.scheduler.download_ratio));
        }
        let exchange = self.call.send(request, &[])?;
        if !is_paced {
            // The host takes time to gather anything but a file's bytes, and that time is not the link's.
            let (state, is_timed) = (&mut *self.call.state(), matches!(request, Request::Pread { .. }));
            state.session.scheduler.lane(Direction::Down).window.add_mark(state.now, exchange.id.0, is_timed);
        }
        self.push(exchange, size);
        Ok(())
    }

    fn poll(&mut self, state: &mut State, wants_turn: bool) -> Option<Outcome<Step>> {
        if let Some((oldest, size)) = self.pieces.front()
            && let Some(reply) = oldest.poll(self.call, state)
        {
            return Some(reply.map(|frame| Step::Reply(frame, *size)));
        }
        if !wants_turn {
            return self.pieces.is_empty().then_some(Ok(Step::Drained));
        }
        match self.call.poll_ready(state, self.role) {
            Some(Ok(_)) if !self.is_stuck(state) => {}
            Some(Err(failure)) => return Some(Err(failure)),
            _ => {
                // A transfer that cannot send leaves the line, so that those behind it get their turns.
                self.leave_line(state);
                return None;
            }
        }
        self.has_turn(state).then_some(Ok(Step::Turn))
    }

    /// Whether a later request has overtaken the oldest piece of a download that the client paces.
    fn is_stuck(&self, state: &mut State) -> bool {
        let scheduler = &mut state.session.scheduler;
        (self.direction, scheduler.is_paced) == (Direction::Down, false)
            && self
                .pieces
                .front()
                .is_some_and(|(oldest, _)| !scheduler.lane(Direction::Down).window.awaits(oldest.id.0))
    }

    fn has_turn(&mut self, state: &mut State) -> bool {
        let scheduler = &mut state.session.scheduler;
        if self.direction == Direction::Down && scheduler.is_paced {
            return self.bytes * scheduler.downloads.min(MAX_SHARES) < scheduler.ahead_bytes();
        }
        let lane = scheduler.lane(self.direction);
        if self.small_bytes.is_some_and(|bytes| lane.window.may_overdraw(bytes)) {
            return true;
        }
        if !std::mem::replace(&mut self.in_line, true) {
            lane.turns.join(self.call.id, !self.has_had_turn);
        }
        if lane.turns.head() != Some(self.call.id) {
            return false;
        }
        let has_room = lane.window.has_room(state.now);
        if !has_room && self.direction == Direction::Down {
            if state.now >= state.session.probed_at + PROBE_INTERVAL_MS {
                state.session.probed_at = state.now;
                state.probe_downloads();
            }
            state.wake_at(state.session.probed_at + PROBE_INTERVAL_MS, self.call.id);
        }
        has_room
    }

    fn leave_line(&mut self, state: &mut State) {
        if std::mem::take(&mut self.in_line) {
            let turns = &mut state.session.scheduler.lane(self.direction).turns;
            turns.leave(self.call.id);
            state.runnable.extend(turns.head());
        }
    }
}

impl Drop for Pipeline<'_> {
    fn drop(&mut self) {
        let state = &mut *self.call.state();
        self.leave_line(state);
        if self.counted_in == Some(state.generation) {
            state.session.scheduler.downloads -= 1;
        }
    }
}
