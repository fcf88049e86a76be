//! Confining a daemon, and all that it starts, to one folder. `docs/confinement.md` has the rules.
//!
//! [`enter`] restricts the process and runs the binary again with a clean environment. From that environment the daemon,
//! its host tools and its job holders each learn their [`Confinement`]. The kernel enforces most of it. The other
//! functions here close what the kernel leaves open, and do nothing in a process that is not confined.

#[cfg(target_os = "linux")]
#[path = "linux/mod.rs"]
mod backend;
#[cfg(not(target_os = "linux"))]
#[path = "unsupported.rs"]
mod backend;

use std::path::PathBuf;

pub use self::backend::*;

/// What a daemon is asked to confine itself to.
#[derive(Debug)]
pub struct Plan {
    /// The folder that the session works in.
    pub root: PathBuf,
    /// The only other folder that it can write to. It is made if it is missing.
    pub private_folder: PathBuf,
    /// These stay unreadable even if they lie in one of the system's folders.
    pub hidden: Vec<PathBuf>,
}

/// What this process is confined to. Both paths are free of symbolic links.
#[derive(Debug)]
pub struct Confinement {
    pub root: PathBuf,
    pub private_folder: PathBuf,
}
