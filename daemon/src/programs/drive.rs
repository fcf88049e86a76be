//! The loop that serves one program from its start to the end of its output.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use pi_env_protocol::KILLED_EXIT_CODE;
use pi_env_protocol::event::OutputStream;

use super::control::{Control, Kind, Stop};
use crate::outbox::Callback;
use crate::responder::Responder;
use crate::sys::{Child, Ending, Interest, Pipes};
use crate::threads;

const READ_BYTES: usize = 64 * 1024;
/// After the exit, reading ends once this passes without output. Something in the background may hold the pipes.
const QUIET: Duration = Duration::from_millis(100);
/// A killed program's output is read without credit or room. These bound that, as a process that escaped the kill
/// can write for ever, and one that is stuck in the kernel does not die.
const KILLED_BYTES: u64 = 1024 * 1024;
const KILLED_DRAIN: Duration = Duration::from_millis(250);
const KILLED_PATIENCE: Duration = Duration::from_secs(2);
/// What a program wrote before its exit can wait long for a slow client, but it is bounded and ready to be read. Output
/// past these bounds on bytes and on the time spent waiting for it comes from something in the background.
const LEFTOVER_BYTES: u64 = 1024 * 1024;
const LEFTOVER_WAIT: Duration = Duration::from_millis(250);

/// Where a program's output goes.
pub trait Sink {
    /// Gives how much credit that has used: the bytes that the client gets, which decoding can make more or fewer.
    fn output(&mut self, stream: OutputStream, bytes: &[u8]) -> usize;

    /// Whether more output would go straight to the outbox, and so has to wait for room.
    fn needs_room(&self) -> bool {
        true
    }

    /// Does what is due, and says when to call again.
    fn poll(&mut self, _now: Instant) -> Option<Instant> {
        None
    }
}

/// Runs until the program has ended and its output is in `sink`. Gives the exit code.
pub fn drive(control: &Control, pipes: Pipes, to: &Responder, timeout: Option<Duration>, sink: &mut impl Sink) -> u32 {
    let child = control.child().expect("a started program is attached");
    let mut driver = Driver {
        control,
        child,
        pipes,
        to,
        awaits_room: Arc::default(),
        buffer: vec![0; READ_BYTES],
        offset: 0,
        spent_credit: 0,
        ahead: None,
        timeout_at: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
        leftover: None,
        killed: None,
        exit_code: None,
        quiet_since: Instant::now(),
    };
    while driver.step(sink) {}
    if driver.killed.is_none() && driver.child.ending() != Ending::Kill {
        driver.hang_up();
    }
    driver.exit_code.unwrap_or(KILLED_EXIT_CODE)
}

/// The reading of output that a program has left behind, at a point where its request would otherwise end.
struct Leftover {
    from_offset: u64,
    waited: Duration,
}

struct Driver<'a> {
    control: &'a Control,
    child: Arc<Child>,
    pipes: Pipes,
    to: &'a Responder,
    awaits_room: Arc<AtomicBool>,
    buffer: Vec<u8>,
    /// How much output the sink has had.
    offset: u64,
    spent_credit: u64,
    /// A byte read past the credit. Only a read tells whether a program has more to say or is done.
    ahead: Option<(OutputStream, u8)>,
    timeout_at: Option<Instant>,
    /// Set when the timeout finds the program gone, and when a terminal that gets a hang-up has exited.
    leftover: Option<Leftover>,
    /// When, and at which offset, the program was killed.
    killed: Option<(Instant, u64)>,
    exit_code: Option<u32>,
    quiet_since: Instant,
}

impl Driver<'_> {
    /// Waits for one thing to happen. False once the request can end.
    fn step(&mut self, sink: &mut impl Sink) -> bool {
        let now = Instant::now();
        if !self.follow_life(now) {
            return false;
        }
        let allowed = self.allowed(sink);
        if let Some(allowed @ 1..) = allowed
            && let Some((stream, byte)) = self.ahead.take()
        {
            self.buffer[0] = byte;
            let more = self.pipes.read(stream, &mut self.buffer[1..allowed.min(READ_BYTES as u64) as usize]);
            self.deliver(sink, stream, 1 + more);
            self.quiet_since = now;
            return true;
        }
        let reading = allowed.is_some() && self.ahead.is_none();
        let exited = self.exit_code.is_some();
        if exited && self.ahead.is_none() && self.pipes.output_ended() {
            return false;
        }
        let give_up_at = self.killed.map(|(at, _)| at + if exited { KILLED_DRAIN } else { KILLED_PATIENCE });
        if exited && self.killed.is_some() && !reading {
            return false;
        }

        let quiet_at = (exited && reading).then(|| self.quiet_since + QUIET);
        let wake_at = [self.timeout_at, give_up_at, quiet_at, sink.poll(now)].into_iter().flatten().min();
        let interest = Interest { output: reading, input: self.control.feed(&mut self.pipes) };
        let wait_began = Instant::now();
        let ready = self.pipes.wait(interest, wake_at.map(|at| at.saturating_duration_since(now)));
        if let Some(leftover) = self.leftover.as_mut().filter(|_| reading) {
            // A longer wait is a stall of this process.
            leftover.waited += wait_began.elapsed().min(QUIET);
        }

        let before = self.offset;
        for stream in ready.into_iter().flatten() {
            self.read(sink, stream);
        }
        // The quiet time does not run while output is held back, and ends only after a look that found nothing.
        if !reading || self.offset > before || self.ahead.is_some() {
            self.quiet_since = Instant::now();
        } else if quiet_at.is_some_and(|at| now >= at) {
            return false;
        }
        // A full read means that more is waiting, which a stall of this thread must not cost.
        give_up_at.is_none_or(|at| now < at) || self.offset - before >= READ_BYTES as u64
    }

    /// Acts on the timeout, a cancel and the exit. False if it is time to hang the terminal up.
    fn follow_life(&mut self, now: Instant) -> bool {
        let hangs_up = self.child.ending() != Ending::Kill && self.killed.is_none();
        if self.timeout_at.take_if(|at| now >= *at).is_some() {
            if self.child.has_exited() { self.read_leftover() } else { self.control.stop(Stop::Timeout) }
        }
        let is_background_output = |leftover: &mut Leftover| {
            self.offset - leftover.from_offset > LEFTOVER_BYTES || leftover.waited > LEFTOVER_WAIT
        };
        let is_kept_open = self.leftover.take_if(is_background_output).is_some();
        if hangs_up && (is_kept_open || self.control.stopped() == Some(Stop::Abort)) {
            return false;
        }
        if is_kept_open && self.killed.is_none() {
            self.control.stop(Stop::Timeout);
        }
        if self.killed.is_none() && self.control.stopped().is_some() {
            self.child.kill_all();
            (self.killed, self.timeout_at) = (Some((Instant::now(), self.offset)), None);
        }
        if self.exit_code.is_none()
            && let Some(exit_code) = self.child.exit_code()
        {
            (self.exit_code, self.quiet_since) = (Some(exit_code), now);
            if let Some((at, _)) = &mut self.killed {
                *at = now;
            }
            if hangs_up {
                self.read_leftover();
            } else if self.control.kind != Kind::Command {
                // Only a command may leave a server running, as in Node.
                self.child.kill_all();
            }
        }
        true
    }

    fn read_leftover(&mut self) {
        self.leftover = Some(Leftover { from_offset: self.offset, waited: Duration::ZERO });
    }

    /// A cancel is answered once the terminal's programs are gone. An exit is reported at once.
    fn hang_up(&mut self) {
        self.pipes.hang_up();
        let child = self.child.clone();
        if self.control.stopped().is_some() || threads::spawn("hang-up", move || child.await_hang_up()).is_err() {
            self.child.await_hang_up();
        }
    }

    /// How many bytes the sink may have now, or `None` if nothing may even be read.
    fn allowed(&self, sink: &impl Sink) -> Option<u64> {
        if let Some((_, offset)) = self.killed {
            return Some((offset + KILLED_BYTES).saturating_sub(self.offset)).filter(|left| *left > 0);
        }
        let has_room = !sink.needs_room() || self.to.outbox().has_room(self.to.id(), || self.wake_on_room());
        has_room.then(|| self.control.credit().saturating_sub(self.spent_credit))
    }

    fn wake_on_room(&self) -> Option<Callback> {
        if self.awaits_room.swap(true, Ordering::SeqCst) {
            return None;
        }
        let (awaits_room, child) = (self.awaits_room.clone(), Arc::downgrade(&self.child));
        Some(Box::new(move || {
            awaits_room.store(false, Ordering::SeqCst);
            child.upgrade().inspect(|child| child.wake());
        }))
    }

    fn read(&mut self, sink: &mut impl Sink, stream: OutputStream) {
        let Some(allowed) = self.allowed(sink).filter(|_| self.ahead.is_none()) else { return };
        let count = self.pipes.read(stream, &mut self.buffer[..allowed.clamp(1, READ_BYTES as u64) as usize]);
        match (count, allowed) {
            (0, _) => {}
            (_, 0) => self.ahead = Some((stream, self.buffer[0])),
            _ => self.deliver(sink, stream, count),
        }
    }

    fn deliver(&mut self, sink: &mut impl Sink, stream: OutputStream, count: usize) {
        self.offset += count as u64;
        self.spent_credit += sink.output(stream, &self.buffer[..count]) as u64;
    }
}
