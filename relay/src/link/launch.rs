//! Starting a session's daemon, and moving bytes to and from it.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pi_env_host::{Code, Daemon, Diagnosis, Progress, Target};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tracing::warn;

use crate::lock;
use crate::refusal::Refusal;
use crate::relay::Relay;
use crate::telemetry::target_label;

const READ_BYTES: usize = 256 * 1024;
/// How long a child that has closed its stdout gets to exit, and so to tell why.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

thread_local! {
    /// One for each thread, so that an idle session holds none.
    static READ_BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BYTES]);
}

/// The daemon of one session, once it has started.
pub struct RunningDaemon(Daemon);

/// Gives the daemon and its `hello` reply. Text for the client goes to `logs`, for as long as the daemon runs.
pub async fn launch(
    relay: Arc<Relay>,
    target: Target,
    logs: mpsc::Sender<String>,
) -> Result<(RunningDaemon, Box<RawValue>), Refusal> {
    let limits = relay.config().limits;
    let turn = Mutex::new(relay.logins.wait_for_turn(&target, &limits).await?);
    let report = move |progress: Progress| {
        // sshd counts a connection only until it has logged in.
        if matches!(progress, Progress::Upload { .. } | Progress::Starting) {
            lock(&turn).take();
        }
        if !matches!(progress, Progress::Login | Progress::Starting) {
            let _ = logs.try_send(progress.to_string());
        }
    };
    let began = Instant::now();
    let mut daemon = relay.hosts.launch(&target, report).await.map_err(|diagnosis| {
        warn!(target = target.name(), code = diagnosis.code.as_str(), cause = diagnosis.message, "no daemon");
        refusal_for(diagnosis)
    })?;
    relay.metrics.launch_seconds.with_label_values(&[target_label(&target)]).observe(began.elapsed().as_secs_f64());
    let hello = RawValue::from_string(std::mem::take(&mut daemon.hello)).map_err(|error| {
        Refusal::new(Code::DaemonFailed.as_str(), format!("the daemon's hello is not JSON ({error})"))
    })?;
    Ok((RunningDaemon(daemon), hello))
}

/// What a client is told about a host that could not be reached.
pub fn refusal_for(diagnosis: Diagnosis) -> Refusal {
    Refusal::new(diagnosis.code.as_str(), diagnosis.message)
}

impl RunningDaemon {
    pub async fn readable(&self) {
        let _ = self.0.stdout.readable().await;
    }

    pub async fn writable(&self) {
        let _ = self.0.stdin.writable().await;
    }

    /// Shows `take` what can be read now. Returns false at the end of the output.
    pub fn read(&self, take: impl FnOnce(&[u8])) -> bool {
        READ_BUFFER.with_borrow_mut(|buffer| match self.0.stdout.try_read(buffer) {
            Ok(length) => {
                take(&buffer[..length]);
                length > 0
            }
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        })
    }

    /// Gives how many bytes are dealt with. A daemon that has gone swallows all: its output's end will say why.
    pub fn write(&self, slices: &[IoSlice<'_>]) -> usize {
        match self.0.stdin.try_write_vectored(slices) {
            Ok(length) => length,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            Err(_) => slices.iter().map(|slice| slice.len()).sum(),
        }
    }

    /// Why the output has ended.
    pub async fn cause_of_end(&self) -> Refusal {
        match tokio::time::timeout(EXIT_LIMIT, self.0.process.ended()).await {
            Ok(diagnosis) => refusal_for(diagnosis),
            Err(_) => Refusal::new(Code::DaemonExited.as_str(), "the daemon closed its output; try again"),
        }
    }

    pub async fn shut_down(self) {
        self.0.shutdown().await;
    }
}
