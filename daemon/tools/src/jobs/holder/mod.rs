//! The holder: one process for each job, which leaves the ssh login and owns the job's program until it has ended.
//!
//! The main thread runs the loop in `drive`, which moves input and output and enforces the timeout. Each tool that
//! connects gets a thread in `serve`. They meet in `Shared`. An idle holder is blocked in system calls and has no timer.

mod drive;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod output;
mod serve;
mod shared;

use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use pi_env_common::failure::{Outcome, invalid, quoted};
use pi_env_common::launch;
use pi_env_common::sys::{self, Child, Launch, Pipes, TerminalSize, Wiring};
use pi_env_protocol::tools::jobs::JobDefinition;
use serde::{Deserialize, Serialize};

use self::output::Output;
use self::shared::Shared;
use super::store::{ClaimedFolder, Store};
use crate::frames::Stdio;

/// A screen takes memory for each cell, so a job's terminal has a lower limit than a plain one.
const MAX_TERMINAL_SIDE: u64 = 1000;
/// How long to wait before trying again to write the end to a disk that refuses it.
const RECORD_RETRY_PAUSE: Duration = Duration::from_secs(1);

/// What the starting tool tells a new holder.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub name: String,
    pub id: String,
    pub definition: JobDefinition,
}

/// The holder's answer.
#[derive(Serialize, Deserialize)]
pub enum Claim {
    /// The program runs.
    Won,
    NameTaken,
}

/// The holder's whole life. Once it has its assignment, it no longer depends on the tool that started it.
pub fn hold(starter: &mut Stdio) {
    sys::become_holder();
    match starter.receive_arguments().and_then(Holder::start) {
        Ok(Some(holder)) => {
            starter.finish(Ok(Claim::Won));
            holder.run();
        }
        Ok(None) => starter.finish(Ok(Claim::NameTaken)),
        Err(error) => starter.finish::<Claim>(Err(error)),
    }
}

struct Holder {
    store: Store,
    definition: JobDefinition,
    folder: ClaimedFolder,
    listener: UnixListener,
    child: Arc<Child>,
    pipes: Pipes,
}

impl Holder {
    /// `None` if the name is taken.
    fn start(Assignment { name, id, definition }: Assignment) -> Outcome<Option<Self>> {
        crate::close_terminals()?;
        let launch = launch_of(&definition)?;
        let store = Store::of_this_account()?;
        let Some((folder, listener)) = store.claim(&name, &id, &definition)? else { return Ok(None) };
        match launch::spawn(&launch) {
            Ok((child, pipes)) => {
                let _ = folder.record_start(child.pid());
                Ok(Some(Self { store, definition, folder, listener, child, pipes }))
            }
            Err(error) => {
                store.release(folder);
                Err(error)
            }
        }
    }

    fn run(self) {
        let Self { store, definition, folder, listener, child, mut pipes } = self;
        let shared = Arc::new(Shared::new(child, Output::new(&definition)));
        serve::start(listener, shared.clone());
        // No other process of ours runs for long, so holders are the ones that remove expired jobs.
        let sweeper = std::thread::Builder::new().spawn(move || store.sweep());

        let ending = drive::drive(&shared, &mut pipes, &definition);
        let (end, last_screen) = shared.state().finish_output(ending);
        if let Some(replay) = last_screen {
            folder.record_screen(&replay);
        }
        let mut recorded = folder.record_end(&end);
        shared.announce_end(end.clone());
        // Without the record the job would count as lost. Only a folder that is gone is given up.
        while recorded.is_err_and(|error| error.kind() != std::io::ErrorKind::NotFound) {
            std::thread::sleep(RECORD_RETRY_PAUSE);
            recorded = folder.record_end(&end);
        }
        folder.close();

        let _ = sweeper.map(|sweeper| sweeper.join());
        // A plain job may leave a server in the background, and the holder then lives as long as that holds the pipes. A
        // terminal is hung up instead, and an `exec` closes its pipes as it does in Node.
        if definition.terminal.is_none() && definition.exec.is_none() {
            drive::discard_output(&mut pipes);
        }
    }
}

fn launch_of(definition: &JobDefinition) -> Outcome<Launch> {
    let JobDefinition { cwd, command, argv, env, inherit_env, terminal, exec, .. } = definition.clone();
    let shell_path = exec.as_ref().and_then(|rules| rules.shell_path.clone());
    let argv = match command {
        Some(command) => Some(launch::shell_command(shell_path, command)?.0),
        None => argv,
    };
    let (program, argv) = match argv {
        Some(argv) => (argv.first().cloned().unwrap_or_default(), argv),
        None => sys::login_shell(&env),
    };
    launch::check_working_directory(&cwd)?;
    let wiring = match terminal {
        Some(size) => Wiring::Terminal(terminal_size(size)?),
        None if exec.is_some() => Wiring::Command { input: None },
        None => Wiring::Process,
    };
    Ok(Launch { program, argv, cwd, env, inherit_env, wiring })
}

fn terminal_size([cols, rows]: [u64; 2]) -> Outcome<TerminalSize> {
    if ![cols, rows].iter().all(|side| (1..=MAX_TERMINAL_SIDE).contains(side)) {
        return Err(invalid(&format!("a job's `cols` and `rows` must each be from 1 to {MAX_TERMINAL_SIDE}")));
    }
    Ok(TerminalSize { cols: cols as u16, rows: rows as u16 })
}

pub fn signal_number(name: &str) -> Outcome<i32> {
    let unknown = || invalid(&format!("{} is no signal; name one as in \"SIGINT\" or \"SIGTERM\"", quoted(name)));
    sys::signal_named(name).ok_or_else(unknown)
}
