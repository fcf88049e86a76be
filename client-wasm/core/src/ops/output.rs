//! A program's events on their way to the caller, with credit granted as the caller takes them.

use pi_env_link::Millis;
use pi_env_protocol::event::{Event, EventKind};
use pi_env_protocol::reply::Exited;
use pi_env_protocol::request::Request;
use pi_env_protocol::{FrameType, RequestId};

use crate::exchange::{Exchange, parse};
use crate::link::Link;
use crate::state::State;
use crate::{Call, Failure, Outcome, code};

const LEAST_CREDIT_BYTES: usize = 16 * 1024;
/// All of it is shown before the prompt that follows a Ctrl-C.
pub const TERMINAL_CREDIT_BYTES: usize = 128 * 1024;
pub const PIPE_CREDIT_BYTES: usize = 4 * 1024 * 1024;
/// A callback that is busy for this long is not keeping up.
const LONG_HOLD_MS: Millis = 250.0;

/// Takes a program's events. It may call back into the client, and pushes back with [`crate::Signal::Hold`].
pub trait Listener {
    /// The program runs, and takes input from now on.
    fn started(&self, _pid: u32) {}

    /// Output, and the event that says which.
    fn output(&self, bytes: &[u8], event: &Event);
}

/// How far a program's output may run ahead of the caller.
pub struct Credit {
    most: usize,
    granted: u64,
    pub taken: u64,
    /// Since when the caller has held the output back.
    held_since: Option<Millis>,
    relay_knows_of_hold: bool,
}

impl Credit {
    pub fn new(call: &Call, most: usize) -> Self {
        let mut credit = Self { most, granted: 0, taken: 0, held_since: None, relay_knows_of_hold: false };
        credit.granted = credit.allowance(call);
        credit
    }

    pub fn granted(&self) -> u64 {
        self.granted
    }

    fn allowance(&self, call: &Call) -> u64 {
        call.state().session.scheduler.ahead_bytes().clamp(LEAST_CREDIT_BYTES, self.most) as u64
    }

    /// Grants more if the caller has taken enough, or `at_once`.
    pub fn top_up(&mut self, call: &Call, target: RequestId, at_once: bool) {
        let allowance = self.allowance(call);
        let offset = self.taken + allowance;
        let mut state = call.state();
        if (at_once || offset >= self.granted + allowance / 4) && state.generation == call.generation.get() {
            self.granted = self.granted.max(offset);
            state.tell(&Request::Credit { target, offset });
        }
    }

    /// Tells the relay when the caller has held the output back for a while, and when it takes output again. During
    /// an outage the relay would otherwise grant credit in the client's place, for output that would pile up here.
    pub fn follow_hold(&mut self, call: &Call, state: &mut State, target: RequestId) {
        self.held_since = call.held.get().then(|| self.held_since.unwrap_or(state.now));
        let long_at = self.held_since.map_or(Millis::INFINITY, |since| since + LONG_HOLD_MS);
        let is_long = state.now >= long_at;
        if !is_long {
            state.wake_at(long_at, call.id);
        }
        if std::mem::replace(&mut self.relay_knows_of_hold, is_long) != is_long
            && state.generation == call.generation.get()
        {
            state.tell(&Request::Credit { target, offset: if is_long { 0 } else { self.granted } });
        }
    }
}

/// Delivers events until the program ends. An abort cancels it, and with patience waits for the daemon's last word.
pub async fn follow(
    call: &Call,
    exchange: &Exchange,
    mut credit: Option<Credit>,
    listener: &dyn Listener,
) -> Outcome<Exited> {
    let mut cancelled = false;
    loop {
        let frame = call.wait(|state| {
            if call.is_aborted()
                && state.generation == call.generation.get()
                && !std::mem::replace(&mut cancelled, true)
            {
                state.link.write(pi_env_protocol::Frame::cancel(exchange.id));
            }
            if let Some(credit) = &mut credit {
                credit.follow_hold(call, state, exchange.id);
            }
            if call.held.get() && !cancelled {
                call.watch_link(state);
                return state.link.is_closed().then(|| Err(Link::closed()));
            }
            exchange.poll(call, state)
        });
        let frame = frame.await?;
        if frame.kind() != Some(FrameType::Event) {
            return parse(&frame);
        }
        let event: Event = parse(&frame)?;
        match event.kind {
            EventKind::Started => listener.started(event.pid.unwrap_or(0)),
            EventKind::Output if !call.callback_failed.get() && !call.held.get() => {
                listener.output(frame.payload(), &event);
                if let Some(credit) = &mut credit {
                    credit.taken += frame.payload().len() as u64;
                    credit.top_up(call, exchange.id, false);
                }
            }
            _ => {}
        }
    }
}

/// Node's order: a failed callback, a timeout, an abort, and then whatever else happened.
pub fn rank(call: &Call, outcome: Outcome<Exited>) -> Outcome<Exited> {
    if call.callback_failed.get() {
        return Err(Failure::new(code::CALLBACK_ERROR, "an output callback threw"));
    }
    let spill_path = match outcome {
        Ok(exited) if call.is_aborted() => exited.spill_path,
        Err(failure) if call.is_aborted() && failure.exec_code() == pi_env_protocol::code::UNKNOWN => None,
        outcome => return outcome,
    };
    let mut failure = Failure::aborted();
    failure.spill_path = spill_path;
    Err(failure)
}
