//! The daemon that carries one target's previews. Each connection to an app is one run of the host tool `openPort`.
//!
//! One task owns the daemon. A [`Tunnel`] hands it requests, and it passes each reply to the `stream` that asked.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pi_env_host::{Code, Target};
use pi_env_link::FIRST_RELAY_REQUEST_ID;
use pi_env_protocol::reply::Hello;
use pi_env_protocol::request::Request;
use pi_env_protocol::{Frame, FrameError, FrameType, RequestId, feature};
use pi_env_session::DaemonPipe;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::pages::Problem;
use super::stream::{Awaited, Port, PortStream};
use crate::link::{RunningDaemon, launch};
use crate::lock;
use crate::refusal::code;
use crate::relay::Relay;
use crate::targets::TargetInUse;

/// How long a failed login answers for later requests too, so that a page's many requests are not as many logins.
const FAILURE_MEMORY: Duration = Duration::from_secs(1);

/// The daemon ends when this is dropped, which its streams put off.
pub struct Tunnel {
    pub relay: Arc<Relay>,
    /// Unbounded, since each stream keeps within its window.
    outgoing: mpsc::UnboundedSender<Outgoing>,
    last_id: AtomicU32,
    status: Arc<Status>,
}

#[derive(Default)]
struct Status {
    /// Cancelled when the daemon runs or has failed to.
    settled: CancellationToken,
    /// Why it does not run, and from when another may be started.
    ended: Mutex<Option<(Problem, Instant)>>,
    /// `None` while a request is under way.
    idle_since: Mutex<Option<Instant>>,
}

struct Outgoing {
    frame: Frame,
    reply_to: Option<(Arc<Port>, Awaited)>,
}

impl Tunnel {
    /// Starts the daemon in the background. It ends early if `stopping` is cancelled or the target is removed.
    pub fn start(relay: &Arc<Relay>, target: TargetInUse, stopping: CancellationToken) -> Arc<Self> {
        let (outgoing, inbox) = mpsc::unbounded_channel();
        let status = Arc::<Status>::default();
        let task = Task {
            status: status.clone(),
            inbox,
            pipe: DaemonPipe::new(0.0),
            origin: Instant::now(),
            unanswered: HashMap::new(),
            shortest_round_trip: Duration::MAX,
        };
        relay.spawn_tracked(task.run(relay.clone(), target, stopping));
        Arc::new(Self { relay: relay.clone(), outgoing, last_id: AtomicU32::new(0), status })
    }

    /// Waits for the daemon, but not for the connection: the stream fails later if nothing listens.
    pub async fn open(self: &Arc<Self>, port: u16) -> Result<PortStream, Problem> {
        self.status.settled.cancelled().await;
        if let Some((problem, _)) = *lock(&self.status.ended) {
            return Err(problem);
        }
        Ok(PortStream::open(self.clone(), port))
    }

    /// Whether new requests need another tunnel, since this one has ended or has used half of all request ids.
    pub fn should_be_replaced(&self) -> bool {
        lock(&self.status.ended).is_some_and(|(_, retry_at)| retry_at <= Instant::now())
            || self.last_id.load(Ordering::Relaxed) >= FIRST_RELAY_REQUEST_ID
    }

    pub fn idle_for(&self) -> Duration {
        lock(&self.status.idle_since).map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Sends a request for `port`, which gets the frames of its reply.
    pub fn request(&self, port: &Arc<Port>, request: &Request, payload: &[u8], awaited: Awaited) -> RequestId {
        let id = RequestId(self.last_id.fetch_add(1, Ordering::Relaxed).wrapping_add(1));
        let frame = Frame::new(FrameType::Request, id, request, payload);
        let frame = frame.unwrap_or_else(|_| unreachable!("a stream writes in pieces far below a frame's limit"));
        if self.outgoing.send(Outgoing { frame, reply_to: Some((port.clone(), awaited)) }).is_err() {
            port.fail(lock(&self.status.ended).map_or(Problem::RelayStopping, |(problem, _)| problem));
        }
        id
    }

    pub fn cancel(&self, id: RequestId) {
        let _ = self.outgoing.send(Outgoing { frame: Frame::cancel(id), reply_to: None });
    }
}

struct Task {
    status: Arc<Status>,
    inbox: mpsc::UnboundedReceiver<Outgoing>,
    pipe: DaemonPipe,
    origin: Instant,
    unanswered: HashMap<RequestId, (Arc<Port>, Awaited)>,
    shortest_round_trip: Duration,
}

impl Task {
    async fn run(mut self, relay: Arc<Relay>, target: TargetInUse, stopping: CancellationToken) {
        let name = target.name().to_owned();
        let interrupted = async || {
            tokio::select! {
                () = stopping.cancelled() => Problem::RelayStopping,
                _ = target.removed() => Problem::TargetGone,
            }
        };
        // No client is there to read the launch's progress.
        let (logs, _) = mpsc::channel(1);
        let (daemon, hello) = tokio::select! {
            biased;
            problem = interrupted() => return self.end(problem, FAILURE_MEMORY),
            launched = launch(relay, Target::clone(&target), logs) => match launched {
                Ok(launched) => launched,
                Err(refusal) if refusal.code == code::BUSY => return self.end(Problem::Busy, Duration::ZERO),
                Err(refusal) => return self.end(Problem::HostDown(refusal.code), FAILURE_MEMORY),
            },
        };
        let hello = serde_json::from_str::<Hello>(hello.get());
        if hello.is_ok_and(|hello| hello.has(feature::TOOLS) && hello.has(feature::CREDIT)) {
            self.origin = Instant::now();
            self.status.settled.cancel();
            let problem = tokio::select! {
                problem = self.serve(&daemon) => problem,
                problem = interrupted() => problem,
            };
            if let Problem::HostDown(code) = problem {
                warn!(target = name, code, "the daemon for previews has ended");
            }
            self.end(problem, Duration::ZERO);
        } else {
            self.end(Problem::OldDaemon, FAILURE_MEMORY);
        }
        daemon.shut_down().await;
    }

    /// Moves frames until the daemon ends or nobody needs it.
    async fn serve(&mut self, daemon: &RunningDaemon) -> Problem {
        let mut ticks = tokio::time::interval(Duration::from_secs(1));
        loop {
            if self.pipe.queued_bytes() > 0 {
                let written = daemon.write(&self.pipe.slices());
                self.pipe.advance(written);
            }
            tokio::select! {
                outgoing = self.inbox.recv() => {
                    let Some(outgoing) = outgoing else { return Problem::RelayStopping };
                    self.queue(outgoing);
                    while let Ok(outgoing) = self.inbox.try_recv() {
                        self.queue(outgoing);
                    }
                }
                () = daemon.readable() => {
                    let mut outcome = Ok(());
                    if !daemon.read(|bytes| outcome = self.handle_output(bytes)) {
                        return Problem::HostDown(daemon.cause_of_end().await.code);
                    }
                    if outcome.is_err() {
                        return Problem::HostDown(Code::DaemonFailed.as_str());
                    }
                }
                () = daemon.writable(), if self.pipe.queued_bytes() > 0 => {}
                _ = ticks.tick() => {
                    if !self.pipe.tick(self.now_ms(), true) {
                        return Problem::HostDown(Code::HostDisconnected.as_str());
                    }
                    if self.unanswered.is_empty() {
                        lock(&self.status.idle_since).get_or_insert_with(Instant::now);
                    }
                }
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn queue(&mut self, Outgoing { frame, reply_to }: Outgoing) {
        if let Some(reply_to) = reply_to {
            if self.unanswered.is_empty() {
                *lock(&self.status.idle_since) = None;
            }
            self.unanswered.insert(frame.id(), reply_to);
        }
        self.pipe.send(frame);
    }

    fn handle_output(&mut self, mut bytes: &[u8]) -> Result<(), FrameError> {
        let now_ms = self.now_ms();
        while let Some(frame) = self.pipe.read_frame(now_ms, &mut bytes)? {
            match frame.kind() {
                Some(FrameType::Event) => {
                    if let Some((port, _)) = self.unanswered.get(&frame.id()) {
                        port.handle_event(&frame);
                    }
                }
                Some(FrameType::Result | FrameType::Error) => {
                    if let Some((port, awaited)) = self.unanswered.remove(&frame.id()) {
                        port.handle_reply(awaited, &frame, &mut self.shortest_round_trip);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Fails every stream, those whose requests are still in the inbox included.
    fn end(&mut self, problem: Problem, retry_after: Duration) {
        *lock(&self.status.ended) = Some((problem, Instant::now() + retry_after));
        self.status.settled.cancel();
        self.inbox.close();
        let queued = std::iter::from_fn(|| self.inbox.try_recv().ok()).filter_map(|outgoing| outgoing.reply_to);
        for (port, _) in queued.chain(std::mem::take(&mut self.unanswered).into_values()) {
            port.fail(problem);
        }
    }

    fn now_ms(&self) -> f64 {
        self.origin.elapsed().as_secs_f64() * 1000.0
    }
}
