//! A path with a delay and a rate, on which sockets can be cut or stalled.

use std::collections::VecDeque;

use fastrand::Rng;
use pi_env_client::Millis;

pub enum Packet {
    Connect,
    Message(Vec<u8>),
    Reset,
}

/// One direction of one socket. It keeps order, as TCP does.
#[derive(Default)]
pub struct Wire {
    packets: VecDeque<(Millis, Packet)>,
    /// Nothing comes out before this.
    pub stalled_until: Millis,
    is_reset: bool,
}

impl Wire {
    pub fn next_arrival(&self) -> Option<Millis> {
        self.packets.front().map(|(at, _)| at.max(self.stalled_until)).filter(|at| at.is_finite())
    }

    pub fn take(&mut self, now: Millis) -> Option<Packet> {
        self.next_arrival().filter(|at| *at <= now).and_then(|_| self.packets.pop_front()).map(|(_, packet)| packet)
    }

    /// Loses all but the first `kept` packets, so a message that is part of the way through never arrives.
    pub fn reset_after(&mut self, kept: usize, now: Millis) {
        self.is_reset = true;
        self.packets.truncate(kept);
        self.packets.push_back((now, Packet::Reset));
    }
}

/// One direction of the path, which all sockets share.
pub struct Path {
    pub delay: Millis,
    pub bytes_per_ms: f64,
    /// Each packet is delayed by up to this much more, and those behind it wait for it.
    pub jitter: Millis,
    free_at: Millis,
    rng: Rng,
}

impl Path {
    pub fn new(round_trip: Millis, megabits: f64) -> Self {
        Self {
            delay: round_trip / 2.0,
            bytes_per_ms: megabits * 125.0,
            jitter: 0.0,
            free_at: 0.0,
            rng: Rng::with_seed(1),
        }
    }

    pub fn carry(&mut self, now: Millis, wire: &mut Wire, packet: Packet) {
        if wire.is_reset {
            return;
        }
        let bytes = if let Packet::Message(message) = &packet { message.len() } else { 0 };
        self.free_at = self.free_at.max(now) + bytes as f64 / self.bytes_per_ms;
        wire.packets.push_back((self.free_at + self.delay + self.rng.f64().powi(3) * self.jitter, packet));
    }
}
