//! The child behind a daemon, which is ssh or the daemon itself: its streams, its stderr and its end.
//!
//! One small task per child reads stderr and reaps it. [`Process`] is the handle to that task.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::sync::{oneshot, watch};

use crate::diagnosis::{last_words, printable};
use crate::ssh::{Chatter, SSH_FAILED, tells_of_broken_connection};
use crate::sys::{self, Leader};
use crate::{Code, Diagnosis, Progress, Report, Target};

const SOCKET_BUFFER_BYTES: libc::c_int = 1024 * 1024;
const KILL_AFTER: Duration = Duration::from_secs(2);
const MAX_LINE_BYTES: usize = 2048;
const TAIL_BYTES: usize = 4096;
/// Start-up files can print without end; the rest of it only reaches the tail.
const MAX_START_LINES: usize = 50;

/// Keeps a daemon alive. Dropping it does what [`Process::shutdown`] does, in the background.
#[derive(Debug)]
pub struct Process {
    target: String,
    state: watch::Sender<State>,
    stop: oneshot::Sender<()>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    /// ssh has said that the server accepted it.
    pub logged_in: bool,
    /// The end of stderr.
    pub said: String,
    /// How the child ended, once it has and its stderr is read.
    pub status: Option<ExitStatus>,
    /// ssh has printed the summary that it leaves out when it fails or is killed.
    summed_up: bool,
    daemon_started: bool,
    start_lines: usize,
}

impl State {
    /// Whether the status is ssh's own, and not that of the remote command.
    pub fn ssh_failed(&self) -> bool {
        self.status.is_some_and(|status| status.code().is_none_or(|code| code == SSH_FAILED))
    }

    /// Whether ssh lost its connection. It has the same status when the remote command dies of a signal.
    pub fn connection_broke(&self) -> bool {
        self.logged_in && self.ssh_failed() && (!self.summed_up || tells_of_broken_connection(&self.said))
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
    pub(crate) async fn spawn(mut command: Command, target: &Target, report: Report) -> io::Result<Spawned> {
        let (stdin, child_stdin) = socket_pair()?;
        let (stdout, child_stdout) = socket_pair()?;
        let (child_stderr, stderr) = pipe::pipe()?;
        command.stdin(child_stdin).stdout(child_stdout).stderr(child_stderr.into_blocking_fd()?);
        let child = Leader::spawn(command).await?;

        let over_ssh = !target.is_local();
        let state = watch::Sender::new(State::default());
        let (stop, stopped) = oneshot::channel();
        let stderr = Stderr { pipe: stderr, partial: Vec::new(), over_ssh, state: state.clone(), report };
        tokio::spawn(supervise(child, stderr, stopped));
        Ok(Spawned { process: Self { target: target.name().to_owned(), state, stop }, stdin, stdout })
    }

    /// Waits for the daemon, or the connection to it, to end, and says why. Safe to cancel and to call again.
    pub async fn ended(&self) -> Diagnosis {
        self.until(|state| state.status.is_some()).await;
        self.loss(&self.state())
    }

    /// Ends the daemon and returns when the child is gone: SIGTERM at once, and SIGKILL after two seconds.
    pub async fn shutdown(self) {
        let mut state = self.state.subscribe();
        drop(self.stop);
        let _ = state.wait_for(|state| state.status.is_some()).await;
    }

    pub(crate) fn loss(&self, state: &State) -> Diagnosis {
        let (target, said) = (&self.target, last_words(&state.said));
        if state.connection_broke() {
            let message = format!(
                "the ssh connection to target {target:?} ended ({said}); the network or the host went down, or \
                 ssh was killed; try again"
            );
            return Diagnosis::new(Code::HostDisconnected, message);
        }
        let message = format!("the daemon of target {target:?} ended ({}; {said}); try again", state.ending());
        Diagnosis::new(Code::DaemonExited, message)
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
fn socket_pair() -> io::Result<(UnixStream, Stdio)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    sys::set_send_buffer(ours.as_fd(), SOCKET_BUFFER_BYTES);
    sys::set_send_buffer(theirs.as_fd(), SOCKET_BUFFER_BYTES);
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, OwnedFd::from(theirs).into()))
}

async fn supervise(mut child: Leader, mut stderr: Stderr, mut stopped: oneshot::Receiver<()>) {
    let mut open = true;
    let status = loop {
        tokio::select! {
            status = child.0.wait() => break status,
            _ = stderr.pipe.readable(), if open => {
                open = stderr.read_some();
                tokio::task::coop::consume_budget().await;
            }
            _ = &mut stopped => {
                child.signal(libc::SIGTERM);
                let _ = tokio::time::timeout(KILL_AFTER, child.0.wait()).await;
                child.signal(libc::SIGKILL);
                break child.0.wait().await;
            }
        }
    };
    stderr.finish(status.unwrap_or_default());
}

struct Stderr {
    pipe: pipe::Receiver,
    partial: Vec<u8>,
    over_ssh: bool,
    state: watch::Sender<State>,
    report: Report,
}

impl Stderr {
    /// Returns false at the end of the stream. Not async, so that the buffer is no part of an idle task.
    fn read_some(&mut self) -> bool {
        let mut buffer = [0; 8192];
        match self.pipe.try_read(&mut buffer) {
            Ok(length) => {
                self.take(&buffer[..length]);
                length > 0
            }
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        }
    }

    /// Takes what the pipe holds without waiting for its end, which a grandchild could put off for ever. It reads
    /// past tokio, which may learn of the exit before it learns of the last words.
    fn finish(mut self, status: ExitStatus) {
        const PIPE_BYTES: u64 = 64 * 1024;
        let mut rest = Vec::new();
        if let Ok(pipe) = self.pipe.as_fd().try_clone_to_owned() {
            let _ = io::Read::read_to_end(&mut io::Read::take(std::fs::File::from(pipe), PIPE_BYTES), &mut rest);
        }
        self.take(&rest);
        self.end_line();
        self.state.send_modify(|state| state.status = Some(status));
    }

    fn take(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n').flat_map(|line| line.chunks(MAX_LINE_BYTES)) {
            self.partial.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.partial.len() >= MAX_LINE_BYTES {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let mut line = printable(&std::mem::take(&mut self.partial));
        match Chatter::of(&line).filter(|_| self.over_ssh) {
            Some(Chatter::LoggedIn) => return self.state.send_modify(|state| state.logged_in = true),
            Some(Chatter::Summary(at)) => {
                self.state.send_modify(|state| state.summed_up = true);
                line.truncate(at);
            }
            None => {}
        }
        if line.is_empty() {
            return;
        }
        let mut progress = None;
        self.state.send_modify(|state| {
            state.said.extend([&line, "\n"]);
            let keep = state.said.char_indices().map(|(at, _)| at).find(|at| state.said.len() - at <= TAIL_BYTES);
            state.said.drain(..keep.unwrap_or(0));
            if state.daemon_started {
                progress = Some(Progress::Stderr(line));
            } else if state.start_lines < MAX_START_LINES {
                state.start_lines += 1;
                progress = Some(Progress::Log(line));
            }
        });
        progress.into_iter().for_each(&*self.report);
    }
}
