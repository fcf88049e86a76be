//! How large and how well deflated messages should be.
//!
//! A WebSocket shows its user only whole messages. On a slow link a large one looks like silence, so a message holds
//! about what the link moves in a second.

use crate::{MAX_DATA_BYTES, Millis};

const FIRST_SIZE_BYTES: usize = 16 * 1024;
const SMALLEST_SIZE_BYTES: usize = 2 * 1024;
/// Above this rate, careful deflating costs more time than it saves.
const FAST_BYTES_PER_SECOND: usize = 20_000_000;

/// An estimate of the link's rate, from the time that messages take to be acknowledged.
#[derive(Debug)]
pub struct Pace {
    bytes_per_second: usize,
    timed: Option<Timed>,
}

#[derive(Debug)]
struct Timed {
    end: u64,
    wire_bytes: usize,
    sent_at: Millis,
}

impl Pace {
    pub fn new() -> Self {
        Self { bytes_per_second: FIRST_SIZE_BYTES, timed: None }
    }

    /// A socket that was given up with a message on its way may have been only slow, so the next one starts small.
    pub fn restart(&mut self) {
        self.bytes_per_second = if self.timed.take().is_some() { SMALLEST_SIZE_BYTES } else { FIRST_SIZE_BYTES };
    }

    pub fn message_bytes(&self) -> usize {
        self.bytes_per_second.clamp(SMALLEST_SIZE_BYTES, MAX_DATA_BYTES)
    }

    pub fn is_fast(&self) -> bool {
        self.bytes_per_second > FAST_BYTES_PER_SECOND
    }

    pub fn deflate_level(&self) -> u8 {
        if self.is_fast() { 1 } else { 6 }
    }

    pub fn sent(&mut self, now: Millis, end: u64, wire_bytes: usize) {
        self.timed.get_or_insert(Timed { end, wire_bytes, sent_at: now });
    }

    pub fn acknowledged(&mut self, now: Millis, offset: u64) {
        let Some(timed) = self.timed.take_if(|timed| timed.end <= offset) else { return };
        let seconds = (now - timed.sent_at).max(1.0) / 1000.0;
        let rate = (timed.wire_bytes as f64 / seconds) as usize;
        // A small message that came quickly is no sign of a slow link.
        self.bytes_per_second = if seconds > 1.0 { rate } else { rate.max(self.bytes_per_second) };
    }
}
