//! One shared login: an `ssh -N` that stays logged in, and opens a channel for each session that asks on its socket.
//!
//! The relay speaks OpenSSH's multiplexing protocol itself and hands ssh the session's streams, so a session needs no
//! process of its own.

use std::borrow::Cow;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use openssh_mux_client::{Connection, EstablishedSession, NonZeroByteVec, Session};
use tokio::time::{Instant, sleep, timeout};

use super::sockets::SocketFolder;
use crate::process::State;
use crate::ssh::{self, LOGIN_LIMIT, Ssh, TYPED_LOGIN_LIMIT, lock_terminal};
use crate::sys::Terminal;
use crate::{Diagnosis, Process, Progress, Report, Step};

/// ssh makes its socket just after the login, and does not say when.
const SOCKET_CHECK_EVERY: Duration = Duration::from_millis(1);
const SOCKET_CHECK_BEFORE_LOGIN_EVERY: Duration = Duration::from_millis(200);
const SHORTEST_OPEN_LIMIT: Duration = Duration::from_secs(3);
/// The time that a typed login took says nothing about the network, and giving it up means asking again.
const TYPED_OPEN_LIMIT: Duration = Duration::from_secs(15);

/// A running `ssh -N` that has logged in. Dropping it ends ssh, and with that every session on it.
#[derive(Debug)]
pub(super) struct Master {
    process: Process,
    socket: PathBuf,
    folder: Arc<SocketFolder>,
    login_time: Duration,
    terminal: Terminal,
    forward_agent: bool,
}

/// Why a login gave no channel.
pub(super) enum OpenError {
    /// The server allows no more sessions on this connection.
    Refused,
    /// ssh has ended, or its socket is gone.
    Broken,
    /// The server did not answer.
    Silent,
}

impl Master {
    /// Logs in. What ssh and the server say on the way goes to `report`. If keys are not enough, and the target may
    /// prompt, a second ssh asks on the terminal.
    pub async fn log_in(
        ssh: &Ssh<'_>,
        login: &ssh::Login,
        folder: Arc<SocketFolder>,
        report: &Report,
    ) -> Result<Self, Diagnosis> {
        let mut master = Self::start(ssh, login, folder.clone(), report, Terminal::None).await?;
        match master.finish_login(ssh, login).await {
            Err(failure) if ssh.can_ask(&failure, &master.process.state().said) => {}
            outcome => return outcome.map(|()| master),
        }
        report(Progress::Log("the host wants a password or a code; type it on the terminal where `up` runs".into()));
        let _terminal = lock_terminal().await;
        let mut master = Self::start(ssh, login, folder, report, Terminal::Shared).await?;
        master.finish_login(ssh, login).await.map(|()| master)
    }

    async fn start(
        ssh: &Ssh<'_>,
        login: &ssh::Login,
        folder: Arc<SocketFolder>,
        report: &Report,
        terminal: Terminal,
    ) -> Result<Self, Diagnosis> {
        // The login outlives the session that started it, and must neither keep its report alive nor go on using it.
        let first_report = Arc::downgrade(report);
        let report = move |progress| match (first_report.upgrade(), progress) {
            (None, _) | (_, Progress::Stderr(_)) => {}
            (Some(report), progress) => report(progress),
        };
        let socket = folder.new_socket();
        let command = ssh.master(login, &socket, terminal);
        let spawned = Process::spawn_on(terminal, command, ssh.target(), Arc::new(report), Some(folder.clone())).await;
        let process = spawned.map_err(ssh::unavailable)?.process;
        let forward_agent = ssh.settings().forward_agent;
        Ok(Self { process, socket, folder, login_time: Duration::ZERO, terminal, forward_agent })
    }

    async fn finish_login(&mut self, ssh: &Ssh<'_>, login: &ssh::Login) -> Result<(), Diagnosis> {
        let began = Instant::now();
        let limit = if self.was_typed() { TYPED_LOGIN_LIMIT } else { LOGIN_LIMIT };
        match timeout(limit, self.await_socket()).await {
            Ok(Ok(())) => {}
            Ok(Err(state)) if state.logged_in => return Err(self.loss().await),
            _ if self.was_typed() => return Err(ssh.typed_login_failure(&self.process.state().said)),
            Ok(Err(state)) => return Err(ssh.login_failure(login, &state)),
            Err(_) => return Err(ssh.timed_out(&self.process.state().said)),
        }
        self.process.mark_daemon_started();
        self.process.forget_start_up();
        self.login_time = began.elapsed();
        Ok(())
    }

    /// Whether a person had to answer for this login, who should not be asked again without need.
    pub fn was_typed(&self) -> bool {
        self.terminal == Terminal::Shared
    }

    /// Fails with ssh's last state if it ends first.
    async fn await_socket(&self) -> Result<(), State> {
        loop {
            let state = self.process.state();
            if state.status.is_some() {
                return Err(state);
            }
            if self.socket.exists() {
                return Ok(());
            }
            let pause = if state.logged_in { SOCKET_CHECK_EVERY } else { SOCKET_CHECK_BEFORE_LOGIN_EVERY };
            tokio::select! {
                () = sleep(pause) => {}
                () = self.process.until(|now| now.logged_in != state.logged_in || now.status.is_some()) => {}
            }
        }
    }

    /// How long a healthy connection can take to open a channel. That is one round trip, and the login was several.
    pub fn open_limit(&self) -> Duration {
        if self.was_typed() { TYPED_OPEN_LIMIT } else { SHORTEST_OPEN_LIMIT.max(self.login_time) }
    }

    /// Runs `command` on the host with these as its stdin, stdout and stderr. Dropping the result closes the channel.
    pub async fn open(
        &self,
        command: &str,
        streams: &[OwnedFd; 3],
        limit: Duration,
    ) -> Result<EstablishedSession, OpenError> {
        let command = NonZeroByteVec::from_bytes_remove_nul(command.into());
        let session = Session::builder().agent(self.forward_agent).cmd(Cow::Borrowed(&*command)).build();
        let descriptors = streams.each_ref().map(AsRawFd::as_raw_fd);
        let open = async {
            let connection = self.connect().await.ok_or(OpenError::Broken)?;
            connection.open_new_session(&session, &descriptors).await.map_err(|error| match error {
                openssh_mux_client::Error::RequestFailure(_) => OpenError::Refused,
                _ => OpenError::Broken,
            })
        };
        timeout(limit, open).await.unwrap_or(Err(OpenError::Silent))
    }

    /// Whether ssh is known to have ended, which costs nothing to ask.
    pub fn has_ended(&self) -> bool {
        self.process.has_ended()
    }

    /// How ssh ended, unless it still runs. For a session whose channel has just closed without an exit status.
    pub async fn ending(&self) -> Option<State> {
        if matches!(timeout(SHORTEST_OPEN_LIMIT, self.connect()).await, Ok(Some(_))) {
            return None;
        }
        Some(self.final_state().await).filter(|state| state.status.is_some())
    }

    /// The diagnosis for a login that broke before its first channel had opened.
    pub async fn loss(&self) -> Diagnosis {
        self.process.connection_loss(&self.final_state().await).at(Step::Login)
    }

    async fn final_state(&self) -> State {
        let mut state = self.process.final_state().await;
        // That the server was once asked for one session too many does not explain the end.
        state.said = state.said.split_inclusive('\n').filter(|line| !line.contains(": open failed: ")).collect();
        // For an `ssh -N`, SIGTERM is the normal way to end, and the only one with this status.
        if state.status.is_some_and(|status| status.success()) {
            state.status = Some(ExitStatus::from_raw(libc::SIGTERM));
        }
        state
    }

    async fn connect(&self) -> Option<Connection> {
        if self.folder.is_intact() { Connection::connect(&self.socket).await.ok() } else { None }
    }
}
