//! The task of one session. It gives the state machine its socket, its daemon and its clock, and decides nothing.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use pi_env_host::Target;
use pi_env_link::Millis;
use pi_env_link::control::Open;
use pi_env_session::{Arrival, Hangup, Session};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::{Instant, Sleep};
use tracing::{Span, info_span};

use super::launch::{RunningDaemon, launch};
use super::opening::note_refusal;
use super::registry::Registration;
use super::report::Report;
use super::socket::{Socket, SocketError};
use crate::auth::Pass;
use crate::preview;
use crate::refusal::Refusal;
use crate::relay::Relay;
use crate::targets::TargetInUse;
use crate::telemetry::{Empty, mark_failed, traced};

const QUEUED_LOGS: usize = 64;
const LONGEST_SLEEP_MS: Millis = 3_600_000.0;
/// A turn that took this long, as deflating can, lets other sessions go first.
const LONG_TURN_MS: Millis = 1.0;

/// A socket whose token has passed.
pub struct Caller {
    pub socket: Box<Socket>,
    pub open: Open,
    pub pass: Pass,
    pub target: TargetInUse,
    /// `link.open`, which lasts until the caller has its answer.
    pub span: Span,
}

impl Caller {
    pub fn refuse(self, relay: &Relay, refusal: &Refusal) {
        mark_failed(&self.span, refusal.code);
        note_refusal(relay, self.socket.peer, refusal);
        relay.spawn_tracked(self.socket.close(Some(refusal.encode())));
    }
}

/// What the rest of the relay can tell a session's task.
pub enum Command {
    Attach(Box<Caller>),
    /// With the time at which the relay ends whatever is left.
    Drain(Instant),
    End(Refusal),
}

type Launched = Result<(RunningDaemon, Box<RawValue>), Refusal>;

enum Event {
    Command(Command),
    Launched(Launched),
    Log(String),
    Message(Bytes),
    Sent { took: Millis },
    SocketFailed(SocketError),
    DaemonReadable,
    DaemonWritable,
    Deadline,
}

struct Driver {
    relay: Arc<Relay>,
    target: TargetInUse,
    session: Session,
    report: Report,
    origin: Instant,
    buffer_total: usize,
    socket: Option<Box<Socket>>,
    launch: Option<Pin<Box<dyn Future<Output = Launched> + Send>>>,
    daemon: Option<RunningDaemon>,
    commands: mpsc::UnboundedReceiver<Command>,
    logs: mpsc::Receiver<String>,
}

pub fn spawn(registration: Registration, caller: Caller, commands: mpsc::UnboundedReceiver<Command>) {
    let relay = registration.relay.clone();
    let config = relay.config();
    let target = Target::clone(&caller.target).confined_to(registration.root.clone());
    let (log_sender, logs) = mpsc::channel(QUEUED_LOGS);
    let driver = Driver {
        session: Session::new(0.0, &caller.open, &caller.pass, config.limits.of_session(), config.grace)
            .with_link_maker(preview::link_maker(&relay, &caller.pass, target.name())),
        report: Report::start(registration, &target, caller.pass.grants, caller.socket.peer),
        origin: Instant::now(),
        buffer_total: config.limits.buffer_total,
        socket: Some(caller.socket),
        launch: Some(Box::pin(traced(caller.span, launch(relay.clone(), target, log_sender)))),
        target: caller.target,
        daemon: None,
        commands,
        logs,
        relay: relay.clone(),
    };
    relay.spawn_tracked(Box::new(driver).run());
}

impl Driver {
    async fn run(mut self: Box<Self>) {
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        let reason = loop {
            self.settle();
            if let Some(reason) = self.session.ended() {
                break reason.clone();
            }
            // Deadlines recede with every message, and waking early is cheaper than moving the timer each time.
            let deadline = self.session.poll_deadline().unwrap_or(Millis::MAX).min(self.now() + LONGEST_SLEEP_MS);
            let deadline = self.origin + Duration::from_millis(deadline.ceil() as u64);
            if timer.is_elapsed() || deadline < timer.deadline() {
                timer.as_mut().reset(deadline);
            }
            let event = self.next_event(timer.as_mut()).await;
            self.handle(event).await;
            tokio::task::coop::consume_budget().await;
        };
        self.close_socket(Some(&reason));
        self.stop_daemon();
        self.commands.close();
        while let Ok(command) = self.commands.try_recv() {
            if let Command::Attach(caller) = command {
                caller.refuse(&self.relay, &Refusal::unknown_session());
            }
        }
        self.report.end(&reason);
    }

    fn now(&self) -> Millis {
        millis_since(self.origin)
    }

    /// Does what the last input has made possible or necessary, except sending, which waits for the socket.
    fn settle(&mut self) {
        if let Some(Hangup(reason)) = self.session.poll_hangup() {
            self.close_socket(reason.as_ref());
        }
        if !self.session.is_running() {
            self.stop_daemon();
        }
        if let Some(daemon) = self.daemon.as_ref().filter(|_| self.session.has_daemon_input()) {
            let written = daemon.write(&self.session.daemon_input());
            self.session.handle_daemon_accepted(written);
        }
        self.report.update(&self.session);
        self.session.set_crowded(self.relay.metrics.buffered_bytes() >= self.buffer_total);
    }

    async fn next_event(&mut self, timer: Pin<&mut Sleep>) -> Event {
        let reader = self.daemon.as_ref().filter(|_| self.session.wants_daemon_output());
        let writer = self.daemon.as_ref().filter(|_| self.session.has_daemon_input());
        tokio::select! {
            event = exchange(self.socket.as_deref_mut(), &mut self.session, self.origin) => event,
            () = when_present(reader.map(RunningDaemon::readable)) => Event::DaemonReadable,
            () = when_present(writer.map(RunningDaemon::writable)) => Event::DaemonWritable,
            launched = when_present(self.launch.as_mut()) => Event::Launched(launched),
            Some(command) = self.commands.recv() => Event::Command(command),
            reason = self.target.removed() => Event::Command(Command::End(reason)),
            Some(text) = self.logs.recv() => Event::Log(text),
            () = timer => Event::Deadline,
        }
    }

    async fn handle(&mut self, event: Event) {
        let now = self.now();
        match event {
            Event::Message(message) => {
                if let Some(token) = self.session.handle_message(now, &message) {
                    let checked = self.relay.check_token(token, self.report.registration.target()).await;
                    let subject = &self.report.registration.subject;
                    let checked = checked.and_then(|(pass, _)| pass.of_subject(subject));
                    let root = self.report.registration.root.as_ref();
                    let checked = checked.and_then(|pass| pass.check_root(root).map(|()| pass));
                    if let (Err(refusal), Some(socket)) = (&checked, &self.socket) {
                        note_refusal(&self.relay, socket.peer, refusal);
                    }
                    self.session.handle_renewal(self.now(), checked);
                }
            }
            Event::Sent { took } if took >= LONG_TURN_MS => tokio::task::yield_now().await,
            Event::SocketFailed(error) => {
                if matches!(error, SocketError::TooLarge) {
                    self.session.end(Refusal::protocol_error("a message is larger than 256 KiB"));
                } else {
                    self.socket = None;
                    self.session.handle_socket_lost(now);
                }
            }
            Event::DaemonReadable => {
                let Some(daemon) = &self.daemon else { return };
                if !daemon.read(|bytes| self.session.handle_daemon_output(now, bytes)) {
                    self.session.handle_daemon_ended(now, daemon.cause_of_end().await);
                }
            }
            Event::Launched(launched) => {
                self.launch = None;
                // What was said during the launch comes before its outcome.
                while let Ok(text) = self.logs.try_recv() {
                    self.session.log(text);
                }
                match launched {
                    Ok((daemon, hello)) => {
                        self.daemon = Some(daemon);
                        self.session.handle_started(now, hello);
                    }
                    Err(reason) => self.session.handle_daemon_ended(now, reason),
                }
            }
            Event::Command(Command::Attach(caller)) => self.attach(now, *caller),
            Event::Command(Command::Drain(end)) => self.session.drain(now, (end - self.origin).as_millis() as Millis),
            Event::Command(Command::End(reason)) => self.session.end(reason),
            Event::Log(text) => self.session.log(text),
            Event::Deadline => self.session.handle_deadline(now),
            Event::Sent { .. } | Event::DaemonWritable => {}
        }
    }

    fn attach(&mut self, now: Millis, caller: Caller) {
        let span = info_span!(parent: &caller.span, "resume", error.code = Empty, otel.status_code = Empty);
        let same_root = caller.pass.check_root(self.report.registration.root.as_ref());
        match same_root.and_then(|()| self.session.handle_open(now, &caller.open, &caller.pass)) {
            Ok(Arrival::Late) => self.relay.spawn_tracked(caller.socket.close(None)),
            Ok(arrival) => {
                if arrival == Arrival::NewOwner {
                    self.close_socket(Some(&Refusal::evicted()));
                }
                self.report.resumed(caller.socket.peer, arrival == Arrival::NewOwner);
                self.socket = Some(caller.socket);
            }
            Err(refusal) => {
                mark_failed(&span, refusal.code);
                caller.refuse(&self.relay, &refusal);
            }
        }
    }

    fn close_socket(&mut self, reason: Option<&Refusal>) {
        if let Some(socket) = self.socket.take() {
            self.relay.spawn_tracked(socket.close(reason.map(Refusal::encode)));
        }
    }

    fn stop_daemon(&mut self) {
        if let Some(daemon) = self.daemon.take() {
            self.relay.spawn_tracked(daemon.shut_down());
        }
    }
}

/// Sends one message and receives one, so that neither way starves the other. The session is asked for a message only
/// when the socket has taken the last, so what cannot be sent yet stays in its buffer, where it is counted.
fn exchange(mut socket: Option<&mut Socket>, session: &mut Session, origin: Instant) -> impl Future<Output = Event> {
    poll_fn(move |cx| {
        let Some(socket) = socket.as_deref_mut() else { return Poll::Pending };
        let mut step = || -> Poll<Result<Event, SocketError>> {
            let began = millis_since(origin);
            let mut sent = false;
            if socket.poll_flush(cx)?.is_ready()
                && let Some(message) = session.poll_outgoing(began)
            {
                socket.start_send(message)?;
                let _ = socket.poll_flush(cx)?;
                sent = true;
            }
            match socket.poll_receive(cx)? {
                Poll::Ready(message) => Poll::Ready(Ok(Event::Message(message))),
                Poll::Pending if sent => Poll::Ready(Ok(Event::Sent { took: millis_since(origin) - began })),
                Poll::Pending => Poll::Pending,
            }
        };
        step().map(|outcome| outcome.unwrap_or_else(Event::SocketFailed))
    })
}

async fn when_present<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}

fn millis_since(origin: Instant) -> Millis {
    origin.elapsed().as_secs_f64() * 1000.0
}
