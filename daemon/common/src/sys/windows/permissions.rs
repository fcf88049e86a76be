//! Access lists and attributes.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    GetNamedSecurityInfoW, GetSecurityInfo, SE_FILE_OBJECT, SetSecurityInfo,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, EqualSid, GetSecurityDescriptorControl, OWNER_SECURITY_INFORMATION,
    PROTECTED_DACL_SECURITY_INFORMATION, SE_DACL_PROTECTED, UNPROTECTED_DACL_SECURITY_INFORMATION,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_ATTRIBUTE_HIDDEN, FILE_ATTRIBUTE_NORMAL, FILE_ATTRIBUTE_NOT_CONTENT_INDEXED,
    FILE_ATTRIBUTE_READONLY, FILE_ATTRIBUTE_SYSTEM, FILE_BASIC_INFO, FILE_READ_ATTRIBUTES, FILE_SHARE_DELETE,
    FILE_SHARE_READ, FILE_SHARE_WRITE, FileBasicInfo, GetFileInformationByHandle, READ_CONTROL, ReOpenFile,
    SetFileAttributesW, SetFileInformationByHandle, WRITE_DAC,
};

use super::paths::with_prefix;
use super::{checked, is_error, owned, system_error, wide};

const KEPT_ATTRIBUTES: u32 = FILE_ATTRIBUTE_HIDDEN | FILE_ATTRIBUTE_SYSTEM | FILE_ATTRIBUTE_NOT_CONTENT_INDEXED;

pub fn copy_access(from: &Path, to: &File) -> io::Result<bool> {
    let from = with_prefix(from);
    if link_count(&from)? > 1 {
        return Ok(false);
    }
    match copy_access_list(&from, to) {
        // FAT has no access lists.
        Err(error) if is_error(&error, &[ERROR_NOT_SUPPORTED, ERROR_INVALID_FUNCTION]) => {}
        Ok(true) => {}
        // A share may let a user replace a file and not set its list.
        Ok(false) | Err(_) => return Ok(false),
    }
    let kept = fs::metadata(&from)?.file_attributes() & KEPT_ATTRIBUTES;
    if kept == 0 {
        return Ok(true);
    }
    // Times of zero stay as they are.
    let info = FILE_BASIC_INFO { FileAttributes: to.metadata()?.file_attributes() | kept, ..Default::default() };
    // SAFETY: the handle is open, and the pointer and size describe `info`.
    checked(unsafe {
        SetFileInformationByHandle(to.as_raw_handle(), FileBasicInfo, (&raw const info).cast(), size_of_val(&info) as _)
    })
    .map(|()| true)
}

fn link_count(path: &Path) -> io::Result<u32> {
    let file = OpenOptions::new().access_mode(FILE_READ_ATTRIBUTES).open(path)?;
    let mut info = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and the call fills in `info`.
    checked(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut info) }).map(|()| info.nNumberOfLinks)
}

/// Says whether the two files also have one owner, who can always change the list.
fn copy_access_list(from: &Path, to: &File) -> io::Result<bool> {
    let succeeded = |number| if number == 0 { Ok(()) } else { Err(system_error(number)) };
    let (from, sharing) = (wide(from)?, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE);
    let (mut list, mut descriptor, mut control, mut revision) = (null_mut(), null_mut(), 0, 0);
    let (mut owner, mut new_owner, mut new_descriptor) = (null_mut(), null_mut(), null_mut());
    let (kind, part, none) = (SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, null_mut());
    // SAFETY: the handles are open. The list and the owners point into the descriptors, which are freed after that.
    unsafe {
        let to = owned(ReOpenFile(to.as_raw_handle(), READ_CONTROL | WRITE_DAC, sharing, 0))?;
        succeeded(GetNamedSecurityInfoW(
            from.as_ptr(),
            kind,
            part | OWNER_SECURITY_INFORMATION,
            &mut owner,
            none,
            &mut list,
            null_mut(),
            &mut descriptor,
        ))?;
        GetSecurityDescriptorControl(descriptor, &mut control, &mut revision);
        let inheritance = match control & SE_DACL_PROTECTED {
            0 => UNPROTECTED_DACL_SECURITY_INFORMATION,
            _ => PROTECTED_DACL_SECURITY_INFORMATION,
        };
        let set = SetSecurityInfo(to.as_raw_handle(), kind, part | inheritance, null_mut(), null_mut(), list, null());
        let (handle, part) = (to.as_raw_handle(), OWNER_SECURITY_INFORMATION);
        GetSecurityInfo(handle, kind, part, &mut new_owner, none, null_mut(), null_mut(), &mut new_descriptor);
        let has_same_owner = owner.is_null() || new_owner.is_null() || EqualSid(owner, new_owner) != 0;
        LocalFree(descriptor);
        LocalFree(new_descriptor);
        succeeded(set).map(|()| has_same_owner)
    }
}

/// Tries a removal again without the read-only attribute, which git sets on all its objects.
pub fn despite_read_only(path: &Path, remove: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let Err(error) = remove() else { return Ok(()) };
    let attributes = fs::symlink_metadata(path).map_or(0, |metadata| metadata.file_attributes());
    if !is_error(&error, &[ERROR_ACCESS_DENIED]) || attributes & FILE_ATTRIBUTE_READONLY == 0 {
        return Err(error);
    }
    set_attributes(path, attributes & !FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_NORMAL)?;
    remove().inspect_err(|_| _ = set_attributes(path, attributes))
}

fn set_attributes(path: &Path, attributes: u32) -> io::Result<()> {
    // SAFETY: the path ends in a NUL.
    checked(unsafe { SetFileAttributesW(wide(path)?.as_ptr(), attributes) })
}
