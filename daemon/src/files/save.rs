//! `save`: a draft beside the file, which takes the file's place if that is still the version that the client read.
//!
//! Where a rename is refused, or would change who can use the file, the draft is copied into the file instead.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use pi_env_protocol::code;
use pi_env_protocol::reply::{FileKind, Saved};
use pi_env_protocol::request::{FileVersion, Save};

use super::overwrite::overwrite;
use super::paths::make_directories;
use super::write::Writer;
use super::{Handles, Resource, info, named_info};
use crate::failure::{During, Outcome, refusal};
use crate::sys::{self, Stat};
use crate::temporary::Draft;
use crate::threads::{lock, wait_until};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;
/// How a rename fails for a file that is a mount point, or whose folder lets no name be removed.
const NOT_REPLACEABLE: [&str; 4] = [code::EBUSY, code::EXDEV, code::EPERM, code::EACCES];

pub fn save(handles: &Handles, request: Save, bytes: &[u8]) -> Outcome<Saved> {
    let (path, keep) = (request.path.clone(), request.keep);
    let reservation = keep.then(|| handles.reserve(&path)).transpose()?;
    let target = behind_links(&path)?;
    let current = current_file(&target, &path)?;
    if let Some(refused) = unmet_condition(&request, current.as_ref()) {
        return Ok(refused);
    }
    let directory = target.parent().unwrap_or(&target);
    match current {
        // A rename needs only the folder's permission, and would replace a file that the user may not write.
        Some(_) => sys::check_writable(&target).during("open", &path)?,
        None => make_directories(directory)?,
    }
    let (draft, file, is_beside) = match Draft::create(directory, current.is_some()).during("open", &path) {
        // The file is writable and its folder is not, so the content waits elsewhere and is then written in place.
        Err(error) if current.is_some() && [code::EACCES, code::EPERM, code::EROFS].contains(&error.code.as_str()) => {
            let tmpdir = sys::tmpdir();
            let (draft, file) = Draft::create(Path::new(&tmpdir), true).during("open", &tmpdir)?;
            (draft, file, false)
        }
        created => created.map(|(draft, file)| (draft, file, true))?,
    };
    let writer = Writer::new(file, path, Some(Replacement { request, target, draft, is_beside }));
    writer.write_chunk(writer.next_turn(), bytes)?;
    match reservation {
        Some(reservation) => {
            Ok(Saved { handle: Some(reservation.fill(Resource::Writer(Arc::new(writer)))), ..Saved::default() })
        }
        None => {
            let turn = writer.next_turn();
            Arc::new(writer).commit(turn)
        }
    }
}

/// What is needed to put a draft in place. Dropping it removes the draft.
pub struct Replacement {
    request: Save,
    target: PathBuf,
    draft: Draft,
    /// Whether the draft is in the file's folder, and not in the temporary one.
    is_beside: bool,
}

impl Replacement {
    /// Checks the condition once more and, if it holds, gives the target the content of `file`, which is the draft.
    pub fn commit(&self, file: &File) -> Outcome<Saved> {
        let path = &self.request.path;
        // The slow part comes first, so that little time passes between the check and the rename.
        if self.is_beside {
            file.sync_all().during("fsync", path)?;
        }
        let _path_lock = SaveLock::acquire(LockKey::Path(self.target.clone()));
        let _file_lock =
            current_file(&self.target, path)?.map(|stat| SaveLock::acquire(LockKey::File(stat.dev, stat.ino)));
        let current = current_file(&self.target, path)?;
        if let Some(refused) = unmet_condition(&self.request, current.as_ref()) {
            return Ok(refused);
        }
        if let Some(saved) = self.replace(file, current.as_ref())? {
            return Ok(Saved { saved: true, info: Some(info(path, &saved)), ..Saved::default() });
        }
        let written = overwrite(&self.target, file).during("write", path)?;
        let saved = sys::fstat(&written).during("fstat", path)?;
        sys::close(written).during("close", path)?;
        Ok(Saved { saved: true, info: Some(info(path, &saved)), handle: None, atomic: Some(false) })
    }

    /// Renames the draft into place, and describes it. Gives `None` if the file has to be written in place.
    fn replace(&self, file: &File, current: Option<&Stat>) -> Outcome<Option<Stat>> {
        let path = &self.request.path;
        if !self.is_beside {
            return Ok(None);
        }
        if let Some(current) = current {
            if !sys::copy_access(&self.target, file).during("chmod", path)? {
                return Ok(None);
            }
            // File times are coarse, and the next saver must be able to tell this version from the last.
            if version(&sys::fstat(file).during("fstat", path)?) == version(current) {
                let later =
                    file.metadata().and_then(|draft| draft.modified()).map(|time| time + Duration::from_millis(1));
                later.and_then(|later| file.set_modified(later)).during("futime", path)?;
            }
        }
        let saved = sys::fstat(file).during("fstat", path)?;
        match sys::rename(self.draft.path(), &self.target).during("rename", path) {
            Err(error) if current.is_some() && NOT_REPLACEABLE.contains(&error.code.as_str()) => return Ok(None),
            renamed => renamed?,
        }
        sys::sync_directory(self.target.parent().unwrap_or(&self.target));
        Ok(Some(saved))
    }
}

/// Where a write to `path` would land, whether or not a file is there.
pub(super) fn behind_links(path: &str) -> Outcome<PathBuf> {
    let mut target = PathBuf::from(path);
    for _ in 0..=MAX_LINKS {
        let Ok(destination) = fs::read_link(&target) else { return Ok(sys::realpath(&target).unwrap_or(target)) };
        target.pop();
        target.push(destination);
    }
    Err(refusal(code::ELOOP, "open", path))
}

fn current_file(target: &Path, path: &str) -> Outcome<Option<Stat>> {
    match sys::stat(target).during("stat", path) {
        Ok(stat) if stat.kind == FileKind::File => Ok(Some(stat)),
        Ok(stat) if stat.kind == FileKind::Directory => Err(refusal(code::EISDIR, "open", path)),
        Ok(_) => Err(refusal(code::NOT_REGULAR, "open", path)),
        Err(error) if error.code == code::ENOENT => Ok(None),
        Err(error) => Err(error),
    }
}

fn unmet_condition(request: &Save, current: Option<&Stat>) -> Option<Saved> {
    let appeared = request.if_absent && current.is_some();
    let changed = request.if_version.is_some() && request.if_version != current.map(version);
    (appeared || changed).then(|| Saved { info: current.map(|stat| info(&request.path, stat)), ..Saved::default() })
}

fn version(stat: &Stat) -> FileVersion {
    FileVersion::new(stat.size, named_info(String::new(), stat).mtime_ms())
}

static LOCKED: Mutex<BTreeSet<LockKey>> = Mutex::new(BTreeSet::new());
static RELEASED: Condvar = Condvar::new();

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum LockKey {
    Path(PathBuf),
    /// A device and an inode, which all the hard links of a file share.
    File(u64, u64),
}

/// Keeps two saves of one file from both passing the check, without letting a dead mount hold up other files.
struct SaveLock(LockKey);

impl SaveLock {
    fn acquire(key: LockKey) -> Self {
        let mut locked = wait_until(&RELEASED, lock(&LOCKED), None, |locked| !locked.contains(&key));
        locked.insert(key.clone());
        Self(key)
    }
}

impl Drop for SaveLock {
    fn drop(&mut self) {
        lock(&LOCKED).remove(&self.0);
        RELEASED.notify_all();
    }
}
