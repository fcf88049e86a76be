//! Reads the paths in git's index, whose format is described in `gitformat-index(5)`, versions 2 to 4.
//!
//! A search may not start git, and the libraries that read an index would add much to the daemon's size.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// The times, ids, mode and size at the start of an entry.
const STAT_BYTES: usize = 40;
/// In an entry's flags: two more bytes of flags follow.
const EXTENDED_FLAG: u16 = 0x4000;
/// Bounds what a damaged index can make us hold.
const MAX_PATH_BYTES: u64 = 64 * 1024;

/// Passes on each path that the repository tracks, relative to `work_tree`. A path may come more than once. Of an index
/// that is missing or damaged, it passes on what can be read.
pub fn for_each_path(work_tree: &Path, visit: &mut dyn FnMut(&Path)) {
    let dot_git = work_tree.join(".git");
    // In a submodule or a linked work tree, `.git` is a file that names the folder.
    let git_dir = follow(&dot_git, "gitdir: ", work_tree).unwrap_or(dot_git);
    let common_dir = follow(&git_dir.join("commondir"), "", &git_dir).unwrap_or(git_dir.clone());
    let config = read_text(&common_dir.join("config")).unwrap_or_default().to_lowercase().replace([' ', '\t'], "");
    let hash_bytes = if config.lines().any(|line| line == "objectformat=sha256") { 32 } else { 20 };

    if let Some(shared) = read_index(&git_dir.join("index"), hash_bytes, visit) {
        // With `core.splitIndex`, most entries are in a second file. A path that has left the index since that file
        // was written is still passed on.
        read_index(&git_dir.join(shared), hash_bytes, visit);
    }
}

/// The path that a file of one line holds after `prefix`.
fn follow(file: &Path, prefix: &str, relative_to: &Path) -> Option<PathBuf> {
    Some(relative_to.join(read_text(file)?.strip_prefix(prefix)?.trim_end_matches(['\r', '\n'])))
}

fn read_text(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&path.is_file().then(|| fs::read(path))?.ok()?).into_owned())
}

/// Gives the name of the shared index, if this one has any.
fn read_index(path: &Path, hash_bytes: usize, visit: &mut dyn FnMut(&Path)) -> Option<String> {
    let mut index = BufReader::new(path.is_file().then(|| File::open(path))?.ok()?);
    let (signature, version) = (read::<4>(&mut index)?, u32::from_be_bytes(read(&mut index)?));
    if &signature != b"DIRC" || !(2..=4).contains(&version) {
        return None;
    }
    let mut name = Vec::new();
    for _ in 0..u32::from_be_bytes(read(&mut index)?) {
        index.seek_relative((STAT_BYTES + hash_bytes) as i64).ok()?;
        let is_extended = u16::from_be_bytes(read(&mut index)?) & EXTENDED_FLAG != 0;
        let flag_bytes = if is_extended { read::<2>(&mut index).map(|_| 4)? } else { 2 };
        // Version 4 gives each name as a change to the end of the one before.
        let kept = if version == 4 { name.len().checked_sub(read_varint(&mut index)?)? } else { 0 };
        name.truncate(kept);
        index.by_ref().take(MAX_PATH_BYTES.checked_sub(kept as u64)?).read_until(0, &mut name).ok()?;
        name.pop_if(|last| *last == 0)?;
        if version < 4 {
            let entry_bytes = STAT_BYTES + hash_bytes + flag_bytes + name.len() + 1;
            index.seek_relative((entry_bytes.next_multiple_of(8) - entry_bytes) as i64).ok()?;
        }
        visit(&to_path(&name));
    }
    loop {
        let (extension, length) = (read::<4>(&mut index)?, u32::from_be_bytes(read(&mut index)?));
        if &extension == b"link" {
            let digits = (0..hash_bytes).map(|_| read::<1>(&mut index).map(|[byte]| format!("{byte:02x}")));
            return Some(format!("sharedindex.{}", digits.collect::<Option<String>>()?));
        }
        index.seek_relative(length.into()).ok()?;
    }
}

fn read<const N: usize>(index: &mut impl Read) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    index.read_exact(&mut bytes).ok().map(|()| bytes)
}

/// Git's "offset encoding": seven bits to a byte, with 1 added for each byte that follows.
fn read_varint(index: &mut impl Read) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let [byte] = read(index)?;
        value = value.checked_mul(128)? | usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?;
    }
}

#[cfg(unix)]
fn to_path(name: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name).into()
}

/// Git for Windows stores UTF-8 with `/`, and the result must equal the walk's path byte for byte.
#[cfg(not(unix))]
fn to_path(name: &[u8]) -> PathBuf {
    String::from_utf8_lossy(name).replace('/', "\\").into()
}
