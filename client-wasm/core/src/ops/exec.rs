//! Running a command to its end.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use pi_env_protocol::reply::Exited;
use pi_env_protocol::request::{Exec, Request, Spill, Window};
use pi_env_protocol::{Frame, KILLED_EXIT_CODE, RequestId, code as wire_code, feature};

use super::output::{Credit, PIPE_CREDIT_BYTES, follow, rank};
use super::{Listener, Place, clamped};
use crate::exchange::MUTATION_PATIENCE_MS;
use crate::path::wire;
use crate::requests::Role;
use crate::state::Remote;
use crate::{Call, CallId, Failure, Outcome};

/// The most that a JavaScript timer takes.
const MAX_TIMEOUT_MS: f64 = 2_147_483_647.0;
/// Keeps output that nobody reads off the link.
const SHUT_WINDOW: Window = Window { max_bytes: 0, max_lines: 0, min_interval_ms: 60_000, bytes_per_second: 1 };

/// The arguments of `exec`, with the settings of its env.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "as in Pi Durable")]
pub struct Command {
    /// Names the env, for [`cleanup`].
    pub owner: u32,
    pub script: Option<String>,
    pub argv: Option<Vec<String>>,
    /// An empty `path` means the env's own folder.
    pub folder: Place,
    pub shell_path: Option<String>,
    pub shell_env: Vec<(String, String)>,
    pub env: Vec<(String, String)>,
    pub inherit_env: bool,
    pub timeout_seconds: Option<f64>,
    /// `afterBytes` and `afterLines`.
    pub spill: Option<[f64; 2]>,
    /// `maxBytes`, `maxLines`, `minIntervalMs` and `bytesPerSecond`.
    pub window: Option<[f64; 4]>,
    pub wants_output: bool,
}

/// A command that waits for the link, where [`cleanup`] finds it.
struct Unsent {
    owner: u32,
    is_killed: Cell<bool>,
}

/// `exec`.
pub async fn exec(call: &Call, command: Command, listener: &dyn Listener) -> Outcome<Exited> {
    call.check_abort()?;
    let timeout = command.timeout_seconds.map(timeout).transpose()?;
    let unsent = Rc::new(Unsent { owner: command.owner, is_killed: Cell::new(false) });
    call.register(unsent.clone());
    let turn = call.wait(|state| match unsent.is_killed.get() {
        true => Some(Ok(None)),
        false => call.poll_ready(state, Role::Mutation).map(|ready| ready.map(Some)),
    });
    let turn = turn.await;
    call.unregister(call.id);
    let Some(remote) = turn? else { return Ok(Exited { exit_code: KILLED_EXIT_CODE, spill_path: None }) };
    let owner = command.owner;
    let mut request = Exec { timeout, ..request(call, &remote, command) };
    let has_credit = request.window.is_none() && remote.hello.has(feature::CREDIT);
    let credit = has_credit.then(|| Credit::new(call, PIPE_CREDIT_BYTES));
    request.credit = credit.as_ref().map(Credit::granted);
    let request = Request::Exec(request);
    let exchange = call.send(&request, &[])?;
    drop(request);
    if let Some(pending) = call.state().session.requests.pending.get(exchange.id.0) {
        pending.env = Some(owner);
    }
    call.set_patience(MUTATION_PATIENCE_MS);
    rank(call, follow(call, &exchange, credit, listener).await)
}

/// The request for a command, without its timeout and credit.
pub(super) fn request(call: &Call, remote: &Remote, command: Command) -> Exec {
    let host = call.state().host.clone();
    let cwd = match &command.folder {
        Place { cwd, path } if path.is_empty() => remote.paths.folder(&*host, cwd),
        Place { cwd, path } => remote.paths.absolute(&*host, cwd, path),
    };
    let mut env = command.shell_env;
    env.retain(|(name, _)| command.inherit_env && command.env.iter().all(|(own, _)| own != name));
    env.extend(command.env);
    let window = command.window.map(|window| {
        let [max_bytes, max_lines, min_interval_ms, bytes_per_second] = window.map(clamped);
        Window { max_bytes, max_lines, min_interval_ms, bytes_per_second }
    });
    Exec {
        command: command.script,
        argv: command.argv,
        cwd: wire(&cwd),
        env,
        inherit_env: command.inherit_env,
        shell_path: command.shell_path.filter(|path| !path.is_empty()),
        spill: command.spill.map(|[bytes, lines]| Spill { after_bytes: clamped(bytes), after_lines: clamped(lines) }),
        window: if command.wants_output { window } else { Some(SHUT_WINDOW) },
        ..Exec::default()
    }
}

/// `cleanup`: kills the commands of one env, which then end with their exit codes.
pub fn cleanup(call: &Call, owner: u32) {
    let state = &mut *call.state();
    for (id, _) in state.session.requests.pending.iter().filter(|(_, pending)| pending.env == Some(owner)) {
        state.link.write(Frame::kill(RequestId(id)));
    }
    for (id, resource) in call.shared.resources.borrow().iter() {
        if let Some(unsent) = resource.downcast_ref::<Unsent>().filter(|unsent| unsent.owner == owner) {
            unsent.is_killed.set(true);
            state.runnable.push_back(CallId(id));
        }
    }
}

pub(super) fn timeout(seconds: f64) -> Outcome<Duration> {
    let millis = seconds * 1000.0;
    if millis > 0.0 && millis <= MAX_TIMEOUT_MS {
        return Ok(Duration::from_millis(millis.ceil() as u64));
    }
    Err(Failure::new(wire_code::TIMEOUT, "the timeout must be above 0 and at most 2147483.647 seconds"))
}
