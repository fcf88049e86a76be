//! Giving a new file all that decides who can use the file that it is to replace.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use crate::sys::flavour;

/// Gives `to` the owner, group, mode, access list and extended attributes of the file at `from`, and no others. Says
/// whether `to` can now take its place without anyone noticing, which it cannot if `from` has another hard link.
/// At no step does `to` allow more than `from` does, provided that it starts out private.
pub fn copy_access(from: &Path, to: &File) -> io::Result<bool> {
    let (wanted, before) = (fs::metadata(from)?, to.metadata()?);
    let owners = |file: &fs::Metadata| (file.uid(), file.gid());
    if wanted.nlink() > 1 {
        return Ok(false);
    }
    // The owner comes first, because a change of owner clears the set-id bits, and the mode means nothing without it.
    if owners(&wanted) != owners(&before) && fchown(to, Some(wanted.uid()), Some(wanted.gid())).is_err() {
        return Ok(false);
    }
    if !flavour::copy_attributes(from, to) {
        return Ok(false);
    }
    // A file system without modes shows the same one for every file, and may refuse the call.
    if wanted.mode() != to.metadata()?.mode() {
        let _ = to.set_permissions(wanted.permissions());
    }
    // These calls can succeed and do less than asked, as when the set-group-id bit is dropped for a non-member.
    let after = to.metadata()?;
    Ok((owners(&after), after.mode()) == (owners(&wanted), wanted.mode()))
}
