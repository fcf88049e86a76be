//! The [`Responder`], through which each request gets its events and exactly one reply.

use std::sync::Arc;

use pi_env_protocol::event::Event;
use pi_env_protocol::{FrameType, RequestId, WireError, code};

use crate::failure::{self, Outcome};
use crate::outbox::{Callback, MAX_CONTROL_BYTES, Outbox, Outgoing, Queue};
use crate::pool::MAX_WORKERS;
use crate::reply::{Reply, to_json};
use crate::running::{Cancellable, Running};

/// The duty to answer one request. Dropping it unanswered, by a panic or for want of a thread, sends an error.
pub struct Responder {
    outbox: &'static Outbox,
    running: &'static Running,
    id: RequestId,
    /// Where events go, and the reply behind them.
    queue: Queue,
    /// Whether this request is listed in `running`.
    is_listed: bool,
    answered: bool,
    /// The result may name a handle, which the relay has to be able to read.
    pub gives_handle: bool,
}

impl Responder {
    pub fn new(outbox: &'static Outbox, running: &'static Running, id: RequestId) -> Self {
        Self { outbox, running, id, queue: Queue::Control, is_listed: false, answered: false, gives_handle: false }
    }

    pub fn id(&self) -> RequestId {
        self.id
    }

    pub fn outbox(&self) -> &Outbox {
        self.outbox
    }

    /// Lets later frames reach this request until it is answered. The reply will wait in `queue`, behind the events
    /// there. Answers the request, and gives `None`, if its id is in use.
    pub fn list_as_running(mut self, request: Arc<dyn Cancellable>, queue: Queue) -> Option<Self> {
        if !self.running.insert(self.id, request) {
            self.fail(failure::invalid("a running request has this id"));
            return None;
        }
        self.is_listed = true;
        self.queue = queue;
        Some(self)
    }

    /// Sends an event ahead of the reply. It must fit a frame.
    pub fn event(&self, queue: Queue, event: &Event, payload: Vec<u8>, on_written: Option<Callback>) {
        let mut frame =
            Outgoing::new(FrameType::Event, self.id, to_json(event), payload).expect("an event fits a frame");
        frame.on_written = on_written;
        self.outbox.send(queue, frame);
    }

    pub fn finish(mut self, outcome: Outcome<impl Into<Reply>>) {
        match outcome {
            Ok(reply) => self.send_result(reply.into()),
            Err(error) => self.send_error(error),
        }
    }

    pub fn fail(mut self, error: WireError) {
        self.send_error(error);
    }

    fn send_result(&mut self, Reply { json, payload }: Reply) {
        let queue = if json.len() + payload.len() > MAX_CONTROL_BYTES { Queue::Bulk } else { self.queue };
        match Outgoing::new(FrameType::Result, self.id, json, payload) {
            Ok(mut frame) => {
                frame.keeps_json_whole = self.gives_handle;
                self.send(queue, frame);
            }
            Err(_) => self.send_error(WireError::new(code::UNKNOWN, "the reply is larger than a frame of 16 MiB")),
        }
    }

    fn send_error(&mut self, error: WireError) {
        match Outgoing::new(FrameType::Error, self.id, to_json(&error), Vec::new()) {
            Ok(frame) => self.send(self.queue, frame),
            // Only a path can be that long, and the client knows which one it sent.
            Err(_) => self.send_error(WireError::new(&error.code, failure::quoted(&error.message))),
        }
    }

    fn send(&mut self, queue: Queue, frame: Outgoing) {
        self.answered = true;
        if self.is_listed {
            self.running.remove(self.id);
        }
        self.outbox.send(queue, frame);
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if self.answered {
            return;
        }
        let error = if std::thread::panicking() {
            WireError::new(code::UNKNOWN, "the daemon hit a bug while serving this request; its log has the place")
        } else if self.running.get(self.id).is_some_and(|request| request.has_own_thread()) {
            WireError::new(code::SPAWN_ERROR, "the host gives the daemon no more threads")
        } else {
            let message =
                format!("EAGAIN: {MAX_WORKERS} calls are blocked, or the host gives the daemon no more threads");
            WireError::new(code::EAGAIN, message)
        };
        self.send_error(error);
    }
}

#[cfg(test)]
mod tests {
    use pi_env_protocol::FrameDecoder;
    use pi_env_protocol::reply::Done;

    use super::*;
    use crate::pool::Lane;

    #[test]
    fn a_panic_or_an_oversized_reply_is_the_error_of_that_request_alone() {
        let outbox: &Outbox = Box::leak(Box::default());
        let running: &Running = Box::leak(Box::default());
        let [first, second, third] = [1, 2, 3].map(|id| Responder::new(outbox, running, RequestId(id)));
        let (lane, pool) = (Arc::new(Lane::default()), Arc::default());
        lane.run(&pool, Box::new(move || first.finish(Ok(None::<Done>).map(|done| done.expect("a bug")))));
        lane.run(&pool, Box::new(move || second.finish(Ok(Reply::with_payload(&Done {}, vec![0; 1 << 24])))));
        lane.run(&pool, Box::new(move || third.finish(Ok(Done {}))));
        lane.run(&pool, Box::new(move || outbox.close()));

        let mut written = Vec::new();
        outbox.write_to(&mut written).unwrap();
        let (mut decoder, mut rest) = (FrameDecoder::default(), &written[..]);
        let replies: Vec<_> = std::iter::from_fn(|| decoder.decode(&mut rest).unwrap())
            .map(|frame| (frame.id().0, frame.kind()))
            .collect();
        assert_eq!(replies, [(1, Some(FrameType::Error)), (2, Some(FrameType::Error)), (3, Some(FrameType::Result))]);
    }
}
