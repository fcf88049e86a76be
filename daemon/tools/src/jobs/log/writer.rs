//! The holder's side of the log.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use pi_env_common::output::count_newlines;
use pi_env_protocol::event::OutputStream;
use pi_env_protocol::tools::jobs::Position;

use super::{bytes_path, streams_path};

/// What the log must keep is divided into this many segments. Only whole ones are removed, so it holds up to one more.
const SEGMENTS_KEPT: u64 = 16;
/// A reader holds a segment's changes of stream in memory.
const MAX_STREAM_CHANGES: usize = 64 * 1024;

/// Appends to a log. It never fails: output that the disk refuses is counted, and becomes a gap.
pub struct LogWriter {
    folder: PathBuf,
    keep_bytes: u64,
    end: Position,
    starts: VecDeque<Position>,
    current: Option<Segment>,
}

struct Segment {
    bytes: File,
    streams: File,
    length: u32,
    stream: OutputStream,
    stream_changes: usize,
}

impl LogWriter {
    /// `keep_bytes` must be below 32 GiB, since a place in a segment has 32 bits.
    pub fn new(folder: PathBuf, keep_bytes: u64) -> Self {
        Self { folder, keep_bytes, end: Position::default(), starts: VecDeque::new(), current: None }
    }

    pub fn end(&self) -> Position {
        self.end
    }

    pub fn append(&mut self, stream: OutputStream, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        if self.write(stream, bytes).is_err() {
            self.abandon_segment();
        }
        self.end.offset += bytes.len() as u64;
        self.end.newlines += count_newlines(bytes);
        while self.starts.get(1).is_some_and(|second| self.end.offset - second.offset >= self.keep_bytes) {
            if let Some(oldest) = self.starts.pop_front() {
                self.remove(oldest);
            }
        }
    }

    fn write(&mut self, stream: OutputStream, bytes: &[u8]) -> io::Result<()> {
        let max_length = self.keep_bytes / SEGMENTS_KEPT;
        let has_room =
            |segment: &Segment| u64::from(segment.length) < max_length && segment.stream_changes < MAX_STREAM_CHANGES;
        let mut segment = match self.current.take().filter(has_room) {
            Some(segment) => segment,
            None => self.start_segment()?,
        };
        // The change is written first, so that a reader who sees the bytes also sees their stream.
        if segment.stream != stream {
            segment.streams.write_all(&segment.length.to_le_bytes())?;
            segment.stream = stream;
            segment.stream_changes += 1;
        }
        segment.bytes.write_all(bytes)?;
        segment.length += bytes.len() as u32;
        self.current = Some(segment);
        Ok(())
    }

    fn start_segment(&mut self) -> io::Result<Segment> {
        self.starts.push_back(self.end);
        let streams = File::create(streams_path(&self.folder, self.end))?;
        let bytes = File::create(bytes_path(&self.folder, self.end))?;
        Ok(Segment { bytes, streams, length: 0, stream: OutputStream::Stdout, stream_changes: 0 })
    }

    /// The next write starts a new segment. An empty one goes, or a full disk would collect one for each write.
    fn abandon_segment(&mut self) {
        let Some(&start) = self.starts.back() else { return };
        if bytes_path(&self.folder, start).metadata().map_or(0, |file| file.len()) == 0 {
            self.starts.pop_back();
            self.remove(start);
        }
    }

    fn remove(&self, start: Position) {
        let _ = fs::remove_file(bytes_path(&self.folder, start));
        let _ = fs::remove_file(streams_path(&self.folder, start));
    }
}
