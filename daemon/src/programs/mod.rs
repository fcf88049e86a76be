//! Programs: `exec`, `pty` and `process`.
//!
//! Each gets a thread that runs the loop in `drive`. Later frames reach it through its [`Control`], and its output
//! goes to a `Sink`: decoded, windowed and spilled in `exec`, or as it is in `raw`.

mod control;
mod drive;
mod exec;
mod raw;
mod starts;
mod tool;

use std::sync::Arc;

use pi_env_common::launch;
use pi_env_protocol::RequestId;
use pi_env_protocol::reply::{Done, Exited};
use pi_env_protocol::request::{Exec, Process, Pty};

pub use self::control::{Control, Kind, Stop};
use crate::failure::{self, Outcome, invalid};
use crate::session::{DaemonSession, Live, Responder};
use crate::sys::{Launch, Pipes, TerminalSize};

const MAX_TERMINAL_SIDE: u64 = 4096;

pub fn start_exec(request: Exec, to: Responder) {
    let credit = request.credit.filter(|_| request.window.is_none());
    start(Control::new(Kind::Command, credit), to, move |control, to| exec::run(request, control, to));
}

pub fn start_pty(request: Pty, to: Responder) {
    start(Control::new(Kind::Terminal, request.credit), to, move |control, to| raw::run_pty(request, control, to));
}

pub fn start_process(mut request: Process, to: Responder) {
    let control = Control::new(Kind::Process, request.credit);
    match tool::prepare(&mut request) {
        Ok(Some(arguments)) => control.write_first(arguments),
        Ok(None) => {}
        Err(error) => return to.fail(error),
    }
    start(control, to, move |control, to| raw::run_process(request, control, to));
}

fn start(control: Control, to: Responder, run: impl FnOnce(&Control, &Responder) -> Outcome<Exited> + Send + 'static) {
    let control = Arc::new(control);
    let Some(to) = to.go_live(Live::Program(control.clone())) else { return };
    // If no thread can be started, the responder is dropped, which sends the error.
    starts::in_turn(move || {
        let outcome = run(&control, &to);
        control.finish();
        to.finish(outcome);
    });
}

/// The running program of the request `target`.
pub fn find(session: &DaemonSession, target: RequestId, kind: Kind) -> Outcome<Arc<Control>> {
    match session.live(target) {
        Some(Live::Program(control)) if control.kind == kind => Ok(control),
        _ => Err(control::not_running()),
    }
}

pub fn resize(session: &DaemonSession, target: RequestId, cols: u64, rows: u64) -> Outcome<Done> {
    let size = terminal_size(cols, rows)?;
    find(session, target, Kind::Terminal)?.resize(size)
}

fn terminal_size(cols: u64, rows: u64) -> Outcome<TerminalSize> {
    if ![cols, rows].iter().all(|side| (1..=MAX_TERMINAL_SIDE).contains(side)) {
        return Err(invalid("cols and rows must each be from 1 to 4096"));
    }
    Ok(TerminalSize { cols: cols as u16, rows: rows as u16 })
}

fn spawn(launch: &Launch, control: &Control) -> Outcome<Pipes> {
    launch::check_working_directory(&launch.cwd)?;
    if control.stopped() == Some(Stop::Abort) {
        return Err(failure::aborted());
    }
    let (child, pipes) = launch::spawn(launch)?;
    control.attach(child);
    starts::end_turn();
    Ok(pipes)
}
