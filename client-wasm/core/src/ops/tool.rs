//! Running a host tool: a `process` request whose stdout carries the tool's own frames.

use std::collections::VecDeque;
use std::rc::Rc;

use pi_env_protocol::event::{Event, EventKind, OutputStream};
use pi_env_protocol::reply::Exited;
use pi_env_protocol::request::{Process, Request};
use pi_env_protocol::tools::Tool;
use pi_env_protocol::{Frame, FrameDecoder, FrameType, RequestId, WireError, code as wire_code, feature};

use super::MAX_SAFE_INTEGER;
use super::output::Credit;
use crate::exchange::{Exchange, parse};
use crate::link::Link;
use crate::requests::Role;
use crate::state::{Remote, State};
use crate::{Call, Failure, Outcome, code};

/// The exit codes after SIGHUP, SIGKILL and SIGTERM, which come from outside and say nothing about the tool.
const KILLED_FROM_OUTSIDE: [u32; 3] = [129, 137, 143];

/// A running tool. Dropping it kills the tool.
pub(super) struct ToolRun {
    exchange: Exchange,
    credit: Option<Credit>,
    decoder: FrameDecoder,
    /// The tool's frames that are whole and not taken yet.
    frames: VecDeque<Frame>,
}

/// Waits for a session whose daemon has host tools.
pub(super) async fn require_tools(call: &Call) -> Outcome<Rc<Remote>> {
    call.check_abort()?;
    let remote = call.ready(Role::Program).await?;
    if !remote.hello.has(feature::TOOLS) {
        let message =
            "this target's daemon has no host tools; remove the target's `daemon` setting, or upgrade the relay";
        return Err(Failure::new(code::NOT_SUPPORTED, message));
    }
    Ok(remote)
}

impl ToolRun {
    /// Waits for a session and sends the request. With `max_credit_bytes`, the tool's output is paced as a program's
    /// is. Without, it comes at once, which suits only a tool whose output is bounded.
    pub async fn start(call: &Call, tool: Tool, max_credit_bytes: Option<usize>) -> Outcome<Self> {
        let remote = require_tools(call).await?;
        let has_credit = remote.hello.has(feature::CREDIT);
        let credit = max_credit_bytes.filter(|_| has_credit).map(|most| Credit::new(call, most));
        // Asking for credit also makes the daemon push back on input, so a tool that is not paced gets it without end.
        let granted = has_credit.then(|| credit.as_ref().map_or(MAX_SAFE_INTEGER, Credit::granted));
        let process = Process { tool: Some(tool), credit: granted, ..Process::default() };
        let exchange = call.send(&Request::Process(process), &[])?;
        Ok(Self { exchange, credit, decoder: FrameDecoder::default(), frames: VecDeque::new() })
    }

    /// The `target` for the tool's input.
    pub fn id(&self) -> RequestId {
        self.exchange.id
    }

    /// The tool's next event, or its result. It waits while the caller holds output back.
    pub async fn next(&mut self, call: &Call) -> Outcome<Frame> {
        loop {
            let step = call.wait(|state| {
                if let Some(credit) = &mut self.credit {
                    credit.follow_hold(call, state, self.exchange.id);
                }
                if call.held.get() {
                    call.watch_link(state);
                    return state.link.is_closed().then(|| Err(Link::closed()));
                }
                self.poll_step(call, state)
            });
            if let Some(frame) = step.await? {
                return Ok(frame);
            }
            if let Some(credit) = &mut self.credit {
                credit.top_up(call, self.exchange.id, false);
            }
        }
    }

    /// Like [`Self::next`], for use inside [`Call::wait`]. It grants no credit.
    pub fn poll(&mut self, call: &Call, state: &State) -> Option<Outcome<Frame>> {
        loop {
            if let Some(outcome) = self.poll_step(call, state)?.transpose() {
                return Some(outcome);
            }
        }
    }

    /// Gives one of the tool's frames, or takes in one of the daemon's and gives `Ok(None)`.
    fn poll_step(&mut self, call: &Call, state: &State) -> Option<Outcome<Option<Frame>>> {
        Some(match self.frames.pop_front() {
            Some(frame) if frame.kind() == Some(FrameType::Error) => {
                parse::<WireError>(&frame).and_then(|error| Err(error.into()))
            }
            Some(frame) => Ok(Some(frame)),
            None => self.exchange.poll(call, state)?.and_then(|frame| self.take_in(&frame)).map(|()| None),
        })
    }

    fn take_in(&mut self, frame: &Frame) -> Outcome<()> {
        if frame.kind() != Some(FrameType::Event) {
            let exit_code = parse::<Exited>(frame)?.exit_code;
            let mut failure = Failure::new(wire_code::UNKNOWN, "a host tool was killed or crashed before it answered");
            failure.lost = KILLED_FROM_OUTSIDE.contains(&exit_code);
            return Err(failure);
        }
        let event: Event = parse(frame)?;
        let mut bytes = frame.payload();
        if let Some(credit) = &mut self.credit {
            credit.taken += bytes.len() as u64;
        }
        if event.kind == EventKind::Output && event.stream == Some(OutputStream::Stdout) {
            while let Some(frame) = self.decoder.decode(&mut bytes).map_err(|_| Failure::bad_reply())? {
                self.frames.push_back(frame);
            }
        }
        Ok(())
    }
}
