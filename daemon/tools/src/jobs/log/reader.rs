//! A follower's side of the log. The holder may add and drop segments at any moment.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use pi_env_common::failure::{During, Outcome};
use pi_env_common::output::count_newlines;
use pi_env_protocol::event::OutputStream;
use pi_env_protocol::tools::jobs::Position;

use super::{bytes_path, segment_starts, streams_path};

const PIECE_BYTES: u64 = 64 * 1024;

/// Reads a log forwards.
pub struct LogReader {
    folder: PathBuf,
    position: Position,
    current: Option<Segment>,
}

/// Bytes of one stream.
pub struct Piece {
    /// It lies past the reader's former position if the log has a gap there.
    pub start: Position,
    pub stream: OutputStream,
    /// Empty only if the gap reaches to the end of what the job has printed.
    pub bytes: Vec<u8>,
}

struct Segment {
    start: u64,
    bytes: File,
    streams: File,
    /// What has been read of `streams` so far.
    stream_changes: Vec<u8>,
}

impl LogReader {
    pub fn new(folder: &Path, position: Position) -> Self {
        Self { folder: folder.into(), position, current: None }
    }

    /// Where the next read begins.
    pub fn position(&self) -> Position {
        self.position
    }

    pub fn seek(&mut self, position: Position) {
        (self.position, self.current) = (position, None);
    }

    /// Reads the next piece. `printed` is how far the job has come, and must lie past the reader's position.
    pub fn read(&mut self, printed: Position) -> Outcome<Piece> {
        let piece = self.next_piece(printed).during("read", &self.folder)?;
        self.move_past(piece.start, &piece.bytes);
        Ok(piece)
    }

    /// Like [`Self::read`] for a log of UTF-8, in whole characters. The text is exactly as long as its bytes were.
    pub fn read_text(&mut self, printed: Position) -> Outcome<(Position, OutputStream, String)> {
        let Piece { start, stream, bytes } = self.next_piece(printed).during("read", &self.folder)?;
        let text = match bytes.utf8_chunks().next() {
            // A full disk has cut a character in two.
            Some(chunk) if chunk.valid().is_empty() => "?".repeat(chunk.invalid().len()),
            Some(chunk) => chunk.valid().to_owned(),
            None => String::new(),
        };
        self.move_past(start, text.as_bytes());
        Ok((start, stream, text))
    }

    fn move_past(&mut self, start: Position, bytes: &[u8]) {
        self.position =
            Position { offset: start.offset + bytes.len() as u64, newlines: start.newlines + count_newlines(bytes) };
    }

    fn next_piece(&mut self, printed: Position) -> io::Result<Piece> {
        if let Some(segment) = &mut self.current
            && let Some(piece) = segment.read(self.position, printed)?
        {
            return Ok(piece);
        }
        let starts = absent_as_none(segment_starts(&self.folder))?.unwrap_or_default();
        let first = starts.iter().rposition(|start| start.offset <= self.position.offset).unwrap_or(0);
        for &start in starts[first..].iter().take_while(|start| start.offset < printed.offset) {
            let Some(mut segment) = absent_as_none(Segment::open(&self.folder, start))? else { continue };
            let from = if start.offset > self.position.offset { start } else { self.position };
            if let Some(piece) = segment.read(from, printed)? {
                self.current = Some(segment);
                return Ok(piece);
            }
        }
        Ok(Piece { start: printed, stream: OutputStream::Stdout, bytes: Vec::new() })
    }
}

impl Segment {
    fn open(folder: &Path, start: Position) -> io::Result<Self> {
        let bytes = File::open(bytes_path(folder, start))?;
        let streams = File::open(streams_path(folder, start))?;
        Ok(Self { start: start.offset, bytes, streams, stream_changes: Vec::new() })
    }

    /// `None` if the segment ends at or before `from`.
    fn read(&mut self, from: Position, printed: Position) -> io::Result<Option<Piece>> {
        let place = from.offset - self.start;
        self.streams.read_to_end(&mut self.stream_changes)?;
        let (changes, _) = self.stream_changes.as_chunks::<4>();
        let changes_so_far = changes.partition_point(|change| u64::from(u32::from_le_bytes(*change)) <= place);
        let stream = if changes_so_far % 2 == 0 { OutputStream::Stdout } else { OutputStream::Stderr };
        let next_change = changes.get(changes_so_far).map_or(u64::MAX, |change| u32::from_le_bytes(*change).into());

        let length = PIECE_BYTES.min(next_change.saturating_sub(place)).min(printed.offset - from.offset);
        let mut bytes = vec![0; length as usize];
        let count = self.bytes.read_at(&mut bytes, place)?;
        bytes.truncate(count);
        Ok((count > 0).then_some(Piece { start: from, stream, bytes }))
    }
}

/// A file that is gone was dropped by the holder or removed with its job, and is a gap like any other.
fn absent_as_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
