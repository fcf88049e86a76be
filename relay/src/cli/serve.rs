//! `serve`, and the life of a relay: start, reload, drain and stop.

use std::sync::Arc;
use std::time::Duration;

use pi_env_host::tasks;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep, timeout};
use tracing::{Level, error, info, warn};

use super::args::ConfigFile;
use super::print;
use crate::auth::Authority;
use crate::http::{self, Ide};
use crate::relay::Relay;
use crate::telemetry;

/// The socket, the daemon's three streams, a handle on its child or channel, and a share of its ssh login's two.
const FILES_PER_SESSION: usize = 6;
/// Long enough to kill a child that ignores SIGTERM.
const STOP_LIMIT: Duration = Duration::from_secs(3);
const DRAIN_CHECK_EVERY: Duration = Duration::from_millis(20);

/// Made before a relay says that it listens, since a signal that came sooner would simply kill it.
pub struct Signals {
    pub hang_up: Signal,
    pub interrupt: Signal,
    pub terminate: Signal,
}

impl Signals {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self {
            hang_up: signal(SignalKind::hangup())?,
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }
}

pub async fn run(file: &ConfigFile) -> anyhow::Result<()> {
    let config = file.load()?;
    let authority = Authority::open(&config)?;
    let _traces = telemetry::start(&config, Level::INFO)?;
    let mut signals = Signals::new()?;
    let listener = http::bind(config.listen, "`listen`")?;
    let url = format!("{}://{}", if config.tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
    let metrics_listen = config.telemetry.metrics_listen;
    let relay = Relay::new(config, authority);
    if let Some(address) = metrics_listen {
        let listener = http::bind(address.0, "`telemetry.metrics_listen`")?;
        print(&format!("metrics on http://{}/metrics", listener.local_addr()?))?;
        tasks::spawn(telemetry::serve_metrics(relay.clone(), listener));
    }
    start(&relay, listener, Ide::find());
    tasks::spawn(relay.clone().enforce_revocations());
    tasks::spawn(relay.clone().enforce_removals());
    print(&format!("listening on {url}"))?;
    loop {
        tokio::select! {
            _ = signals.hang_up.recv() => reload(&relay, file),
            _ = signals.terminate.recv() => break drain(&relay, &mut signals).await,
            _ = signals.interrupt.recv() => break,
        }
    }
    stop(&relay).await;
    info!("stopped");
    Ok(())
}

pub fn start(relay: &Arc<Relay>, listener: TcpListener, ide: Option<Ide>) {
    let limits = relay.config().limits;
    let wanted = (limits.sessions * FILES_PER_SESSION + limits.unauthenticated_sockets) as u64;
    if let Ok(files) = rlimit::increase_nofile_limit(wanted)
        && files < wanted
    {
        info!(files, wanted, "the limit on open files is below what `limits.sessions` could need");
    }
    tasks::spawn(http::serve(relay.clone(), listener, ide));
}

/// Ends every session, and waits for their clients to be told and their children to be gone.
pub async fn stop(relay: &Relay) {
    relay.sessions.end_all();
    relay.previews.end_all();
    relay.tasks.close();
    let _ = timeout(STOP_LIMIT, relay.tasks.wait()).await;
    relay.hosts.close_logins().await;
}

/// All or nothing: a config that is wrong, or that needs a restart, changes no setting.
fn reload(relay: &Relay, file: &ConfigFile) {
    match file.load().map(|config| (config.needs_restart(&relay.config()), config)) {
        Ok((keys, config)) if keys.is_empty() => {
            relay.set_config(config);
            info!("config reloaded");
        }
        Ok((keys, _)) => warn!(keys = keys.join(", "), "config not reloaded: only a restart can change these keys"),
        Err(cause) => error!(%cause, "config not reloaded"),
    }
}

/// The listener stays, so that a session can still be resumed and a balancer sees `/healthz` fail.
async fn drain(relay: &Relay, signals: &mut Signals) {
    let limit = relay.config().drain;
    relay.sessions.drain(Instant::now() + limit);
    info!(limit = %humantime::format_duration(limit), "draining");
    let emptied = async {
        while !relay.sessions.is_empty() {
            sleep(DRAIN_CHECK_EVERY).await;
        }
    };
    tokio::select! {
        _ = timeout(limit, emptied) => {}
        _ = signals.terminate.recv() => {}
        _ = signals.interrupt.recv() => {}
    }
}
