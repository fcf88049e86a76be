//! The arguments that commands, terminals and jobs have in common, as the core's types.

use pi_env_client::Outcome;
use pi_env_client::ops::Place;
use pi_env_client::ops::exec::Command;

use crate::arguments::{Exec, TerminalSize};
use crate::typed::or_empty;
use crate::values::Args;

pub fn terminal_size(given: &Args) -> Outcome<[f64; 2]> {
    given.read().map(|TerminalSize { cols, rows }| [cols, rows])
}

pub fn command(given: Exec) -> Outcome<Command> {
    let (command, options) = (given.command, given.options);
    let (script, argv) =
        if command.0.is_string() { (Some(command.read()?), None) } else { (None, Some(command.read()?)) };
    Ok(Command {
        owner: given.owner as u32,
        script,
        argv,
        folder: Place { cwd: given.cwd.0, path: or_empty(options.cwd) },
        shell_path: given.shellPath,
        shell_env: given.shellEnv,
        env: given.env,
        inherit_env: options.inheritEnv.unwrap_or(true),
        timeout_seconds: options.timeout,
        spill: options.spill.map(|spill| [spill.afterBytes, spill.afterLines]),
        window: options
            .window
            .map(|window| [window.maxBytes, window.maxLines, window.minIntervalMs, window.bytesPerSecond]),
        wants_output: options.onOutput.0.is_truthy(),
    })
}
