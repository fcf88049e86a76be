//! Access lists and attributes.

use std::fs::{self, File};
use std::io;
use std::os::windows::fs::MetadataExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, LocalFree};
use windows_sys::Win32::Security::Authorization::{GetNamedSecurityInfoW, SE_FILE_OBJECT, SetSecurityInfo};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetSecurityDescriptorControl, PROTECTED_DACL_SECURITY_INFORMATION, SE_DACL_PROTECTED,
    UNPROTECTED_DACL_SECURITY_INFORMATION,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_HIDDEN, FILE_ATTRIBUTE_NORMAL, FILE_ATTRIBUTE_NOT_CONTENT_INDEXED, FILE_ATTRIBUTE_READONLY,
    FILE_ATTRIBUTE_SYSTEM, FILE_BASIC_INFO, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, FileBasicInfo,
    READ_CONTROL, ReOpenFile, SetFileAttributesW, SetFileInformationByHandle, WRITE_DAC,
};

use super::paths::with_prefix;
use super::{checked, is_error, owned, system_error, wide};

const KEPT_ATTRIBUTES: u32 = FILE_ATTRIBUTE_HIDDEN | FILE_ATTRIBUTE_SYSTEM | FILE_ATTRIBUTE_NOT_CONTENT_INDEXED;

pub fn copy_permissions(from: &Path, to: &File) -> io::Result<()> {
    let from = with_prefix(from);
    // FAT has no access lists, and a share may let a user replace a file and not set one.
    let _ = copy_access_list(&from, to);
    let kept = fs::metadata(&from)?.file_attributes() & KEPT_ATTRIBUTES;
    if kept == 0 {
        return Ok(());
    }
    // Times of zero stay as they are.
    let info = FILE_BASIC_INFO { FileAttributes: to.metadata()?.file_attributes() | kept, ..Default::default() };
    // SAFETY: the handle is open, and the pointer and size describe `info`.
    checked(unsafe {
        SetFileInformationByHandle(to.as_raw_handle(), FileBasicInfo, (&raw const info).cast(), size_of_val(&info) as _)
    })
}

fn copy_access_list(from: &Path, to: &File) -> io::Result<()> {
    let succeeded = |number| if number == 0 { Ok(()) } else { Err(system_error(number)) };
    let (from, sharing) = (wide(from)?, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE);
    let (mut list, mut descriptor, mut control, mut revision) = (null_mut(), null_mut(), 0, 0);
    let (kind, part, none) = (SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, null_mut());
    // SAFETY: the handles are open. `list` points into `descriptor`, which is freed after its last use.
    unsafe {
        let to = owned(ReOpenFile(to.as_raw_handle(), READ_CONTROL | WRITE_DAC, sharing, 0))?;
        succeeded(GetNamedSecurityInfoW(
            from.as_ptr(),
            kind,
            part,
            none,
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
        LocalFree(descriptor);
        succeeded(set)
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
