//! Workers for calls that may block for good, as on a FIFO or a dead mount.
//!
//! While jobs wait, the [`Pool`] keeps one worker that runs none, so no job ever waits for another. A [`Lane`] runs
//! jobs on it one after the other. A job that cannot run is dropped, and its `Responder` then sends an error.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use crate::threads::{self, lock, wait_until};

pub const MAX_WORKERS: usize = 4096;
const MAX_IDLE_WORKERS: usize = 8;
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// A piece of work that may block. If it cannot be run, it is dropped.
pub type Job = Box<dyn FnOnce() + Send>;

/// Threads that run jobs. It grows to [`MAX_WORKERS`] while jobs block, and shrinks to nothing when it is idle.
#[derive(Default)]
pub struct Pool {
    state: Mutex<State>,
    queued: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    workers: usize,
    /// Workers that are starting or waiting.
    idle: usize,
}

impl Pool {
    /// Queues the job without blocking. Gives false, and drops the job, if no worker can be had for it.
    pub fn run(self: &Arc<Self>, job: Job) -> bool {
        let mut state = lock(&self.state);
        if state.idle == 0 && state.workers >= MAX_WORKERS {
            return false;
        }
        self.keep_one_idle(&mut state);
        if state.workers == 0 {
            return false;
        }
        state.jobs.push_back(job);
        drop(state);
        self.queued.notify_one();
        true
    }

    fn keep_one_idle(self: &Arc<Self>, state: &mut MutexGuard<'_, State>) {
        if state.idle > 0 || state.workers >= MAX_WORKERS {
            return;
        }
        let pool = self.clone();
        if threads::spawn("worker", move || pool.work()).is_ok() {
            state.workers += 1;
            state.idle += 1;
        }
    }

    fn work(self: Arc<Self>) {
        let mut state = lock(&self.state);
        loop {
            state = wait_until(&self.queued, state, Some(IDLE_TIMEOUT), |state| !state.jobs.is_empty());
            state.idle -= 1;
            let Some(job) = state.jobs.pop_front() else { break };
            if !state.jobs.is_empty() {
                self.keep_one_idle(&mut state);
            }
            drop(state);
            survive(job);
            state = lock(&self.state);
            if state.idle >= MAX_IDLE_WORKERS && state.jobs.is_empty() {
                break;
            }
            state.idle += 1;
        }
        state.workers -= 1;
    }
}

/// Runs `job` and catches its panic, so that a bug fails one request and not the thread.
pub fn survive(job: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(job));
}

/// A serial queue on the pool: its jobs run one at a time, in the order of their arrival, and share one worker.
#[derive(Default)]
pub struct Lane {
    /// The waiting jobs, or `None` while no worker is on the lane.
    waiting: Mutex<Option<VecDeque<Job>>>,
}

impl Lane {
    pub fn run(self: &Arc<Self>, pool: &Arc<Pool>, job: Job) {
        let mut waiting = lock(&self.waiting);
        if let Some(waiting) = &mut *waiting {
            return waiting.push_back(job);
        }
        let lane = self.clone();
        let drain = move || {
            survive(job);
            while let Some(next) = lane.next() {
                survive(next);
            }
        };
        if pool.run(Box::new(drain)) {
            *waiting = Some(VecDeque::new());
        }
    }

    fn next(&self) -> Option<Job> {
        let mut waiting = lock(&self.waiting);
        let job = waiting.as_mut()?.pop_front();
        if job.is_none() {
            *waiting = None;
        }
        job
    }
}
