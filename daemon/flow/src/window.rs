//! How much may be in flight in one direction, so that the link stays full and a small call still waits little.
//!
//! The sender puts a mark behind each piece, and the receiver answers with a receipt that tells when the mark arrived.
//! From these the [`Window`] learns the rate of the path and the length of its own queue, and sets
//!
//! ```text
//! limit = rate × (idle round trip + queue in the other direction + target queue)
//! ```
//!
//! `docs/architecture.md` has the equations, and says why they converge.

use std::collections::VecDeque;

use pi_env_protocol::Frame;

use crate::size::deflate_ratio;
use crate::{Codec, Millis, Size};

/// What may be sent before anything is known of the path. It takes 1.5 s at 64 kbit/s, and holds most source files.
pub const FIRST_WINDOW: Size = Size { deflated: 12.0 * 1024.0, plain: 128.0 * 1024.0 };
/// The largest window. Each end and the relay may have to hold this much.
pub const MAX_WINDOW_BYTES: usize = 8 * 1024 * 1024;
/// Data up to this size, such as a keystroke or its echo, may overdraw the window a little and so need not wait.
pub const SMALL_BYTES: usize = 512;

const MIN_PIECE_BYTES: f64 = 1024.0;
const MAX_PIECE_BYTES: f64 = 512.0 * 1024.0;
const MIN_WINDOW_BYTES: f64 = 2.0 * MIN_PIECE_BYTES;
const PIECES_PER_WINDOW: f64 = 6.0;
/// A piece may deflate far worse than its sample. Pieces are cut as if nothing deflated below this share.
const MIN_PIECE_RATIO: f64 = 1.0 / 16.0;
/// Data of more than this share of a piece gets a mark. It is just under the half piece that [`Window::has_room`] asks
/// room for, so a window without room always has a mark in flight, and the sender needs no timer.
const MARK_AFTER_PIECES: f64 = 0.49;
/// The share of the limit by which small data may overdraw it.
const OVERDRAFT: f64 = 1.0 / 16.0;
/// Text deflates to about a third, so a sample of this many deflated pieces is about one plain piece.
const SAMPLE_PIECES: f64 = 3.0;
const MAX_SAMPLE_BYTES: usize = 8 * 1024;
/// The other direction counts as busy for this many target queues after each of its marks.
const PEER_BUSY_QUEUES: f64 = 3.0;

/// The queue that keeps the link full, in idle round trips.
const TARGET_QUEUE_ROUND_TRIPS: f64 = 0.6;
/// At low latency, ssh and the relay need about this much queued to stay busy.
const MIN_TARGET_QUEUE_MS: Millis = 12.0;
/// The most that the window grows by in one round trip.
const MAX_GROWTH: f64 = 8.0;
/// Browsers and workers round their clocks to about this.
const CLOCK_STEP_MS: Millis = 1.0;
/// How far a mark on an idle path moves the idle delay towards a longer one. One late mark may be only noise.
const IDLE_DELAY_GAIN: f64 = 1.0 / 8.0;
/// How fast the two ends' clocks may drift apart, in ms per ms. Quartz clocks stay within half of this.
const MAX_CLOCK_DRIFT: f64 = 2e-4;
/// A path that stays busy is left to run empty this often, so that drift cannot pass for a queue or hide one.
const MIN_REMEASURE_MS: Millis = 30_000.0;
const MIN_REMEASURE_ROUND_TRIPS: f64 = 200.0;
/// A window this large means a fast link, on which a careful estimate of deflating would cost too much time.
const FAST_WINDOW_BYTES: f64 = 1024.0 * 1024.0;

/// A mark whose receipt has not come yet.
#[derive(Debug)]
struct Mark {
    id: u32,
    sent_at: Millis,
    /// The data between the mark before and this one, and when that data began to leave.
    size: Size,
    began_at: Millis,
    /// What was in flight when it left, and the deflated limit then.
    in_flight: Size,
    limit: f64,
    /// It left on an empty path, ahead of any data.
    is_leading: bool,
    /// False if its delay includes work on the host or a reconnect, and so says nothing of the path.
    is_timed: bool,
}

/// The delays of the path when nothing is queued on it.
#[derive(Clone, Copy, Debug)]
struct IdleDelays {
    round_trip: Millis,
    /// In this direction, plus the unknown offset between the two clocks, which cancels wherever this is used.
    one_way: Millis,
    /// When a mark last left on an empty path.
    measured_at: Millis,
}

/// What the latest receipt tells of the slowest hop.
#[derive(Clone, Copy, Debug)]
struct Forecast {
    /// Per millisecond.
    rate: Size,
    /// When the hop had carried all that the receipt covers, on the sender's clock.
    free_at: Millis,
    target_queue: Millis,
}

/// A piece that has arrived, and how long the link was busy with it.
#[derive(Debug)]
struct Arrival {
    at: Millis,
    size: Size,
    duration: Millis,
}

/// The flow control of one direction, kept by its sender.
///
/// For each piece: wait for [`Window::has_room`], cut it with [`Window::piece_bytes`], send a mark if
/// [`Window::wants_leading_mark`], send the piece and [`Window::add`] it, and send a mark if [`Window::wants_mark`].
#[derive(Debug)]
pub struct Window {
    limit: Size,
    marks: VecDeque<Mark>,
    /// The sum of the sizes in `marks`.
    marked: Size,
    unmarked: Size,
    unmarked_since: Millis,
    last_sent_at: Millis,
    idle: Option<IdleDelays>,
    /// The idle one-way delay of the other direction, from the peer's latest mark, or NaN.
    peer_one_way: Millis,
    peer_is_busy_until: Millis,
    forecast: Option<Forecast>,
    arrivals: VecDeque<Arrival>,
    last_arrival: Millis,
    /// The deflated limit when the queue was last within its target.
    last_uncongested_limit: f64,
    /// Nothing more is sent until the path is empty, so that its idle delays can be measured again.
    is_draining: bool,
    /// The idle delays seem to be those of another route, so the next measurement replaces them.
    has_new_route: bool,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            limit: FIRST_WINDOW,
            marks: VecDeque::new(),
            marked: Size::default(),
            unmarked: Size::default(),
            unmarked_since: 0.0,
            last_sent_at: Millis::NEG_INFINITY,
            idle: None,
            peer_one_way: Millis::NAN,
            peer_is_busy_until: Millis::NEG_INFINITY,
            forecast: None,
            arrivals: VecDeque::new(),
            last_arrival: Millis::NEG_INFINITY,
            last_uncongested_limit: 0.0,
            is_draining: false,
            has_new_route: false,
        }
    }
}

impl Window {
    /// How much may be in flight.
    pub fn limit(&self) -> Size {
        self.limit
    }

    /// How much is not yet known to have arrived.
    pub fn in_flight(&self) -> Size {
        self.marked + self.unmarked
    }

    /// Whether a piece may be sent now. If not, a receipt is on its way.
    pub fn has_room(&self, now: Millis) -> bool {
        let half_piece = self.piece() * 0.5;
        let fits = (self.in_flight() + half_piece).fits(self.limit);
        self.marks.is_empty() || (fits && !self.is_draining && !self.would_burst(now, half_piece))
    }

    /// Whether `bytes` are so few that they may be sent out of turn.
    pub fn may_overdraw(&self, bytes: usize) -> bool {
        let fits = self.in_flight().fits(self.limit * (1.0 + OVERDRAFT) + Size::new(SMALL_BYTES, 1.0));
        // Further marks would keep the path from running empty, and all larger pieces wait for that.
        let delays_drain = self.is_draining && self.is_worth_a_mark(self.unmarked + Size::new(bytes, 1.0));
        bytes <= SMALL_BYTES && fits && !delays_drain
    }

    /// How much of the start of some data [`Window::ratio_of`] looks at. Small pieces deflate worse than large ones.
    pub fn sample_bytes(&self) -> usize {
        ((SAMPLE_PIECES * self.piece().deflated) as usize).min(MAX_SAMPLE_BYTES)
    }

    /// Estimates the share of its size to which `data` deflates.
    pub fn ratio_of(&self, data: &[u8], codec: &impl Codec) -> f64 {
        let level = if self.limit.deflated > FAST_WINDOW_BYTES { 1 } else { 6 };
        deflate_ratio(&data[..data.len().min(self.sample_bytes())], level, codec)
    }

    /// The plain size of the next piece, for data that deflates by `ratio`.
    pub fn piece_bytes(&self, ratio: f64) -> usize {
        let room = self.limit - self.marked;
        plain_bytes(self.piece().min(room), ratio)
    }

    /// The plain size of a whole window of such data, for a sender that has to wait a round trip after it.
    pub fn window_bytes(&self, ratio: f64) -> usize {
        plain_bytes(self.limit, ratio)
    }

    /// Whether a mark should go ahead of a piece of this size. On an empty path that measures the idle delays.
    pub fn wants_leading_mark(&self, now: Millis, size: Size) -> bool {
        let is_worth_it = self.idle.is_none() || self.is_draining || self.is_worth_a_mark(size);
        self.marks.is_empty() && is_worth_it && (self.is_draining || self.is_quiet(now))
    }

    /// Records a mark that [`Window::wants_leading_mark`] has asked for.
    pub fn add_leading_mark(&mut self, now: Millis, id: u32) {
        self.unmarked = Size::default();
        self.push_mark(now, id, true, true);
        (self.is_draining, self.peer_one_way) = (false, Millis::NAN);
        if std::mem::take(&mut self.has_new_route) {
            (self.idle, self.last_uncongested_limit) = (None, self.limit.deflated);
        }
    }

    /// Counts data that is sent.
    pub fn add(&mut self, now: Millis, size: Size) {
        if self.marks.is_empty() && self.is_quiet(now) {
            // It was less than half a piece, and has had a round trip to arrive.
            self.unmarked = Size::default();
        }
        // A few bytes that left earlier must not make a large piece look slow.
        if self.unmarked.plain <= size.plain / 8.0 {
            self.unmarked_since = now;
        }
        (self.unmarked, self.last_sent_at) = (self.unmarked + size, now);
    }

    /// Whether enough was sent since the last mark for another.
    pub fn wants_mark(&self) -> bool {
        self.is_worth_a_mark(self.unmarked)
    }

    /// Records a mark. If it is not `is_timed`, its receipt frees room but teaches nothing.
    pub fn add_mark(&mut self, now: Millis, id: u32, is_timed: bool) {
        self.push_mark(now, id, false, is_timed);
    }

    /// The frame for a mark. It tells the peer this window's size and idle delay.
    pub fn mark_frame(&self, id: u32) -> Frame {
        let is_current = !self.is_draining && self.marks.iter().all(|mark| !mark.is_leading);
        Frame::mark(id, self.limit.plain, self.idle.filter(|_| is_current).map_or(Millis::NAN, |idle| idle.one_way))
    }

    /// Takes a mark of the other direction. While that is busy no round trip is idle, but the sum of the two one-way
    /// delays still is, and the offset between the clocks cancels in it.
    pub fn handle_peer_mark(&mut self, now: Millis, mark: &Frame) {
        self.peer_one_way = mark.marked_idle_delay();
        self.peer_is_busy_until = now + self.forecast.map_or(0.0, |forecast| PEER_BUSY_QUEUES * forecast.target_queue);
    }

    /// Whether the receipt for this mark, or for a later one, has yet to come.
    pub fn awaits(&self, id: u32) -> bool {
        self.marks.iter().any(|mark| mark.id == id)
    }

    /// Takes the receipt for a mark, which stands for all earlier ones too. `arrived_at` is on the receiver's clock.
    pub fn handle_receipt(&mut self, now: Millis, id: u32, arrived_at: Millis) {
        let Some(place) = self.marks.iter().position(|mark| mark.id == id) else { return };
        let mark = self.marks.drain(..=place).next_back();
        self.marked = self.marks.iter().fold(Size::default(), |sum, mark| sum + mark.size);
        if let Some(mark) = mark.filter(|mark| mark.is_timed && arrived_at.is_finite())
            && (mark.is_leading || self.idle.is_some())
        {
            self.learn(&mark, now - mark.sent_at, arrived_at);
        }
    }

    /// Forgets all that was learnt, since a new socket may be on another network. The data that marks cover still counts
    /// as in flight, and a window that was smaller than the first stays so.
    pub fn restart(&mut self) {
        self.marks.iter_mut().for_each(|mark| mark.is_timed = false);
        let limit = self.limit.min(FIRST_WINDOW);
        *self = Self {
            limit,
            is_draining: true,
            marks: std::mem::take(&mut self.marks),
            marked: self.marked,
            ..Self::default()
        };
    }

    /// Receipts that wait behind the other direction's data arrive in bunches. If each bunch released a burst, the two
    /// directions would take turns. So while the other one is busy, this one also keeps its predicted queue on target.
    fn would_burst(&self, now: Millis, more: Size) -> bool {
        let Some(Forecast { rate, free_at, target_queue }) = self.forecast.filter(|_| now < self.peer_is_busy_until)
        else {
            return false;
        };
        // When a hop will have carried all that is in flight and `more`. Each hop counts bytes in its own unit.
        let finish_time = |bytes_of: fn(Size) -> f64| {
            let carry = |free_at: Millis, sent_at: Millis, size| free_at.max(sent_at) + bytes_of(size) / bytes_of(rate);
            let after_marked = self.marks.iter().fold(free_at, |time, mark| carry(time, mark.began_at, mark.size));
            let after_unmarked = carry(after_marked, self.unmarked_since, self.unmarked);
            carry(after_unmarked, now, more)
        };
        finish_time(|size| size.deflated).max(finish_time(|size| size.plain)) > now + target_queue
    }

    fn piece(&self) -> Size {
        clamp(self.limit * (1.0 / PIECES_PER_WINDOW), MIN_PIECE_BYTES, MAX_PIECE_BYTES)
    }

    fn is_worth_a_mark(&self, size: Size) -> bool {
        !size.fits(self.piece() * MARK_AFTER_PIECES)
    }

    fn is_quiet(&self, now: Millis) -> bool {
        self.idle.is_none_or(|idle| now - self.last_sent_at >= idle.round_trip)
    }

    fn push_mark(&mut self, now: Millis, id: u32, is_leading: bool, is_timed: bool) {
        let size = std::mem::take(&mut self.unmarked);
        self.marked = self.marked + size;
        let began_at = if size.plain > 0.0 { self.unmarked_since } else { now };
        let (in_flight, limit) = (self.marked, self.limit.deflated);
        self.marks.push_back(Mark { id, sent_at: now, size, began_at, in_flight, limit, is_leading, is_timed });
    }

    /// Updates the estimates of the path from one receipt, and then the limit.
    fn learn(&mut self, mark: &Mark, round_trip: Millis, arrived_at: Millis) {
        let one_way = arrived_at - mark.sent_at;
        // A delay below the idle one means that the idle one was too high, and a rate that is based on it would be wrong.
        let is_rate_sample = !mark.is_leading && self.idle.is_some_and(|idle| one_way + CLOCK_STEP_MS >= idle.one_way);
        let idle = self.update_idle_delays(mark, round_trip, one_way);
        let previous_arrival = self.last_arrival;
        self.last_arrival = arrived_at;
        if !is_rate_sample {
            return;
        }

        let target_queue = MIN_TARGET_QUEUE_MS.max(TARGET_QUEUE_ROUND_TRIPS * idle.round_trip);
        let own_queue = one_way - idle.one_way;
        // Receipts wait behind the data of the other direction, and the window has to cover that wait too.
        let peer_was_busy = mark.sent_at + round_trip < self.peer_is_busy_until;
        let min_other_queue = if peer_was_busy { target_queue } else { 0.0 };
        let other_queue = (round_trip - idle.round_trip - own_queue).max(min_other_queue).min(2.0 * target_queue);
        let window_ms = idle.round_trip + other_queue + target_queue;

        let began_to_arrive = previous_arrival.max(mark.began_at + idle.one_way);
        let arrival = Arrival { at: arrived_at, size: mark.size, duration: arrived_at - began_to_arrive };
        let rate = self.measure_rate(arrival, window_ms);
        self.forecast = Some(Forecast { rate, free_at: arrived_at - idle.one_way, target_queue });
        self.adjust_limit(mark, rate * window_ms, own_queue, target_queue);

        let remeasure_after = MIN_REMEASURE_MS.max(MIN_REMEASURE_ROUND_TRIPS * idle.round_trip);
        let is_stale = mark.sent_at - idle.measured_at > remeasure_after;
        self.is_draining |= self.has_new_route || is_stale;
    }

    /// The control rule. `ideal` is the limit at which the queue would be on its target.
    fn adjust_limit(&mut self, mark: &Mark, ideal: Size, own_queue: Millis, target_queue: Millis) {
        let limit = if own_queue <= target_queue {
            self.last_uncongested_limit = self.limit.deflated;
            // The limit grows towards the ideal one, and never shrinks.
            ideal.min(mark.in_flight * MAX_GROWTH).max(self.limit)
        } else {
            // A queue that outlasts a halving of the window is not ours, but a longer route or other traffic.
            self.has_new_route |= mark.limit <= MIN_WINDOW_BYTES.max(self.last_uncongested_limit / 2.0);
            // The limit shrinks towards the ideal one, by no more than the queue is too long.
            ideal.min(self.limit).max(self.limit * (target_queue / own_queue))
        };
        self.limit = clamp(limit, MIN_WINDOW_BYTES, MAX_WINDOW_BYTES as f64);
    }

    fn update_idle_delays(&mut self, mark: &Mark, round_trip: Millis, one_way: Millis) -> IdleDelays {
        let idle = self.idle.get_or_insert(IdleDelays { round_trip, one_way, measured_at: mark.sent_at });
        if mark.is_leading {
            let longer = (one_way - idle.one_way).max(0.0) * IDLE_DELAY_GAIN;
            idle.round_trip += longer;
            idle.one_way += longer + (mark.sent_at - idle.measured_at) * MAX_CLOCK_DRIFT;
            idle.measured_at = mark.sent_at;
        }
        idle.one_way = idle.one_way.min(one_way);
        // The first receipt may have waited behind a burst of requests. Every later round trip includes our own queue,
        // so only leaving that out can correct the first.
        idle.round_trip = idle.round_trip.min(round_trip - (one_way - idle.one_way));
        // `min` ignores a NaN.
        IdleDelays { round_trip: idle.round_trip.min(idle.one_way + self.peer_one_way).max(0.0), ..*idle }
    }

    /// The size per millisecond that the link has carried in the last `span`. Time in which it had nothing to carry is
    /// left out, so a burst shows its rate long before the window fills it.
    fn measure_rate(&mut self, latest: Arrival, span: Millis) -> Size {
        while self.arrivals.front().is_some_and(|oldest| latest.at - oldest.at >= span) {
            self.arrivals.pop_front();
        }
        self.arrivals.push_back(latest);
        let carried = self.arrivals.iter().fold(Size::default(), |sum, arrival| sum + arrival.size);
        let busy_time: Millis = self.arrivals.iter().map(|arrival| arrival.duration).sum();
        carried * (1.0 / busy_time.max(CLOCK_STEP_MS))
    }
}

/// Unlike `f64::clamp` it cannot panic, whose message would bring the printing of floats into the wasm module.
fn clamp(size: Size, least: f64, most: f64) -> Size {
    Size { deflated: size.deflated.max(least).min(most), plain: size.plain.max(least).min(most) }
}

/// How many plain bytes of data with this ratio fit into `room`.
fn plain_bytes(room: Size, ratio: f64) -> usize {
    (room.deflated / ratio.max(MIN_PIECE_RATIO)).min(room.plain).max(MIN_PIECE_BYTES / 2.0) as usize
}
