//! Names that nobody can guess, and files that must not outlive the daemon.

use std::collections::BTreeSet;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::failure::{During, Outcome};
use crate::sys::{self, OpenAs};
use crate::threads::lock;

const ATTEMPTS: usize = 100;

static DRAFTS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// The standard library keys each hasher from the system's randomness.
fn random() -> u64 {
    RandomState::new().hash_one(0)
}

fn six_characters() -> String {
    const ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    (0..6).map(|_| char::from(ALPHABET[(random() % ALPHABET.len() as u64) as usize])).collect()
}

/// A UUID of version 4.
pub fn uuid() -> String {
    let with_version = (random() & !0xf000) | 0x4000;
    let with_variant = (random() >> 2) | (1 << 63);
    let hex = format!("{with_version:016x}{with_variant:016x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// Makes a private directory whose path is `prefix` and six random characters.
pub fn make_directory(prefix: &str) -> Outcome<String> {
    let mut attempts = 1..ATTEMPTS;
    loop {
        let path = format!("{prefix}{}", six_characters());
        match sys::make_private_directory(Path::new(&path)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && attempts.next().is_some() => {}
            made => return made.during("mkdtemp", &path).map(|()| path),
        }
    }
}

/// The name of a new file. Whatever still has that name is removed when this is dropped or the daemon ends.
pub struct Draft(PathBuf);

impl Draft {
    pub fn create(directory: &Path, private: bool) -> io::Result<(Self, File)> {
        let draft = Self(directory.join(format!(".pi-save-{:016x}", random())));
        lock(&DRAFTS).insert(draft.0.clone());
        sys::remove_if_killed(&draft.0, true);
        let file = sys::open(&draft.0, OpenAs::New { private })?;
        Ok((draft, file))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = sys::remove_file(&self.0);
        sys::remove_if_killed(&self.0, false);
        lock(&DRAFTS).remove(&self.0);
    }
}

/// Removes the file of every [`Draft`] that still exists. The daemon calls it as it exits, when no destructor runs.
pub fn remove_drafts() {
    let drafts = std::mem::take(&mut *lock(&DRAFTS));
    for path in drafts {
        let _ = sys::remove_file(&path);
    }
}
