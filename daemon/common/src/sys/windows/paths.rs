//! The `\\?\` prefix, which Node puts on every path that it hands to the system.
//!
//! With it a path may pass 260 characters, and `nul`, `aux.c` and `name.` are files like any other.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf, Prefix};

/// The system takes such a path literally, so its slashes and dots are resolved here.
pub fn with_prefix(path: &Path) -> PathBuf {
    let mut components = path.components();
    let Some(Component::Prefix(prefix)) = components.next().filter(|_| path.is_absolute()) else { return path.into() };
    let mut root = OsString::from(r"\\?\");
    match prefix.kind() {
        Prefix::Disk(_) => root.push(prefix.as_os_str()),
        Prefix::UNC(server, share) => root.extend([r"UNC\".as_ref(), server, r"\".as_ref(), share]),
        _ => return path.into(),
    }
    let mut parts = vec![root.as_os_str()];
    for component in components {
        match component {
            Component::Normal(name) => parts.push(name),
            Component::ParentDir if parts.len() > 1 => _ = parts.pop(),
            _ => {}
        }
    }
    // Without its backslash, a root would be the volume's device.
    if parts.len() == 1 {
        parts.push("".as_ref());
    }
    parts.join(r"\".as_ref()).into()
}

pub fn without_prefix(path: &Path) -> PathBuf {
    let text = path.to_string_lossy();
    match (text.strip_prefix(r"\\?\UNC\"), text.strip_prefix(r"\\?\")) {
        (Some(shared), _) => format!(r"\\{shared}").into(),
        (_, Some(local)) => local.into(),
        _ => path.into(),
    }
}
