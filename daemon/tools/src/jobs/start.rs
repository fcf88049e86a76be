//! Starting a job at most once. The tool only checks and asks: the holder claims the name, so that a tool which is
//! killed halfway leaves either a free name or a job that runs.

use std::io::{self, BufReader};
use std::process::{Command, Stdio};

use pi_env_common::failure::{Outcome, invalid, quoted};
use pi_env_common::sys::confinement::with_terminals;
use pi_env_protocol::tools::jobs::JobDefinition;
use pi_env_protocol::{FrameType, WireError, code};

use super::holder::{Assignment, Claim};
use super::store::{self, Job, Store};
use crate::frames::{FrameStream, parse};
use crate::{HOLDER_ARGUMENT, own_binary};

/// A name is taken and free again when its job fails to start. Many starters of one such job can each see that often.
const MAX_ATTEMPTS: usize = 200;

/// Gives the job of that name, which gets `new_id` if this call starts it.
pub fn start(store: &Store, name: &str, new_id: &str, definition: &JobDefinition) -> Outcome<Job> {
    check(new_id, definition)?;
    for _ in 0..MAX_ATTEMPTS {
        if let Some(job) = store.find(name, None)? {
            if !job.has_definition(definition) {
                let message = format!(
                    "EEXIST: the job {} exists with another definition; remove it, or choose another name",
                    quoted(name)
                );
                return Err(WireError::new(code::EEXIST, message));
            }
            return Ok(job);
        }
        store.check_room()?;
        let assignment = Assignment { name: name.into(), id: new_id.into(), definition: definition.clone() };
        match run_holder(&assignment)? {
            // Someone may have removed it already, and then it must not run again.
            Claim::Won => return store.find(name, Some(new_id))?.ok_or_else(store::no_such_job),
            Claim::NameTaken => {}
        }
    }
    Err(WireError::new(code::EAGAIN, "EAGAIN: other clients keep taking and freeing this job's name; try again"))
}

fn check(id: &str, definition: &JobDefinition) -> Outcome<()> {
    if !store::is_id(id) {
        return Err(invalid("a job's id must be 32 hex digits"));
    }
    match (&definition.command, &definition.argv) {
        (Some(_), Some(_)) => Err(invalid("a job takes either `command` or `argv`, and not both")),
        (None, None) if definition.terminal.is_none() => Err(invalid("a job needs a `command` or an `argv`")),
        (None, Some(argv)) if argv.is_empty() => Err(invalid("`argv` is empty; its first item names the program")),
        _ => Ok(()),
    }
}

/// Returns once the holder has claimed the name and started the program, or has failed to. The holder runs on.
fn run_holder(assignment: &Assignment) -> Outcome<Claim> {
    let ask = || -> io::Result<_> {
        let mut command = Command::new(own_binary());
        command.arg(HOLDER_ARGUMENT).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut holder = with_terminals(move || command.spawn())?;
        let (input, output) = holder.stdin.take().zip(holder.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let mut stream = FrameStream::new(BufReader::new(output), input);
        stream.send(FrameType::Request, assignment, &[])?;
        let answer = stream.receive()?;
        // The holder has gone on in a child of this process.
        let _ = holder.try_wait();
        answer.ok_or_else(|| io::Error::other("it died; start the job again to learn what became of it"))
    };
    parse(&ask().map_err(|error| WireError::new(code::SPAWN_ERROR, format!("cannot start the job's holder: {error}")))?)
}
