//! `watch`: a snapshot of each target, kept current by native notices or by polling.
//!
//! The system's notices say where to look, in an [`Inbox`]. Each target's `Tree` looks there and nowhere else, so the
//! cost of a change does not depend on the size of what is watched.

mod entry;
mod inbox;
mod links;
mod tree;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use pi_env_protocol::event::{Event, EventKind};
use pi_env_protocol::reply::Done;
use pi_env_protocol::request::{Watch, WatchMode};
use pi_env_protocol::{MAX_PAYLOAD_BYTES, WireError, code};

pub use self::inbox::Inbox;
use self::inbox::Work;
use self::tree::Tree;
use crate::failure::{Outcome, aborted, invalid};
use crate::outbox::Queue;
use crate::session::{Live, Responder, to_json};
use crate::sys::{self, Notice, Notifier, Subscription};
use crate::threads;

const DEFAULT_POLL_MS: u64 = 2000;
const DEFAULT_MAX_DIRECTORIES: u64 = 10_000;

pub fn start(request: Watch, to: Responder) {
    let inbox = Arc::new(Inbox::default());
    let Some(to) = to.go_live(Live::Watch(inbox.clone())) else { return };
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
    let scan = Scan {
        notifier: native.then(|| Notifier::new().ok()).flatten(),
        inbox: inbox.clone(),
        round: 0,
        changed: HashSet::new(),
        directories: HashMap::new(),
        most_directories: request.max_directories.unwrap_or(DEFAULT_MAX_DIRECTORIES),
        directories_before: 0,
    };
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

/// `path` and its ancestors, nearest first, without those too long to exist: trying each would be quadratic.
fn way_to(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip_while(|path| path.as_os_str().len() >= sys::MAX_PATH_BYTES)
}

fn is_denied(error: &WireError) -> bool {
    [code::EACCES, code::EPERM].contains(&error.code.as_str())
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
        scan.round += 1;
        scan.directories_before = scan.directories.len() as u64;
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

/// What the trees of one watcher share while they update.
struct Scan {
    /// `None` when polling.
    notifier: Option<Notifier>,
    inbox: Arc<Inbox>,
    /// Counts the updates, from 1.
    round: u64,
    changed: HashSet<PathBuf>,
    /// How many trees hold each directory.
    directories: HashMap<Arc<Path>, usize>,
    most_directories: u64,
    directories_before: u64,
}

impl Scan {
    fn note_change(&mut self, path: impl FnOnce() -> PathBuf) {
        // The first round only takes the snapshot.
        if self.round > 1 {
            self.changed.insert(path());
        }
    }

    /// Goes over to polling if the system has no watches left.
    fn subscribe(
        &mut self,
        path: &Path,
        listener: impl Fn(&Inbox, Notice<'_>) + Send + 'static,
    ) -> Option<Subscription> {
        let inbox = self.inbox.clone();
        let subscribed = self.notifier.as_ref()?.subscribe(path, Box::new(move |notice| listener(&inbox, notice)));
        let about_the_path = [code::ENOENT, code::ENOTDIR, code::EACCES, code::EPERM, code::ELOOP, code::ENAMETOOLONG];
        if subscribed
            .as_ref()
            .is_err_and(|error| error.raw_os_error().is_some() && !about_the_path.contains(&sys::error_code(error)))
        {
            self.notifier = None;
        }
        subscribed.ok()
    }

    fn enter_directory(&mut self, path: &Arc<Path>) -> Outcome<()> {
        *self.directories.entry(path.clone()).or_default() += 1;
        // A directory that moved is held under both names until the round ends.
        self.check_directories(self.directories_before)
    }

    fn leave_directory(&mut self, path: &Path) {
        match self.directories.get_mut(path) {
            Some(holders @ 2..) => *holders -= 1,
            _ => _ = self.directories.remove(path),
        }
    }

    fn check_directories(&self, slack: u64) -> Outcome<()> {
        if self.directories.len() as u64 > self.most_directories.saturating_add(slack) {
            return Err(invalid(&format!("Watched paths exceed {} directories", self.most_directories)));
        }
        Ok(())
    }

    fn check_cancel(&self) -> Outcome<()> {
        if self.inbox.is_cancelled() { Err(aborted()) } else { Ok(()) }
    }
}
