//! Programs: `exec`, `pty` and `process`.
//!
//! Each gets a thread that runs the loop in `drive`. Later frames reach it through its [`Control`], and its output
//! goes to a `Sink`: decoded, windowed and spilled in `exec`, or as it is in `raw`.

mod control;
mod drive;
mod exec;
mod raw;
mod spawn;
mod starts;
mod tool;

use std::sync::Arc;

use pi_env_protocol::RequestId;
use pi_env_protocol::reply::{Done, Exited};
use pi_env_protocol::request::{Exec, Process, Pty};

pub use self::control::{Control, Kind};
use self::spawn::terminal_size;
use crate::failure::Outcome;
use crate::outbox::Queue;
use crate::responder::Responder;
use crate::running::Running;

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
    let Some(to) = to.list_as_running(control.clone(), Queue::Bulk) else { return };
    // If no thread can be started, the responder is dropped, which sends the error.
    starts::in_turn(move || {
        let outcome = run(&control, &to);
        control.finish();
        to.finish(outcome);
    });
}

/// The running program of the request `target`.
pub fn find(running: &Running, target: RequestId, kind: Kind) -> Outcome<Arc<Control>> {
    running.get_as::<Control>(target).filter(|control| control.kind == kind).ok_or_else(control::not_running)
}

pub fn resize(running: &Running, target: RequestId, cols: u64, rows: u64) -> Outcome<Done> {
    let size = terminal_size(cols, rows)?;
    find(running, target, Kind::Terminal)?.resize(size)
}
