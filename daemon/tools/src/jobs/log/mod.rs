//! A job's log: its newest output, in segments that are dropped whole as it grows.
//!
//! A segment is two files that are named by the position of its first byte. `log-OFFSET-NEWLINES` holds the bytes of
//! stdout and stderr as they came. `streams-OFFSET-NEWLINES` lists where in that file the stream changes, as
//! little-endian 32-bit numbers, starting from stdout. What could not be written is a gap between two segments.

mod reader;
#[cfg(test)]
mod tests;
mod writer;

use std::path::{Path, PathBuf};

use pi_env_protocol::tools::jobs::Position;

pub use self::reader::LogReader;
pub use self::writer::LogWriter;

fn bytes_path(folder: &Path, start: Position) -> PathBuf {
    folder.join(format!("log-{:020}-{}", start.offset, start.newlines))
}

fn streams_path(folder: &Path, start: Position) -> PathBuf {
    folder.join(format!("streams-{:020}-{}", start.offset, start.newlines))
}

/// Where each segment starts, in order.
fn segment_starts(folder: &Path) -> std::io::Result<Vec<Position>> {
    let parse = |name: &str| {
        let (offset, newlines) = name.strip_prefix("log-")?.split_once('-')?;
        Some(Position { offset: offset.parse().ok()?, newlines: newlines.parse().ok()? })
    };
    let mut starts = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        starts.extend(entry?.file_name().to_str().and_then(parse));
    }
    starts.sort_by_key(|start| start.offset);
    Ok(starts)
}

/// How much a job has printed, as far as its log shows. The newlines of the last segment are not counted.
pub fn logged_end(folder: &Path) -> Position {
    let last = segment_starts(folder).unwrap_or_default().pop().unwrap_or_default();
    let length = bytes_path(folder, last).metadata().map_or(0, |file| file.len());
    Position { offset: last.offset + length, ..last }
}
