//! Our ends of a program's streams, as the one thread that serves it handles them. Only `wait` blocks.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use pi_env_protocol::event::OutputStream;

use super::child::Child;
use super::set_nonblocking;
use crate::sys::{Ending, Interest};

/// Dropping this closes our ends, whoever holds the others, and kills the program if it still runs and gets no hang-up.
pub struct Pipes {
    child: Arc<Child>,
    wakeups: PipeReader,
    input: Option<File>,
    /// Stdout and stderr, until each has ended.
    output: [Option<File>; 2],
    /// A terminal that nobody has open takes input until it is full, and then never fails or drains.
    input_hung_up: bool,
}

impl Pipes {
    pub(super) fn new(
        child: Arc<Child>,
        wakeups: PipeReader,
        input: Option<File>,
        output: [Option<File>; 2],
    ) -> io::Result<Self> {
        let pipes = Self { child, wakeups, input, output, input_hung_up: false };
        pipes.output.iter().chain([&pipes.input]).flatten().try_for_each(|end| set_nonblocking(end, true))?;
        Ok(pipes)
    }

    /// Waits for `interest`, a wake-up, the exit or the limit, and gives the streams to read. It may return early.
    pub fn wait(&mut self, interest: Interest, limit: Option<Duration>) -> [Option<OutputStream>; 2] {
        let entry = |end: &Option<File>, wanted: bool, events| libc::pollfd {
            fd: end.as_ref().filter(|_| wanted).map_or(-1, File::as_raw_fd),
            events,
            revents: 0,
        };
        let mut entries = [
            entry(&self.output[0], interest.output, libc::POLLIN),
            entry(&self.output[1], interest.output, libc::POLLIN),
            entry(&self.input, interest.input, libc::POLLOUT),
            libc::pollfd { fd: self.wakeups.as_raw_fd(), events: libc::POLLIN, revents: 0 },
        ];
        let millis = limit.map_or(-1, |limit| limit.as_micros().div_ceil(1000).min(i32::MAX as u128) as i32);
        // SAFETY: the pointer and the count describe `entries`.
        unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as libc::nfds_t, millis) };
        let [stdout, stderr, input, wakeups] = entries.map(|entry| entry.revents);
        self.input_hung_up = input & libc::POLLHUP != 0;
        if wakeups != 0 {
            let _ = self.wakeups.read(&mut [0; 1024]);
        }
        [(stdout != 0).then_some(OutputStream::Stdout), (stderr != 0).then_some(OutputStream::Stderr)]
    }

    /// Fills `buffer` with what is there now, and gives its size.
    pub fn read(&mut self, stream: OutputStream, buffer: &mut [u8]) -> usize {
        let (end, mut filled) = (&mut self.output[stream as usize], 0);
        // A terminal gives at most 4 KiB at a time.
        while filled < buffer.len()
            && let Some(file) = end
        {
            match file.read(&mut buffer[filled..]) {
                Ok(count @ 1..) => filled += count,
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => break,
                // A terminal that nobody has open any more fails with EIO.
                Ok(0) | Err(_) => *end = None,
            }
        }
        filled
    }

    /// Whether reads have met the end of all streams.
    pub fn output_ended(&self) -> bool {
        self.output.iter().all(Option::is_none)
    }

    /// Writes what fits now, or fails as `WouldBlock`. Any other error means that the program takes no more.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.input.as_ref().filter(|_| !self.input_hung_up).ok_or(io::ErrorKind::BrokenPipe)?.write(bytes)
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// Closes our side of the program's terminal, as sshd does at a logout. The system then sends the program SIGHUP.
    pub fn hang_up(&mut self) {
        (self.input, self.output) = (None, [None, None]);
        self.child.close_terminal();
    }
}

impl Drop for Pipes {
    fn drop(&mut self) {
        if self.child.exit_code().is_none() && self.child.ending() == Ending::Kill {
            self.child.kill_all();
        }
    }
}
