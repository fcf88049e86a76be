//! Where the daemon's binary is, and where it may keep things.

use std::path::{Path, PathBuf};

/// The path that runs this very binary again.
pub fn own_binary() -> PathBuf {
    // Linux can still run a binary that an upgrade has replaced or removed.
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}

/// The folder into which a relay uploaded this binary. One that was put on the host in another way may lie in a folder
/// such as `/usr/bin`, and so uses the default install folder.
#[cfg(unix)]
pub fn install_folder() -> PathBuf {
    let uploaded = std::env::current_exe().ok().filter(|path| is_uploaded(path));
    let folder = uploaded.as_deref().and_then(Path::parent).map(Path::to_owned);
    folder.unwrap_or_else(|| Path::new(&pi_env_common::sys::home()).join(pi_env_protocol::DEFAULT_INSTALL_FOLDER))
}

/// A relay names the file by the first 32 hex digits of its hash.
#[cfg_attr(not(unix), expect(dead_code, reason = "only jobs keep anything"))]
fn is_uploaded(binary: &Path) -> bool {
    let hash = binary.file_name().and_then(|name| name.to_str()?.strip_prefix("pi-env-")?.get(..32));
    hash.is_some_and(|hash| hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
}
