//! Sends a storage's files to a client, and after that only what has changed.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;

use pi_env_common::failure::{During, Outcome};
use pi_env_protocol::tools::storage::StorageEvent;

use super::folder::OpenFile;
use crate::frames::Stdio;

const PIECE_BYTES: u64 = 64 * 1024;

/// Remembers what its client has.
#[derive(Default)]
pub struct Feed {
    /// They stay open, so that a new file cannot get the inode number of one of them.
    sent: BTreeMap<String, OpenFile>,
}

impl Feed {
    /// Brings the client up to `files`. Gives whether it sent anything.
    pub fn send(&mut self, files: BTreeMap<String, OpenFile>, client: &mut Stdio) -> Outcome<bool> {
        let mut has_changed = false;
        for name in self.sent.keys().filter(|name| !files.contains_key(*name)) {
            client.event(&StorageEvent::Removed { file: name.clone() }, &[])?;
            has_changed = true;
        }
        for (name, file) in &files {
            // A file is only ever appended to, or replaced by another.
            let known = self.sent.get(name).filter(|sent| sent.inode == file.inode && sent.size <= file.size);
            let (mut offset, mut is_start) = (known.map_or(0, |sent| sent.size), known.is_none());
            while is_start || offset < file.size {
                let mut piece = vec![0; PIECE_BYTES.min(file.size - offset) as usize];
                file.handle.read_exact_at(&mut piece, offset).during("read", name)?;
                client.event(&StorageEvent::Content { file: name.clone(), is_start }, &piece)?;
                offset += piece.len() as u64;
                is_start = false;
                has_changed = true;
            }
        }
        self.sent = files;
        Ok(has_changed)
    }
}
