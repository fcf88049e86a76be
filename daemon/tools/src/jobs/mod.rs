//! Jobs: commands and terminals that belong to the host, and outlive the client, the relay, ssh and the daemon.
//!
//! Each job has a folder in the `store` and one `holder` process, which owns the program and writes the `log`. The
//! tools in this file are short-lived: they read the folder, and ask the holder through its socket (`control`) for
//! what only it knows or can do. So a client that stalls or dies affects nothing but its own tool.

mod control;
mod follow;
mod follow_text;
mod holder;
mod log;
mod start;
mod store;

use pi_env_common::failure::Outcome;
use pi_env_protocol::reply::{Done, InFront};
use pi_env_protocol::tools::jobs::{JobAction, JobInfo, JobInput, JobRequest};
use serde::Serialize;

use self::control::{HolderClient, HolderRequest, ProgressWatcher};
#[cfg(feature = "fuzzing")]
pub use self::holder::fuzzing::serve_one_connection;
pub use self::holder::hold;
use self::store::{Job, Store};
use crate::frames::{Stdio, broken, parse};

/// The result of a job tool.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Answer {
    Job(JobInfo),
    Foreground(InFront),
}

/// Runs the tool `job`.
pub fn act(request: JobRequest, client: &mut Stdio) -> Outcome<Answer> {
    let JobRequest { name, id, action } = request;
    let store = Store::of_this_account()?;
    let job = match &action {
        JobAction::Start { new_id, definition, .. } => start::start(&store, &name, new_id, definition)?,
        _ => store.find(&name, id.as_deref())?.ok_or_else(store::no_such_job)?,
    };
    let end = match action {
        JobAction::Get | JobAction::Start { follow: None, .. } => job.end()?,
        JobAction::Follow(options) | JobAction::Start { follow: Some(options), .. } => {
            Some(follow::follow(&job, options, client)?)
        }
        JobAction::Wait => Some(ProgressWatcher::new(&job).wait_for_end()?),
        JobAction::Input => {
            forward_input(&job, client)?;
            job.end()?
        }
        JobAction::Foreground => {
            return Ok(Answer::Foreground(HolderClient::connect(&job)?.ask(&HolderRequest::Foreground, &[])?));
        }
        JobAction::Kill(signal) => {
            holder::signal_number(&signal)?;
            tell_unless_ended(&job, &HolderRequest::Kill(signal))?;
            job.end()?
        }
        JobAction::Stop => {
            // It connects first, so that it learns the end even if someone removes the job right afterwards.
            let mut watcher = ProgressWatcher::new(&job);
            tell_unless_ended(&job, &HolderRequest::Stop)?;
            Some(watcher.wait_for_end()?)
        }
        JobAction::Remove => Some(store.remove(&job)?),
    };
    Ok(Answer::Job(job.describe(end)))
}

/// Runs the tool `listJobs`.
pub fn list(prefix: &str) -> Outcome<Vec<JobInfo>> {
    let mut jobs = Store::of_this_account()?.list(prefix)?;
    jobs.sort_by(|one, other| (one.started_at, &one.name).cmp(&(other.started_at, &other.name)));
    Ok(jobs)
}

/// A job may end at any moment, and a signal that comes too late for it is no error.
fn tell_unless_ended(job: &Job, request: &HolderRequest) -> Outcome<()> {
    match HolderClient::connect(job).and_then(|mut holder| holder.ask::<Done>(request, &[])) {
        Err(error) if job.end()?.is_none() => Err(error),
        _ => Ok(()),
    }
}

fn forward_input(job: &Job, client: &mut Stdio) -> Outcome<()> {
    let mut holder = HolderClient::connect(job)?;
    while let Some(frame) = client.receive().map_err(broken)? {
        let input: JobInput = parse(&frame)?;
        let taken: Done = holder.ask(&HolderRequest::Input(input), frame.payload())?;
        client.event(&taken, &[])?;
    }
    Ok(())
}
