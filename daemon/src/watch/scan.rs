//! The state that the trees of one watcher share: its notifier, its limit on directories, and the changes found so far.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pi_env_protocol::{WireError, code};

use super::inbox::Inbox;
use crate::failure::{Outcome, aborted, invalid};
use crate::sys::{self, Notice, Notifier, Subscription};

/// What the trees of one watcher share while they update.
pub struct Scan {
    /// `None` when polling.
    pub notifier: Option<Notifier>,
    pub inbox: Arc<Inbox>,
    /// Counts the updates, from 1.
    pub round: u64,
    pub changed: HashSet<PathBuf>,
    /// How many trees hold each directory.
    directories: HashMap<Arc<Path>, usize>,
    most_directories: u64,
    directories_before: u64,
}

impl Scan {
    pub fn new(notifier: Option<Notifier>, inbox: Arc<Inbox>, most_directories: u64) -> Self {
        Self {
            notifier,
            inbox,
            round: 0,
            changed: HashSet::new(),
            directories: HashMap::new(),
            most_directories,
            directories_before: 0,
        }
    }

    pub fn begin_round(&mut self) {
        self.round += 1;
        self.directories_before = self.directories.len() as u64;
    }

    pub fn note_change(&mut self, path: impl FnOnce() -> PathBuf) {
        // The first round only takes the snapshot.
        if self.round > 1 {
            self.changed.insert(path());
        }
    }

    /// Goes over to polling if the system has no watches left.
    pub fn subscribe(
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

    pub fn enter_directory(&mut self, path: &Arc<Path>) -> Outcome<()> {
        *self.directories.entry(path.clone()).or_default() += 1;
        // A directory that moved is held under both names until the round ends.
        self.check_directories(self.directories_before)
    }

    pub fn leave_directory(&mut self, path: &Path) {
        match self.directories.get_mut(path) {
            Some(holders @ 2..) => *holders -= 1,
            _ => _ = self.directories.remove(path),
        }
    }

    pub fn check_directories(&self, slack: u64) -> Outcome<()> {
        if self.directories.len() as u64 > self.most_directories.saturating_add(slack) {
            return Err(invalid(&format!("Watched paths exceed {} directories", self.most_directories)));
        }
        Ok(())
    }

    pub fn check_cancel(&self) -> Outcome<()> {
        if self.inbox.is_cancelled() { Err(aborted()) } else { Ok(()) }
    }
}

/// `path` and its ancestors, nearest first, without those too long to exist: trying each would be quadratic.
pub fn way_to(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip_while(|path| path.as_os_str().len() >= sys::MAX_PATH_BYTES)
}

pub fn is_denied(error: &WireError) -> bool {
    [code::EACCES, code::EPERM].contains(&error.code.as_str())
}
