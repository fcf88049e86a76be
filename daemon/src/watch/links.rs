//! The names of each file in a tree. A notice tells only the name under which a file was written, and a file with hard
//! links has changed under all of them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::entry::{Entry, Identity};

/// An index from files to their paths. It holds every file, since any of them can get a second name unnoticed.
#[derive(Default)]
pub struct Links(BTreeSet<(Identity, PathBuf)>);

impl Links {
    /// Records that the entry at a path has gone from `old` to `new`.
    pub fn replace(&mut self, old: Option<&Entry>, new: Option<&Entry>, path: impl Fn() -> PathBuf) {
        let (old, new) = (old.and_then(Entry::file_identity), new.and_then(Entry::file_identity));
        if old == new {
            return;
        }
        if let Some(file) = old {
            self.0.remove(&(file, path()));
        }
        self.0.extend(new.map(|file| (file, path())));
    }

    /// The paths that led to `file` at the last look.
    pub fn paths_of(&self, file: Identity) -> Vec<PathBuf> {
        let from_first = self.0.range((file, PathBuf::new())..);
        from_first.take_while(|(other, _)| *other == file).map(|(_, path)| path.clone()).collect()
    }
}
