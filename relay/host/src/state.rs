//! Files in the relay's `state_dir`, which other processes may read at any moment.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::{Code, Diagnosis};

/// Makes what is missing of `dir` with mode 0700.
pub(crate) fn create_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Replaces `path` in one step with a file of mode 0600.
pub(crate) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let dir = path.parent().unwrap_or(path);
    create_dir(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

pub(crate) fn unusable(path: &Path, error: io::Error) -> Diagnosis {
    let message = format!("cannot use {path:?}: {error}; make `state_dir` a folder that the relay's user can write to");
    Diagnosis::new(Code::StateUnusable, message)
}
