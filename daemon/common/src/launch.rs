//! The steps of starting a program that can fail, with the errors that the client gets. Requests and jobs both use
//! them, so that the same mistake gives the same code and message.

use std::path::Path;
use std::sync::Arc;

use pi_env_protocol::{WireError, code};

use crate::failure::{Outcome, quoted};
use crate::sys::{self, Child, Launch, Pipes};

/// The argv that runs `command`, and the text for its stdin if the shell takes the command there. As in Node, an empty
/// `shell_path` counts as none.
pub fn shell_command(shell_path: Option<String>, command: String) -> Outcome<(Vec<String>, Option<String>)> {
    sys::shell_command(shell_path.filter(|path| !path.is_empty()), command)
        .map_err(|message| WireError::new(code::SHELL_UNAVAILABLE, message))
}

/// Call this before [`spawn`], whose error for a missing folder is the same as for a missing program.
pub fn check_working_directory(cwd: &str) -> Outcome<()> {
    let missing = |_| WireError::new(code::SPAWN_ERROR, format!("Working directory does not exist: {}", quoted(cwd)));
    sys::stat(Path::new(cwd)).map(drop).map_err(missing)
}

/// Starts the program as [`sys::spawn`] does, and words its error as Node does.
pub fn spawn(launch: &Launch) -> Outcome<(Arc<Child>, Pipes)> {
    sys::spawn(launch).map_err(|error| {
        let (program, system_code) = (quoted(&launch.program), sys::error_code(&error));
        WireError::new(code::SPAWN_ERROR, format!("spawn {program} {system_code}: {error}"))
    })
}
