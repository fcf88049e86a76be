//! `save`: a draft beside the file, which takes the file's place if that is still the version that the client read.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use pi_env_protocol::code;
use pi_env_protocol::reply::{FileKind, Saved};
use pi_env_protocol::request::{FileVersion, Save};

use super::paths::make_directories;
use super::write::Writer;
use super::{Handles, Resource, info, named_info};
use crate::failure::{During, Outcome, refusal};
use crate::sys::{self, Stat};
use crate::temporary::Draft;
use crate::threads::{lock, wait_until};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub fn save(handles: &Handles, request: Save, bytes: &[u8]) -> Outcome<Saved> {
    let (path, keep) = (request.path.clone(), request.keep);
    let promise = keep.then(|| handles.promise(&path)).transpose()?;
    let target = behind_links(&path)?;
    let current = current_file(&target, &path)?;
    if let Some(refused) = unmet_condition(&request, current.as_ref()) {
        return Ok(refused);
    }
    let directory = target.parent().unwrap_or(&target);
    match current {
        // The rename would not ask the file.
        Some(_) => sys::check_writable(&target).during("open", &path)?,
        None => make_directories(directory)?,
    }
    let (draft, file) = Draft::create(directory, current.is_some()).during("open", &path)?;
    let writer = Writer::new(file, path, Some(Replacement { request, target, draft }));
    writer.write_chunk(writer.next_turn(), bytes)?;
    match promise {
        Some(promise) => {
            Ok(Saved { handle: Some(promise.keep(Resource::Writer(Arc::new(writer)))), ..Saved::default() })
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
}

impl Replacement {
    pub fn commit(&self, file: &File) -> Outcome<Saved> {
        let path = &self.request.path;
        // The slow part comes first, so that little time passes between the check and the rename.
        file.sync_all().during("fsync", path)?;
        let _only_saver = Claim::wait_for(&self.target);
        let current = current_file(&self.target, path)?;
        if let Some(refused) = unmet_condition(&self.request, current.as_ref()) {
            return Ok(refused);
        }
        if let Some(current) = &current {
            sys::copy_permissions(&self.target, file).during("chmod", path)?;
            // File times are coarse, and the next saver must be able to tell this version from the last.
            if version(&sys::fstat(file).during("fstat", path)?) == version(current) {
                let later =
                    file.metadata().and_then(|draft| draft.modified()).map(|time| time + Duration::from_millis(1));
                later.and_then(|later| file.set_modified(later)).during("futime", path)?;
            }
        }
        let saved = sys::fstat(file).during("fstat", path)?;
        sys::rename(self.draft.path(), &self.target).during("rename", path)?;
        sys::sync_directory(self.target.parent().unwrap_or(&self.target));
        Ok(Saved { saved: true, info: Some(info(path, &saved)), ..Saved::default() })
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

static CLAIMED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
static RELEASED: Condvar = Condvar::new();

/// Keeps two saves of one file from both passing the check, without letting a dead mount hold up other files.
struct Claim<'a>(&'a Path);

impl<'a> Claim<'a> {
    fn wait_for(target: &'a Path) -> Self {
        wait_until(&RELEASED, lock(&CLAIMED), None, |claimed| !claimed.contains(target)).insert(target.into());
        Self(target)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        lock(&CLAIMED).remove(self.0);
        RELEASED.notify_all();
    }
}
