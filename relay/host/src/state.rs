//! Files in the relay's `state_dir`, which other processes may read at any moment.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tempfile::NamedTempFile;

pub use crate::sys::lock_file;
use crate::{Code, Diagnosis};

/// The mode of its folders.
pub const PRIVATE: u32 = 0o700;

/// Makes what is missing of `dir`, with mode [`PRIVATE`].
pub fn create_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE).create(dir)
}

/// Replaces `path` in one step with a file of mode 0600.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    draft(path, content)?.persist(path)?;
    Ok(())
}

/// A file beside `path` whose content is on the disk, ready to take that name.
pub fn draft(path: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let dir = path.parent().unwrap_or(path);
    create_dir(dir)?;
    let mut file = NamedTempFile::new_in(dir)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    Ok(file)
}

pub(crate) fn unusable(path: &Path, error: io::Error) -> Diagnosis {
    let message = format!("cannot use {path:?}: {error}; make `state_dir` a folder that the relay's user can write to");
    Diagnosis::new(Code::StateUnusable, message)
}
