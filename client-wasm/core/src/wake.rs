//! Which calls are to be polled: those that an event or a timer has woken, and no others.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

use pi_env_link::Millis;

use crate::CallId;
use crate::table::Table;

/// The woken calls of one connection, in order. Clones share the queue.
///
/// A [`Waker`] must be safe to send to another thread, so there is a lock, though only one thread ever takes it.
#[derive(Clone, Default)]
pub struct RunQueue(Arc<Mutex<Woken>>);

#[derive(Default)]
struct Woken {
    calls: VecDeque<CallId>,
    /// How many wake-ups have been taken off the queue.
    taken: u64,
}

struct CallWaker {
    queue: RunQueue,
    call: CallId,
}

impl Wake for CallWaker {
    fn wake(self: Arc<Self>) {
        self.queue.push_back(self.call);
    }
}

impl RunQueue {
    /// A waker that puts `call` on this queue.
    pub fn waker(&self, call: CallId) -> Waker {
        Arc::new(CallWaker { queue: self.clone(), call }).into()
    }

    /// Wakes a call by its id, as a waiting line does for its head.
    pub fn push_back(&self, call: CallId) {
        self.lock().calls.push_back(call);
    }

    /// Wakes each of `calls`.
    pub fn extend<T: std::borrow::Borrow<CallId>>(&self, calls: impl IntoIterator<Item = T>) {
        calls.into_iter().for_each(|call| self.push_back(*call.borrow()));
    }

    /// The next wake-up, with its serial number.
    pub fn pop(&self) -> Option<(CallId, u64)> {
        let mut woken = self.lock();
        let call = woken.calls.pop_front()?;
        woken.taken += 1;
        Some((call, woken.taken))
    }

    /// The serial number of the latest wake-up. A poll that begins now serves all of its call's up to this one.
    pub fn latest(&self) -> u64 {
        let woken = self.lock();
        woken.taken + woken.calls.len() as u64
    }

    fn lock(&self) -> MutexGuard<'_, Woken> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The earliest time at which each call wants to be polled. A call that is polled asks again for any later time.
#[derive(Default)]
pub struct Alarms {
    by_call: Table<Millis>,
    /// No alarm is earlier. Keeping this saves a search after every event, and a timer that is early is harmless.
    earliest: Option<Millis>,
}

impl Alarms {
    pub fn set(&mut self, call: CallId, time: Millis) {
        if !time.is_finite() {
            return;
        }
        match self.by_call.get(call.0) {
            Some(earlier) => *earlier = earlier.min(time),
            None => self.by_call.insert(call.0, time),
        }
        self.earliest = Some(self.earliest.map_or(time, |earliest| earliest.min(time)));
    }

    pub fn clear(&mut self, call: CallId) {
        self.by_call.remove(call.0);
    }

    pub fn earliest(&self) -> Option<Millis> {
        self.earliest.filter(|_| self.by_call.iter().next().is_some())
    }

    /// Wakes the calls whose time has come.
    pub fn ring(&mut self, now: Millis, queue: &RunQueue) {
        for (id, time) in std::mem::take(self).by_call.iter() {
            if *time <= now { queue.push_back(CallId(id)) } else { self.set(CallId(id), *time) }
        }
    }
}
