//! Where the daemon's binary is, and where it may keep things.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// The path that runs this very binary again.
pub fn own_binary() -> PathBuf {
    // Linux can still run a binary that an upgrade has replaced or removed.
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}

/// The folder into which a relay uploaded this binary. One that was put on the host in another way may lie in a folder
/// such as `/usr/bin`, and so uses the default install folder.
pub fn install_folder() -> PathBuf {
    let uploaded = std::env::current_exe().ok().filter(|path| is_uploaded(path));
    let folder = uploaded.as_deref().and_then(Path::parent).map(Path::to_owned);
    folder.unwrap_or_else(|| Path::new(&pi_env_common::sys::home()).join(pi_env_protocol::DEFAULT_INSTALL_FOLDER))
}

/// Where the sessions that are confined to `root` keep their jobs and temporary files. Later releases must find it again.
pub fn private_folder_of(root: &Path) -> PathBuf {
    // The name is short, because programs make sockets below it, whose paths are limited to about 100 bytes.
    install_folder().join("roots").join(&hash(root.as_os_str().as_encoded_bytes())[..20])
}

/// Where this process may keep things: the install folder, or in a confined session its root's private folder.
#[cfg(unix)]
pub fn storage_folder() -> PathBuf {
    pi_env_common::sys::confinement::current().map_or_else(install_folder, |confined| confined.private_folder.clone())
}

/// SHA-256, in hex.
pub fn hash(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A relay names the file by the first 32 hex digits of its hash.
fn is_uploaded(binary: &Path) -> bool {
    let hash = binary.file_name().and_then(|name| name.to_str()?.strip_prefix("pi-env-")?.get(..32));
    hash.is_some_and(|hash| hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
}
