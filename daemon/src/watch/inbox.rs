//! Where notices gather until the watcher's thread takes them.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use crate::failure::{Outcome, aborted};
use crate::outbox::Callback;
use crate::running::Cancellable;
use crate::threads::{lock, wait_until};

/// The time from the first notice to the scan. Later notices do not postpone it.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// Past this many waiting paths, everything is scanned again instead.
const MAX_PATHS: usize = 16_384;

/// Where to look. Targets go by their index in the request.
#[derive(Default)]
pub struct Work {
    pub everything: bool,
    pub targets: HashSet<usize>,
    /// In order, so that a directory comes before what is in it.
    pub entries: BTreeSet<(usize, PathBuf)>,
    /// Reported even if they look the same, since a write can keep a file's size and time.
    pub named: HashSet<PathBuf>,
}

impl Work {
    pub fn everything() -> Self {
        Self { everything: true, ..Self::default() }
    }
}

/// Carries notices and a cancel from other threads to a watcher's thread. Adding never blocks, and its size is bounded:
/// past a limit, the paths give way to a full scan.
#[derive(Default)]
pub struct Inbox {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    work: Work,
    first_notice: Option<Instant>,
    unwritten_events: usize,
    cancelled: bool,
}

impl Cancellable for Inbox {
    fn cancel(&self, is_kill: bool) {
        if !is_kill {
            lock(&self.state).cancelled = true;
            self.changed.notify_one();
        }
    }

    fn has_own_thread(&self) -> bool {
        true
    }
}

impl Inbox {
    pub(super) fn is_cancelled(&self) -> bool {
        lock(&self.state).cancelled
    }

    pub(super) fn add(&self, add: impl FnOnce(&mut Work)) {
        let mut state = lock(&self.state);
        if state.work.entries.len() < MAX_PATHS {
            add(&mut state.work);
        } else {
            state.work.everything = true;
        }
        if state.first_notice.is_none() {
            state.first_notice = Some(Instant::now());
            self.changed.notify_one();
        }
    }

    /// Holds back further work until the callback is called, so events do not pile up before a client that is away.
    pub(super) fn hold_until_written(self: &Arc<Self>) -> Callback {
        lock(&self.state).unwritten_events += 1;
        let inbox = self.clone();
        Box::new(move || {
            lock(&inbox.state).unwritten_events -= 1;
            inbox.changed.notify_one();
        })
    }

    /// Waits for notices, or when polling for the interval. Fails as `aborted` after a cancel.
    pub(super) fn next(&self, poll_interval: Option<Duration>) -> Outcome<Work> {
        let mut state = lock(&self.state);
        if poll_interval.is_none() {
            state = wait_until(&self.changed, state, None, |state| state.cancelled || state.first_notice.is_some());
        }
        let pause = poll_interval.or(state.first_notice.map(|at| DEBOUNCE.saturating_sub(at.elapsed())));
        state = wait_until(&self.changed, state, pause, |state| state.cancelled);
        state = wait_until(&self.changed, state, None, |state| state.cancelled || state.unwritten_events == 0);
        if state.cancelled {
            return Err(aborted());
        }
        state.first_notice = None;
        state.work.everything |= poll_interval.is_some();
        Ok(std::mem::take(&mut state.work))
    }
}
