//! Reads the stderr of ssh or of a daemon, line by line, into its [`State`] and into reports of progress.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use tokio::net::unix::pipe;
use tokio::sync::watch;

use crate::diagnosis::printable;
use crate::process::State;
use crate::ssh::{Chatter, WEAK_KEY_EXCHANGE};
use crate::{Progress, Report};

const MAX_LINE_BYTES: usize = 2048;
const TAIL_BYTES: usize = 4096;
/// Start-up files can print without end; the rest of it only reaches the tail.
const MAX_START_LINES: usize = 50;

/// The reading end of a child's stderr. It is the only writer of the child's last words.
pub(crate) struct Stderr {
    pipe: pipe::Receiver,
    partial: Vec<u8>,
    /// Whether ssh writes its own messages here too.
    has_chatter: bool,
    pub state: watch::Sender<State>,
    report: Report,
}

impl Stderr {
    /// Also gives the end for the child.
    pub fn new(has_chatter: bool, report: Report) -> io::Result<(Self, OwnedFd)> {
        let (theirs, pipe) = pipe::pipe()?;
        let state = watch::Sender::new(State::default());
        Ok((Self { pipe, partial: Vec::new(), has_chatter, state, report }, theirs.into_blocking_fd()?))
    }

    /// Returns when every writer has closed the pipe. Safe to cancel.
    pub async fn read_to_end(&mut self) {
        while self.pipe.readable().await.is_ok() && self.read_some() {
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Takes what the pipe holds without waiting for its end, which a grandchild could put off for ever. It reads
    /// past tokio, which may learn of the exit before it learns of the last words.
    pub fn finish(mut self) -> watch::Sender<State> {
        const PIPE_BYTES: u64 = 64 * 1024;
        let mut rest = Vec::new();
        if let Ok(pipe) = self.pipe.as_fd().try_clone_to_owned() {
            let _ = io::Read::read_to_end(&mut io::Read::take(std::fs::File::from(pipe), PIPE_BYTES), &mut rest);
        }
        self.take(&rest);
        self.end_line();
        self.state
    }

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

    fn take(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n').flat_map(|line| line.chunks(MAX_LINE_BYTES)) {
            self.partial.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.partial.len() >= MAX_LINE_BYTES {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let whole = printable(&std::mem::take(&mut self.partial));
        let chatter = Chatter::of(&whole).filter(|_| self.has_chatter);
        match chatter {
            Some(Chatter::LoggedIn) => self.state.send_modify(|state| state.logged_in = true),
            Some(Chatter::Summary(_)) => self.state.send_modify(|state| state.ended_in_order = true),
            Some(Chatter::WeakKeyExchange) => (self.report)(Progress::Warning(WEAK_KEY_EXCHANGE.to_owned())),
            _ => {}
        }
        let line = chatter.map_or(whole.as_str(), |chatter| chatter.rest());
        if line.is_empty() {
            return;
        }
        let mut progress = None;
        self.state.send_modify(|state| {
            state.said.extend([line, "\n"]);
            let keep = state.said.char_indices().map(|(at, _)| at).find(|at| state.said.len() - at <= TAIL_BYTES);
            state.said.drain(..keep.unwrap_or(0));
            if state.daemon_started {
                progress = Some(Progress::Stderr(line.to_owned()));
            } else if state.start_lines < MAX_START_LINES {
                state.start_lines += 1;
                progress = Some(Progress::Log(line.to_owned()));
            }
        });
        progress.into_iter().for_each(&*self.report);
    }
}
