//! Jobs. Each operation runs the host tool `job` or `listJobs`, and gives the JSON of its result.
//!
//! A job belongs to the host and not to a session, so an operation whose session is lost goes on in a new one (`retry`).
//! A start can be repeated because its name is claimed once, and a follower goes on from the last event that it got.

mod input;
mod retry;

use pi_env_protocol::request::Exec;
use pi_env_protocol::tools::Tool;
use pi_env_protocol::tools::jobs::{ExecRules, Follow, JobDefinition, JobRequest, Position};
pub use pi_env_protocol::tools::jobs::{JobAction, JobEvent};
use pi_env_protocol::{Frame, FrameType, code as wire_code};

pub use self::input::{Message, send_input};
use self::retry::Retry;
use super::exact;
use super::exec::{self, Command};
use super::input::dimensions;
use super::output::{PIPE_CREDIT_BYTES, TERMINAL_CREDIT_BYTES};
use super::tool::ToolRun;
use crate::exchange::parse;
use crate::link::random_id;
use crate::state::Remote;
use crate::{Call, Failure, Outcome, json};

/// Names one job.
#[derive(Clone, Debug)]
pub struct JobRef {
    /// As its starter gave it.
    pub name: String,
    /// Without it, any job of that name is meant.
    pub id: Option<String>,
}

impl JobRef {
    fn tool(&self, action: JobAction) -> Tool {
        Tool::Job(Box::new(JobRequest { name: self.name.clone(), id: self.id.clone(), action }))
    }
}

/// Takes a follower's events. It may call back into the client, and pushes back with [`crate::Signal::Hold`].
pub type Viewer<'a> = &'a dyn Fn(&JobEvent, &[u8]);

/// `startJob`. Gives the job, and whether this call created it.
pub async fn start(call: &Call, name: String, command: Command, terminal: Option<[f64; 2]>) -> Outcome<(String, bool)> {
    if command.timeout_seconds.is_some_and(|seconds| !(seconds > 0.0 && seconds.is_finite())) {
        return Err(Failure::invalid("a job's `timeout` must be a number of seconds above 0"));
    }
    let timeout_ms = command.timeout_seconds.map(|seconds| (seconds * 1000.0).ceil() as u64);
    let terminal = terminal.map(dimensions).transpose()?;
    let remote = remote(call).await?;
    let definition = Box::new(JobDefinition { timeout_ms, terminal, ..define(exec::request(call, &remote, command)) });
    let new_id = random_id(&*call.state().host);
    let action = JobAction::Start { new_id: new_id.clone(), definition, follow: None };
    let job = ask(call, JobRef { name, id: None }.tool(action), true).await?;
    let is_ours = json::read::<JobEvent>(job.as_bytes()).is_some_and(|described| described.id == Some(new_id));
    Ok((job, is_ours))
}

/// Runs an `exec` as a job, and follows it from its first byte. Without `may_start` it only follows a job that exists.
pub async fn exec(call: &Call, name: String, command: Command, may_start: bool, viewer: Viewer<'_>) -> Outcome<String> {
    let timeout_ms = command.timeout_seconds.map(exec::timeout).transpose()?.map(|time| time.as_millis() as u64);
    let remote = remote(call).await?;
    let mut request = exec::request(call, &remote, command);
    let options = Follow { window: request.window, ..Follow::default() };
    let exec = Some(ExecRules { shell_path: request.shell_path.take(), spill: request.spill });
    let definition = Box::new(JobDefinition { timeout_ms, exec, ..define(request) });
    let new_id = random_id(&*call.state().host);
    let start = may_start.then_some(JobAction::Start { new_id, definition, follow: Some(options) });
    watch(call, JobRef { name, id: None }, start, options, PIPE_CREDIT_BYTES, viewer).await
}

/// `job.follow`.
pub async fn follow(
    call: &Call,
    job: JobRef,
    is_terminal: bool,
    from: Option<f64>,
    viewer: Viewer<'_>,
) -> Outcome<String> {
    let not_an_offset = || Failure::invalid("`from` must be a whole number of bytes, 0 or more");
    let offset = from.map(|from| exact(from).ok_or_else(not_an_offset)).transpose()?;
    let from = offset.map(|offset| Position { offset, newlines: 0 });
    let options = Follow { from, wants_backlog: from.is_some(), window: None };
    let max_credit_bytes = if is_terminal { TERMINAL_CREDIT_BYTES } else { PIPE_CREDIT_BYTES };
    watch(call, job, None, options, max_credit_bytes, viewer).await
}

/// `getJob`, and the methods of a job that have one answer.
pub async fn act(call: &Call, job: &JobRef, action: JobAction) -> Outcome<String> {
    let waits_for_end = matches!(action, JobAction::Wait | JobAction::Stop);
    ask(call, job.tool(action), waits_for_end).await
}

/// `listJobs`.
pub async fn list(call: &Call, prefix: String) -> Outcome<String> {
    ask(call, Tool::ListJobs { prefix }, false).await
}

fn define(request: Exec) -> JobDefinition {
    let Exec { command, argv, cwd, env, inherit_env, .. } = request;
    JobDefinition { cwd, command, argv, env, inherit_env, ..JobDefinition::default() }
}

fn json_of(result: &Frame) -> String {
    String::from_utf8_lossy(result.json()).into_owned()
}

/// The host's description, however long it takes to reach the host.
async fn remote(call: &Call) -> Outcome<std::rc::Rc<Remote>> {
    let mut retry = Retry::new(true);
    loop {
        match call.remote().await {
            Err(failure) => retry.after(call, failure).await?,
            known => return known,
        }
    }
}

/// Runs a tool that has no events, and gives its result.
async fn ask(call: &Call, tool: Tool, outlasts_outages: bool) -> Outcome<String> {
    let action = if let Tool::Job(request) = &tool { Some(&request.action) } else { None };
    let mut retry = Retry::new(outlasts_outages);
    let mut was_sent = false;
    loop {
        let started = ToolRun::start(call, tool.clone(), None).await;
        if tool.only_listens() {
            call.leave_session();
        }
        let failure = match started {
            Ok(mut run) => match (run.next(call).await, action) {
                // A second signal would be another event for the program.
                (Err(failure), Some(JobAction::Kill(_))) => return Err(failure),
                // The attempt whose answer was lost has removed it.
                (Err(failure), Some(JobAction::Remove)) if was_sent && failure.code == wire_code::ENOENT => {
                    return Ok("{}".into());
                }
                (Err(failure), _) => {
                    was_sent = true;
                    failure
                }
                (Ok(result), _) => return Ok(json_of(&result)),
            },
            Err(failure) => failure,
        };
        retry.after(call, failure).await?;
    }
}

/// Passes events to `viewer` until the job has ended. `start` is tried until the host says which job it follows.
async fn watch(
    call: &Call,
    mut job: JobRef,
    mut start: Option<JobAction>,
    mut options: Follow,
    max_credit_bytes: usize,
    viewer: Viewer<'_>,
) -> Outcome<String> {
    let mut retry = Retry::new(true);
    loop {
        let attempt = async {
            let action = start.clone().unwrap_or(JobAction::Follow(options));
            let mut run = ToolRun::start(call, job.tool(action), Some(max_credit_bytes)).await?;
            loop {
                if start.is_none() {
                    call.leave_session();
                }
                let frame = run.next(call).await?;
                if frame.kind() != Some(FrameType::Event) {
                    return Ok(json_of(&frame));
                }
                let event: JobEvent = parse(&frame)?;
                if event.id.is_some() {
                    (job.id, start) = (event.id.clone(), None);
                } else {
                    retry.note_progress();
                }
                options.from = event.next;
                viewer(&event, frame.payload());
            }
        };
        match attempt.await {
            Err(failure) => retry.after(call, failure).await?,
            ended => return ended,
        }
    }
}
