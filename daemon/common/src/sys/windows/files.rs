//! File system calls, each as libuv makes it. The standard library opens with read, write and delete sharing.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, DirEntry, File, Metadata, OpenOptions, ReadDir};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::windows::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex};

use pi_env_protocol::reply::FileKind;
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_CANT_RESOLVE_FILENAME, ERROR_DIRECTORY, ERROR_INVALID_NAME, ERROR_INVALID_PARAMETER,
    ERROR_SHARING_VIOLATION,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_ATTRIBUTE_DIRECTORY, FILE_ATTRIBUTE_HIDDEN, FILE_BASIC_INFO,
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, FILE_TYPE_DISK, FileBasicInfo,
    GetFileInformationByHandle, GetFileInformationByHandleEx, GetFileType,
};

use super::errors::{IS_A_DIRECTORY, NOT_A_DIRECTORY};
use super::paths::{with_prefix, without_prefix};
pub use super::permissions::copy_access;
use super::permissions::despite_read_only;
use super::{is_error, system_error};
use crate::sys::{OpenAs, Stat, kind_of};
use crate::threads::{lock, wait_until};

/// 32,767 units of UTF-16, of up to three bytes each.
pub const MAX_PATH_BYTES: usize = 3 * 32_767;

/// File times count tenths of a microsecond from 1601.
const TICKS_PER_SECOND: u64 = 10_000_000;
const SECONDS_BEFORE_1970: i64 = 11_644_473_600;

fn stat_of(metadata: &Metadata) -> Stat {
    let ticks = metadata.last_write_time();
    Stat {
        kind: kind_of(metadata.file_type()),
        size: if metadata.is_dir() { 0 } else { metadata.len() },
        mtime_sec: (ticks / TICKS_PER_SECOND) as i64 - SECONDS_BEFORE_1970,
        mtime_nsec: (ticks % TICKS_PER_SECOND) as u32 * 100,
        ctime: (0, 0),
        dev: 0,
        ino: 0,
    }
}

pub fn fstat(file: &File) -> io::Result<Stat> {
    let handle = file.as_raw_handle();
    let (mut identity, mut times) = (BY_HANDLE_FILE_INFORMATION::default(), FILE_BASIC_INFO::default());
    // SAFETY: the handle is open, and each pointer leads to the structure that its call fills in. What a file system
    // does not tell stays zero.
    unsafe {
        if GetFileType(handle) != FILE_TYPE_DISK {
            let kind = FileKind::Other;
            return Ok(Stat { kind, size: 0, mtime_sec: 0, mtime_nsec: 0, ctime: (0, 0), dev: 0, ino: 0 });
        }
        GetFileInformationByHandle(handle, &mut identity);
        GetFileInformationByHandleEx(handle, FileBasicInfo, (&raw mut times).cast(), size_of_val(&times) as u32);
    }
    Ok(Stat {
        ctime: (times.ChangeTime, 0),
        dev: identity.dwVolumeSerialNumber.into(),
        ino: u64::from(identity.nFileIndexHigh) << 32 | u64::from(identity.nFileIndexLow),
        ..stat_of(&file.metadata()?)
    })
}

fn stat_with(path: &Path, flags: u32) -> io::Result<Stat> {
    let mut options = OpenOptions::new();
    match options.access_mode(FILE_READ_ATTRIBUTES).custom_flags(FILE_FLAG_BACKUP_SEMANTICS | flags).open(path) {
        Ok(file) => fstat(&file),
        // Some files, such as pagefile.sys, never open. The standard library then asks their directory.
        Err(error) if is_error(&error, &[ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION]) => {
            let found = if flags == 0 { fs::metadata(path) } else { fs::symlink_metadata(path) };
            found.map(|metadata| stat_of(&metadata))
        }
        Err(error) => Err(error),
    }
}

pub fn stat(path: &Path) -> io::Result<Stat> {
    stat_with(&with_prefix(path), 0)
}

/// A junction is a link, and has the length of its target as its size. A mounted volume is a directory.
pub fn lstat(path: &Path) -> io::Result<Stat> {
    let path = with_prefix(path);
    let own = stat_with(&path, FILE_FLAG_OPEN_REPARSE_POINT)?;
    if own.kind != FileKind::Symlink {
        return Ok(own);
    }
    let target = without_prefix(&fs::read_link(&path).unwrap_or_default()).into_os_string();
    if target.as_encoded_bytes().starts_with(b"Volume{") {
        return stat_with(&path, 0);
    }
    Ok(Stat { size: target.len() as u64, ..own })
}

/// What a directory says of its entries has no identity, and lags behind a file that is open.
pub fn lstat_entry(entry: &DirEntry) -> io::Result<Stat> {
    lstat(&entry.path())
}

pub fn read_directory(path: &Path) -> io::Result<ReadDir> {
    fs::read_dir(with_prefix(path)).map_err(|error| unless_no_directory(path, error))
}

/// The system says of a file that no such directory exists.
fn unless_no_directory(path: &Path, error: io::Error) -> io::Error {
    if stat(path).is_ok_and(|stat| stat.kind != FileKind::Directory) { system_error(NOT_A_DIRECTORY) } else { error }
}

pub fn raw_name(_name: &OsStr) -> Option<Vec<u8>> {
    None
}

fn has_attribute(path: &Path, attribute: u32) -> bool {
    fs::symlink_metadata(with_prefix(path)).is_ok_and(|metadata| metadata.file_attributes() & attribute != 0)
}

pub fn has_hidden_attribute(path: &Path) -> bool {
    has_attribute(path, FILE_ATTRIBUTE_HIDDEN)
}

pub fn realpath(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(with_prefix(path)).map(|path| without_prefix(&path))
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    // Where the system refuses, the standard library tries again by POSIX's rules. Those let an open file be
    // replaced, which is wanted, and an empty directory, which Node refuses. A directory may still be respelled.
    let identity = |stat: Stat| (stat.dev, stat.ino);
    if let (Ok(moved), Ok(replaced)) = (lstat(from), lstat(to))
        && replaced.kind == FileKind::Directory
        && identity(moved) != identity(replaced)
    {
        return Err(system_error(ERROR_ACCESS_DENIED));
    }
    fs::rename(with_prefix(from), with_prefix(to))
}

pub fn remove_file(path: &Path) -> io::Result<()> {
    let path = with_prefix(path);
    let is_link = || fs::symlink_metadata(&path).is_ok_and(|metadata| metadata.is_symlink());
    // A link to a directory, or a junction, is itself an empty directory.
    let as_directory = has_attribute(&path, FILE_ATTRIBUTE_DIRECTORY) && is_link();
    despite_read_only(&path, || if as_directory { fs::remove_dir(&path) } else { fs::remove_file(&path) })
}

pub fn remove_directory(path: &Path) -> io::Result<()> {
    let path = with_prefix(path);
    despite_read_only(&path, || fs::remove_dir(&path)).map_err(|error| unless_no_directory(&path, error))
}

/// A name that cannot exist is `EINVAL` here, and `ENOENT` in every other call.
pub fn make_directory(path: &Path) -> io::Result<()> {
    fs::create_dir(with_prefix(path)).map_err(|error| {
        let is_bad_name = is_error(&error, &[ERROR_INVALID_NAME, ERROR_DIRECTORY]);
        if is_bad_name { system_error(ERROR_INVALID_PARAMETER) } else { error }
    })
}

/// As in Node, it inherits its parent's access list. The user's `TEMP` is private.
pub fn make_private_directory(path: &Path) -> io::Result<()> {
    make_directory(path)
}

pub fn open(path: &Path, how: OpenAs) -> io::Result<File> {
    let mut options = OpenOptions::new();
    match how {
        OpenAs::ReadWithoutWaiting { no_follow: true } if lstat(path)?.kind == FileKind::Symlink => {
            return Err(system_error(ERROR_CANT_RESOLVE_FILENAME));
        }
        OpenAs::Read | OpenAs::ReadWithoutWaiting { .. } => options.read(true),
        OpenAs::Update => options.read(true).write(true),
        OpenAs::Overwrite => options.write(true).create(true).truncate(true),
        OpenAs::Append => options.append(true).create(true),
        OpenAs::WriteInPlace => options.write(true),
        OpenAs::New { .. } => options.read(true).write(true).create_new(true),
    };
    let opened = options.custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(with_prefix(path));
    // Creating a file over a directory opens that directory, or fails in a way that depends on the file system.
    let over_directory = || match &opened {
        Ok(file) => file.metadata().is_ok_and(|metadata| metadata.is_dir()),
        Err(_) => stat(path).is_ok_and(|stat| stat.kind == FileKind::Directory),
    };
    if matches!(how, OpenAs::Overwrite | OpenAs::Append) && over_directory() {
        return Err(system_error(IS_A_DIRECTORY));
    }
    opened
}

pub fn read(mut file: &File, offset: Option<u64>, length: usize, bytes: &mut Vec<u8>) -> io::Result<usize> {
    let start = bytes.len();
    bytes.resize(start + length, 0);
    let _only_reader = Position::claim(file);
    let count = match offset {
        None => file.read(&mut bytes[start..]),
        Some(offset) => {
            // Here a read at an offset moves the position too.
            let position = file.stream_position();
            let count = file.seek_read(&mut bytes[start..], offset);
            let _ = position.and_then(|position| file.seek(SeekFrom::Start(position)));
            count
        }
    };
    bytes.truncate(start + count.as_ref().unwrap_or(&0));
    count
}

static CLAIMED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
static RELEASED: Condvar = Condvar::new();

/// The sole use of a handle's position. The system runs the calls on one handle one at a time anyway.
struct Position(usize);

impl Position {
    fn claim(file: &File) -> Self {
        let handle = file.as_raw_handle() as usize;
        wait_until(&RELEASED, lock(&CLAIMED), None, |claimed| !claimed.contains(&handle)).insert(handle);
        Self(handle)
    }
}

impl Drop for Position {
    fn drop(&mut self) {
        lock(&CLAIMED).remove(&self.0);
        RELEASED.notify_all();
    }
}

/// Closing a handle reports no failed writes.
pub fn close(file: File) -> io::Result<()> {
    drop(file);
    Ok(())
}

pub fn check_writable(path: &Path) -> io::Result<()> {
    OpenOptions::new().write(true).open(with_prefix(path)).map(drop)
}

pub fn allocate(_file: &File, _size: u64) -> io::Result<bool> {
    Ok(false)
}

pub fn sync_directory(path: &Path) {
    let _ = open(path, OpenAs::Update).and_then(|directory| directory.sync_all());
}
