//! Decides whether the daemon may be confined to the root that its relay asks for, and where that root keeps things.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};

use pi_env_protocol::confinement::{ROOT_VARIABLE, STATE_DIR_VARIABLE};

use crate::hello::Features;
use crate::sys;
use crate::sys::confinement::{self, Plan};

/// Every login runs code from the first four. The last two hold sockets such as those of the relay's logins.
const SHARED_FOLDERS: [&str; 6] = ["/bin", "/usr/bin", "/usr/local/bin", "/etc", "/run", "/tmp"];

/// Returns only if no root is asked for, or with the reason why the daemon must not serve. Call it before the process
/// has a second thread.
pub fn confine_if_asked() -> io::Result<()> {
    let asked = std::env::var_os(ROOT_VARIABLE).filter(|_| Features::from_environment().confine);
    let Some(root) = asked else { return Ok(()) };
    let Err(error) = confine(root.into());
    Err(error)
}

fn confine(root: PathBuf) -> io::Result<Infallible> {
    let home = PathBuf::from(sys::home());
    let install_folder = pi_env_tools::install_folder();
    // If there is no such folder, the relay runs on another machine.
    let state_dir = std::env::var_os(STATE_DIR_VARIABLE).map(PathBuf::from);
    let state_dir = state_dir.filter(|folder| folder.try_exists().unwrap_or(true));

    // Whoever can write to one of these can have code run, or a token signed, before the next daemon confines itself.
    refuse_if_contained(&root, &home, "the home folder")?;
    refuse_overlap(&root, &home.join(".ssh"), "the account's `.ssh`")?;
    refuse_overlap(&root, &install_folder, "the install folder")?;
    refuse_if_contained(&root, &pi_env_tools::own_binary(), "the daemon's binary")?;
    if let Some(state_dir) = &state_dir {
        refuse_overlap(&root, state_dir, "the relay's `state_dir`")?;
    }
    for folder in SHARED_FOLDERS {
        refuse_if_contained(&root, Path::new(folder), folder)?;
    }

    let private_folder = pi_env_tools::private_folder_of(&root);
    let hidden = [home, install_folder].into_iter().chain(state_dir).collect();
    confinement::enter(&Plan { root, private_folder, hidden })
}

/// Every step of the way counts, since the session could replace a link or make a folder that is still missing.
fn refuse_if_contained(root: &Path, path: &Path, name: &str) -> io::Result<()> {
    if path.ancestors().filter_map(|step| step.canonicalize().ok()).any(|step| step.starts_with(root)) {
        return Err(io::Error::other(format!("it contains {name}; choose a folder that holds only the project")));
    }
    Ok(())
}

fn refuse_overlap(root: &Path, folder: &Path, name: &str) -> io::Result<()> {
    if folder.canonicalize().is_ok_and(|folder| root.starts_with(folder)) {
        return Err(io::Error::other(format!("it is part of {name}; choose a folder that holds only the project")));
    }
    refuse_if_contained(root, folder, name)
}
