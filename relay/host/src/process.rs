//! What keeps a daemon alive, and how it ended: a child, which is ssh or the daemon itself, or a channel of a shared login.
//!
//! One small task for each reads its stderr and waits for its end. [`Process`] is the handle to that task.

use std::any::Any;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::sync::{oneshot, watch};

use crate::diagnosis::last_words;
use crate::ssh::{self, SSH_FAILED, tells_of_broken_connection};
use crate::stderr::Stderr;
use crate::sys::{self, Leader, Terminal};
use crate::{Code, Diagnosis, Report, Target, tasks};

const SOCKET_BUFFER_BYTES: libc::c_int = 1024 * 1024;
pub(crate) const KILL_AFTER: Duration = Duration::from_secs(2);
const SIGTERM_EVERY: Duration = Duration::from_millis(100);

/// Something that a child uses, and that is dropped once the child has been reaped.
type Resource = Arc<dyn Any + Send + Sync>;

/// Keeps a daemon alive. Dropping it does what [`Process::shutdown`] does, in the background.
#[derive(Debug)]
pub struct Process {
    target: String,
    state: watch::Sender<State>,
    stop: oneshot::Sender<()>,
}

/// What is known so far of the process behind a daemon.
#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    /// ssh has said that the server accepted it.
    pub logged_in: bool,
    /// The end of stderr.
    pub said: String,
    /// How the child ended, once it has and its stderr is read.
    pub status: Option<ExitStatus>,
    /// The remote command ended while ssh and its connection were still fine.
    pub ended_in_order: bool,
    /// Stderr is now the daemon's, and no longer that of the login and the start-up files.
    pub daemon_started: bool,
    /// How many lines were reported before that.
    pub start_lines: usize,
}

impl State {
    /// Whether the status is ssh's own, and not that of the remote command.
    pub fn ssh_failed(&self) -> bool {
        self.status.is_some_and(|status| status.code().is_none_or(|code| code == SSH_FAILED))
    }

    /// Whether ssh lost its connection. It has the same status when the remote command dies of a signal.
    pub fn connection_broke(&self) -> bool {
        self.logged_in && self.ssh_failed() && (!self.ended_in_order || tells_of_broken_connection(&self.said))
    }

    /// The signal that ended ssh. After the login ssh catches most signals, says so, and exits as for any failure.
    pub fn killed_by(&self) -> Option<i32> {
        let caught = || self.said.lines().rev().find_map(|line| line.strip_prefix("Killed by signal "));
        let caught = || caught()?.trim_end_matches('.').parse().ok();
        // ssh itself sends a hang-up to the ssh of a jump host, which says so on the same stderr.
        let is_ours = |signal: &i32| *signal != libc::SIGHUP && self.ssh_failed() && !self.ended_in_order;
        self.status?.signal().or_else(|| caught().filter(is_ours))
    }

    pub fn ending(&self) -> String {
        match self.status {
            None => "it closed its output".to_owned(),
            Some(_) if self.logged_in && self.ssh_failed() => "killed, perhaps for lack of memory".to_owned(),
            Some(status) => status.to_string(),
        }
    }
}

/// A child with its stdin and stdout.
pub(crate) struct Spawned {
    pub process: Process,
    pub stdin: UnixStream,
    pub stdout: UnixStream,
}

impl Process {
    /// Also gives what fires when the handle is dropped or shut down. The caller's task must then set `status`.
    pub(crate) fn new(target: &Target, stderr: &Stderr) -> (Self, oneshot::Receiver<()>) {
        let (stop, stopped) = oneshot::channel();
        (Self { target: target.name().to_owned(), state: stderr.state.clone(), stop }, stopped)
    }

    /// Starts a child that has no terminal.
    pub(crate) async fn spawn(
        command: Command,
        target: &Target,
        report: Report,
        resource: Option<Resource>,
    ) -> io::Result<Spawned> {
        Self::spawn_on(Terminal::None, command, target, report, resource).await
    }

    pub(crate) async fn spawn_on(
        terminal: Terminal,
        mut command: Command,
        target: &Target,
        report: Report,
        resource: Option<Resource>,
    ) -> io::Result<Spawned> {
        let (stdin, child_stdin) = socket_pair()?;
        let (stdout, child_stdout) = socket_pair()?;
        let (stderr, child_stderr) = Stderr::new(!target.is_local(), report)?;
        command.stdin(child_stdin).stdout(child_stdout).stderr(child_stderr);
        let child = Leader::spawn(command, terminal).await?;
        let (process, stopped) = Self::new(target, &stderr);
        tasks::spawn(supervise(child, stderr, stopped, resource));
        Ok(Spawned { process, stdin, stdout })
    }

    /// Waits for the daemon, or the connection to it, to end, and says why. Safe to cancel and to call again.
    pub async fn ended(&self) -> Diagnosis {
        self.until(|state| state.status.is_some()).await;
        self.loss(&self.state())
    }

    /// Ends the daemon and returns when it is gone. A child gets SIGTERM at once, and SIGKILL after two seconds. A
    /// channel is closed at once, and given up after two seconds.
    pub async fn shutdown(self) {
        let mut state = self.state.subscribe();
        drop(self.stop);
        let _ = state.wait_for(|state| state.status.is_some()).await;
    }

    pub(crate) fn loss(&self, state: &State) -> Diagnosis {
        if state.connection_broke() {
            return self.connection_loss(state);
        }
        let (target, said) = (&self.target, last_words(&state.said));
        let message = format!("the daemon of target {target:?} ended ({}; {said}); try again", state.ending());
        Diagnosis::new(Code::DaemonExited, message)
    }

    /// For an ssh that had logged in.
    pub(crate) fn connection_loss(&self, state: &State) -> Diagnosis {
        if let Some(signal) = state.killed_by() {
            return ssh::killed(&self.target, signal);
        }
        let message = format!(
            "the ssh connection to target {:?} ended ({}); the network or the host went down; try again",
            self.target,
            last_words(&state.said)
        );
        Diagnosis::new(Code::HostDisconnected, message)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state.borrow().status.is_some()
    }

    pub(crate) fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub(crate) async fn until(&self, condition: impl FnMut(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(condition).await;
    }

    /// The state once a child that has closed its stdout has had time to exit.
    pub(crate) async fn final_state(&self) -> State {
        let _ = tokio::time::timeout(KILL_AFTER, self.until(|state| state.status.is_some())).await;
        self.state()
    }

    /// From here on stderr is the daemon's.
    pub(crate) fn mark_daemon_started(&self) {
        self.state.send_modify(|state| state.daemon_started = true);
    }

    /// What was said on the way to a working daemon does not explain its end.
    pub(crate) fn forget_start_up(&self) {
        self.state.send_modify(|state| state.said = String::new());
    }
}

/// Sockets, because Linux counts enlarged pipes against a quota per user that a few dozen sessions would use up,
/// after which all of that user's new pipes shrink to two pages. A socket's buffer costs nothing while empty.
pub(crate) fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    sys::set_send_buffer(ours.as_fd(), SOCKET_BUFFER_BYTES);
    sys::set_send_buffer(theirs.as_fd(), SOCKET_BUFFER_BYTES);
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}

async fn supervise(mut child: Leader, mut stderr: Stderr, stopped: oneshot::Receiver<()>, resource: Option<Resource>) {
    let keep_reading = async {
        stderr.read_to_end().await;
        std::future::pending().await
    };
    let status = tokio::select! {
        status = child.0.wait() => status,
        never = keep_reading => never,
        _ = stopped => terminate(&mut child, KILL_AFTER).await,
    };
    stderr.finish().send_modify(|state| state.status = Some(status.unwrap_or_default()));
    drop(resource);
}

/// SIGTERM is repeated, because ssh sleeps on if the signal arrives just before it waits for input. SIGKILL would end it
/// too, but later, and without a word to the server.
async fn terminate(child: &mut Leader, kill_after: Duration) -> io::Result<ExitStatus> {
    let deadline = Instant::now() + kill_after;
    while Instant::now() < deadline {
        child.signal(libc::SIGTERM);
        if let Ok(status) = tokio::time::timeout(SIGTERM_EVERY, child.0.wait()).await {
            return status;
        }
    }
    child.signal(libc::SIGKILL);
    child.0.wait().await
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use tokio::io::AsyncReadExt;

    use super::*;

    /// The signal that ends a shell which runs `on_sigterm` for each SIGTERM.
    async fn ending_signal(on_sigterm: &str, kill_after: Duration) -> Option<i32> {
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("trap '{on_sigterm}' TERM; echo; while :; do sleep 1; done"));
        command.stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = Leader::spawn(command, Terminal::None).await.unwrap();
        child.0.stdout.as_mut().unwrap().read_u8().await.unwrap();
        terminate(&mut child, kill_after).await.unwrap().signal()
    }

    #[tokio::test]
    async fn a_child_that_misses_one_sigterm_gets_another() {
        assert_eq!(ending_signal("trap - TERM", Duration::from_secs(60)).await, Some(libc::SIGTERM));
    }

    #[tokio::test]
    async fn a_child_that_ignores_sigterm_is_killed() {
        assert_eq!(ending_signal(":", SIGTERM_EVERY).await, Some(libc::SIGKILL));
    }
}
