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
    let promise = request.keep.then(|| handles.promise(&request.path)).transpose()?;
    let path = Path::new(&request.path);
    let open = || sys::open(path, if request.append { OpenAs::Append } else { OpenAs::Overwrite }).during("open", path);
    // The parent is nearly always there. If the open fails, Node's order decides which error counts.
    let file = match (open(), path.parent()) {
        (Err(_), Some(parent)) if request.parents => make_directories(parent).and_then(|()| open()),
        (opened, _) => opened,
    }?;
    let writer = Writer::new(file, request.path.clone(), None);
    writer.write_chunk(writer.next_turn(), bytes)?;
    match promise {
        Some(promise) => Ok(Written { handle: Some(promise.keep(Resource::Writer(Arc::new(writer)))) }),
        None => writer.close().map(|_| Written::default()),
    }
}

/// A chunk's place among those of its file.
pub struct Turn(u64);

/// A file that is written in chunks. A chunk is written only if all before it were, so the file never has a gap.
pub struct Writer {
    file: File,
    path: String,
    replacement: Option<Replacement>,
    turns_given: AtomicU64,
    turns_done: AtomicU64,
    /// What its chunks touch. `None` for a FIFO or a device, whose chunks keep their order only among themselves.
    pub footprint: Option<Footprint>,
    pub lane: Arc<Lane>,
}

impl Writer {
    pub(super) fn new(file: File, path: String, replacement: Option<Replacement>) -> Self {
        let is_stored = sys::fstat(&file).is_ok_and(|stat| stat.kind == FileKind::File);
        let footprint = is_stored.then(|| Footprint::of_file(&path));
        Self { file, path, replacement, footprint, turns_given: 0.into(), turns_done: 0.into(), lane: Arc::default() }
    }

    pub fn next_turn(&self) -> Turn {
        Turn(self.turns_given.fetch_add(1, Ordering::SeqCst))
    }

    pub fn write_chunk(&self, turn: Turn, bytes: &[u8]) -> Outcome<Done> {
        self.check(turn)?;
        (&self.file).write_all(bytes).during("write", &self.path)?;
        self.turns_done.fetch_add(1, Ordering::SeqCst);
        Ok(Done {})
    }

    /// Puts a draft in the place of its file, or closes a file that was written in place.
    pub fn commit(self: Arc<Self>, turn: Turn) -> Outcome<Saved> {
        self.check(turn)?;
        match &self.replacement {
            Some(replacement) => replacement.commit(&self.file),
            None => Resource::Writer(self).close().map(|_| Saved { saved: true, ..Saved::default() }),
        }
    }

    pub(super) fn close(self) -> Outcome<Done> {
        sys::close(self.file).during("close", &self.path).map(|()| Done {})
    }

    fn check(&self, turn: Turn) -> Outcome<()> {
        if turn.0 == self.turns_done.load(Ordering::SeqCst) {
            return Ok(());
        }
        Err(WireError::new(code::EBADF, format!("EBADF: an earlier write to {} failed", quoted(&self.path))))
    }
}
