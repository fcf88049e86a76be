//! Where a path really leads. Landlock lets anyone look up a name, so the daemon's own operations check that here.

use std::ffi::CString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::rules::DEVICES;
use super::{Confinement, current};
use crate::sys::unix::retried;

/// A file that is held without being open for reading or writing, so that what was checked is also what is used.
pub struct Located {
    pub file: File,
    /// Free of symbolic links, except perhaps for its last part.
    pub path: PathBuf,
}

impl Located {
    pub fn open(path: &Path, follow: bool) -> io::Result<Self> {
        let file = hold(path, follow)?;
        Ok(Self { path: fs::read_link(descriptor_path(&file))?, file })
    }

    fn is_readable(&self, confinement: &Confinement) -> bool {
        if self.path.starts_with(&confinement.root) || self.path.starts_with(&confinement.private_folder) {
            return true;
        }
        // For the system's folders the kernel is asked, which has the rules.
        let opens = |path: &Path| File::open(path).is_ok();
        let is_plain = self.file.metadata().is_ok_and(|file| file.is_file() || file.is_dir());
        DEVICES.iter().any(|device| self.path == Path::new(device))
            || self.path.parent().is_some_and(opens)
            || (is_plain && opens(&descriptor_path(&self.file)))
    }
}

/// Opens a file neither for reading nor for writing, which needs no right to it and has no effect on a device.
pub fn hold(path: &Path, follow: bool) -> io::Result<File> {
    let flags = libc::O_PATH | libc::O_CLOEXEC | if follow { 0 } else { libc::O_NOFOLLOW };
    let path = CString::new(path.as_os_str().as_bytes())?;
    // With musl, `OpenOptions` drops `O_PATH`, which counts as an access mode there.
    // SAFETY: the path is a C string, and on success the descriptor is new and ours.
    Ok(unsafe { File::from_raw_fd(retried(|| libc::open(path.as_ptr(), flags))?) })
}

/// A path that leads to exactly this file, whatever has been renamed since it was opened.
pub fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Whether `path`, or the nearest folder above it that exists, is closed to this process.
pub fn is_outside(path: &Path) -> bool {
    let Some(confinement) = current() else { return false };
    // The limit keeps the search short for a path that is far too long to exist.
    let mut candidates = path.ancestors().filter(|path| path.as_os_str().len() < libc::PATH_MAX as usize);
    candidates.find_map(|path| Located::open(path, true).ok()).is_some_and(|found| !found.is_readable(confinement))
}

/// `stat` or `lstat`. The folders above the root are no secret, so `lstat` may look at them.
pub fn metadata(path: &Path, follow: bool) -> io::Result<Metadata> {
    match current() {
        None if follow => path.metadata(),
        None => path.symlink_metadata(),
        Some(confinement) => {
            let found = Located::open(path, follow)?;
            let is_allowed = found.is_readable(confinement) || (!follow && confinement.root.starts_with(&found.path));
            if is_allowed { found.file.metadata() } else { Err(denied()) }
        }
    }
}

pub fn realpath(path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    if current().is_some() {
        metadata(&real, false)?;
    }
    Ok(real)
}

pub fn denied() -> io::Error {
    io::Error::from_raw_os_error(libc::EACCES)
}
