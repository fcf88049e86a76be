//! How much of one connection's data may be in flight between the relay and the host, in one direction.
//!
//! Previews share their ssh login with sessions. Too small a window wastes the link, and too large a one fills the
//! link's queue, where every file call and keystroke then waits. So the window follows what the link delivers in a
//! little under two round trips. Each request to the daemon is a measurement, since its reply waits in the same queue.

use std::time::{Duration, Instant};

/// Most responses fit, and so take a single round trip.
const INITIAL_BYTES: u64 = 256 * 1024;
pub const SMALLEST_BYTES: u64 = 32 * 1024;
const LARGEST_BYTES: u64 = 4 * 1024 * 1024;
const ROUND_TRIPS_IN_FLIGHT: f64 = 1.75;
/// Delays of this size come from scheduling and from wireless links, and are no sign of a queue.
const JITTER: Duration = Duration::from_millis(20);

/// The current limit on bytes in flight, and the count from which the rate is measured.
pub struct Window {
    bytes: u64,
    /// All that has crossed the link so far.
    delivered_bytes: u64,
}

/// The start of a measurement.
#[derive(Clone, Copy)]
pub struct Probe {
    sent_at: Instant,
    delivered_bytes: u64,
}

impl Default for Window {
    fn default() -> Self {
        Self { bytes: INITIAL_BYTES, delivered_bytes: 0 }
    }
}

impl Window {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn delivered_bytes(&self) -> u64 {
        self.delivered_bytes
    }

    pub fn handle_delivered(&mut self, bytes: usize) {
        self.delivered_bytes += bytes as u64;
    }

    pub fn probe(&self, now: Instant) -> Probe {
        Probe { sent_at: now, delivered_bytes: self.delivered_bytes }
    }

    /// The reply to the request of `probe` has come. `shortest_round_trip` is the link's, and is lowered if need be.
    pub fn handle_reply(&mut self, now: Instant, probe: Probe, shortest_round_trip: &mut Duration) {
        let round_trip = (now - probe.sent_at).max(Duration::from_micros(1));
        *shortest_round_trip = round_trip.min(*shortest_round_trip);
        let time_in_flight = shortest_round_trip.mul_f64(ROUND_TRIPS_IN_FLIGHT) + JITTER;
        let bytes_per_second = (self.delivered_bytes - probe.delivered_bytes) as f64 / round_trip.as_secs_f64();
        let wanted = (bytes_per_second * time_in_flight.as_secs_f64()) as u64;
        // Without a queue, a low rate only means that the app or the browser was slow.
        let wanted = if round_trip > time_in_flight { wanted } else { wanted.max(self.bytes) };
        self.bytes = wanted.clamp(self.bytes / 2, self.bytes * 2).clamp(SMALLEST_BYTES, LARGEST_BYTES);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROUND_TRIP: Duration = Duration::from_millis(50);

    /// Keeps the window full on a link of this rate, and gives the window and the round trip that it settles at.
    fn settle(bytes_per_second: f64) -> (u64, Duration) {
        let (mut window, mut shortest) = (Window::default(), ROUND_TRIP);
        let (mut now, mut round_trip) = (Instant::now(), ROUND_TRIP);
        for _ in 0..12 {
            let probe = window.probe(now);
            round_trip = Duration::from_secs_f64(window.bytes() as f64 / bytes_per_second).max(ROUND_TRIP);
            now += round_trip;
            window.handle_delivered(window.bytes() as usize);
            window.handle_reply(now, probe, &mut shortest);
        }
        (window.bytes(), round_trip)
    }

    #[test]
    fn the_window_fills_the_link_and_leaves_a_short_queue() {
        for bytes_per_second in [500e3, 2.5e6, 30e6] {
            let (bytes, round_trip) = settle(bytes_per_second);
            assert!(bytes as f64 >= bytes_per_second * ROUND_TRIP.as_secs_f64(), "at {bytes_per_second}: {bytes}");
            assert!(round_trip <= ROUND_TRIP.mul_f64(2.2), "at {bytes_per_second}: {round_trip:?}");
        }
    }

    #[test]
    fn the_window_stays_within_its_limits() {
        assert_eq!(settle(1e3).0, SMALLEST_BYTES);
        assert_eq!(settle(1e10).0, LARGEST_BYTES);
    }
}
