//! Input to a job: writes, the end of stdin and resizes, which must arrive in the order of their calls.
//!
//! They all go through one run of the job tool, which confirms each frame once the job's holder has it. The run stays
//! open for a moment after the last one, so that typing does not start a tool for each key.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Waker;

use pi_env_link::Millis;
use pi_env_protocol::tools::jobs::{JobAction, JobInput};
use pi_env_protocol::{Frame, FrameType, RequestId};

use super::JobRef;
use super::retry::Retry;
use crate::ops::input::{Input, dimensions};
use crate::ops::tool::ToolRun;
use crate::ops::write::Source;
use crate::requests::Role;
use crate::state::State;
use crate::{Call, CallId, Failure, Outcome, json};

const FRAME_PAYLOAD_BYTES: usize = 64 * 1024;
const KEEP_OPEN_MS: Millis = 2_000.0;

/// What the calls that send to one job object share.
#[derive(Default)]
struct Senders {
    /// The calls that have not sent everything yet. Only the first one sends.
    queue: RefCell<VecDeque<Waker>>,
    /// How many calls have joined the queue, and how many have left it.
    joined: Cell<u64>,
    left: Cell<u64>,
    stream: RefCell<Option<Rc<Stream>>>,
}

/// One run of the tool.
struct Stream {
    run: RefCell<ToolRun>,
    input: Input,
    generation: u32,
    sent_frames: Cell<u64>,
    confirmed_frames: Cell<u64>,
    has_ended: Cell<bool>,
    /// The calls that wait for a confirmation, each with the count of frames that it waits for.
    waiting: RefCell<VecDeque<(u64, Waker)>>,
}

/// `write`, `closeStdin` and `resize` of the job object that the call `object` made.
///
/// `done` is called once the holder has the input, or once it is certain that it cannot be delivered or that it will
/// never be confirmed. The call itself may last a little longer.
pub async fn send_input(call: &Call, object: CallId, job: &JobRef, input: Message<'_>, done: &dyn Fn()) -> Outcome<()> {
    let (input, content): (_, &dyn Source) = match input {
        Message::Write(content) => (JobInput::Write, content),
        Message::CloseStdin => (JobInput::CloseStdin, &Vec::new()),
        Message::Resize(size) => (JobInput::Resize(dimensions(size)?), &Vec::new()),
    };
    let senders = call.resource::<Senders>(object).unwrap_or_else(|| {
        let senders = Rc::<Senders>::default();
        call.shared.resources.borrow_mut().insert(object.0, senders.clone());
        senders
    });
    let turn = senders.joined.replace(senders.joined.get() + 1);
    senders.queue.borrow_mut().push_back(call.waker.clone());
    // These calls take no abort signal, so each one reaches its turn.
    call.wait(|_| (senders.left.get() == turn).then_some(Ok(()))).await?;

    let sent = senders.send(call, job, input, content).await;
    senders.left.set(turn + 1);
    senders.queue.borrow_mut().pop_front();
    senders.queue.borrow().front().inspect(|next| next.wake_by_ref());

    let is_last = || senders.joined.get() == turn + 1;
    if let Ok(stream) = &sent {
        stream.wait_for_confirmation(call).await?;
        done();
        call.leave_session();
        let close_at = call.state().now + KEEP_OPEN_MS;
        let keep_open = call.wait(|state| {
            state.wake_at(close_at, call.id);
            call.watch_link(state);
            (state.now >= close_at || !is_last() || !stream.is_usable(state)).then_some(Ok(()))
        });
        keep_open.await?;
    }
    if is_last() {
        call.unregister(object);
    }
    sent.map(drop)
}

/// What [`send_input`] sends.
pub enum Message<'a> {
    /// Bytes for stdin or the terminal.
    Write(&'a dyn Source),
    /// The end of stdin.
    CloseStdin,
    /// Columns and rows.
    Resize([f64; 2]),
}

impl Senders {
    /// Gives the stream that took the last frame. A frame that was not wholly sent when its session was lost is sent
    /// again, since the tool drops half a frame. One that was sent is not, since it may have arrived.
    async fn send(&self, call: &Call, job: &JobRef, input: JobInput, content: &dyn Source) -> Outcome<Rc<Stream>> {
        let json = json::write(&input, usize::MAX).unwrap_or_default();
        let (mut retry, mut sent_bytes) = (Retry::new(true), 0);
        loop {
            let length = FRAME_PAYLOAD_BYTES.min(content.size() - sent_bytes);
            let frame = Frame::from_parts(FrameType::Request, RequestId(0), &json, &content.read(sent_bytes, length)?);
            let frame = frame.map_err(|_| Failure::bad_reply())?.into_bytes();
            let attempt = async {
                let stream = self.open_stream(call, job).await?;
                stream.input.write(call, Some(&frame)).await?;
                Ok(stream)
            };
            match attempt.await {
                Ok(stream) => {
                    stream.sent_frames.update(|count| count + 1);
                    sent_bytes += length;
                    stream.take_confirmations(call, &call.state());
                    // A tool that has answered with an error says that the job takes no more.
                    if sent_bytes == content.size() || stream.has_ended.get() {
                        return Ok(stream);
                    }
                }
                Err(failure) => retry.after(call, failure).await?,
            }
        }
    }

    async fn open_stream(&self, call: &Call, job: &JobRef) -> Outcome<Rc<Stream>> {
        // The call may have waited for its turn through the end of a session.
        call.generation.set(call.state().generation);
        call.ready(Role::Read).await?;
        if let Some(stream) = self.stream.borrow().clone().filter(|stream| stream.is_usable(&call.state())) {
            return Ok(stream);
        }
        let run = ToolRun::start(call, job.tool(JobAction::Input), None).await?;
        let generation = call.generation.get();
        let stream = Rc::new(Stream {
            input: Input::new(run.id(), generation, false),
            run: RefCell::new(run),
            generation,
            sent_frames: Cell::new(0),
            confirmed_frames: Cell::new(0),
            has_ended: Cell::new(false),
            waiting: RefCell::default(),
        });
        self.stream.replace(Some(stream.clone()));
        Ok(stream)
    }
}

impl Stream {
    fn is_usable(&self, state: &State) -> bool {
        state.generation == self.generation && !self.has_ended.get()
    }

    /// Waits until all frames that were sent so far are confirmed, or the tool has ended.
    async fn wait_for_confirmation(&self, call: &Call) -> Outcome<()> {
        let frames = self.sent_frames.get();
        self.waiting.borrow_mut().push_back((frames, call.waker.clone()));
        let confirmed = call.wait(|state| {
            self.take_confirmations(call, state);
            (self.has_ended.get() || self.confirmed_frames.get() >= frames).then_some(Ok(()))
        });
        confirmed.await
    }

    /// The tool's next frame wakes only the call that looked last. So each call that looks passes the news on.
    fn take_confirmations(&self, call: &Call, state: &State) {
        while !self.has_ended.get()
            && let Some(answer) = self.run.borrow_mut().poll(call, state)
        {
            self.confirmed_frames.update(|count| count + 1);
            self.has_ended.set(!answer.is_ok_and(|frame| frame.kind() == Some(FrameType::Event)));
        }
        let mut waiting = self.waiting.borrow_mut();
        while let Some((frames, waker)) = waiting.front() {
            if !waker.will_wake(&call.waker) {
                waker.wake_by_ref();
            }
            if !self.has_ended.get() && self.confirmed_frames.get() < *frames {
                break;
            }
            waiting.pop_front();
        }
    }
}

impl Source for Vec<u8> {
    fn size(&self) -> usize {
        self.len()
    }

    fn read(&self, offset: usize, length: usize) -> Outcome<Vec<u8>> {
        Ok(self[offset..offset + length].to_vec())
    }
}
