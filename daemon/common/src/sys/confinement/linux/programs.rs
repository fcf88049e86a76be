//! Starting a program in a confined session, with no more rights than it needs.

use std::io;
use std::path::Path;
use std::process::Command;

use super::{current, sockets, terminals};
use crate::sys::{Launch, Wiring};

/// Calls `spawn` on a thread that has the rights for it. `spawn` must call [`restrict_program`].
pub fn start_program<T: Send + 'static>(launch: &Launch, spawn: fn(&Launch) -> io::Result<T>) -> io::Result<T> {
    if current().is_some() && (matches!(launch.wiring, Wiring::Terminal(_)) || is_host_tool(launch)) {
        let launch = launch.clone();
        return terminals::with_terminals(move || spawn(&launch));
    }
    spawn(launch)
}

/// Takes from the program that `command` starts what only our own processes need. `terminal` is its own, if it has one.
pub fn restrict_program(command: &mut Command, launch: &Launch, terminal: Option<&Path>) -> io::Result<()> {
    if current().is_none() || is_host_tool(launch) {
        return Ok(());
    }
    terminal.map(terminals::keep_only).transpose()?;
    sockets::deny_to(command, terminal.is_some())
}

/// Whether it is this very binary with the daemon's own variables, so that none of the caller's code can run in it.
fn is_host_tool(launch: &Launch) -> bool {
    let is_own_binary = |program: &Path| {
        program == Path::new("/proc/self/exe") || std::env::current_exe().is_ok_and(|own| own.as_os_str() == program)
    };
    let is_plain = launch.inherit_env && launch.env.is_empty() && matches!(launch.wiring, Wiring::Process);
    is_plain && is_own_binary(Path::new(&launch.program))
}
