//! `write`, and the chunks that continue a kept `write` or `save`.

use std::fs::File;
use std::io::Write as _;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use pi_env_protocol::reply::{Done, FileKind, Saved, Written};
use pi_env_protocol::request::Write;
use pi_env_protocol::{Footprint, WireError, code};

use super::paths::make_directories;
use super::save::Replacement;
use super::{Handles, Resource};
use crate::failure::{During, Outcome, quoted};
use crate::pool::Lane;
use crate::sys::{self, OpenAs};

pub fn write(handles: &Handles, request: &Write, bytes: &[u8]) -> Outcome<Written> {
    let reservation = request.keep.then(|| handles.reserve(&request.path)).transpose()?;
    let path = Path::new(&request.path);
    let open = || sys::open(path, if request.append { OpenAs::Append } else { OpenAs::Overwrite }).during("open", path);
    // The parent is nearly always there. If the open fails, Node's order decides which error counts.
    let file = match (open(), path.parent()) {
        (Err(_), Some(parent)) if request.parents => make_directories(parent).and_then(|()| open()),
        (opened, _) => opened,
    }?;
    let writer = Writer::new(file, request.path.clone(), None);
    writer.write_chunk(writer.next_turn(), bytes)?;
    match reservation {
        Some(reservation) => Ok(Written { handle: Some(reservation.fill(Resource::Writer(Arc::new(writer)))) }),
        None => writer.close().map(|_| Written::default()),
    }
}

/// The position of a chunk, or of the commit, among those of its file. It is taken when the request arrives.
pub struct ChunkNumber(u64);

/// A file that is written in chunks. A chunk is written only if all before it were, so the file never has a gap.
pub struct Writer {
    file: File,
    path: String,
    /// Set for a `save`, where `file` is the draft.
    replacement: Option<Replacement>,
    chunks_received: AtomicU64,
    chunks_written: AtomicU64,
    /// What its chunks touch. `None` for a FIFO or a device, whose chunks keep their order only among themselves.
    pub footprint: Option<Footprint>,
    /// Runs the chunks in their order when the session's `Order` does not.
    pub lane: Arc<Lane>,
}

impl Writer {
    pub(super) fn new(file: File, path: String, replacement: Option<Replacement>) -> Self {
        let is_regular = sys::fstat(&file).is_ok_and(|stat| stat.kind == FileKind::File);
        let footprint = is_regular.then(|| Footprint::of_file(&path));
        Self {
            file,
            path,
            replacement,
            footprint,
            chunks_received: 0.into(),
            chunks_written: 0.into(),
            lane: Arc::default(),
        }
    }

    pub fn next_turn(&self) -> ChunkNumber {
        ChunkNumber(self.chunks_received.fetch_add(1, Ordering::SeqCst))
    }

    pub fn write_chunk(&self, number: ChunkNumber, bytes: &[u8]) -> Outcome<Done> {
        self.check_no_gap(number)?;
        (&self.file).write_all(bytes).during("write", &self.path)?;
        self.chunks_written.fetch_add(1, Ordering::SeqCst);
        Ok(Done {})
    }

    /// Puts a draft in the place of its file, or closes a file that was written in place.
    pub fn commit(self: Arc<Self>, number: ChunkNumber) -> Outcome<Saved> {
        self.check_no_gap(number)?;
        match &self.replacement {
            Some(replacement) => replacement.commit(&self.file),
            None => Resource::Writer(self).close().map(|_| Saved { saved: true, ..Saved::default() }),
        }
    }

    pub(super) fn close(self) -> Outcome<Done> {
        sys::close(self.file).during("close", &self.path).map(|()| Done {})
    }

    fn check_no_gap(&self, number: ChunkNumber) -> Outcome<()> {
        if number.0 == self.chunks_written.load(Ordering::SeqCst) {
            return Ok(());
        }
        Err(WireError::new(code::EBADF, format!("EBADF: an earlier write to {} failed", quoted(&self.path))))
    }
}
