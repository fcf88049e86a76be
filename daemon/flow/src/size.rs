//! The size of data on the two hops of the path: the WebSocket deflates it, and ssh carries it as it is.

use std::ops::{Add, Mul, Sub};

use crate::codec::Codec;

/// Less than this is not deflated.
const MIN_SAMPLE_BYTES: usize = 512;
/// Data counts as random if two of its bytes are equal less than once in this many times. For random bytes that is once
/// in 256, and for base64 once in 64.
const RANDOM_PAIR_ODDS: u32 = 170;

/// An amount of data, in the unit of each hop. Either hop may be the slower one, so a window limits both.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    /// An estimate of the bytes after deflating.
    pub deflated: f64,
    /// The bytes before deflating.
    pub plain: f64,
}

impl Size {
    /// The size of `bytes` of data that deflates to the share `ratio` of that.
    pub fn new(bytes: usize, ratio: f64) -> Self {
        Self { deflated: bytes as f64 * ratio, plain: bytes as f64 }
    }

    /// The smaller of the two in each unit.
    pub(crate) fn min(self, other: Self) -> Self {
        self.in_each_unit(other, f64::min)
    }

    /// The larger of the two in each unit.
    pub(crate) fn max(self, other: Self) -> Self {
        self.in_each_unit(other, f64::max)
    }

    fn in_each_unit(self, other: Self, combine: fn(f64, f64) -> f64) -> Self {
        Self { deflated: combine(self.deflated, other.deflated), plain: combine(self.plain, other.plain) }
    }

    /// Whether this is no larger than `limit` in both units.
    pub(crate) fn fits(self, limit: Self) -> bool {
        self.deflated <= limit.deflated && self.plain <= limit.plain
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.in_each_unit(other, f64::add)
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.in_each_unit(other, f64::sub)
    }
}

impl Mul<f64> for Size {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self { deflated: self.deflated * factor, plain: self.plain * factor }
    }
}

/// The share of its size to which `sample` deflates at this level of effort.
pub(crate) fn deflate_ratio(sample: &[u8], level: u8, codec: &impl Codec) -> f64 {
    if sample.len() < MIN_SAMPLE_BYTES || looks_random(sample) {
        return 1.0;
    }
    (codec.deflate(sample, level).len() as f64 / sample.len() as f64).min(1.0)
}

/// Spots compressed and encrypted data, on which deflate is at its slowest, from a sample's byte frequencies.
pub fn looks_random(data: &[u8]) -> bool {
    let mut counts = [0u32; 256];
    let (mut samples, mut equal_pairs) = (0, 0);
    for byte in data.iter().step_by((data.len() / 1024) | 1) {
        equal_pairs += counts[usize::from(*byte)];
        counts[usize::from(*byte)] += 1;
        samples += 1;
    }
    let all_pairs = samples * samples / 2;
    equal_pairs * RANDOM_PAIR_ODDS < all_pairs
}
