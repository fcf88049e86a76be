//! A transfer in pieces. It sends one whenever the scheduler gives it a turn, and takes the replies in order.

use std::collections::VecDeque;

use pi_env_link::Millis;
use pi_env_protocol::Frame;
use pi_env_protocol::request::Request;

use crate::exchange::Exchange;
use crate::requests::Role;
use crate::schedule::{Direction, Load, MOST_IN_FLIGHT_BYTES};
use crate::state::State;
use crate::{Call, Outcome};

/// While a transfer waits for room, probes show whether what fills the lane is stuck on the host.
const PROBE_INTERVAL_MS: Millis = 1_000.0;

pub enum Step {
    /// Send a piece of at most this size now.
    Turn(usize),
    /// The result of the oldest piece, and that piece's size.
    Reply(Frame, usize),
    /// Nothing is in flight, and no turn was wanted.
    Drained,
}

pub struct Pipeline<'a> {
    call: &'a Call,
    direction: Direction,
    role: Role,
    pieces: VecDeque<(Exchange, usize)>,
    /// Of `pieces`. Replies pile up behind one that is late, so the lane's own limit is not enough.
    bytes: usize,
    in_line: bool,
}

impl<'a> Pipeline<'a> {
    pub fn new(call: &'a Call, direction: Direction, role: Role) -> Self {
        Self { call, direction, role, pieces: VecDeque::new(), bytes: 0, in_line: false }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub async fn step(&mut self, wants_turn: bool) -> Outcome<Step> {
        let wants_turn = wants_turn && self.bytes < MOST_IN_FLIGHT_BYTES;
        if !wants_turn {
            self.leave_line();
        }
        let call = self.call;
        let step = call.wait(|state| self.poll(state, wants_turn)).await?;
        match step {
            Step::Turn(_) => self.leave_line(),
            Step::Reply(_, size) => {
                self.bytes -= size;
                self.pieces.pop_front();
            }
            Step::Drained => {}
        }
        Ok(step)
    }

    pub fn send(&mut self, request: &Request, payload: &[u8], size: usize, load: Load) -> Outcome<()> {
        self.pieces.push_back((self.call.send(request, payload, load)?, size));
        self.bytes += size;
        Ok(())
    }

    fn poll(&mut self, state: &mut State, wants_turn: bool) -> Option<Outcome<Step>> {
        if let Some((oldest, size)) = self.pieces.front()
            && let Some(reply) = oldest.poll(self.call, state)
        {
            return Some(reply.map(|frame| Step::Reply(frame, *size)));
        }
        if !wants_turn {
            return self.is_empty().then_some(Ok(Step::Drained));
        }
        let is_stuck = self.pieces.front().is_some_and(|(oldest, _)| !state.session.scheduler.is_on_its_way(oldest.id));
        match self.call.poll_ready(state, self.role) {
            Some(Ok(_)) if !is_stuck => {}
            Some(Err(failure)) => return Some(Err(failure)),
            _ => {
                // Or the line would stand still behind it.
                self.step_out(state);
                return None;
            }
        }
        let lane = state.session.scheduler.lane(self.direction);
        if !std::mem::replace(&mut self.in_line, true) {
            lane.waiting.push_back(self.call.id);
        }
        if lane.waiting.front() != Some(&self.call.id) {
            return None;
        }
        if lane.has_room() {
            return Some(Ok(Step::Turn(lane.piece_bytes())));
        }
        let next_probe = state.probe(PROBE_INTERVAL_MS);
        state.wake_at(next_probe, self.call.id);
        None
    }

    fn leave_line(&mut self) {
        let call = self.call;
        self.step_out(&mut call.state());
    }

    fn step_out(&mut self, state: &mut State) {
        if std::mem::take(&mut self.in_line) {
            let waiting = &mut state.session.scheduler.lane(self.direction).waiting;
            if let Some(place) = waiting.iter().position(|id| *id == self.call.id) {
                waiting.remove(place);
            }
            state.runnable.extend(waiting.front());
        }
    }
}

impl Drop for Pipeline<'_> {
    fn drop(&mut self) {
        self.leave_line();
    }
}
