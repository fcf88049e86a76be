//! `pty` and `process`, whose output goes out as it is.

use pi_env_protocol::event::{Event, EventKind, OutputStream};
use pi_env_protocol::reply::Exited;
use pi_env_protocol::request::{Process, Pty};
use pi_env_protocol::{WireError, code};

use super::control::{Control, Kind, Stop};
use super::drive::{Sink, drive};
use super::spawn::{spawn, terminal_size};
use crate::failure::{Outcome, aborted, invalid};
use crate::outbox::Queue;
use crate::responder::Responder;
use crate::sys::{self, Ending, Launch, Pipes, Wiring};

pub fn run_pty(request: Pty, control: &Control, to: &Responder) -> Outcome<Exited> {
    let Pty { cwd, cols, rows, argv, env, inherit_env, hang_up, leave_background, .. } = request;
    let wiring = Wiring::Terminal(terminal_size(cols, rows)?);
    if !sys::HAS_TERMINALS {
        return Err(WireError::new(code::ENOTSUP, "ENOTSUP: this system has no terminals"));
    }
    let (program, argv) = match argv {
        Some(argv) => (program_of(&argv)?, argv),
        None => sys::login_shell(&env),
    };
    let pipes = spawn(&Launch { program, argv, cwd, env, inherit_env, wiring }, control)?;
    if hang_up || leave_background {
        control.child()?.set_ending(if leave_background { Ending::LeaveBackground } else { Ending::HangUp });
    }
    serve(pipes, control, to)
}

pub fn run_process(request: Process, control: &Control, to: &Responder) -> Outcome<Exited> {
    let Process { cwd, argv, env, inherit_env, .. } = request;
    let argv = argv.unwrap_or_default();
    run(&Launch { program: program_of(&argv)?, argv, cwd, env, inherit_env, wiring: Wiring::Process }, control, to)
}

fn program_of(argv: &[String]) -> Outcome<String> {
    argv.first().cloned().ok_or_else(|| invalid("argv is empty"))
}

fn run(launch: &Launch, control: &Control, to: &Responder) -> Outcome<Exited> {
    serve(spawn(launch, control)?, control, to)
}

fn serve(pipes: Pipes, control: &Control, to: &Responder) -> Outcome<Exited> {
    let started = Event { pid: Some(control.child()?.pid()), ..Event::new(EventKind::Started) };
    to.event(Queue::Control, &started, Vec::new(), None);
    let mut sink = Raw { to, names_stream: control.kind == Kind::Process };
    let exit_code = drive(control, pipes, to, None, &mut sink);
    if control.stopped() == Some(Stop::Abort) { Err(aborted()) } else { Ok(Exited { exit_code, spill_path: None }) }
}

struct Raw<'a> {
    to: &'a Responder,
    names_stream: bool,
}

impl Sink for Raw<'_> {
    fn output(&mut self, stream: OutputStream, bytes: &[u8]) -> usize {
        let event = Event { stream: self.names_stream.then_some(stream), ..Event::new(EventKind::Output) };
        self.to.event(Queue::Bulk, &event, bytes.to_vec(), None);
        bytes.len()
    }
}
