//! File system calls, each as libuv makes it.

use std::ffi::{CString, OsStr};
use std::fs::{self, DirBuilder, DirEntry, File, Metadata, OpenOptions, ReadDir};
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub use super::access::copy_access;
use super::{checked, retried};
use crate::sys::{OpenAs, Stat, confinement, flavour, kind_of};

/// Paths of this length or more are refused by the system.
pub const MAX_PATH_BYTES: usize = libc::PATH_MAX as usize;

fn stat_of(metadata: Metadata) -> Stat {
    Stat {
        kind: kind_of(metadata.file_type()),
        size: metadata.len(),
        mtime_sec: metadata.mtime(),
        mtime_nsec: metadata.mtime_nsec() as u32,
        ctime: (metadata.ctime(), metadata.ctime_nsec()),
        dev: metadata.dev(),
        ino: metadata.ino(),
    }
}

pub fn stat(path: &Path) -> io::Result<Stat> {
    confinement::metadata(path, true).map(stat_of)
}

pub fn lstat(path: &Path) -> io::Result<Stat> {
    confinement::metadata(path, false).map(stat_of)
}

pub fn fstat(file: &File) -> io::Result<Stat> {
    file.metadata().map(stat_of)
}

/// The same as [`lstat`] of the entry's path, without walking that path again.
pub fn lstat_entry(entry: &DirEntry) -> io::Result<Stat> {
    entry.metadata().map(stat_of)
}

/// A file fails as `ENOTDIR`.
pub fn read_directory(path: &Path) -> io::Result<ReadDir> {
    fs::read_dir(path)
}

/// The `raw` field for a name that is not Unicode.
pub fn raw_name(name: &OsStr) -> Option<Vec<u8>> {
    Some(name.as_bytes().to_vec())
}

/// Whether something other than a leading dot hides the file.
pub fn has_hidden_attribute(_path: &Path) -> bool {
    false
}

pub fn realpath(path: &Path) -> io::Result<PathBuf> {
    confinement::realpath(path)
}

/// Replaces `to`, even while either file is open.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

/// Removes a file, or a link to anything.
pub fn remove_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

pub fn remove_directory(path: &Path) -> io::Result<()> {
    fs::remove_dir(path)
}

pub fn make_directory(path: &Path) -> io::Result<()> {
    fs::create_dir(path)
}

pub fn make_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

pub fn open(path: &Path, how: OpenAs) -> io::Result<File> {
    let mut options = OpenOptions::new();
    let mut flags = libc::O_NOCTTY;
    match how {
        OpenAs::Read => options.read(true),
        OpenAs::ReadWithoutWaiting { no_follow } => {
            flags |= libc::O_NONBLOCK | if no_follow { libc::O_NOFOLLOW } else { 0 };
            options.read(true)
        }
        OpenAs::Update => options.read(true).write(true),
        OpenAs::Overwrite => options.write(true).create(true).truncate(true),
        OpenAs::Append => options.append(true).create(true),
        OpenAs::WriteInPlace => options.write(true),
        OpenAs::New { private } => {
            options.read(true).write(true).create_new(true).mode(if private { 0o600 } else { 0o666 })
        }
    };
    options.custom_flags(flags).open(path)
}

/// Appends one read of at most `length` to `bytes`. With an offset, the file position stays where it is.
pub fn read(file: &File, offset: Option<u64>, length: usize, bytes: &mut Vec<u8>) -> io::Result<usize> {
    bytes.reserve_exact(length);
    let (descriptor, spare) = (file.as_raw_fd(), bytes.spare_capacity_mut().as_mut_ptr().cast());
    // SAFETY: `spare` has room for `length` bytes, and the system has filled as many as it reports.
    unsafe {
        let count = retried(|| match offset {
            Some(offset) => libc::pread(descriptor, spare, length, offset as libc::off_t),
            None => libc::read(descriptor, spare, length),
        })? as usize;
        bytes.set_len(bytes.len() + count);
        Ok(count)
    }
}

/// Unlike a drop, this reports the failed writes that a network file system holds back until now.
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours, and nothing uses it again.
    match checked(unsafe { libc::close(file.into_raw_fd()) }) {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(()),
    }
}

/// Fails as an open for writing would, without the notices that one raises.
pub fn check_writable(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string.
    checked(unsafe { libc::access(path.as_ptr(), libc::W_OK) }).map(drop)
}

/// Reserves space for the file's first `size` bytes without changing what it holds. False if the system cannot do that.
pub fn allocate(file: &File, size: u64) -> io::Result<bool> {
    flavour::allocate(file, size)
}

/// Makes a rename in the directory last, where the file system can.
pub fn sync_directory(path: &Path) {
    let _ = File::open(path).and_then(|directory| directory.sync_all());
}
