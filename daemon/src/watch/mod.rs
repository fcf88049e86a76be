//! `watch`: a snapshot of each target, kept current by native notices or by polling.
//!
//! The system's notices say where to look, in an [`Inbox`]. Each target's `Tree` looks there and nowhere else, so the
//! cost of a change does not depend on the size of what is watched.

mod entry;
mod inbox;
mod links;
mod scan;
mod tree;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use pi_env_protocol::event::{Event, EventKind};
use pi_env_protocol::reply::Done;
use pi_env_protocol::request::{Watch, WatchMode};
use pi_env_protocol::{MAX_PAYLOAD_BYTES, code};

use self::inbox::{Inbox, Work};
use self::scan::{Scan, is_denied, way_to};
use self::tree::Tree;
use crate::failure::Outcome;
use crate::outbox::Queue;
use crate::reply::to_json;
use crate::responder::Responder;
use crate::sys::{self, Notifier};
use crate::threads;

const DEFAULT_POLL_MS: u64 = 2000;
const DEFAULT_MAX_DIRECTORIES: u64 = 10_000;

pub fn start(request: Watch, to: Responder) {
    let inbox = Arc::new(Inbox::default());
    let Some(to) = to.list_as_running(inbox.clone(), Queue::Control) else { return };
    // If there is no thread, the dropped responder says so.
    let _ = threads::spawn("watch", move || {
        let outcome = run(&request, inbox, &to);
        to.finish(outcome.or_else(|error| if error.code == code::ABORTED { Ok(Done {}) } else { Err(error) }));
    });
}

fn run(request: &Watch, inbox: Arc<Inbox>, to: &Responder) -> Outcome<Done> {
    let unreliable =
        || request.targets.iter().any(|target| way_to(Path::new(&target.path)).next().is_some_and(sys::needs_polling));
    let native = request.mode.map_or_else(|| !unreliable(), |mode| mode == WatchMode::Native);
    let notifier = if native { Notifier::new().ok() } else { None };
    let scan = Scan::new(notifier, inbox.clone(), request.max_directories.unwrap_or(DEFAULT_MAX_DIRECTORIES));
    let trees = request.targets.iter().enumerate().map(|(index, target)| Tree::new(index, target)).collect();
    let mut watcher = Watcher { to, trees, scan, mode: if native { WatchMode::Native } else { WatchMode::Polling } };
    watcher.update(Work::everything())?;
    watcher.send(&Event { mode: Some(watcher.mode), ..Event::new(EventKind::Ready) });

    let interval = Duration::from_millis(request.poll_interval_ms.unwrap_or(DEFAULT_POLL_MS).max(1));
    loop {
        let work = inbox.next((watcher.mode == WatchMode::Polling).then_some(interval))?;
        match watcher.update(work) {
            Ok(changed) => watcher.report(changed),
            Err(error) if error.code == code::ABORTED => return Err(error),
            Err(error) => {
                let code = if is_denied(&error) { code::WATCH_PERMISSION_DENIED } else { code::WATCH_INVALID };
                watcher.send(&Event {
                    code: Some(code.into()),
                    message: Some(error.message),
                    ..Event::new(EventKind::Error)
                });
                return Ok(Done {});
            }
        }
    }
}

struct Watcher<'a> {
    to: &'a Responder,
    trees: Vec<Tree>,
    scan: Scan,
    mode: WatchMode,
}

impl Watcher<'_> {
    /// Brings the snapshots up to date, and gives the paths that changed.
    fn update(&mut self, work: Work) -> Outcome<HashSet<PathBuf>> {
        let scan = &mut self.scan;
        scan.begin_round();
        for (index, tree) in self.trees.iter_mut().enumerate() {
            if work.everything || work.targets.contains(&index) {
                tree.update_all(scan)?;
            }
        }
        for (index, path) in &work.entries {
            self.trees[*index].update_entry(path, scan)?;
        }
        let linked = work.named.iter().filter(|path| sys::has_other_names(path));
        let linked: HashSet<_> =
            linked.filter_map(|path| sys::lstat(path).ok()).map(|file| (file.dev, file.ino)).collect();
        for file in linked {
            self.trees.iter_mut().try_for_each(|tree| tree.update_names_of(file, scan))?;
        }
        scan.check_directories(0)?;
        scan.changed.extend(work.named);

        if self.mode == WatchMode::Native && scan.notifier.is_none() {
            self.mode = WatchMode::Polling;
            self.trees.iter_mut().for_each(Tree::unsubscribe);
            self.send(&Event { overflow: true, mode: Some(self.mode), ..Event::new(EventKind::Change) });
        }
        Ok(std::mem::take(&mut self.scan.changed))
    }

    fn report(&self, changed: HashSet<PathBuf>) {
        if changed.is_empty() {
            return;
        }
        let mut paths: Vec<String> = changed.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        paths.sort_by_cached_key(|path| path.encode_utf16().collect::<Vec<_>>());
        paths.dedup();
        let overflow = to_json(&paths).len() > MAX_PAYLOAD_BYTES;
        self.send(&Event { overflow, paths: (!overflow).then_some(paths), ..Event::new(EventKind::Change) });
    }

    fn send(&self, event: &Event) {
        self.to.event(Queue::Control, event, Vec::new(), Some(self.scan.inbox.hold_until_written()));
    }
}
