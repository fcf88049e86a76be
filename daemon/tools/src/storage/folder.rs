//! One storage on the disk. `docs/storage.md` describes the layout, which later releases must read.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pi_env_common::failure::{Outcome, invalid, quoted};
use pi_env_common::sys;
use pi_env_protocol::tools::storage::{FileAction, FileChange, MAX_NAME_BYTES};
use pi_env_protocol::{WireError, code};

use crate::installation::{hash, storage_folder};

/// A client holds all of a storage in memory.
pub const MAX_FILE_BYTES: u64 = 256 << 20;
/// A viewer has two descriptors for each file while it looks, and the usual limit is 1,024.
const MAX_FILES: usize = 500;
const MAX_FILE_NAME_BYTES: usize = 64;
const TURN_PATIENCE: Duration = Duration::from_secs(30);
const TURN_CHECK_INTERVAL: Duration = Duration::from_millis(1);

/// The folder of one storage. Its generation and files may be changed only during a [`Turn`].
#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
}

/// Keeps all others from reading or changing the folder, until it is dropped.
pub struct Turn {
    _locked: File,
}

/// The lock that an owner holds for as long as its session is open.
pub struct OwnerLock {
    handle: File,
    path: PathBuf,
}

/// A file as it was during a turn. Its first `size` bytes never change.
pub struct OpenFile {
    pub handle: File,
    pub inode: u64,
    pub size: u64,
}

impl Folder {
    /// The storage of that name, which is empty if it is new.
    pub fn create(name: &str) -> Outcome<Self> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            let size = name.len();
            return Err(invalid(&format!(
                "a storage's name must have 1 to {MAX_NAME_BYTES} bytes, and this has {size}"
            )));
        }
        let all = storage_folder().join("storage");
        if sys::belongs_to_another_account(&all) {
            let all = quoted(&all.to_string_lossy());
            let message = format!("EACCES: {all} belongs to another account; give this target its own `install_dir`");
            return Err(WireError::new(code::EACCES, message));
        }
        let folder = Self { path: all.join("v1").join(&hash(name.as_bytes())[..32]) };
        folder.checked(DirBuilder::new().recursive(true).mode(0o700).create(folder.files()))?;
        // Only for people who look for a storage on the disk.
        if !folder.path.join("name").exists() {
            let _ = fs::write(folder.path.join("name"), name);
        }
        Ok(folder)
    }

    pub fn take_turn(&self) -> Outcome<Turn> {
        let file = self.checked(open_lock(&self.path.join("turn")))?;
        let began = Instant::now();
        loop {
            match sys::lock_exclusively(&file) {
                Err(error) if error.kind() == ErrorKind::WouldBlock && began.elapsed() < TURN_PATIENCE => {
                    std::thread::sleep(TURN_CHECK_INTERVAL);
                }
                locked => return self.checked(locked).map(|()| Turn { _locked: file }),
            }
        }
    }

    pub fn owner_lock(&self) -> Outcome<OwnerLock> {
        let path = self.path.join("owner");
        Ok(OwnerLock { handle: self.checked(open_lock(&path))?, path })
    }

    /// 0 for a storage that nobody has claimed.
    pub fn generation(&self) -> Outcome<u64> {
        let parsed = match fs::read_to_string(self.path.join("generation")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
            read => {
                read.and_then(|text| text.trim().parse().map_err(|_| io::Error::other("its `generation` is damaged")))
            }
        };
        self.checked(parsed)
    }

    pub fn was_claimed_after(&self, generation: u64) -> bool {
        self.generation().is_ok_and(|current| current != generation)
    }

    pub fn set_generation(&self, generation: u64) -> Outcome<()> {
        self.checked(self.replace(&self.path.join("generation"), &generation.to_string()))
    }

    /// By name.
    pub fn open_files(&self) -> Outcome<BTreeMap<String, OpenFile>> {
        let open = |name: String| {
            let handle = File::open(self.files().join(&name))?;
            let metadata = handle.metadata()?;
            Ok((name, OpenFile { handle, inode: metadata.ino(), size: metadata.len() }))
        };
        self.checked(self.file_names().and_then(|names| names.into_iter().map(open).collect()))
    }

    /// Returns once the change would survive a power cut, so that no later change can be on the disk without it.
    pub fn apply(&self, FileChange { file, action, text }: &FileChange) -> Outcome<()> {
        if !is_file_name(file) {
            return Err(invalid(&format!("{} is no name for a file of a storage", quoted(file))));
        }
        let path = self.files().join(file);
        let size = path.metadata().ok().map(|metadata| metadata.len());
        let applied = match (action, size) {
            (FileAction::Remove, None) => Ok(()),
            (FileAction::Remove, Some(_)) => fs::remove_file(path),
            (FileAction::Append, Some(size)) => {
                self.check_size(size + text.len() as u64)?;
                append(&path, size, text)
            }
            (FileAction::Append | FileAction::Replace, _) => {
                self.check_size(text.len() as u64)?;
                if size.is_none() && self.checked(self.file_names())?.len() >= MAX_FILES {
                    return Err(self.full(&format!("{MAX_FILES} files")));
                }
                self.replace(&path, text)
            }
        };
        self.checked(applied)
    }

    fn files(&self) -> PathBuf {
        self.path.join("files")
    }

    fn file_names(&self) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.files())?.collect::<io::Result<Vec<_>>>()?;
        let names = entries.into_iter().filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names.filter(|name| is_file_name(name)).collect())
    }

    fn replace(&self, path: &Path, text: &str) -> io::Result<()> {
        let staged = self.path.join("next");
        let mut file = File::create(&staged)?;
        let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_data());
        written.and_then(|()| fs::rename(&staged, path)).inspect_err(|_| drop(fs::remove_file(&staged)))?;
        sys::sync_directory(path.parent().unwrap_or(&self.path));
        Ok(())
    }

    fn check_size(&self, bytes: u64) -> Outcome<()> {
        if bytes > MAX_FILE_BYTES { Err(self.full(&format!("{} MiB in a file", MAX_FILE_BYTES >> 20))) } else { Ok(()) }
    }

    fn full(&self, limit: &str) -> WireError {
        let path = quoted(&self.path.to_string_lossy());
        WireError::new("EFBIG", format!("EFBIG: a storage holds at most {limit}; move {path} away to start afresh"))
    }

    fn checked<T>(&self, result: io::Result<T>) -> Outcome<T> {
        result.map_err(|error| {
            let (code, path) = (sys::error_code(&error), quoted(&self.path.to_string_lossy()));
            WireError::new(
                code,
                format!("{code}: cannot use the storage in {path}: {error}; check that folder and its disk"),
            )
        })
    }
}

impl OwnerLock {
    /// Whether this process now has it.
    pub fn try_take(&self) -> bool {
        sys::lock_exclusively(&self.handle).is_ok()
    }

    /// Asking takes a shared lock for a moment, so ask only during a turn.
    pub fn is_taken(&self) -> bool {
        open_lock(&self.path).and_then(|file| sys::is_locked(&file)).unwrap_or(false)
    }
}

fn open_lock(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}

/// An append that fails, as on a full disk, is undone.
fn append(path: &Path, size: u64, text: &str) -> io::Result<()> {
    let mut file = File::options().append(true).open(path)?;
    file.write_all(text.as_bytes()).and_then(|()| file.sync_data()).inspect_err(|_| drop(file.set_len(size)))
}

fn is_file_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'.';
    (1..=MAX_FILE_NAME_BYTES).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(is_allowed)
}
