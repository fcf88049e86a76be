//! The requests that later frames can reach: programs, watchers and long reads.
//!
//! Each kind implements [`Cancellable`] in its own module, and is found by its request's id in [`Running`].

use std::any::Any;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use pi_env_protocol::RequestId;

use crate::failure::{self, Outcome};
use crate::threads::lock;

/// The part of a running request that the thread which reads frames may touch.
pub trait Cancellable: Any + Send + Sync {
    /// Acts on a cancel frame, without blocking. Only a program can be killed, so the others ignore `is_kill` frames.
    fn cancel(&self, is_kill: bool);

    /// Whether the request runs on a thread of its own, and not on the pool.
    fn has_own_thread(&self) -> bool;
}

/// The running requests by their ids. No method blocks.
#[derive(Default)]
pub struct Running(Mutex<HashMap<RequestId, Arc<dyn Cancellable>>>);

impl Running {
    /// Gives false, and changes nothing, if the id is in use.
    pub fn insert(&self, id: RequestId, request: Arc<dyn Cancellable>) -> bool {
        match lock(&self.0).entry(id) {
            Entry::Occupied(_) => false,
            Entry::Vacant(place) => {
                place.insert(request);
                true
            }
        }
    }

    pub fn remove(&self, id: RequestId) {
        let ended = lock(&self.0).remove(&id);
        // It can hold other responders, which must not be dropped under the lock.
        drop(ended);
    }

    pub fn get(&self, id: RequestId) -> Option<Arc<dyn Cancellable>> {
        lock(&self.0).get(&id).cloned()
    }

    /// The request with this id, if it is of the kind `T`.
    pub fn get_as<T: Cancellable>(&self, id: RequestId) -> Option<Arc<T>> {
        let request: Arc<dyn Any + Send + Sync> = self.get(id)?;
        request.downcast().ok()
    }
}

/// Set by a cancel, and checked between the steps of a long read.
#[derive(Default)]
pub struct Abort(AtomicBool);

impl Abort {
    pub fn check(&self) -> Outcome<()> {
        if self.0.load(Ordering::Relaxed) { Err(failure::aborted()) } else { Ok(()) }
    }
}

impl Cancellable for Abort {
    fn cancel(&self, is_kill: bool) {
        if !is_kill {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    fn has_own_thread(&self) -> bool {
        false
    }
}
