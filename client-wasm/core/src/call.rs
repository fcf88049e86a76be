//! One call in progress: how it waits, how an abort reaches it, and what it has cost.

use std::any::Any;
use std::cell::{Cell, RefCell, RefMut};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use pi_env_link::Millis;
use pi_env_protocol::code as wire;

use crate::link::Link;
use crate::path::Text;
use crate::requests::Role;
use crate::state::{Remote, State};
use crate::table::Table;
use crate::{Failure, Outcome};

/// Chosen by the client's owner, and new for each call. It also names the reader or program that the call opens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallId(pub u32);

/// News for a call from its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// The caller has aborted.
    Abort,
    /// A callback has thrown, which ends the call as an abort does but outranks every other result.
    CallbackFailed,
    /// The callback is busy: deliver no more output.
    Hold,
    /// It is free again.
    Release,
}

/// What a call has cost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Of its request frames.
    pub bytes_sent: u64,
    /// Of its replies and events.
    pub bytes_received: u64,
    /// The longest chain of requests of which each waited for the one before.
    pub round_trips: u32,
}

/// What a connection and all of its calls have in common. Each holds it through an `Rc`.
pub(crate) struct Shared {
    /// Never borrowed across an await, a callback, or the drop of a request or a handle.
    pub state: RefCell<State>,
    /// Open readers and programs.
    pub resources: RefCell<Table<Rc<dyn Any>>>,
}

/// The context of one operation of [`crate::ops`].
pub struct Call {
    pub(crate) id: CallId,
    pub(crate) shared: Rc<Shared>,
    /// Has the executor poll this call again. It is also the waker in the `Context` of its future.
    pub(crate) waker: Waker,
    pub(crate) generation: Cell<u32>,
    pub(crate) cost: Cell<Cost>,
    pub(crate) callback_failed: Cell<bool>,
    pub(crate) held: Cell<bool>,
    /// It has used a session, or is about to, so it cannot simply move on to the next one after a drain.
    pub(crate) has_joined: Cell<bool>,
    aborted_at: Cell<Option<Millis>>,
    patience: Cell<Millis>,
    subject: RefCell<Option<Text>>,
}

impl Call {
    pub(crate) fn new(id: CallId, shared: Rc<Shared>) -> Self {
        let generation = Cell::new(shared.state.borrow().generation);
        let waker = shared.state.borrow().runnable.waker(id);
        let (cost, callback_failed, held, has_joined, aborted_at, patience, subject) = Default::default();
        Self { id, shared, waker, generation, cost, callback_failed, held, has_joined, aborted_at, patience, subject }
    }

    /// What the call has cost so far.
    pub fn cost(&self) -> Cost {
        self.cost.get()
    }

    /// Gives a failure that names no path the one that the call was about.
    pub fn explain(&self, mut failure: Failure) -> Failure {
        failure.path = failure.path.take().or_else(|| self.subject.take());
        failure
    }

    pub(crate) fn set_subject(&self, path: &[u16]) {
        self.subject.replace(Some(path.to_vec()));
    }

    pub(crate) fn state(&self) -> RefMut<'_, State> {
        self.shared.state.borrow_mut()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let state = &mut *self.state();
        match signal {
            Signal::Hold | Signal::Release => self.held.set(signal == Signal::Hold),
            Signal::Abort | Signal::CallbackFailed => {
                self.callback_failed.set(self.callback_failed.get() || signal == Signal::CallbackFailed);
                self.aborted_at.set(self.aborted_at.get().or(Some(state.now)));
                state.abandon_change(self.id, false);
            }
        }
        self.waker.wake_by_ref();
    }

    pub(crate) fn is_aborted(&self) -> bool {
        self.aborted_at.get().is_some()
    }

    pub(crate) fn check_abort(&self) -> Outcome<()> {
        if self.is_aborted() { Err(Failure::aborted()) } else { Ok(()) }
    }

    /// From now on an abort waits this long for the real result. Only an infinite wait lasts through an outage.
    pub(crate) fn set_patience(&self, patience: Millis) {
        self.patience.set(patience);
    }

    /// Waits until `check` has an answer, or the call is aborted. `check` arranges for the call to be woken.
    pub(crate) fn wait<T>(
        &self,
        mut check: impl FnMut(&mut State) -> Option<Outcome<T>>,
    ) -> impl Future<Output = Outcome<T>> {
        poll_fn(move |_| {
            let state = &mut *self.state();
            let outcome = if self.gives_up(state) { Some(Err(Failure::aborted())) } else { check(state) };
            outcome.map_or(Poll::Pending, Poll::Ready)
        })
    }

    fn gives_up(&self, state: &mut State) -> bool {
        let Some(limit) = self.aborted_at.get().map(|at| at + self.patience.get()) else { return false };
        if state.now >= limit || (limit.is_finite() && !state.link.is_open()) {
            return true;
        }
        state.wake_at(limit, self.id);
        self.watch_link(state);
        false
    }

    pub(crate) fn watch_link(&self, state: &mut State) {
        if state.link_watchers.get(self.id.0).is_none() {
            state.link_watchers.insert(self.id.0, ());
        }
    }

    /// Waits until a request of this role may be sent. Until then an abort means that it never is.
    pub(crate) fn ready(&self, role: Role) -> impl Future<Output = Outcome<Rc<Remote>>> {
        self.wait(move |state| self.poll_ready(state, role))
    }

    pub(crate) fn poll_ready(&self, state: &mut State, role: Role) -> Option<Outcome<Rc<Remote>>> {
        if state.link.is_closed() {
            return Some(Err(Link::closed()));
        }
        self.skip_drained_session(state);
        if state.generation != self.generation.get() {
            return Some(Err(state.ending.clone()));
        }
        if !state.link.is_open() || !self.try_join_session(state) {
            state.link.open(state.now);
            self.watch_link(state);
            return None;
        }
        if matches!(role, Role::Mutation | Role::Program) && state.holds_back(self.id) {
            return None;
        }
        state.remote.clone().map(Ok)
    }

    /// The host's description, which needs a session only the first time.
    pub(crate) async fn remote(&self) -> Outcome<Rc<Remote>> {
        let known = self.state().remote.clone();
        match known {
            Some(remote) => Ok(remote),
            None => self.ready(Role::Read).await,
        }
    }

    /// For a call on a handle or a program, which must never reach a later daemon.
    pub(crate) fn check_generation(&self, generation: u32) -> Outcome<()> {
        let state = &mut *self.state();
        if state.generation == generation {
            self.join_session(state);
            return Ok(());
        }
        Err(Failure::lost(wire::UNKNOWN, "the session that opened this has ended; open it again"))
    }

    /// Keeps what this call has opened, under its id.
    pub(crate) fn register(&self, resource: Rc<dyn Any>) {
        self.shared.resources.borrow_mut().insert(self.id.0, resource);
    }

    pub(crate) fn resource<T: Any>(&self, opener: CallId) -> Option<Rc<T>> {
        self.shared.resources.borrow_mut().get(opener.0)?.clone().downcast().ok()
    }

    pub(crate) fn unregister(&self, opener: CallId) {
        let resource = self.shared.resources.borrow_mut().remove(opener.0);
        drop(resource);
        if opener != self.id {
            self.state().session.handover.release(opener);
        }
    }
}
