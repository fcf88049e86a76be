//! Prefetched parts of open files. They are no cache: all are dropped as soon as anything may have changed a file.

use std::rc::Rc;

use pi_env_protocol::Frame;
use pi_env_protocol::reply::{Info, Prefetched};
use pi_env_protocol::request::Handle;

/// The parts of one file that the daemon sent along with its handle.
pub struct Snapshot {
    prefetched: Prefetched,
    frame: Frame,
}

impl Snapshot {
    pub fn new(prefetched: Prefetched, frame: Frame) -> Self {
        Self { prefetched, frame }
    }

    pub fn info(&self) -> &Info {
        &self.prefetched.info
    }

    /// As much of a read as is here, and whether the file ends there.
    pub fn read(&self, offset: u64, length: u64) -> (&[u8], bool) {
        let mut rest = self.frame.payload();
        for range in &self.prefetched.ranges {
            let Some((bytes, after)) = rest.split_at_checked(range.length as usize) else { break };
            let end = range.offset.saturating_add(range.length);
            let is_last = end == self.info().size;
            if offset >= range.offset && (offset < end || is_last) {
                let from = &bytes[(offset.min(end) - range.offset) as usize..];
                let taken = length.min(from.len() as u64) as usize;
                return (&from[..taken], is_last && taken == from.len());
            }
            rest = after;
        }
        (&[], false)
    }
}

/// The snapshots that still hold, by the handle of their file.
#[derive(Default)]
pub struct Snapshots {
    /// Rises whenever a file may have changed. A snapshot is kept only if it has not risen since it was asked for.
    pub changes: u64,
    held: Vec<(Handle, Rc<Snapshot>)>,
}

impl Snapshots {
    pub fn note_change(&mut self) {
        self.changes += 1;
        self.clear();
    }

    pub fn clear(&mut self) {
        self.held.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn keep(&mut self, handle: Handle, snapshot: Rc<Snapshot>) {
        self.held.push((handle, snapshot));
    }

    pub fn newest(&self, handle: Handle) -> Option<Rc<Snapshot>> {
        self.held.iter().rev().find(|held| held.0 == handle).map(|held| held.1.clone())
    }
}
