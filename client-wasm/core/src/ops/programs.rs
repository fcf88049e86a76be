//! Terminals and processes. The call that opens one lasts as long as the program, and aborting it closes the program.

use std::rc::Rc;

use pi_env_protocol::event::{Event, EventKind};
use pi_env_protocol::reply::{Attached, KeptTerminal, Terminals};
use pi_env_protocol::request::{Process, Pty, Request};
use pi_env_protocol::{Frame, code as wire_code, feature};

use super::Listener;
use super::input::{Input, dimensions};
use super::output::{Credit, PIPE_CREDIT_BYTES, TERMINAL_CREDIT_BYTES, follow, rank};
use crate::exchange::{Exchange, MUTATION_PATIENCE_MS, parse};
use crate::path::{Text, wire};
use crate::requests::Role;
use crate::{Call, Failure, Outcome, code};

/// What to start.
#[derive(Debug, Default)]
pub struct Launch {
    /// May be `~` or relative to the home.
    pub cwd: Text,
    /// A terminal without one runs the login shell.
    pub argv: Option<Vec<String>>,
    /// Laid over the daemon's variables, or alone without `inherit_env`.
    pub env: Vec<(String, String)>,
    /// Whether the program gets the daemon's variables.
    pub inherit_env: bool,
    /// Columns and rows, for a terminal.
    pub terminal: Option<[f64; 2]>,
    /// The name under which a terminal outlives a reload.
    pub keep: Option<String>,
    /// Whether what a terminal leaves in the background lives on after its end.
    pub leave_background: bool,
}

/// `openTerminal` and `openProcess`. Gives the exit code.
pub async fn run(call: &Call, launch: Launch, listener: &dyn Listener) -> Outcome<u32> {
    let Launch { cwd, argv, env, inherit_env, terminal, keep, leave_background } = launch;
    let size = terminal.map(dimensions).transpose()?;
    let remote = call.ready(Role::Program).await?;
    let cwd = wire(&remote.paths.folder(&*call.state().host, &cwd));
    let most = if size.is_some() { TERMINAL_CREDIT_BYTES } else { PIPE_CREDIT_BYTES };
    let credit = remote.hello.has(feature::CREDIT).then(|| Credit::new(call, most));
    let granted = credit.as_ref().map(Credit::granted);
    let request = match size {
        Some([cols, rows]) => {
            let hang_up = remote.hello.has(feature::HANG_UP);
            Request::Pty(Pty {
                cwd,
                cols,
                rows,
                argv,
                env,
                inherit_env,
                credit: granted,
                keep,
                hang_up,
                leave_background,
            })
        }
        None if remote.hello.has(feature::PROCESS) => {
            let argv = Some(argv.unwrap_or_default());
            Request::Process(Process { cwd, argv, tool: None, env, inherit_env, credit: granted })
        }
        None => return Err(Failure::new(code::NOT_SUPPORTED, "this daemon is too old for processes; upgrade it")),
    };
    let exchange = call.send(&request, &[])?;
    attend(call, &exchange, size.is_some(), credit, None, listener).await
}

/// `listTerminals`.
pub async fn list_terminals(call: &Call) -> Outcome<Vec<KeptTerminal>> {
    Ok(parse::<Terminals>(&call.request(Request::ListTerminals).await?)?.terminals)
}

/// `attachTerminal`. The recent output comes in one piece, before [`Listener::started`]. Gives the exit code.
pub async fn attach_terminal(call: &Call, name: &str, listener: &dyn Listener) -> Outcome<u32> {
    // The relay answers in order, so the list also marks the end of the replay for any earlier, aborted attach.
    let terminals = loop {
        let attach_requests = call.state().session.attach_requests;
        let terminals = list_terminals(call).await?;
        if call.state().session.attach_requests == attach_requests {
            break terminals;
        }
    };
    let kept = terminals.into_iter().find(|terminal| terminal.name == name);
    let missing = || Failure::new(wire_code::ENOENT, "no terminal is kept under that name; see `listTerminals`");
    let KeptTerminal { target, pid, .. } = kept.ok_or_else(missing)?;
    let remote = call.ready(Role::Read).await?;
    let taken = || Failure::new(wire_code::EEXIST, "that terminal is open on this connection already; use that object");
    let exchange = call.adopt(target).ok_or_else(taken)?;
    call.state().session.attach_requests += 1;
    let attached = call.request(Request::AttachTerminal { target }).await;
    let offset = match attached.and_then(|reply| parse::<Attached>(&reply)) {
        Ok(attached) => attached.offset,
        Err(failure) => {
            exchange.disown();
            return Err(failure);
        }
    };
    let mut recent = Vec::new();
    let is_replay = |frame: &Frame| parse::<Event>(frame).is_ok_and(|event| event.replay);
    // After an aborted attach the relay goes on sending output, which the replay then repeats.
    exchange.skip_to(is_replay);
    while let Some(frame) = exchange.take_if(is_replay) {
        recent.extend_from_slice(frame.payload());
    }
    if !recent.is_empty() {
        listener.output(&recent, &Event { replay: true, ..Event::new(EventKind::Output) });
    }
    let credit = remote.hello.has(feature::CREDIT).then(|| {
        let mut credit = Credit::new(call, TERMINAL_CREDIT_BYTES);
        credit.taken = offset;
        credit.top_up(call, target, true);
        credit
    });
    attend(call, &exchange, true, credit, Some(pid), listener).await
}

async fn attend(
    call: &Call,
    exchange: &Exchange,
    is_terminal: bool,
    credit: Option<Credit>,
    known_pid: Option<u32>,
    listener: &dyn Listener,
) -> Outcome<u32> {
    let input = Rc::new(Input::new(exchange.id, call.generation.get(), is_terminal));
    call.register(input.clone());
    call.set_patience(MUTATION_PATIENCE_MS);
    if let Some(pid) = known_pid {
        listener.started(pid);
    }
    let outcome = follow(call, exchange, credit, listener).await;
    call.unregister(call.id);
    input.end(call);
    Ok(rank(call, outcome)?.exit_code)
}
