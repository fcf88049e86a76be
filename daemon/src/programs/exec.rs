//! `exec`: a command whose output is decoded, and on request spilled to a file and cut to a window.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Instant;

use pi_env_common::launch;
use pi_env_common::output::{Delivery, OutputWindow, SpillFile, TextDecoder};
use pi_env_protocol::event::{Event, EventKind, OutputStream};
use pi_env_protocol::reply::Exited;
use pi_env_protocol::request::Exec;
use pi_env_protocol::{WireError, code};

use super::control::{Control, Stop};
use super::drive::{Sink, drive};
use super::spawn::spawn;
use crate::failure::{Outcome, aborted, invalid};
use crate::outbox::{Callback, Queue};
use crate::responder::Responder;
use crate::sys::{Child, Launch, Wiring};

pub fn run(request: Exec, control: &Control, to: &Responder) -> Outcome<Exited> {
    let Exec { command, argv, cwd, env, inherit_env, shell_path, timeout, spill, window, .. } = request;
    let (argv, input) = match (command, argv) {
        (Some(command), _) => launch::shell_command(shell_path, command)?,
        (None, Some(argv)) => (argv, None),
        (None, None) => return Err(invalid("exec needs a `command` or an `argv`")),
    };
    let program =
        argv.first().cloned().ok_or_else(|| WireError::new(code::SPAWN_ERROR, "Empty argv: no program to run"))?;
    let pipes = spawn(&Launch { program, argv, cwd, env, inherit_env, wiring: Wiring::Command { input } }, control)?;

    let mut sink = Text {
        to,
        control,
        child: Arc::downgrade(&control.child()?),
        decoders: Default::default(),
        spill: spill.map(SpillFile::new),
        window: window.map(OutputWindow::new),
        not_before: Some(Instant::now()),
        in_outbox: Arc::default(),
    };
    let exit_code = drive(control, pipes, to, timeout, &mut sink);
    sink.flush();

    let (spill_path, spill_failure) = sink.spill.map(SpillFile::finish).unwrap_or_default();
    match (control.stopped(), spill_failure) {
        (Some(Stop::Timeout), _) => Err(WireError { spill_path, ..WireError::new(code::TIMEOUT, "timeout") }),
        (Some(Stop::Abort), _) => Err(WireError { spill_path, ..aborted() }),
        (_, Some(cause)) => {
            Err(WireError::new(code::UNKNOWN, format!("Failed to preserve complete shell output: {cause}")))
        }
        (_, None) => Ok(Exited { exit_code, spill_path }),
    }
}

struct Text<'a> {
    to: &'a Responder,
    control: &'a Control,
    child: Weak<Child>,
    /// For stdout and stderr.
    decoders: [TextDecoder; 2],
    spill: Option<SpillFile>,
    window: Option<OutputWindow>,
    /// When the window's next delivery may go; `None` for a pause too long to count.
    not_before: Option<Instant>,
    /// The window's last delivery is not written yet.
    in_outbox: Arc<AtomicBool>,
}

impl Sink for Text<'_> {
    fn output(&mut self, stream: OutputStream, bytes: &[u8]) -> usize {
        let text = self.decoders[stream as usize].decode(bytes);
        self.take_text(stream, &text);
        if self.spill.as_mut().is_some_and(|spill| !spill.push(bytes)) {
            self.control.stop(Stop::Kill);
        }
        text.len()
    }

    fn needs_room(&self) -> bool {
        self.window.as_ref().is_none_or(OutputWindow::is_too_wide)
    }

    fn poll(&mut self, now: Instant) -> Option<Instant> {
        let window = self.window.as_ref().filter(|window| !window.is_empty())?;
        if window.is_full() || (!self.in_outbox.load(Ordering::SeqCst) && now >= self.not_before?) {
            self.deliver_window(now);
        }
        self.not_before.filter(|at| now < *at)
    }
}

impl Text<'_> {
    fn take_text(&mut self, stream: OutputStream, text: &str) {
        match &mut self.window {
            _ if text.is_empty() => {}
            Some(window) => window.push(stream, text),
            None => self.send(Delivery { stream, skipped: None, text: text.into() }, None),
        }
    }

    fn flush(&mut self) {
        for stream in [OutputStream::Stdout, OutputStream::Stderr] {
            let rest = self.decoders[stream as usize].finish();
            self.take_text(stream, rest);
        }
        self.deliver_window(Instant::now());
    }

    fn deliver_window(&mut self, now: Instant) {
        let Some(window) = &mut self.window else { return };
        let mut deliveries = window.take();
        self.not_before = now.checked_add(window.pause_after(deliveries.iter().map(|piece| piece.text.len()).sum()));
        let Some(last) = deliveries.pop() else { return };
        deliveries.into_iter().for_each(|delivery| self.send(delivery, None));

        self.in_outbox = Arc::new(true.into());
        let (in_outbox, child) = (self.in_outbox.clone(), self.child.clone());
        let on_written = move || {
            in_outbox.store(false, Ordering::SeqCst);
            child.upgrade().inspect(|child| child.wake());
        };
        self.send(last, Some(Box::new(on_written)));
    }

    fn send(&self, Delivery { stream, skipped, text }: Delivery, on_written: Option<Callback>) {
        let event = Event { stream: Some(stream), skipped, ..Event::new(EventKind::Output) };
        self.to.event(Queue::Bulk, &event, text.into_bytes(), on_written);
    }
}
