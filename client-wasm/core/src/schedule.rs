//! How much bulk data may be on its way, so that the link is full and a small call still waits little.
//!
//! Each direction is a [`Lane`] with a budget in compressed bytes. A reply that took longer than an idle round trip
//! shows the queue that it stood in. The budget moves so that this queue stays at three quarters of a round trip.

use std::collections::VecDeque;

use pi_env_link::{Millis, Stream, Traffic};
use pi_env_protocol::RequestId;

use crate::CallId;

const FIRST_BUDGET: f64 = 128.0 * 1024.0;
const SMALLEST_BUDGET: f64 = 8.0 * 1024.0;
/// Before compression too, since this much may be held in memory.
pub const MOST_IN_FLIGHT_BYTES: usize = 8 * 1024 * 1024;
const LARGEST_PIECE_BYTES: usize = 512 * 1024;
const PIECES_PER_BUDGET: f64 = 4.0;
/// Less than this never waits for a turn.
pub const SMALL_BYTES: usize = 8 * 1024;

const QUEUE_ROUND_TRIPS: f64 = 0.75;
/// On a near link the programs on the way, and not the wire, need this much work in hand to stay busy.
const SHORTEST_QUEUE_MS: Millis = 16.0;
const FASTEST_GROWTH: f64 = 8.0;
/// Added to each new budget, so that a lane can win its share of the queue from the other.
const CLAIM_BYTES: f64 = 4096.0;
/// The wire keeps order, so a piece that a request this much younger has overtaken is stuck on the host.
const OVERTAKEN_MS: Millis = 500.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

/// What a request means to the scheduler.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    /// It may take any time on the host, so its delay says nothing.
    Untimed,
    /// The host answers it at once, so on an empty link its delay is the round trip.
    Timed,
    /// It lets a program's output flow, and its reply stands behind that.
    Grant,
    /// It may block, as on a FIFO, but then brings little.
    TimedIfLarge,
    /// It moves this many bytes.
    Piece(Direction, usize),
    /// It fetches about this many bytes, which the host takes time to gather.
    Page(usize),
}

/// The state of the path when a request left.
#[derive(Clone, Copy)]
pub struct Departure {
    at: Millis,
    load: Load,
    received_bytes: u64,
    upward_bytes: f64,
    /// Of its lane.
    budget: f64,
    /// How long before it the oldest piece in its lane had left.
    spread: Millis,
}

struct Charge {
    id: RequestId,
    at: Millis,
    direction: Direction,
    bytes: usize,
    wire_bytes: f64,
}

pub struct Lane {
    budget: f64,
    bytes: usize,
    wire_bytes: f64,
    /// Recent wire bytes per stream byte.
    ratio: f64,
    seen: Traffic,
    /// Transfers that want a turn, which each gets in order.
    pub waiting: VecDeque<CallId>,
}

impl Lane {
    fn new() -> Self {
        let (seen, waiting) = Default::default();
        Self { budget: FIRST_BUDGET, bytes: 0, wire_bytes: 0.0, ratio: 1.0, seen, waiting }
    }

    pub fn has_room(&self) -> bool {
        self.wire_bytes + self.budget / PIECES_PER_BUDGET / 2.0 < self.budget && self.bytes < MOST_IN_FLIGHT_BYTES
    }

    pub fn piece_bytes(&self) -> usize {
        (self.window_bytes() / PIECES_PER_BUDGET as usize).min(LARGEST_PIECE_BYTES)
    }

    /// For the start of a transfer, which may not compress at all and which nothing can follow for a round trip.
    pub fn first_piece_bytes(&self) -> usize {
        let is_alone = self.bytes == 0 && self.waiting.is_empty();
        ((if is_alone { self.budget } else { self.budget / PIECES_PER_BUDGET }) as usize).min(2 * LARGEST_PIECE_BYTES)
    }

    /// The budget before compression.
    pub fn window_bytes(&self) -> usize {
        ((self.budget / self.ratio) as usize).min(MOST_IN_FLIGHT_BYTES)
    }

    fn observe(&mut self, traffic: Traffic) {
        let stream = traffic.stream_bytes.saturating_sub(self.seen.stream_bytes) as f64;
        let wire = traffic.wire_bytes.saturating_sub(self.seen.wire_bytes) as f64;
        self.seen = traffic;
        if stream >= 2048.0 {
            self.ratio += ((wire / stream).clamp(0.1, 1.0) - self.ratio) * (stream / 32_768.0).min(1.0);
        }
    }

    /// `moved` bytes arrived while a request took `delay`, where it would have taken `idle` on an empty link and
    /// should take `full`.
    fn adapt(&mut self, departure: &Departure, moved: f64, delay: Millis, idle: Millis, full: Millis) {
        // Pieces that left together arrive as fast as the link allows, which shows its rate long before it is full.
        let spent = delay.min(delay + departure.spread - idle).max(full / FASTEST_GROWTH);
        let claim = CLAIM_BYTES.min(self.budget / 16.0);
        // What others moved is not this budget's doing.
        let fitting = moved.min(departure.budget * 1.25) * full / spent + claim;
        let budget = if delay > full {
            fitting.max(self.budget / 2.0).min(self.budget + claim)
        } else {
            fitting.max(self.budget)
        };
        self.budget = budget.max(SMALLEST_BUDGET).min(MOST_IN_FLIGHT_BYTES as f64);
    }
}

pub struct Scheduler {
    up: Lane,
    down: Lane,
    charges: VecDeque<Charge>,
    /// To the daemon and back, with nothing in the way.
    pub idle_round_trip: Option<Millis>,
    /// Requests from before the last pause have waited through it.
    resumed_at: Millis,
}

impl Default for Scheduler {
    fn default() -> Self {
        let resumed_at = Millis::NEG_INFINITY;
        Self { up: Lane::new(), down: Lane::new(), charges: VecDeque::new(), idle_round_trip: None, resumed_at }
    }
}

impl Scheduler {
    pub fn lane(&mut self, direction: Direction) -> &mut Lane {
        match direction {
            Direction::Up => &mut self.up,
            Direction::Down => &mut self.down,
        }
    }

    /// The transfers whose turn it is.
    pub fn due(&self) -> impl Iterator<Item = CallId> {
        [&self.up, &self.down]
            .into_iter()
            .filter(|lane| lane.has_room())
            .filter_map(|lane| lane.waiting.front().copied())
    }

    /// False for an unanswered piece once that is known to be stuck on the host.
    pub fn is_on_its_way(&self, id: RequestId) -> bool {
        self.charges.iter().any(|charge| charge.id == id)
    }

    pub fn observe(&mut self, stream: &Stream) {
        self.up.observe(stream.traffic_out());
        self.down.observe(stream.traffic_in());
    }

    /// The new socket may be on a far slower network.
    pub fn resumed(&mut self, now: Millis) {
        self.resumed_at = now;
        for lane in [&mut self.up, &mut self.down] {
            lane.budget = lane.budget.min(2.0 * FIRST_BUDGET);
        }
    }

    pub fn depart(&mut self, now: Millis, id: RequestId, load: Load) -> Departure {
        let charged = match load {
            Load::Piece(direction, bytes) => Some((direction, bytes)),
            Load::Page(bytes) => Some((Direction::Down, bytes)),
            _ => None,
        };
        if let Some((direction, bytes)) = charged {
            let lane = self.lane(direction);
            let wire_bytes = (bytes as f64 * lane.ratio).ceil();
            lane.bytes += bytes;
            lane.wire_bytes += wire_bytes;
            self.charges.push_back(Charge { id, at: now, direction, bytes, wire_bytes });
        }
        let direction = charged.map_or(Direction::Down, |(direction, _)| direction);
        let oldest = self.charges.iter().find(|charge| charge.direction == direction).map_or(now, |charge| charge.at);
        let spread = if load == Load::Grant { Millis::INFINITY } else { now - oldest };
        let (received_bytes, upward_bytes) = (self.down.seen.wire_bytes, self.up.wire_bytes);
        Departure { at: now, load, received_bytes, upward_bytes, budget: self.lane(direction).budget, spread }
    }

    pub fn arrive(&mut self, now: Millis, id: RequestId, departure: Departure, reply_bytes: usize) {
        while let Some(at) = self.charges.iter().position(|held| held.id == id || held.at < departure.at - OVERTAKEN_MS)
            && let Some(charge) = self.charges.remove(at)
        {
            let lane = self.lane(charge.direction);
            lane.bytes -= charge.bytes;
            lane.wire_bytes -= charge.wire_bytes;
        }
        let is_timed = match departure.load {
            Load::Untimed | Load::Page(_) => false,
            Load::TimedIfLarge => reply_bytes >= SMALL_BYTES,
            Load::Timed | Load::Grant | Load::Piece(..) => true,
        };
        if is_timed && departure.at >= self.resumed_at {
            self.learn(now - departure.at, departure);
        }
    }

    fn learn(&mut self, delay: Millis, departure: Departure) {
        let downward_bytes = (self.down.seen.wire_bytes - departure.received_bytes) as f64;
        let was_idle = downward_bytes + departure.upward_bytes <= SMALLEST_BUDGET * 1.25;
        let idle = match self.idle_round_trip {
            None => delay,
            Some(idle) if delay < idle => (idle + delay) / 2.0,
            // One slow call on the host must not pass for a longer route.
            Some(idle) if was_idle => idle + (delay - idle).min(idle + SHORTEST_QUEUE_MS) / 8.0,
            Some(idle) => idle,
        };
        self.idle_round_trip = Some(idle);
        // With both directions busy a request stands in two queues, and each needs some length to keep its wire full.
        let queues = if self.up.bytes > 0 && self.down.bytes > 0 { 1.5 } else { 1.0 };
        let full = idle + queues * SHORTEST_QUEUE_MS.max(idle * QUEUE_ROUND_TRIPS);
        match departure.load {
            Load::Piece(Direction::Up, _) => self.up.adapt(&departure, departure.upward_bytes, delay, idle, full),
            Load::Timed => {}
            _ => self.down.adapt(&departure, downward_bytes, delay, idle, full),
        }
    }
}
