//! Operations on a path that leave nothing open.

use std::path::{Path, PathBuf};

use pi_env_protocol::code;
use pi_env_protocol::reply::{Done, FileKind, Info, Located};

use super::info;
use crate::failure::{During, Outcome, refusal};
use crate::sys::{self, OpenAs};
use crate::temporary;

pub fn lstat(path: &str) -> Outcome<Info> {
    Ok(info(path, &sys::lstat(Path::new(path)).during("lstat", path)?))
}

pub fn realpath(path: &str) -> Outcome<Located> {
    Ok(Located { path: sys::realpath(Path::new(path)).during("realpath", path)?.to_string_lossy().into_owned() })
}

pub fn truncate(path: &str, size: u64) -> Outcome<Done> {
    if i64::try_from(size).is_err() {
        return Err(refusal(code::EINVAL, "ftruncate", path));
    }
    let file = sys::open(Path::new(path), OpenAs::Update).during("open", path)?;
    file.set_len(size).during("ftruncate", path)?;
    Ok(Done {})
}

pub fn fsync(path: &str) -> Outcome<Done> {
    let file = sys::open(Path::new(path), OpenAs::Update).during("open", path)?;
    // Windows opens a directory for writing.
    if sys::fstat(&file).during("fstat", path)?.kind == FileKind::Directory {
        return Err(refusal(code::EISDIR, "fsync", path));
    }
    file.sync_all().during("fsync", path)?;
    Ok(Done {})
}

pub fn rename(path: &str, to: &str) -> Outcome<Done> {
    sys::rename(Path::new(path), Path::new(to)).during("rename", path).map(|()| Done {}).map_err(|mut error| {
        error.message = format!("{} -> {}", error.message, crate::failure::quoted(to));
        error
    })
}

pub fn mkdtemp(prefix: &str) -> Outcome<Located> {
    Ok(Located { path: temporary::make_directory(prefix)? })
}

pub fn mkdir(path: &str, recursive: bool) -> Outcome<Done> {
    if recursive {
        make_directories(Path::new(path))
    } else {
        sys::make_directory(Path::new(path)).during("mkdir", path)
    }?;
    Ok(Done {})
}

/// Node's recursive `mkdir`: up until one can be made, then down. Which error names which path follows from that.
pub fn make_directories(path: &Path) -> Outcome<()> {
    let mut missing = vec![path];
    let mut descending = false;
    while let Some(path) = missing.pop() {
        let Err(mut error) = sys::make_directory(path).during("mkdir", path) else {
            descending = true;
            continue;
        };
        match (error.code.as_str(), path.parent()) {
            // Under /proc a child is missing although its parent exists, and Node tries for ever.
            (code::ENOENT, Some(parent)) if !descending => missing.extend([path, parent]),
            (code::ENOENT | code::EACCES | code::ENOTDIR | code::EPERM | code::ENOSPC, _) => return Err(error),
            (cause, _) => match sys::stat(path) {
                Ok(stat) if stat.kind == FileKind::Directory => descending = true,
                _ if cause == code::EEXIST && !missing.is_empty() => return Err(refusal(code::ENOTDIR, "mkdir", path)),
                Ok(_) => return Err(refusal(code::EEXIST, "mkdir", path)),
                // Node reports why its check failed. The message keeps the first cause, such as a read-only disk.
                Err(check) => {
                    error.code = sys::error_code(&check).into();
                    return Err(error);
                }
            },
        }
    }
    Ok(())
}

pub fn rm(path: &str, recursive: bool, force: bool) -> Outcome<Done> {
    match sys::lstat(Path::new(path)).during("lstat", path) {
        Err(error) if force && error.code == code::ENOENT => Ok(Done {}),
        Err(error) => Err(error),
        Ok(stat) if stat.kind == FileKind::Directory && !recursive => Err(refusal(code::ERR_FS_EISDIR, "rm", path)),
        Ok(_) => remove_tree(path.into()).map(|()| Done {}),
    }
}

enum Removal {
    Entry(PathBuf),
    /// A directory whose entries have had their turn.
    Emptied(PathBuf),
}

/// Like Node, which removes siblings side by side, it goes on after a failure and reports the first.
fn remove_tree(root: PathBuf) -> Outcome<()> {
    let mut steps = vec![Removal::Entry(root)];
    let mut first_failure = None;
    while let Some(step) = steps.pop() {
        let outcome = match step {
            Removal::Entry(path) => remove_entry(path, &mut steps),
            Removal::Emptied(path) => sys::remove_directory(&path).during("rmdir", path),
        };
        first_failure = first_failure.or(outcome.err().filter(|error| error.code != code::ENOENT));
    }
    first_failure.map_or(Ok(()), Err)
}

fn remove_entry(path: PathBuf, steps: &mut Vec<Removal>) -> Outcome<()> {
    let mut unlink_error = None;
    if !sys::lstat(&path).is_ok_and(|stat| stat.kind == FileKind::Directory) {
        match sys::remove_file(&path).during("unlink", &path) {
            Err(error) if [code::EISDIR, code::EPERM].contains(&error.code.as_str()) => unlink_error = Some(error),
            outcome => return outcome,
        }
    }
    let Err(error) = sys::remove_directory(&path).during("rmdir", &path) else { return Ok(()) };
    match error.code.as_str() {
        code::ENOTEMPTY | code::EEXIST | code::EPERM => {}
        code::ENOTDIR => return unlink_error.map_or(Ok(()), Err),
        _ => return Err(error),
    }
    let listing =
        sys::read_directory(&path).and_then(|entries| entries.map(|entry| Ok(path.join(entry?.file_name()))).collect());
    let mut entries: Vec<PathBuf> = listing.during("scandir", &path)?;
    entries.sort_unstable_by(|a, b| b.as_os_str().cmp(a.as_os_str()));
    steps.push(Removal::Emptied(path));
    steps.extend(entries.into_iter().map(Removal::Entry));
    Ok(())
}
