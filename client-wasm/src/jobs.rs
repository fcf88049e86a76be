//! The operations on jobs. Their results are the host's JSON, which JavaScript parses.

use pi_env_client::ops::Place;
use pi_env_client::ops::exec::Command;
use pi_env_client::ops::jobs::{self, JobAction, JobEvent, JobRef, Message};
use pi_env_client::{Call, CallId, Outcome};
use wasm_bindgen::JsValue;

use crate::arguments::{TerminalSize, WithContent};
use crate::launch::{command, terminal_size};
use crate::runtime::{Caller, Content, describe_output};
use crate::typed::{Pair, Path, arguments};
use crate::values::{Args, Record};

arguments! {
    /// What every operation on jobs has. For `listJobs`, the name is the prefix.
    OnJob { name: String, id: Option<String> }
    StartJob {
        cwd: Path,
        command: Option<String>,
        argv: Option<Vec<String>>,
        env: Vec<Pair>,
        inheritEnv: Option<bool>,
        timeout: Option<f64>,
        terminal: Option<TerminalSize>,
    }
    ExecJob { mayStart: bool }
    FollowJob { isTerminal: bool, from: Option<f64> }
    KillJob { signal: String }
    /// `object` is the id of the call that gave the job.
    JobInput { object: f64 }
}

pub async fn run(call: &Call, operation: &str, args: &Args, caller: &Caller) -> Outcome<JsValue> {
    let OnJob { name, id } = args.read()?;
    let job = JobRef { name, id };
    let viewer = |event: &JobEvent, bytes: &[u8]| {
        if event.id.is_some() {
            return caller.notify(JsValue::UNDEFINED);
        }
        let about = describe_output(event.stream, event.skipped).with("offset", event.offset as f64);
        caller.bytes(bytes, about.with("replay", event.replay).into());
    };
    let action = match operation {
        "startJob" => {
            let (json, created) = start(call, job.name, args.read()?).await?;
            return Ok(Record::new().with("json", json).with("created", created).into());
        }
        "listJobs" => return Ok(jobs::list(call, job.name).await?.into()),
        "job.exec" => {
            let ExecJob { mayStart } = args.read()?;
            return Ok(jobs::exec(call, job.name, command(args.read()?)?, mayStart, &viewer).await?.into());
        }
        "job.follow" => {
            let FollowJob { isTerminal, from } = args.read()?;
            return Ok(jobs::follow(call, job, isTerminal, from, &viewer).await?.into());
        }
        "getJob" => JobAction::Get,
        "job.wait" => JobAction::Wait,
        "job.foreground" => JobAction::Foreground,
        "job.kill" => JobAction::Kill(args.read::<KillJob>()?.signal),
        "job.stop" => JobAction::Stop,
        "job.remove" => JobAction::Remove,
        _ => return send_input(call, operation, &job, args, caller).await.map(|()| JsValue::UNDEFINED),
    };
    Ok(jobs::act(call, &job, action).await?.into())
}

async fn start(call: &Call, name: String, given: StartJob) -> Outcome<(String, bool)> {
    let command = Command {
        script: given.command,
        argv: given.argv,
        folder: Place { cwd: given.cwd.0, ..Place::default() },
        env: given.env,
        inherit_env: given.inheritEnv.unwrap_or(true),
        timeout_seconds: given.timeout,
        ..Command::default()
    };
    jobs::start(call, name, command, given.terminal.map(|size| [size.cols, size.rows])).await
}

async fn send_input(call: &Call, operation: &str, job: &JobRef, args: &Args, caller: &Caller) -> Outcome<()> {
    let content;
    let message = match operation {
        "job.write" => {
            content = Content::new(args.read::<WithContent>()?.content, None)?;
            Message::Write(&content)
        }
        "job.resize" => Message::Resize(terminal_size(args)?),
        _ => Message::CloseStdin,
    };
    let done = || {
        caller.report_cost(call);
        caller.succeed(JsValue::UNDEFINED);
    };
    jobs::send_input(call, CallId(args.read::<JobInput>()?.object as u32), job, message, &done).await
}
