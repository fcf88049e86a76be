//! Our ends of a program's streams, as the one thread that serves it handles them. Only `wait` blocks.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use pi_env_protocol::event::OutputStream;

use super::child::Child;
use super::ends::{Reader, Writer};
use super::wait_for_any;
use crate::sys::Interest;

/// The contract is that of its namesake in `unix`.
pub struct Pipes {
    pub(super) child: Arc<Child>,
    pub(super) input: Option<Writer>,
    /// The input closes as soon as its last write is over.
    pub(super) closing: bool,
    /// Stdout and stderr, until each has ended.
    pub(super) output: [Option<Reader>; 2],
}

impl Pipes {
    pub fn wait(&mut self, interest: Interest, limit: Option<Duration>) -> [Option<OutputStream>; 2] {
        let outputs = self.output.iter_mut().flatten().filter(|_| interest.output).map(Reader::awaited);
        let input = self.input.as_mut().filter(|_| interest.input || self.closing).map(Writer::awaited);
        // None if any of them is ready now.
        let events: Option<Vec<_>> = outputs.chain(input).chain([Some(self.child.wakeup.handle())]).collect();
        if let Some(events) = events {
            wait_for_any(&events, limit);
        }
        self.input.take_if(|input| self.closing && input.awaited().is_none());
        [OutputStream::Stdout, OutputStream::Stderr].map(|stream| {
            let end = self.output[stream as usize].as_mut().filter(|_| interest.output)?;
            end.awaited().is_none().then_some(stream)
        })
    }

    pub fn read(&mut self, stream: OutputStream, buffer: &mut [u8]) -> usize {
        let end = &mut self.output[stream as usize];
        let count = end.as_mut().map_or(0, |end| end.read(buffer));
        if end.take_if(|end| end.has_ended()).is_some() && self.output_ended() {
            self.child.drained.set();
        }
        count
    }

    pub fn output_ended(&self) -> bool {
        self.output.iter().all(Option::is_none)
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.input.as_mut().filter(|_| !self.closing).ok_or(io::ErrorKind::BrokenPipe)?.write(bytes)
    }

    pub fn close_input(&mut self) {
        self.closing = true;
    }

    pub fn hang_up(&mut self) {
        self.child.kill_all();
    }
}

impl Drop for Pipes {
    fn drop(&mut self) {
        if self.child.exit_code().is_none() {
            self.child.kill_all();
        }
        self.child.drained.set();
    }
}
