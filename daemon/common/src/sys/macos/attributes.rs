//! Extended attributes and access lists, which macOS keeps apart.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

const ACL_TYPE_EXTENDED: c_int = 0x100;

unsafe extern "C" {
    fn acl_get_fd_np(descriptor: c_int, kind: c_int) -> *mut c_void;
    fn acl_free(list: *mut c_void) -> c_int;
}

/// A copied access list would be merged with the entries that `to` has inherited, so a file with one is not copied.
pub fn copy_attributes(from: &Path, to: &File) -> bool {
    let Ok(from) = File::open(from) else { return false };
    // SAFETY: both descriptors are open, and the state may be null.
    let copy =
        || unsafe { libc::fcopyfile(from.as_raw_fd(), to.as_raw_fd(), std::ptr::null_mut(), libc::COPYFILE_XATTR) };
    !has_access_list(&from) && !has_access_list(to) && copy() == 0
}

fn has_access_list(file: &File) -> bool {
    // SAFETY: the descriptor is open, and a list is freed once and not used.
    unsafe {
        let list = acl_get_fd_np(file.as_raw_fd(), ACL_TYPE_EXTENDED);
        if !list.is_null() {
            acl_free(list);
        }
        !list.is_null()
    }
}
