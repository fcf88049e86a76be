//! The output window: text held between deliveries, of which only the tail that the caller keeps has to survive.

use std::collections::VecDeque;
use std::time::Duration;

use pi_env_protocol::event::{OutputStream, Skipped};
use pi_env_protocol::request::Window;

/// Text is skipped once it is this many times the window.
const SLACK: u64 = 4;
/// Held text is looked at again only after it has grown to this, which keeps a flood cheap.
const TRIM_BYTES: usize = 256 * 1024;
/// With more than this left after skipping, the text goes out unpaced. Twice this still fits a frame.
const FULL_BYTES: usize = 4 * 1024 * 1024;

/// One output event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// The stream of the text, or after a skip that of its end.
    pub stream: OutputStream,
    /// What was left out before the text.
    pub skipped: Option<Skipped>,
    /// Never empty.
    pub text: String,
}

/// Holds decoded output, in memory that does not grow with its amount.
#[derive(Debug)]
pub struct OutputWindow {
    limits: Window,
    text: String,
    /// The streams of `text`, as runs with their lengths.
    runs: VecDeque<(OutputStream, usize)>,
    skipped: Option<Skipped>,
    trim_at: usize,
    is_full: bool,
    is_too_wide: bool,
}

impl OutputWindow {
    /// An empty window.
    pub fn new(limits: Window) -> Self {
        Self {
            limits,
            text: String::new(),
            runs: VecDeque::new(),
            skipped: None,
            trim_at: TRIM_BYTES,
            is_full: false,
            is_too_wide: false,
        }
    }

    /// Adds text. Call [`Self::take`] when that makes the window full.
    pub fn push(&mut self, stream: OutputStream, text: &str) {
        self.text.push_str(text);
        match self.runs.back_mut() {
            _ if text.is_empty() => {}
            Some((last, length)) if *last == stream => *length += text.len(),
            _ => self.runs.push_back((stream, text.len())),
        }
        if self.text.len() >= self.trim_at {
            self.trim(self.text.len() > FULL_BYTES);
            self.trim_at = (2 * self.text.len()).clamp(TRIM_BYTES, 2 * FULL_BYTES);
            self.is_full = self.text.len() > FULL_BYTES;
            self.is_too_wide |= self.is_full;
        }
    }

    /// Whether there is nothing to deliver.
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Whether so much text is held, none of which may be skipped, that it must be delivered now.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// Whether it was ever full, so that skipping alone does not bound the output.
    pub fn is_too_wide(&self) -> bool {
        self.is_too_wide
    }

    /// All that is held: one event after a skip, else one for each run of a stream.
    pub fn take(&mut self) -> Vec<Delivery> {
        self.trim(false);
        self.trim_at = TRIM_BYTES;
        self.is_full = false;
        let text = std::mem::take(&mut self.text);
        let runs = std::mem::take(&mut self.runs);
        if let (Some(skipped), Some(&(stream, _))) = (self.skipped.take(), runs.back()) {
            return vec![Delivery { stream, skipped: Some(skipped), text }];
        }
        let mut rest = text.as_str();
        let deliver = |(stream, length)| {
            let run;
            (run, rest) = rest.split_at(length);
            Delivery { stream, skipped: None, text: run.into() }
        };
        runs.into_iter().map(deliver).collect()
    }

    /// How long the caller will be busy with a delivery of `bytes`.
    pub fn pause_after(&self, bytes: usize) -> Duration {
        let Window { max_bytes, min_interval_ms, bytes_per_second, .. } = self.limits;
        let reading = Duration::from_secs_f64(max_bytes.min(bytes as u64) as f64 / bytes_per_second.max(1) as f64);
        reading.max(Duration::from_millis(min_interval_ms))
    }

    /// Skips the longest prefix that leaves more than the window, if that is urgent or worth merging the streams.
    fn trim(&mut self, urgent: bool) {
        let Window { max_bytes, max_lines, .. } = self.limits;
        let bytes = self.text.as_bytes();
        let newlines = count_newlines(bytes);
        let far_above = |amount: u64, limit: u64| amount > limit.saturating_add(1).saturating_mul(SLACK);
        if !(urgent
            || self.skipped.is_some()
            || far_above(bytes.len() as u64, max_bytes)
            || far_above(newlines, max_lines))
        {
            return;
        }
        let by_bytes = (bytes.len() as u64).saturating_sub(max_bytes.saturating_add(1)) as usize;
        let by_bytes = (0..=by_bytes).rev().find(|at| self.text.is_char_boundary(*at)).unwrap_or(0);
        let by_lines =
            (newlines > max_lines).then(|| memchr::memrchr_iter(b'\n', &bytes[by_bytes..]).nth(max_lines as usize));
        let cut = by_bytes + by_lines.flatten().unwrap_or(0);
        if cut == 0 {
            return;
        }
        let skipped = self.skipped.get_or_insert_default();
        skipped.bytes += cut as u64;
        skipped.newlines += newlines - count_newlines(&bytes[cut..]);
        skipped.ends_with_newline = bytes[cut - 1] == b'\n';
        self.text.drain(..cut);
        // A delivery after a skip names only the stream of its end, so the other runs are not needed.
        self.runs.drain(..self.runs.len() - 1);
    }
}

pub fn count_newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
