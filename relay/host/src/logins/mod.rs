//! Sessions to one target share ssh logins, which saves each the time of a login and the memory of an ssh process.
//!
//! `key` says which sessions may share. `pool` gives each a place on a login, `master` is that login's ssh, and
//! `channel` follows one session on it. `sockets` is the folder through which the relay reaches those ssh processes.

mod channel;
mod key;
mod master;
mod pool;
mod sockets;

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use openssh_mux_client::EstablishedSession;
use tokio::time::{sleep, timeout};

pub(crate) use self::key::LoginKey;
use self::master::{Master, OpenError};
pub use self::pool::DEFAULT_KEEP_LOGIN;
use self::pool::{Pool, Slot};
use self::sockets::SocketFolder;
use crate::process::{KILL_AFTER, Spawned, socket_pair};
use crate::ssh::{self, LOGIN_LIMIT, Ssh};
use crate::stderr::Stderr;
use crate::{Code, Diagnosis, Hosts, Process, Report, Step, blocking, tasks};

const CLOSE_CHECK_EVERY: Duration = Duration::from_millis(2);

/// The shared logins of all targets.
#[derive(Debug, Default)]
pub(crate) struct Logins {
    pool: Pool,
    folder: tokio::sync::Mutex<Weak<SocketFolder>>,
}

impl Logins {
    /// Runs `command` on a login of `key`, logging in if none has room. Gives `None` if this machine has no place for
    /// a socket, so that the session needs an ssh of its own.
    pub async fn run(
        &self,
        ssh: &Ssh<'_>,
        key: &LoginKey,
        command: &str,
        report: &Report,
    ) -> Result<Option<Spawned>, Diagnosis> {
        let Some(folder) = self.folder(ssh).await else { return Ok(None) };
        // Each turn that fails retires a login or lowers its capacity, and a login's first session never takes another.
        loop {
            // Streams that ssh has been handed cannot be used again, since it may still start the command on them.
            let (stdin, their_stdin) = socket_pair().map_err(ssh::unavailable)?;
            let (stdout, their_stdout) = socket_pair().map_err(ssh::unavailable)?;
            let (stderr, their_stderr) = Stderr::new(false, report.clone()).map_err(ssh::unavailable)?;
            let theirs = [their_stdin, their_stdout, their_stderr];
            let Some((slot, session)) = self.try_open(ssh, key, command, &theirs, &folder, report).await? else {
                continue;
            };
            stderr.state.send_modify(|state| state.logged_in = true);
            let (process, stopped) = Process::new(ssh.target(), &stderr);
            tasks::spawn(channel::supervise(session, slot, stderr, stopped));
            return Ok(Some(Spawned { process, stdin, stdout }));
        }
    }

    /// Has the next session of `key` log in anew.
    pub fn retire(&self, key: &LoginKey) {
        self.pool.retire(key);
    }

    /// The same for every key of the target `name`.
    pub fn retire_target(&self, name: &str) {
        self.pool.retire_target(name);
    }

    /// Gives `None` if the login that it tried had other sessions before, and cannot take this one.
    async fn try_open(
        &self,
        ssh: &Ssh<'_>,
        key: &LoginKey,
        command: &str,
        streams: &[OwnedFd; 3],
        folder: &Arc<SocketFolder>,
        report: &Report,
    ) -> Result<Option<(Slot, EstablishedSession)>, Diagnosis> {
        let slot = self.pool.take_slot(key, ssh.settings().sessions_per_login);
        let mut first_session = None;
        // The first channel is part of the login, so that its refusal cannot be due to other sessions.
        let log_in = async {
            let (login, attempt) = ssh.prepare_login(key).await?;
            let master = Master::log_in(ssh, &login, folder.clone(), report).await;
            attempt.finish(master.as_ref().err());
            let master = master?;
            match master.open(command, streams, LOGIN_LIMIT).await {
                Ok(session) => first_session = Some(session),
                Err(error) => return Err(explain_first_open(ssh, &master, error).await),
            }
            Ok(master)
        };
        let master = slot.master_or(log_in).await?;
        let opened = match first_session {
            Some(session) => Ok(session),
            None => master.open(command, streams, master.open_limit()).await,
        };
        match opened {
            Ok(session) => return Ok(Some((slot, session))),
            Err(OpenError::Refused) => slot.give_up_as_refused(),
            Err(OpenError::Broken) => slot.retire(),
            // The network has probably changed, and then the target's other logins are just as dead.
            Err(OpenError::Silent) => self.pool.retire(key),
        }
        Ok(None)
    }

    async fn folder(&self, ssh: &Ssh<'_>) -> Option<Arc<SocketFolder>> {
        let mut current = self.folder.lock().await;
        if let Some(folder) = current.upgrade().filter(|folder| folder.is_intact()) {
            return Some(folder);
        }
        let parents = [std::env::temp_dir(), PathBuf::from("/tmp"), ssh.folder().to_owned()];
        let created = blocking(move || SocketFolder::create(&parents)).await;
        let warn = |error: &std::io::Error| tracing::warn!(%error, "cannot share ssh logins; check TMPDIR");
        let folder = Arc::new(created.inspect_err(warn).ok()?);
        *current = Arc::downgrade(&folder);
        Some(folder)
    }
}

async fn explain_first_open(ssh: &Ssh<'_>, master: &Master, error: OpenError) -> Diagnosis {
    let name = ssh.target().name();
    match error {
        OpenError::Broken => master.loss().await,
        OpenError::Refused => {
            let message = format!(
                "target {name:?} accepted the login, but allows no session on it (the channel open failed); the \
                 account must be allowed to run commands, and sshd's MaxSessions must be at least 1"
            );
            Diagnosis::new(Code::ShellFailed, message)
        }
        OpenError::Silent => {
            let limit = LOGIN_LIMIT.as_secs();
            let message = format!("target {name:?} accepted the login, and then was silent for {limit} s; try again");
            Diagnosis::new(Code::HostDisconnected, message).at(Step::Login)
        }
    }
}

impl Hosts {
    /// Has the next session of every target log in anew, and sets how long a login stays after its last session.
    /// Running sessions go on.
    pub fn renew_logins(&self, keep_login: Duration) {
        self.0.logins.pool.reset(keep_login);
    }

    /// Ends the idle logins, and each other one with its last session. Waits a little for all of them to be gone.
    pub async fn close_logins(&self) {
        self.renew_logins(Duration::ZERO);
        let folder = self.0.logins.folder.lock().await.clone();
        // Each ssh holds the folder until it has been reaped.
        let all_gone = async {
            while folder.strong_count() > 0 {
                sleep(CLOSE_CHECK_EVERY).await;
            }
        };
        let _ = timeout(KILL_AFTER, all_gone).await;
    }
}
