//! What starting a program of any kind has in common.

use pi_env_common::launch;

use super::control::{Control, Stop};
use super::starts;
use crate::failure::{self, Outcome, invalid};
use crate::sys::{Launch, Pipes, TerminalSize};

const MAX_TERMINAL_SIDE: u64 = 4096;

pub fn terminal_size(cols: u64, rows: u64) -> Outcome<TerminalSize> {
    if ![cols, rows].iter().all(|side| (1..=MAX_TERMINAL_SIDE).contains(side)) {
        return Err(invalid("cols and rows must each be from 1 to 4096"));
    }
    Ok(TerminalSize { cols: cols as u16, rows: rows as u16 })
}

/// Starts the program, unless it was aborted meanwhile, and lets the next one start.
pub fn spawn(launch: &Launch, control: &Control) -> Outcome<Pipes> {
    launch::check_working_directory(&launch.cwd)?;
    if control.stopped() == Some(Stop::Abort) {
        return Err(failure::aborted());
    }
    let (child, pipes) = launch::spawn(launch)?;
    control.attach(child);
    starts::end_turn();
    Ok(pipes)
}
