//! Extended attributes, which on Linux also hold a file's access list and its security label.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::sys::unix::checked;

/// The most that Linux allows for a value, and for the list of names.
const MAX_BYTES: usize = 64 * 1024;
/// The kernel computes these from the content, so the old file's would be wrong for the new one.
const CHECKSUMS: [&CStr; 2] = [c"security.ima", c"security.evm"];

type Attributes = BTreeMap<CString, Vec<u8>>;

/// Makes the attributes of `to` those of the file at `from`, and says whether that worked.
pub fn copy_attributes(from: &Path, to: &File) -> bool {
    copy(from, to).unwrap_or(false)
}

fn copy(from: &Path, to: &File) -> io::Result<bool> {
    let (from, to) = (CString::new(from.as_os_str().as_bytes())?, to.as_raw_fd());
    // SAFETY: the path and the names are C strings, the descriptor is open, and each pointer comes with its size.
    unsafe {
        let wanted = read_all(
            |names, size| libc::listxattr(from.as_ptr(), names.cast(), size),
            |name, value, size| libc::getxattr(from.as_ptr(), name.as_ptr(), value, size),
        )?;
        let read_ours = || {
            read_all(
                |names, size| libc::flistxattr(to, names.cast(), size),
                |name, value, size| libc::fgetxattr(to, name.as_ptr(), value, size),
            )
        };
        // A new file inherits the default access list of its folder, which the old one may not have.
        let inherited = read_ours()?;
        for name in inherited.keys().filter(|name| !wanted.contains_key(*name)) {
            checked(libc::fremovexattr(to, name.as_ptr()))?;
        }
        for (name, value) in wanted.iter().filter(|(name, value)| inherited.get(*name) != Some(value)) {
            checked(libc::fsetxattr(to, name.as_ptr(), value.as_ptr().cast(), value.len(), 0))?;
        }
        Ok(read_ours()? == wanted)
    }
}

fn read_all(
    list: impl Fn(*mut c_void, usize) -> isize,
    get: impl Fn(&CStr, *mut c_void, usize) -> isize,
) -> io::Result<Attributes> {
    let names = match fill(list) {
        Err(error) if error.raw_os_error() == Some(libc::ENOTSUP) => Vec::new(),
        names => names?,
    };
    let names = names.split_inclusive(|byte| *byte == 0).filter_map(|name| CStr::from_bytes_with_nul(name).ok());
    let read = |name: &CStr| Ok((name.to_owned(), fill(|value, size| get(name, value, size))?));
    names.filter(|name| !CHECKSUMS.contains(name)).map(read).collect()
}

fn fill(call: impl Fn(*mut c_void, usize) -> isize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0u8; MAX_BYTES];
    let length = checked(call(bytes.as_mut_ptr().cast(), bytes.len()))?;
    Ok(bytes[..length as usize].to_vec())
}
