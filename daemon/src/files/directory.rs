//! `opendir` and `readdir`.

use std::fs::{DirEntry, ReadDir};
use std::iter::Fuse;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pi_env_protocol::pack_entry;
use pi_env_protocol::reply::{Entry, OpenedDir, Page};

use super::{Handles, Resource, named_info};
use crate::failure::{During, Outcome};
use crate::pool::Lane;
use crate::reply::Reply;
use crate::sys;
use crate::threads::lock;

/// A page ends early once its JSON could be this large, which leaves it far inside a frame.
const PAGE_BYTES: usize = 8 * 1024 * 1024;
/// The most JSON that an entry needs beside its strings.
const ENTRY_BYTES: usize = 200;

/// An open directory, which gives each of its entries once, a page at a time.
pub struct Directory {
    path: PathBuf,
    /// The device and inode at the open, which tell later whether `path` still leads here.
    identity: Option<(u64, u64)>,
    entries: Mutex<Fuse<ReadDir>>,
    /// Whether entries go out as records in the payload, where they can, and not as JSON.
    packed: bool,
    /// Runs the requests for pages in their order of arrival.
    pub lane: Arc<Lane>,
}

pub fn opendir(handles: &Handles, path: String, prefetch: Option<u64>, packed: bool) -> Outcome<Reply> {
    let reservation = handles.reserve(&path)?;
    let path = PathBuf::from(path);
    let entries = Mutex::new(sys::read_directory(&path).during("opendir", &path)?.fuse());
    let directory = Directory { identity: identity(&path), path, entries, packed, lane: Arc::default() };
    let mut payload = Vec::new();
    let page = prefetch.map(|max| directory.page(max, &mut payload)).transpose()?;
    let handle = reservation.fill(Resource::Directory(Arc::new(directory)));
    Ok(Reply::with_payload(&OpenedDir { handle, page }, payload))
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    sys::stat(path).ok().map(|stat| (stat.dev, stat.ino))
}

impl Directory {
    pub fn readdir(&self, max: u64) -> Outcome<Reply> {
        let mut payload = Vec::new();
        let page = self.page(max, &mut payload)?;
        Ok(Reply::with_payload(&page, payload))
    }

    fn page(&self, max: u64, payload: &mut Vec<u8>) -> Outcome<Page> {
        let mut entries = lock(&self.entries);
        let is_still_at_path = identity(&self.path) == self.identity;
        let (mut page, mut bytes) = (Page::default(), 0);
        for _ in 0..max.max(1) {
            let Some(found) = entries.next() else {
                page.done = true;
                break;
            };
            let entry = self.describe(&found.during("readdir", &self.path)?, is_still_at_path);
            bytes += max_json_bytes(&entry);
            if !(self.packed && pack_entry(&entry, payload)) {
                page.entries.push(entry);
            }
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }

    /// Node calls `lstat` on the whole path with the decoded name. Asking the open directory is quicker, and gives
    /// the same unless the name is not UTF-8, the path is too long, or the directory has moved.
    fn describe(&self, found: &DirEntry, is_still_at_path: bool) -> Entry {
        let (name, raw) = match found.file_name().into_string() {
            Ok(name) => (name, None),
            Err(name) => (name.to_string_lossy().into_owned(), sys::raw_name(&name)),
        };
        let fits = self.path.as_os_str().len() + 1 + name.len() < sys::MAX_PATH_BYTES;
        let quick = (is_still_at_path && fits && raw.is_none()).then(|| sys::lstat_entry(found).ok()).flatten();
        let stat = quick.map(Ok).unwrap_or_else(|| {
            let path = self.path.join(&name);
            sys::lstat(&path).during("lstat", path)
        });
        match stat {
            Ok(stat) => Entry { info: Some(named_info(name.clone(), &stat)), name, error: None, raw },
            Err(error) => Entry { name, info: None, error: Some(error), raw },
        }
    }
}

fn max_json_bytes(entry: &Entry) -> usize {
    let escaped = |text: &str| {
        text.bytes().map(|byte| if byte < b' ' || byte == b'"' || byte == b'\\' { 6 } else { 1 }).sum::<usize>()
    };
    let error =
        entry.error.iter().map(|error| escaped(&error.message) + escaped(error.path.as_deref().unwrap_or_default()));
    ENTRY_BYTES + 2 * escaped(&entry.name) + error.sum::<usize>() + 4 * entry.raw.as_ref().map_or(0, Vec::len)
}
