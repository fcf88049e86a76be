//! What all requests share, and the [`Responder`] through which each gets exactly one reply.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use pi_env_flow::Joiner;
use pi_env_protocol::event::Event;
use pi_env_protocol::{FrameType, RequestId, WireError, code};
use serde::Serialize;

use crate::failure::{self, Outcome};
use crate::files::{Handles, Order};
use crate::hello::Features;
use crate::outbox::{Callback, Outbox, Outgoing, Queue, SMALL_BYTES};
use crate::pool::{MAX_WORKERS, Pool};
use crate::threads::lock;
use crate::{programs, watch};

/// The state of the daemon for its one client. It lives as long as the process.
pub struct DaemonSession {
    pub features: Features,
    pub outbox: Outbox,
    pub pool: Arc<Pool>,
    pub handles: Handles,
    pub order: Order,
    /// The parts of requests that are not complete yet.
    pub parts: Mutex<HashMap<RequestId, Joiner>>,
    live: Mutex<HashMap<RequestId, Live>>,
}

/// A running request that later frames can reach.
#[derive(Clone)]
pub enum Live {
    Scan(Arc<Abort>),
    Program(Arc<programs::Control>),
    Watch(Arc<watch::Inbox>),
}

/// Set by a cancel, and checked between the steps of a long read.
#[derive(Default)]
pub struct Abort(AtomicBool);

impl Abort {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn check(&self) -> Outcome<()> {
        if self.0.load(Ordering::Relaxed) { Err(failure::aborted()) } else { Ok(()) }
    }
}

impl DaemonSession {
    pub fn new(features: Features) -> Self {
        Self {
            features,
            outbox: Outbox::default(),
            pool: Arc::default(),
            handles: Handles::default(),
            order: Order::default(),
            parts: Mutex::default(),
            live: Mutex::default(),
        }
    }

    pub fn live(&self, id: RequestId) -> Option<Live> {
        lock(&self.live).get(&id).cloned()
    }
}

/// The content of a result frame.
pub struct Reply {
    pub json: Vec<u8>,
    pub payload: Vec<u8>,
}

impl Reply {
    pub fn with_payload(result: &impl Serialize, payload: Vec<u8>) -> Self {
        Self { json: to_json(result), payload }
    }
}

impl<T: Serialize> From<T> for Reply {
    fn from(result: T) -> Self {
        Self::with_payload(&result, Vec::new())
    }
}

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("wire types have string keys")
}

/// The duty to answer one request. Dropping it unanswered, by a panic or for want of a thread, sends an error.
pub struct Responder {
    session: Arc<DaemonSession>,
    id: RequestId,
    /// Where events go, and the reply behind them.
    queue: Queue,
    is_live: bool,
    answered: bool,
    /// The result may name a handle, which the relay has to be able to read.
    pub gives_handle: bool,
}

impl Responder {
    pub fn new(session: &Arc<DaemonSession>, id: RequestId) -> Self {
        Self {
            session: session.clone(),
            id,
            queue: Queue::Control,
            is_live: false,
            answered: false,
            gives_handle: false,
        }
    }

    pub fn id(&self) -> RequestId {
        self.id
    }

    pub fn session(&self) -> &Arc<DaemonSession> {
        &self.session
    }

    /// Lets later frames reach this request until it is answered. Answers it, and gives `None`, if the id is in use.
    pub fn go_live(mut self, live: Live) -> Option<Self> {
        let queue = if matches!(live, Live::Program(_)) { Queue::Bulk } else { Queue::Control };
        if let Entry::Vacant(place) = lock(&self.session.live).entry(self.id) {
            place.insert(live);
            (self.is_live, self.queue) = (true, queue);
        }
        if self.is_live {
            return Some(self);
        }
        self.fail(failure::invalid("a running request has this id"));
        None
    }

    /// Sends an event ahead of the reply. It must fit a frame.
    pub fn event(&self, queue: Queue, event: &Event, payload: Vec<u8>, on_written: Option<Callback>) {
        let mut frame =
            Outgoing::new(FrameType::Event, self.id, to_json(event), payload).expect("an event fits a frame");
        frame.on_written = on_written;
        self.session.outbox.send(queue, frame);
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
        let queue = if json.len() + payload.len() > SMALL_BYTES { Queue::Bulk } else { self.queue };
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
        if self.is_live {
            let ended = lock(&self.session.live).remove(&self.id);
            // It can hold other responders, which must not be dropped under the lock.
            drop(ended);
        }
        self.session.outbox.send(queue, frame);
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if self.answered {
            return;
        }
        let error = if std::thread::panicking() {
            WireError::new(code::UNKNOWN, "the daemon hit a bug while serving this request; its log has the place")
        } else if matches!(self.session.live(self.id), Some(Live::Program(_) | Live::Watch(_))) {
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
        let session = Arc::new(DaemonSession::new(Features::default()));
        let [first, second, third] = [1, 2, 3].map(|id| Responder::new(&session, RequestId(id)));
        let (lane, closer) = (Arc::new(Lane::default()), session.clone());
        lane.run(&session.pool, Box::new(move || first.finish(Ok(None::<Done>).map(|done| done.expect("a bug")))));
        lane.run(&session.pool, Box::new(move || second.finish(Ok(Reply::with_payload(&Done {}, vec![0; 1 << 24])))));
        lane.run(&session.pool, Box::new(move || third.finish(Ok(Done {}))));
        lane.run(&session.pool, Box::new(move || closer.outbox.close()));

        let mut written = Vec::new();
        session.outbox.write_to(&mut written).unwrap();
        let (mut decoder, mut rest) = (FrameDecoder::default(), &written[..]);
        let replies: Vec<_> = std::iter::from_fn(|| decoder.decode(&mut rest).unwrap())
            .map(|frame| (frame.id().0, frame.kind()))
            .collect();
        assert_eq!(replies, [(1, Some(FrameType::Error)), (2, Some(FrameType::Error)), (3, Some(FrameType::Result))]);
    }
}
