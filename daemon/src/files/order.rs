//! The feature `order`: changes to one file run in the order of their arrival, and a withdrawn one never lands late.
//!
//! A change passes three stages. It is *queued* until all earlier changes to the same paths are over, and holds no
//! thread meanwhile. Then a worker *resolves* its paths to the files behind them, which changes nothing but can block on
//! a dead mount. Only then does it *run*. A change that is withdrawn before it runs never does. One that is withdrawn
//! while it runs is waited for by later changes to the same files, under whatever name they reach them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use pi_env_protocol::reply::FileKind;
use pi_env_protocol::{Footprint, RequestId};

use super::save::behind_links;
use crate::failure::{Outcome, aborted};
use crate::pool::Pool;
use crate::reply::Reply;
use crate::responder::Responder;
use crate::sys;
use crate::threads::{lock, wait_until};

/// What a change does once it may run.
pub type Work = Box<dyn FnOnce() -> Outcome<Reply> + Send>;

/// The changes of a session that are not over yet. Each one that is submitted gets exactly one reply.
pub struct Order {
    pool: Arc<Pool>,
    state: Mutex<State>,
    /// Signalled when a change is over or withdrawn.
    progress: Condvar,
}

#[derive(Default)]
struct State {
    /// By their number of arrival.
    changes: BTreeMap<u64, Change>,
    arrivals: u64,
}

struct Change {
    id: RequestId,
    footprint: Footprint,
    /// Whether it leaves the order if its file is a FIFO or a device, where a write may block for good.
    may_write_to_stream: bool,
    /// Present while the change is queued.
    work: Option<Work>,
    /// Present until the change runs.
    responder: Option<Responder>,
    /// Present once the change runs.
    files: Option<ResolvedFiles>,
    is_withdrawn: bool,
    /// The queued changes that wait for this one.
    waiters: Vec<u64>,
}

/// What the paths of a change lead to.
struct ResolvedFiles {
    /// The paths with all symlinks resolved.
    footprint: Footprint,
    /// The device and inode of an existing file, which tell its hard links.
    identity: Option<(u64, u64)>,
    is_stream: bool,
}

impl ResolvedFiles {
    fn resolve(footprint: &Footprint) -> Self {
        let resolve = |path: &String| {
            let followed = (!footprint.moves_names).then(|| behind_links(path).ok()).flatten();
            without_linked_folders(&followed.unwrap_or_else(|| path.into())).to_string_lossy().into_owned()
        };
        let paths: Vec<String> = footprint.paths.iter().map(resolve).collect();
        let stat = paths.first().and_then(|path| sys::stat(Path::new(path)).ok());
        Self {
            identity: stat.filter(|_| !footprint.moves_names).map(|stat| (stat.dev, stat.ino)),
            is_stream: stat.is_some_and(|stat| stat.kind == FileKind::Other),
            footprint: Footprint { paths, moves_names: footprint.moves_names },
        }
    }

    fn overlap(&self, other: &Self) -> bool {
        self.footprint.overlaps(&other.footprint) || (self.identity.is_some() && self.identity == other.identity)
    }
}

/// Resolves the links in as many of the path's folders as exist.
fn without_linked_folders(path: &Path) -> PathBuf {
    let resolve = |folder: &Path| Some(sys::realpath(folder).ok()?.join(path.strip_prefix(folder).ok()?));
    // The system refuses a longer path, whose folders would take long to try one by one.
    let mut folders = path.ancestors().skip(1).take_while(|_| path.as_os_str().len() < sys::MAX_PATH_BYTES);
    folders.find_map(resolve).unwrap_or_else(|| path.into())
}

impl Order {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, state: Mutex::default(), progress: Condvar::new() }
    }

    /// Runs `work` on the pool, behind the earlier changes to the same paths. Never blocks.
    pub fn submit(&'static self, footprint: Footprint, may_write_to_stream: bool, to: Responder, work: Work) {
        let change = Change {
            id: to.id(),
            footprint,
            may_write_to_stream,
            work: Some(work),
            responder: Some(to),
            files: None,
            is_withdrawn: false,
            waiters: Vec::new(),
        };
        let mut state = lock(&self.state);
        state.arrivals += 1;
        let number = state.arrivals;
        state.changes.insert(number, change);
        self.start_ready(state, vec![number]);
    }

    /// Answers the change `id` with `aborted` unless it runs already. Never blocks.
    pub fn withdraw(&'static self, id: RequestId) {
        let mut state = lock(&self.state);
        let Some((&number, change)) = state.changes.iter_mut().find(|(_, change)| change.id == id) else { return };
        change.is_withdrawn = true;
        let Some(responder) = change.responder.take() else { return };
        let work = change.work.take();
        self.remove(state, number);
        responder.fail(aborted());
        // The work can hold the last reference to an open file, and closing that can block.
        if let Some(work) = work {
            self.pool.run(Box::new(move || drop(work)));
        }
    }

    /// Gives each of these queued changes to a worker, or makes it wait for the last earlier change to its paths.
    fn start_ready(&'static self, mut state: MutexGuard<State>, mut numbers: Vec<u64>) {
        while let Some(number) = numbers.pop() {
            let Some(work) = state.take_work_if_ready(number) else { continue };
            if !self.pool.run(Box::new(move || self.serve(number, work))) {
                // The pool has no worker. Dropping the change drops its responder, which sends the error.
                numbers.extend(state.changes.remove(&number).into_iter().flat_map(|change| change.waiters));
            }
        }
    }

    fn remove(&'static self, mut state: MutexGuard<State>, number: u64) {
        if let Some(change) = state.changes.remove(&number) {
            self.progress.notify_all();
            self.start_ready(state, change.waiters);
        }
    }

    fn serve(&'static self, number: u64, work: Work) {
        let guard = OrderGuard { order: self, number };
        let Some(footprint) = lock(&self.state).changes.get(&number).map(|change| change.footprint.clone()) else {
            return;
        };
        let files = ResolvedFiles::resolve(&footprint);
        let is_clear = |state: &State| !state.changes.contains_key(&number) || !state.has_withdrawn_change_on(&files);
        let mut state = wait_until(&self.progress, lock(&self.state), None, |state| is_clear(state));
        let Some(change) = state.changes.get_mut(&number) else { return };
        let leaves_order = files.is_stream && change.may_write_to_stream;
        let Some(responder) = change.responder.take() else { return };
        change.files = Some(files);
        drop(state);
        // The daemon may have been paused for longer than its session lasted, and a new session may have written since.
        if sys::is_client_gone() {
            return responder.fail(aborted());
        }
        // A write to a FIFO or a device drops its guard here, so that it holds up no later change.
        let guard = (!leaves_order).then_some(guard);
        let outcome = work();
        drop(guard);
        responder.finish(outcome);
    }
}

impl State {
    /// Takes the work of a queued change if nothing is ahead of it any more.
    fn take_work_if_ready(&mut self, number: u64) -> Option<Work> {
        let footprint = &self.changes.get(&number)?.footprint;
        let mut earlier = self.changes.range(..number).rev();
        match earlier.find(|(_, change)| change.footprint.overlaps(footprint)).map(|(blocker, _)| *blocker) {
            Some(blocker) => {
                self.changes.get_mut(&blocker)?.waiters.push(number);
                None
            }
            None => self.changes.get_mut(&number)?.work.take(),
        }
    }

    fn has_withdrawn_change_on(&self, files: &ResolvedFiles) -> bool {
        let mut withdrawn = self.changes.values().filter(|change| change.is_withdrawn);
        withdrawn.any(|change| change.files.as_ref().is_some_and(|theirs| theirs.overlap(files)))
    }
}

/// Takes a change out of the order when it is dropped, also by a panic, which lets the next ones start.
struct OrderGuard {
    order: &'static Order,
    number: u64,
}

impl Drop for OrderGuard {
    fn drop(&mut self) {
        self.order.remove(lock(&self.order.state), self.number);
    }
}
