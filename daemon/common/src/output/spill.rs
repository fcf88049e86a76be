//! The spill file: all raw output of a command, once there is more than the caller keeps.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use pi_env_protocol::WireError;
use pi_env_protocol::request::Spill;

use super::window::count_newlines;
use crate::failure::{During, Outcome};
use crate::sys::{self, OpenAs};
use crate::temporary;

/// Output below the thresholds waits in memory up to this size. Past it, it waits in the file, which is removed
/// again if the thresholds are never crossed.
const HELD_BYTES: usize = 1024 * 1024;

/// Takes all of a command's raw output through [`Self::push`], and keeps it in a temporary file once a threshold is
/// crossed. Call [`Self::finish`] at the end. The file then belongs to the client.
pub struct SpillFile {
    thresholds: Spill,
    bytes: u64,
    newlines: u64,
    crossed: bool,
    held: Vec<u8>,
    file: Option<(PathBuf, File)>,
    failure: Option<WireError>,
}

impl SpillFile {
    pub fn new(thresholds: Spill) -> Self {
        Self { thresholds, bytes: 0, newlines: 0, crossed: false, held: Vec::new(), file: None, failure: None }
    }

    /// False if the output had to be kept and could not be. Nothing is written after a failure, so there is no gap.
    pub fn push(&mut self, chunk: &[u8]) -> bool {
        if !self.crossed {
            self.bytes += chunk.len() as u64;
            self.newlines += count_newlines(chunk);
            let lines = self.newlines + u64::from(!chunk.ends_with(b"\n"));
            self.crossed = self.bytes > self.thresholds.after_bytes || lines > self.thresholds.after_lines;
        }
        if !self.crossed && self.bytes <= HELD_BYTES as u64 {
            self.held.extend_from_slice(chunk);
        } else if self.failure.is_none() {
            self.failure = self.write(chunk).err();
        }
        !self.crossed || self.failure.is_none()
    }

    /// The file's path if a spill began, and why it is incomplete if it is.
    pub fn finish(self) -> (Option<String>, Option<WireError>) {
        let Some((path, file)) = self.file else { return (None, self.failure.filter(|_| self.crossed)) };
        let closed = sys::close(file).during("close", &path);
        if self.crossed {
            return (Some(path.to_string_lossy().into_owned()), self.failure.or(closed.err()));
        }
        let _ = path.parent().map(fs::remove_dir_all);
        (None, None)
    }

    fn write(&mut self, chunk: &[u8]) -> Outcome<()> {
        let (path, file) = match &mut self.file {
            Some(open) => open,
            None => self.file.insert(create()?),
        };
        file.write_all(&std::mem::take(&mut self.held)).and_then(|()| file.write_all(chunk)).during("write", path)
    }
}

fn create() -> Outcome<(PathBuf, File)> {
    let directory = temporary::make_directory(&Path::new(&sys::tmpdir()).join("tmp-").to_string_lossy())?;
    let path = Path::new(&directory).join(format!("pi-output-{}.log", temporary::uuid()));
    let file = sys::open(&path, OpenAs::New { private: false }).during("open", &path)?;
    Ok((path, file))
}
