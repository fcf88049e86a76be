//! What the previews of one target and root share: a daemon, the limit on requests, and idle connections to its apps.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{Either, Empty};
use hyper::Request;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use pi_env_host::{Root, tasks};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

use super::pages::Problem;
use super::stream::Port;
use super::tunnel::Tunnel;
use crate::config::Config;
use crate::lock;
use crate::relay::Relay;
use crate::targets::TargetInUse;

/// Bounds the head of a response, and is the most of a body that one read takes.
const APP_BUFFER_BYTES: usize = 128 * 1024;
/// Lets a burst of requests pass, while a limit that long-lived requests have used up is still reported soon.
const TURN_WAIT: Duration = Duration::from_secs(5);
const MAX_IDLE_CONNECTIONS: usize = 64;
const IDLE_CONNECTION_LIFE: Duration = Duration::from_secs(60);
/// Servers commonly keep an idle connection for 2 s or more.
const RECENTLY: Duration = Duration::from_secs(1);
const IDLE_DAEMON_LIFE: Duration = Duration::from_secs(5 * 60);
const SWEEP_EVERY: Duration = Duration::from_secs(1);

/// The body of a request to an app.
type Body = Either<Empty<Bytes>, Incoming>;

type NameAndRoot = (String, Option<Root>);

/// The upstreams of a relay, by target and root.
#[derive(Default)]
pub struct Upstreams {
    by_target: Mutex<HashMap<NameAndRoot, Arc<Upstream>>>,
    stopping: CancellationToken,
}

/// Its daemon runs until this and all its connections are dropped.
pub(super) struct Upstream {
    /// After a reload the target may be another machine, so new requests then get a new upstream.
    config: Arc<Config>,
    target: TargetInUse,
    tunnel: Arc<Tunnel>,
    turns: Arc<Semaphore>,
    /// With the time at which each became idle, oldest first.
    idle: Mutex<VecDeque<(Instant, AppConnection)>>,
}

/// Which idle connections a request can take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reuse {
    Any,
    Recent,
    Never,
}

/// An HTTP connection to an app. Dropping it closes the connection, and fails a response that is under way.
pub(super) struct AppConnection {
    upstream: Weak<Upstream>,
    port: u16,
    sender: http1::SendRequest<Body>,
    state: Arc<Port>,
    task: AbortHandle,
    is_reused: bool,
}

impl Upstreams {
    /// The target's upstream, which starts its daemon if none runs.
    pub(super) fn get(&self, relay: &Arc<Relay>, target: &TargetInUse) -> Arc<Upstream> {
        let config = relay.config();
        let is_usable = |upstream: &&Arc<Upstream>| upstream.target.is_same(target) && upstream.is_current(&config);
        let key = (target.name().to_owned(), target.root().cloned());
        let mut by_target = lock(&self.by_target);
        if let Some(upstream) = by_target.get(&key).filter(is_usable) {
            return upstream.clone();
        }
        let upstream = Arc::new(Upstream {
            target: target.clone(),
            tunnel: Tunnel::start(relay, target.clone(), self.stopping.clone()),
            turns: Arc::new(Semaphore::new(config.limits.preview_requests)),
            idle: Mutex::default(),
            config,
        });
        by_target.insert(key, upstream.clone());
        tasks::spawn(sweep(relay.clone(), Arc::downgrade(&upstream)));
        upstream
    }

    /// Ends every preview's daemon, for a relay that stops.
    pub fn end_all(&self) {
        self.stopping.cancel();
    }
}

/// Closes the connections that have been idle for long, and at last drops the upstream itself.
async fn sweep(relay: Arc<Relay>, upstream: Weak<Upstream>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(upstream) = upstream.upgrade() else { return };
        lock(&upstream.idle).retain(|(since, idle)| since.elapsed() < IDLE_CONNECTION_LIFE && idle.sender.is_ready());
        if upstream.tunnel.idle_for() >= IDLE_DAEMON_LIFE || !upstream.is_current(&relay.config()) {
            return lock(&relay.previews.by_target).retain(|_, other| !Arc::ptr_eq(other, &upstream));
        }
    }
}

impl Upstream {
    fn is_current(&self, config: &Arc<Config>) -> bool {
        Arc::ptr_eq(&self.config, config) && !self.tunnel.should_be_replaced()
    }

    /// A request holds its turn until its response, or its WebSocket, has ended.
    pub async fn wait_for_turn(&self) -> Result<OwnedSemaphorePermit, Problem> {
        let turn = tokio::time::timeout(TURN_WAIT, self.turns.clone().acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or(Problem::Busy)
    }

    /// A new connection costs no round trip, because its first request follows the order to connect at once. So it
    /// is only [`AppConnection::send`] that learns whether anything listens.
    pub async fn connect(self: Arc<Self>, port: u16, reuse: Reuse) -> Result<AppConnection, Problem> {
        if let Some(connection) = self.take_idle(port, reuse) {
            return Ok(connection);
        }
        let stream = self.tunnel.open(port).await?;
        let state = stream.port();
        let mut options = http1::Builder::new();
        options.max_buf_size(APP_BUFFER_BYTES).title_case_headers(true);
        let (sender, connection) = options.handshake(TokioIo::new(stream)).await.map_err(|_| Problem::HostFailed)?;
        let task = tasks::spawn(async { drop(connection.with_upgrades().await) }).abort_handle();
        Ok(AppConnection { upstream: Arc::downgrade(&self), port, sender, state, task, is_reused: false })
    }

    /// The newest idle connection to `port`. If that will not do it is closed, since a server that takes one
    /// connection at a time would otherwise never get to the new one.
    fn take_idle(&self, port: u16, reuse: Reuse) -> Option<AppConnection> {
        let mut idle = lock(&self.idle);
        let place = idle.iter().rposition(|(_, idle)| idle.port == port && idle.sender.is_ready())?;
        let (since, connection) = idle.remove(place)?;
        (reuse == Reuse::Any || (reuse == Reuse::Recent && since.elapsed() < RECENTLY)).then_some(connection)
    }
}

impl AppConnection {
    pub fn is_reused(&self) -> bool {
        self.is_reused
    }

    /// Gives the connection back with the head of the response, whose body needs it.
    pub async fn send(mut self, request: Request<Body>) -> Result<(Self, hyper::Response<Incoming>), Problem> {
        match self.sender.send_request(request).await {
            Ok(response) => Ok((self, response)),
            Err(_) => Err(self.state.problem().unwrap_or(Problem::BadResponse(self.port))),
        }
    }

    /// Keeps the connection for another request, if it can take one. Call it when the response has ended.
    pub async fn release(mut self) {
        // An app may still be reading an upload that it has answered.
        let Ok(()) = self.sender.ready().await else { return };
        let Some(upstream) = self.upstream.upgrade() else { return };
        self.is_reused = true;
        let mut idle = lock(&upstream.idle);
        idle.push_back((Instant::now(), self));
        if idle.len() > MAX_IDLE_CONNECTIONS {
            idle.pop_front();
        }
    }
}

impl Drop for AppConnection {
    fn drop(&mut self) {
        // The task may be waiting for a browser that does not read, and would not notice anything else.
        self.task.abort();
    }
}
