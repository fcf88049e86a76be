//! Finds the program of an argv as libuv does, which is not as cmd.exe or `CreateProcessW` do.

use std::ffi::OsStr;
use std::fs;
use std::os::windows::fs::MetadataExt;
use std::path::{Path, PathBuf};

use windows_sys::Win32::Storage::FileSystem::FILE_ATTRIBUTE_DIRECTORY;

/// A name with a folder or a drive is taken from `cwd`. Any other is sought there, and then along `path`.
pub fn find_program(name: &str, cwd: &Path, path: &OsStr) -> Option<PathBuf> {
    if matches!(name, "" | ".") {
        return None;
    }
    let file_name = name.rsplit(['\\', '/', ':']).next().unwrap_or(name);
    let has_extension = file_name.split_once('.').is_some_and(|(_, rest)| !rest.is_empty());
    let stem = name.strip_suffix('.').unwrap_or(name);
    let spellings = [name.to_owned(), format!("{stem}.com"), format!("{stem}.exe")];
    let spellings = &spellings[usize::from(!has_extension)..];

    let path = if file_name == name { path.to_string_lossy() } else { "".into() };
    let folders = [cwd.to_owned()].into_iter().chain(folders_of(&path).into_iter().map(|folder| joined(cwd, folder)));
    folders.flat_map(|folder| spellings.iter().map(move |name| joined(&folder, name))).find(|path| is_file(path))
}

/// The system hands these to cmd.exe, which would take the arguments for commands.
pub fn is_batch_file(program: &Path) -> bool {
    // It also drops dots and spaces from the end of a name.
    let name = program.to_string_lossy().trim_end_matches(['.', ' ']).to_ascii_lowercase();
    name.ends_with(".bat") || name.ends_with(".cmd")
}

/// A folder in quotes may hold a `;`.
fn folders_of(mut path: &str) -> Vec<&str> {
    const QUOTES: [char; 2] = ['"', '\''];
    let mut folders = Vec::new();
    while let Some(first) = path.chars().next() {
        let quoted = if QUOTES.contains(&first) { path[1..].find(first).map_or(path.len(), |at| at + 1) } else { 0 };
        let end = path[quoted..].find(';').map_or(path.len(), |at| quoted + at);
        let folder = path[..end].strip_prefix(QUOTES).unwrap_or(&path[..end]);
        folders.extend(Some(folder.strip_suffix(QUOTES).unwrap_or(folder)).filter(|folder| !folder.is_empty()));
        path = path.get(end + 1..).unwrap_or("");
    }
    folders
}

/// `C:x` is relative to `base` if that is on the same drive.
fn joined(base: &Path, name: &str) -> PathBuf {
    let on_same_drive = |drive: &str| {
        drive.ends_with(':') && base.to_string_lossy().get(..2).is_some_and(|own| own.eq_ignore_ascii_case(drive))
    };
    match name.split_at_checked(2) {
        Some((drive, rest)) if on_same_drive(drive) && !rest.starts_with(['\\', '/']) => base.join(rest),
        _ => base.join(name),
    }
}

/// Links are not followed: the aliases of Store applications lead nowhere, and still run.
fn is_file(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.file_attributes() & FILE_ATTRIBUTE_DIRECTORY == 0)
}
