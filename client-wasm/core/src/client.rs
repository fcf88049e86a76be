//! One connection: its inputs, its effects, and the executor that runs its calls.
//!
//! The executor belongs to the connection because workerd cancels work that one request wakes for another. It polls
//! only the calls that have been woken. No borrow is held while a call runs, so its callbacks may call back in.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Context;

use pi_env_link::Millis;

use crate::call::Shared;
use crate::link::Link;
use crate::state::State;
use crate::table::Table;
use crate::wake::RunQueue;
use crate::{Call, CallId, Effect, Failure, Host, Outcome, Signal, SocketId};

/// What a connection is for.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A target in the relay's config.
    pub target: String,
    /// A session to take over, if it still exists.
    pub ticket: Option<String>,
    /// Whether asking for a token again may give a fresh one.
    pub can_renew: bool,
}

/// Figures of a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stats {
    /// To the daemon and back, with nothing in the way.
    pub round_trip: Option<Millis>,
    /// On the wire, after compression.
    pub bytes_sent: u64,
    /// On the wire, before decompression.
    pub bytes_received: u64,
    /// Resumes on a new socket.
    pub reconnects: u32,
    /// Requests that somebody waits for or listens to.
    pub pending_requests: usize,
}

type Work = Pin<Box<dyn Future<Output = ()>>>;

struct Task {
    call: Rc<Call>,
    /// Out while it runs.
    work: Option<Work>,
    /// The serial number of the latest wake-up that its last poll has served.
    served: u64,
}

/// One connection. After any input, take [`Client::poll_effect`] until it is empty, and then set a timer for
/// [`Client::poll_deadline`].
pub struct Client {
    shared: Rc<Shared>,
    tasks: RefCell<Table<Task>>,
    runnable: RunQueue,
}

impl Client {
    /// Dials nothing until a call needs it.
    pub fn new(host: Rc<dyn Host>, options: Options) -> Self {
        let state = RefCell::new(State::new(host.clone(), Link::new(host, options)));
        let runnable = state.borrow().runnable.clone();
        Self { shared: Rc::new(Shared { state, resources: RefCell::default() }), tasks: RefCell::default(), runnable }
    }

    /// Starts a call, which first runs in the next [`Client::poll_effect`].
    pub fn start<F: Future<Output = ()> + 'static>(&self, id: CallId, work: impl FnOnce(Rc<Call>) -> F) {
        let call = Rc::new(Call::new(id, self.shared.clone()));
        let work: Work = Box::pin(work(call.clone()));
        self.tasks.borrow_mut().insert(id.0, Task { call, work: Some(work), served: 0 });
        self.runnable.push_back(id);
    }

    /// Does nothing to a call that has ended.
    pub fn signal(&self, now: Millis, id: CallId, signal: Signal) {
        self.input(now, |_| ());
        if let Some(task) = self.tasks.borrow_mut().get(id.0) {
            task.call.signal(signal);
        }
    }

    /// Ends the session and every call, for good.
    pub fn close(&self, now: Millis) {
        self.input(now, |state| state.link.close(now));
        drop(self.shared.resources.take());
    }

    /// The answer to [`Effect::AskToken`], with the trace context that the relay should go on with.
    pub fn handle_token(&self, now: Millis, socket: SocketId, token: Outcome<String>, trace: Vec<(String, String)>) {
        self.input(now, |state| state.link.handle_token(now, socket, token, trace));
    }

    /// The socket of an [`Effect::Dial`] is open.
    pub fn handle_socket_open(&self, now: Millis, socket: SocketId) {
        self.input(now, |state| state.link.handle_socket_open(now, socket));
    }

    /// A message has arrived.
    pub fn handle_message(&self, now: Millis, socket: SocketId, bytes: &[u8]) {
        self.input(now, |state| state.link.handle_message(now, socket, bytes));
    }

    /// The socket has closed, or could not be opened.
    pub fn handle_socket_end(&self, now: Millis, socket: SocketId, failure: Failure) {
        self.input(now, |state| state.link.handle_socket_end(now, socket, failure));
    }

    /// The runtime is back online, or visible again.
    pub fn handle_wake(&self, now: Millis) {
        self.input(now, |state| state.link.handle_wake(now));
    }

    /// The answer to [`Effect::AwaitTaskEnd`].
    pub fn handle_task_end(&self) {
        self.shared.state.borrow_mut().session.snapshots.clear();
    }

    /// The timer has fired. Early is harmless.
    pub fn handle_deadline(&self, now: Millis) {
        self.input(now, |state| {
            state.link.handle_deadline(now, state.call_waits());
            state.alarms.ring(now, &state.runnable);
        });
    }

    /// Runs calls to a standstill and gives the next thing to do. A callback must not call it.
    pub fn poll_effect(&self, now: Millis) -> Option<Effect> {
        self.shared.state.borrow_mut().now = now;
        while let Some((id, serial)) = self.runnable.pop().or_else(|| self.advance_handover()) {
            self.run(id, serial);
        }
        let mut state = self.shared.state.borrow_mut();
        let effect = state.link.poll_effect(now);
        state.observe_traffic();
        effect
    }

    /// When to call [`Client::handle_deadline`].
    pub fn poll_deadline(&self) -> Option<Millis> {
        let state = &mut *self.shared.state.borrow_mut();
        let alarms = state.alarms.earliest().into_iter().chain(state.session.handover.deadline);
        alarms.chain(state.heartbeat_deadline()).chain(state.link.deadline(state.call_waits())).reduce(Millis::min)
    }

    /// What lets another connection take the session over.
    pub fn ticket(&self) -> Option<String> {
        self.shared.state.borrow().link.ticket()
    }

    /// The figures so far.
    pub fn stats(&self) -> Stats {
        let state = self.shared.state.borrow();
        let awaited = state.session.requests.pending.iter().filter(|(_, pending)| pending.inbox.is_some());
        Stats { round_trip: state.session.scheduler.idle_round_trip, pending_requests: awaited.count(), ..state.stats }
    }

    fn input(&self, now: Millis, apply: impl FnOnce(&mut State)) {
        let state = &mut *self.shared.state.borrow_mut();
        state.now = now;
        apply(state);
        state.absorb();
    }

    /// Takes the next step of a drain, and gives the first call that it has woken.
    fn advance_handover(&self) -> Option<(CallId, u64)> {
        self.shared.state.borrow_mut().advance_handover();
        self.runnable.pop()
    }

    /// Polls a call, unless a poll since the wake-up with this serial number has served it already.
    fn run(&self, id: CallId, serial: u64) {
        let taken = self.tasks.borrow_mut().get(id.0).filter(|task| task.served < serial).and_then(|task| {
            task.served = self.runnable.latest();
            Some((task.work.take()?, task.call.waker.clone()))
        });
        let Some((mut work, waker)) = taken else { return };
        if work.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
            self.tasks.borrow_mut().remove(id.0);
            let state = &mut *self.shared.state.borrow_mut();
            state.alarms.clear(id);
            state.link_watchers.remove(id.0);
            state.abandon_change(id, true);
            state.free_slot(id);
            if self.shared.resources.borrow().peek(id.0).is_none() {
                state.session.handover.release(id);
            }
        } else if let Some(task) = self.tasks.borrow_mut().get(id.0) {
            task.work = Some(work);
        }
    }
}

impl Drop for Client {
    /// Open readers point back at what holds them.
    fn drop(&mut self) {
        drop(self.shared.resources.take());
    }
}
