//! Reads one file through a buffer of fixed size, and finds its matching lines.
//!
//! ripgrep's own searcher holds a whole line in memory, however long it is. Here a line that is longer than the buffer
//! is searched in pieces that overlap.

use std::io::{self, Read};

use memchr::{memchr, memchr_iter, memrchr};
use pi_env_protocol::tools::search::Match;

use super::pattern::{Pattern, char_start, utf16_length};

const BUFFER_BYTES: usize = 256 * 1024;
/// In a line that is longer than the buffer, a match is sure to be found only if it is shorter than this.
const OVERLAP_BYTES: usize = 32 * 1024;
/// What is kept before a piece of a long line, so that `^` and `\b` do not take the piece's start for the line's.
const CONTEXT_BYTES: usize = 512;
/// As for git, a file is binary if it has a NUL among this many bytes at its start.
const BINARY_CHECK_BYTES: usize = 8000;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Takes a matching line, and gives false to end the scan.
type Report<'a> = &'a mut dyn FnMut(Match) -> bool;

/// Scans any number of files, one after the other.
pub struct Scanner {
    pattern: Pattern,
    buffer: Box<[u8]>,
    /// How much of `buffer` holds bytes of the file.
    filled: usize,
    is_at_end: bool,
    /// The number of the line at the start of `buffer`.
    line: u64,
}

impl Scanner {
    pub fn new(pattern: Pattern) -> Self {
        Self { pattern, buffer: vec![0; BUFFER_BYTES].into(), filled: 0, is_at_end: false, line: 1 }
    }

    /// Reports the matching lines in order, without their path. A binary file has none.
    pub fn scan(&mut self, mut file: impl Read, report: Report) -> io::Result<()> {
        (self.filled, self.is_at_end, self.line) = (0, false, 1);
        self.advance(0, &mut file)?;
        if memchr(0, &self.buffer[..self.filled.min(BINARY_CHECK_BYTES)]).is_some() {
            return Ok(());
        }
        if self.buffer[..self.filled].starts_with(BOM) {
            self.advance(BOM.len(), &mut file)?;
        }
        while self.filled > 0 {
            let whole_lines =
                if self.is_at_end { Some(self.filled) } else { memrchr(b'\n', &self.buffer).map(|at| at + 1) };
            let goes_on = match whole_lines {
                Some(end) => self.scan_lines(end, report) && self.advance(end, &mut file).map(|()| true)?,
                None => self.scan_long_line(&mut file, report)?,
            };
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    /// Drops the buffer's first `used` bytes, and fills it up unless the file ends.
    fn advance(&mut self, used: usize, file: &mut impl Read) -> io::Result<()> {
        self.buffer.copy_within(used..self.filled, 0);
        self.filled -= used;
        while !self.is_at_end && self.filled < self.buffer.len() {
            let count = file.read(&mut self.buffer[self.filled..])?;
            self.filled += count;
            self.is_at_end = count == 0;
        }
        Ok(())
    }

    /// Scans the whole lines that the buffer holds up to `end`. Gives false if `report` did.
    fn scan_lines(&mut self, end: usize, report: Report) -> bool {
        let mut rest = &self.buffer[..end];
        while let Some(at) = self.pattern.candidate(rest) {
            let start = memrchr(b'\n', &rest[..at]).map_or(0, |before| before + 1);
            if start == rest.len() {
                break;
            }
            let next = memchr(b'\n', &rest[at..]).map_or(rest.len(), |after| at + after + 1);
            self.line += count_lines(&rest[..start]);
            let line = without_end(&rest[start..next]);
            if let Some(first) = self.pattern.first(line, 0)
                && !report(Match { line: self.line, ..self.pattern.describe(line, first, None) })
            {
                return false;
            }
            self.line += 1;
            rest = &rest[next..];
        }
        if !self.is_at_end {
            self.line += count_lines(rest);
        }
        true
    }

    /// Scans the line that fills the buffer, and moves past its end. Gives false if `report` did.
    fn scan_long_line(&mut self, file: &mut impl Read, report: Report) -> io::Result<bool> {
        let (mut from, mut offset, mut is_reported) = (0, 0, false);
        loop {
            let held = &self.buffer[..self.filled];
            let line_end = memchr(b'\n', held).map(|at| at + 1).or(self.is_at_end.then_some(held.len()));
            let piece = line_end.map_or(held, |end| without_end(&held[..end]));
            // A match that starts in the overlap may be cut short, so it is left to the next piece.
            let overlap_start = BUFFER_BYTES - OVERLAP_BYTES;
            if !is_reported
                && let Some(first) = self.pattern.first(piece, from)
                && (line_end.is_some() || first < overlap_start)
            {
                is_reported = true;
                if !report(Match { line: self.line, ..self.pattern.describe(piece, first, Some(offset)) }) {
                    return Ok(false);
                }
            }
            if let Some(end) = line_end {
                self.line += 1;
                return self.advance(end, file).map(|()| true);
            }
            let used = char_start(piece, overlap_start - CONTEXT_BYTES);
            (from, offset) = (overlap_start - used, offset + utf16_length(&piece[..used]));
            self.advance(used, file)?;
        }
    }
}

fn count_lines(bytes: &[u8]) -> u64 {
    memchr_iter(b'\n', bytes).count() as u64
}

fn without_end(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)
}
