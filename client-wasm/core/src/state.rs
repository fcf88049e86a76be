//! What the calls of one connection share: the link, the session's requests, and who is to be woken.

use std::cell::RefCell;
use std::rc::Rc;
use std::task::Waker;

use pi_env_link::control::{HostKeys, Opened};
use pi_env_link::{FIRST_RELAY_REQUEST_ID, Millis};
use pi_env_protocol::reply::{Hello, Written};
use pi_env_protocol::request::{Handle, Meaning, Request};
use pi_env_protocol::{Frame, FrameType, MAX_FRAME_BYTES, PROTOCOL_VERSION, RequestId, feature};

use crate::changes::Changes;
use crate::handover::Handover;
use crate::heartbeat::Heartbeat;
use crate::link::{Event, Link};
use crate::path::Paths;
use crate::requests::{Inbox, Pending, Requests, Role, Undo};
use crate::schedule::{Direction, Scheduler};
use crate::slots::Slots;
use crate::snapshot::Snapshots;
use crate::table::Table;
use crate::wake::{Alarms, RunQueue};
use crate::{CallId, Failure, Host, Outcome, Stats, code, json};

/// The daemon at the other end.
pub struct Remote {
    pub hello: Hello,
    pub paths: Paths,
}

/// What ends with a session.
#[derive(Default)]
pub struct SessionCalls {
    pub requests: Requests,
    pub changes: Changes,
    pub slots: Slots,
    pub handover: Handover,
    pub heartbeat: Heartbeat,
    pub scheduler: Scheduler,
    pub snapshots: Snapshots,
    /// Requests in flight that asked for a prefetch.
    pub prefetches: usize,
    /// How often `attachTerminal` was sent.
    pub attach_requests: u32,
    next_id: u32,
    /// When downloads were last probed.
    pub probed_at: Millis,
}

/// All the mutable state of one connection.
pub struct State {
    pub host: Rc<dyn Host>,
    pub now: Millis,
    pub link: Link,
    pub session: SessionCalls,
    /// Of the latest session. Paths go on resolving when that has ended.
    pub remote: Option<Rc<Remote>>,
    /// Counts ended sessions and failed opens. A call, request or handle belongs to one generation.
    pub generation: u32,
    /// The latest generation that ended on a relay that was draining.
    pub drained_generation: Option<u32>,
    /// Why the last generation ended.
    pub ending: Failure,
    pub host_keys: Option<HostKeys>,
    pub runnable: RunQueue,
    /// Calls that wait for the link to open, pause or end.
    pub link_watchers: Table<()>,
    /// Calls that wait for their turn among the changes.
    pub held_back: Vec<CallId>,
    pub alarms: Alarms,
    /// Its byte counts grow by those of `counted`, which a new session starts again.
    pub stats: Stats,
    counted: [u64; 2],
}

impl State {
    pub fn new(host: Rc<dyn Host>, link: Link) -> Self {
        Self {
            host,
            now: 0.0,
            link,
            session: SessionCalls::default(),
            remote: None,
            generation: 0,
            drained_generation: None,
            ending: Link::closed(),
            host_keys: None,
            runnable: RunQueue::default(),
            link_watchers: Table::default(),
            held_back: Vec::new(),
            alarms: Alarms::default(),
            stats: Stats::default(),
            counted: [0; 2],
        }
    }

    pub fn wake_link_watchers(&mut self) {
        self.runnable.extend(std::mem::take(&mut self.link_watchers).iter().map(|(id, ())| CallId(id)));
    }

    pub fn call_waits(&self) -> bool {
        !self.held_back.is_empty() || self.session.requests.has_caller_waiting()
    }

    pub fn wake_at(&mut self, time: Millis, call: CallId) {
        self.alarms.set(call, time);
    }

    /// An id that this session has not used.
    pub fn take_id(&mut self) -> RequestId {
        self.session.next_id += 1;
        RequestId(self.session.next_id - 1)
    }

    /// Puts a request on the stream, under a new id unless it is given one. Its frames go to `inbox`.
    pub fn send(
        &mut self,
        id: Option<RequestId>,
        request: &Request,
        payload: &[u8],
        inbox: Option<Rc<RefCell<Inbox>>>,
    ) -> Outcome<(RequestId, usize)> {
        let id = id.unwrap_or_else(|| self.take_id());
        let SessionCalls { requests, scheduler, snapshots, .. } = &mut self.session;
        let Meaning { role, undo, may_block, .. } = request.meaning();
        let json = json::write(request, MAX_FRAME_BYTES);
        let frame =
            json.and_then(|json| Frame::from_parts(FrameType::Request, id, &json, payload).ok()).ok_or_else(|| {
                Failure::new(code::TOO_LARGE, "the request is larger than 16 MiB; pass large data in a file")
            })?;
        if !matches!(role, Role::Read | Role::Watch) {
            snapshots.note_change();
        }
        let size = frame.as_bytes().len();
        self.link.write(frame);
        let departure = (!may_block).then(|| scheduler.depart(self.now));
        requests.pending.insert(id.0, Pending { departure, ..Pending::new(role, undo, inbox) });
        Ok((id, size))
    }

    /// Sends a small request whose reply nobody needs.
    pub fn tell(&mut self, request: &Request) -> Option<RequestId> {
        self.send(None, request, &[], None).ok().map(|(id, _)| id)
    }

    /// Closing a written file is part of its `change`, since a program cannot be run while it is open for writing.
    pub fn close_handle(&mut self, handle: Handle, change: Option<CallId>) {
        if let Some((id, call)) = self.tell(&Request::Close { handle }).zip(change) {
            self.note_change_sent(call, id);
        }
    }

    /// Takes in what the link has to tell. Call it after every input.
    pub fn absorb(&mut self) {
        self.observe_traffic();
        while let Some(event) = self.link.events.pop_front() {
            if !matches!(event, Event::Frame(_)) {
                self.wake_link_watchers();
            }
            match event {
                Event::Frame(frame) => self.deliver(frame),
                Event::Started(opened) => self.start(*opened),
                // A snapshot that was on its way will be as old as the outage.
                Event::Paused => self.session.snapshots.note_change(),
                Event::Resumed => {
                    self.stats.reconnects += 1;
                    self.restart_pacing();
                }
                Event::HostKeys(keys) => self.host_keys = Some(keys),
                Event::Drained => self.drained_generation = Some(self.generation),
                Event::Ended(failure) => self.end(failure),
            }
        }
        self.runnable.extend(self.session.scheduler.due(self.now).filter(|_| self.link.is_open()));
        self.send_due_heartbeat();
    }

    pub fn observe_traffic(&mut self) {
        let stream = self.link.stream();
        self.session.scheduler.observe(stream.traffic_out(), stream.traffic_in());
        let [sent, received] = [stream.traffic_out().wire_bytes, stream.traffic_in().wire_bytes];
        self.stats.bytes_sent += sent.saturating_sub(self.counted[0]);
        self.stats.bytes_received += received.saturating_sub(self.counted[1]);
        self.counted = [sent, received];
    }

    fn start(&mut self, Opened { hello, first_request_id, pacing, .. }: Opened<Hello>) {
        if hello.protocol != PROTOCOL_VERSION {
            return self.link.abandon(&Failure::bad_reply().message);
        }
        let is_paced = pacing && hello.has(feature::PACING);
        self.remote = Some(Rc::new(Remote { paths: Paths::new(&hello), hello }));
        self.session.next_id = first_request_id.max(1);
        self.start_pacing(is_paced);
    }

    fn end(&mut self, failure: Failure) {
        self.generation += 1;
        self.ending = failure;
        let mut session = std::mem::take(&mut self.session);
        for direction in [Direction::Up, Direction::Down] {
            self.runnable.extend(session.scheduler.lane(direction).turns.iter());
        }
        let readers = session
            .requests
            .pending
            .iter()
            .filter_map(|(_, pending)| pending.inbox.as_ref()?.borrow_mut().reader.take());
        readers.for_each(Waker::wake);
        self.runnable.extend(session.slots.waiting());
        self.wake_held_back();
    }

    fn deliver(&mut self, frame: Frame) {
        let kind = match frame.kind() {
            Some(kind @ (FrameType::Result | FrameType::Error | FrameType::Event | FrameType::Part)) => kind,
            Some(FrameType::Mark | FrameType::Receipt) => return self.handle_pacing_frame(&frame),
            _ => return,
        };
        let SessionCalls { requests, scheduler, snapshots, .. } = &mut self.session;
        let id = frame.id();
        let Some(pending) = requests.pending.get(id.0) else { return snapshots.note_change() };
        if kind == FrameType::Part {
            return pending.parts.push(&frame);
        }
        let Some(frame) = pending.join(frame) else { return self.link.abandon(&Failure::bad_reply().message) };
        let (role, undo, inbox, change) = (pending.role, pending.undo, pending.inbox.clone(), pending.change);
        if role != Role::Read {
            snapshots.note_change();
        }
        if kind != FrameType::Event
            && let Some(Pending { departure, .. }) = requests.finish(id)
        {
            scheduler.handle_reply(self.now, id, departure);
        }
        if inbox.is_none() && undo == Undo::CloseHandle {
            self.close_unclaimed(&frame, change);
        }
        if let Some(call) = change.filter(|_| kind != FrameType::Event) {
            self.note_change_answered(call, &frame);
        }
        self.count_heartbeat(id);
        if let Some(inbox) = inbox {
            let mut inbox = inbox.borrow_mut();
            inbox.frames.push_back(frame);
            inbox.reader.take().into_iter().for_each(Waker::wake);
        }
        if self.session.next_id >= FIRST_RELAY_REQUEST_ID - 0x10_0000 {
            self.link.abandon("the session has used up its two billion request ids; the next call opens a new one");
        }
    }

    pub fn close_unclaimed(&mut self, reply: &Frame, change: Option<CallId>) {
        if let Some(Written { handle: Some(handle) }) = json::read(reply.json()) {
            self.close_handle(handle, change);
        }
    }
}
