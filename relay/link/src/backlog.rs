//! The bytes that a sender must keep: everything written and not yet acknowledged, with a cursor for sending.

use std::collections::VecDeque;

/// Chunks share a message only up to this size. Larger ones travel alone, so that each can be used on arrival and
/// their spacing shows the link's rate.
const MERGE_BYTES: usize = 16 * 1024;

/// The unacknowledged end of a stream. Offsets count bytes from the start of that stream.
#[derive(Debug, Default)]
pub struct Backlog {
    chunks: VecDeque<Vec<u8>>,
    /// The stream offset of the first chunk.
    start: u64,
    end: u64,
    /// The stream offsets at which a message should end.
    breaks: VecDeque<u64>,
    /// The stream offset of the cursor, and the same place as a chunk and a position in it.
    cursor: u64,
    chunk: usize,
    position: usize,
}

impl Backlog {
    pub fn push(&mut self, chunk: Vec<u8>) {
        if !chunk.is_empty() {
            self.end += chunk.len() as u64;
            self.chunks.push_back(chunk);
        }
    }

    /// Keeps what is pushed next out of the message that carries what was pushed last.
    pub fn push_break(&mut self) {
        self.breaks.push_back(self.end);
    }

    pub fn held_bytes(&self) -> usize {
        (self.end - self.start) as usize
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    /// How many bytes the next message should carry, at most `limit`.
    pub fn next_size(&self, limit: usize) -> usize {
        let next_break = self.breaks.get(self.breaks.partition_point(|offset| *offset <= self.cursor));
        let limit = next_break.map_or(limit, |offset| limit.min((offset - self.cursor) as usize));
        let mut lengths = self.chunks.range(self.chunk..).map(Vec::len);
        let mut size = lengths.next().unwrap_or(0) - self.position;
        for length in lengths {
            if size + length > MERGE_BYTES || size >= limit {
                break;
            }
            size += length;
        }
        size.min(limit)
    }

    /// Moves the cursor over `size` bytes and shows them to `visit`.
    pub fn advance(&mut self, mut size: usize, mut visit: impl FnMut(&[u8])) {
        self.cursor += size as u64;
        while size > 0 {
            let rest = &self.chunks[self.chunk][self.position..];
            let taken = size.min(rest.len());
            visit(&rest[..taken]);
            size -= taken;
            (self.chunk, self.position) =
                if taken == rest.len() { (self.chunk + 1, 0) } else { (self.chunk, self.position + taken) };
        }
    }

    /// Puts the cursor at `offset`, which must lie in what is held.
    pub fn seek(&mut self, offset: u64) {
        (self.cursor, self.chunk, self.position) = (self.start, 0, 0);
        self.advance((offset - self.start) as usize, |_| ());
    }

    /// Drops the chunks that end at or before `offset`, which must not be past the cursor.
    pub fn release(&mut self, offset: u64) {
        while let Some(first) = self.chunks.front()
            && self.start + first.len() as u64 <= offset
        {
            self.start += first.len() as u64;
            self.chunks.pop_front();
            self.chunk -= 1;
        }
        self.breaks.drain(..self.breaks.partition_point(|end| *end <= offset));
        if self.chunks.is_empty() {
            self.chunks.shrink_to(16);
            self.breaks.shrink_to(16);
        }
    }
}
