//! What a snapshot remembers of one file, and when that counts as changed.

use std::hash::{DefaultHasher, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pi_env_protocol::reply::FileKind;

use crate::sys::{self, OpenAs, Stat};

/// Polling compares the content of small, recent files: a second write can keep both size and time.
const HASH_BYTES: u64 = 256 * 1024;
const HASH_SECONDS: f64 = 5.0;

/// A device and an inode.
pub type Identity = (u64, u64);

/// The state of one file at the last scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    kind: FileKind,
    identity: Identity,
    /// Size and time of the last change, except for directories and ancestors.
    version: (u64, i64, u32),
    hash: Option<u64>,
}

impl Entry {
    pub fn identity_of(stat: &Stat) -> Self {
        Self { kind: stat.kind, identity: (stat.dev, stat.ino), version: Default::default(), hash: None }
    }

    /// The entry that follows `old`, and whether it differs. Only `hashing` ever asks for the path.
    pub fn after(old: Option<&Self>, stat: &Stat, hashing: bool, path: impl FnOnce() -> PathBuf) -> (Self, bool) {
        let mut new = Self::identity_of(stat);
        if stat.kind != FileKind::Directory {
            new.version = (stat.size, stat.mtime_sec, stat.mtime_nsec);
        }
        let looks_changed = old.is_none_or(|old| Self { hash: None, ..*old } != new);
        let old_hash = old.and_then(|old| old.hash);
        if !hashing || stat.kind != FileKind::File || stat.size > HASH_BYTES {
            return (new, looks_changed);
        }
        // A file that has just ceased to be recent is compared one last time.
        let recent = is_recent(stat);
        let hash = (recent || old_hash.is_some()).then(|| content_hash(&path())).flatten();
        new.hash = hash.filter(|_| recent);
        (new, looks_changed || (old_hash.is_some() && old_hash != hash))
    }

    /// `None` for anything but a regular file.
    pub fn file_identity(&self) -> Option<Identity> {
        (self.kind == FileKind::File).then_some(self.identity)
    }

    pub fn is_directory(&self) -> bool {
        self.kind == FileKind::Directory
    }
}

fn is_recent(stat: &Stat) -> bool {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    now - (stat.mtime_sec as f64 + f64::from(stat.mtime_nsec) / 1e9) < HASH_SECONDS
}

fn content_hash(path: &Path) -> Option<u64> {
    let mut content = Vec::new();
    sys::open(path, OpenAs::ReadWithoutWaiting { no_follow: false })
        .ok()?
        .take(HASH_BYTES)
        .read_to_end(&mut content)
        .ok()?;
    let mut hasher = DefaultHasher::new();
    hasher.write(&content);
    Some(hasher.finish())
}
