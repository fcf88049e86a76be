//! The snapshot of one target, and the subscriptions that keep it current.
//!
//! Each directory is subscribed to before it is read, so a change is either seen by that read or noticed after it.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pi_env_protocol::code;
use pi_env_protocol::reply::FileKind;
use pi_env_protocol::request::WatchTarget;

use super::entry::{Entry, Identity};
use super::links::Links;
use super::scan::{Scan, is_denied, way_to};
use crate::failure::{During, Outcome};
use crate::sys::{self, Notice, Stat, Subscription};

/// How many links in a row are followed to watch for the creation of what the last one points to.
const MAX_LINKS: usize = 8;

struct Target {
    index: usize,
    path: PathBuf,
    recursive: bool,
    excludes_hidden: bool,
    excluded: HashSet<OsString>,
}

impl Target {
    fn excludes(&self, name: &OsStr) -> bool {
        (self.excludes_hidden && name.as_encoded_bytes().starts_with(b".")) || self.excluded.contains(name)
    }
}

/// What is known of one watched path and of all below it. Dropping it ends its subscriptions.
pub struct Tree {
    target: Arc<Target>,
    ancestors: Vec<Option<Entry>>,
    own: Option<Entry>,
    /// On the directories that lead to the target, and on a file that it links to.
    anchors: Vec<Subscription>,
    directories: HashMap<Arc<Path>, Directory>,
    /// Made at the first change to a file with hard links, since most trees never see one.
    links: Option<Links>,
}

#[derive(Default)]
struct Directory {
    entries: HashMap<OsString, Entry>,
    subscription: Option<Subscription>,
    /// The last round in which it was read.
    round: u64,
}

impl Tree {
    pub fn new(index: usize, WatchTarget { path, recursive, exclude }: &WatchTarget) -> Self {
        let excluded = exclude.names.iter().map(Into::into).collect();
        let target =
            Target { index, path: path.into(), recursive: *recursive, excludes_hidden: exclude.hidden, excluded };
        Self {
            target: Arc::new(target),
            ancestors: Vec::new(),
            own: None,
            anchors: Vec::new(),
            directories: HashMap::new(),
            links: None,
        }
    }

    pub fn unsubscribe(&mut self) {
        self.anchors.clear();
        self.directories.values_mut().for_each(|directory| directory.subscription = None);
    }

    /// Looks at the target, its ancestors and all below it.
    pub fn update_all(&mut self, scan: &mut Scan) -> Outcome<()> {
        let path = &self.target.clone().path;
        self.anchors = self.subscribe_to_anchors(scan);
        let identity = |ancestor| sys::lstat(ancestor).ok().map(|stat| Entry::identity_of(&stat));
        let ancestors: Vec<_> = path.parent().into_iter().flat_map(way_to).map(identity).collect();
        let stat = match sys::stat(path).during("stat", path) {
            Err(error) if is_denied(&error) => return Err(error),
            stat => stat.ok(),
        };
        let (own, differs) = follow(self.own.as_ref(), stat.as_ref(), scan, || path.clone());
        if differs || ancestors != self.ancestors {
            scan.note_change(|| path.clone());
        }
        (self.own, self.ancestors) = (own, ancestors);
        self.update_below(path, own.is_some_and(|own| own.is_directory()), scan)
    }

    /// Looks at one entry of a known directory, and at all below that entry.
    pub fn update_entry(&mut self, path: &Path, scan: &mut Scan) -> Outcome<()> {
        let parent = path.parent().and_then(|parent| self.directories.get_mut(parent));
        let (Some(parent), Some(name)) = (parent.filter(|parent| parent.round < scan.round), path.file_name()) else {
            return Ok(());
        };
        let (entry, differs) = follow(parent.entries.get(name), sys::lstat(path).ok().as_ref(), scan, || path.into());
        if differs {
            scan.note_change(|| path.into());
        }
        if let Some(links) = &mut self.links {
            links.replace(parent.entries.get(name), entry.as_ref(), || path.into());
        }
        match entry {
            Some(entry) => parent.entries.insert(name.into(), entry),
            None => parent.entries.remove(name),
        };
        self.update_below(path, self.target.recursive && entry.is_some_and(|entry| entry.is_directory()), scan)
    }

    /// Looks at every name that this tree knows for `file`.
    pub fn update_names_of(&mut self, file: Identity, scan: &mut Scan) -> Outcome<()> {
        if self.own.and_then(|own| own.file_identity()) == Some(file) {
            return self.update_all(scan);
        }
        let links = self.links.get_or_insert_with(|| {
            let mut links = Links::default();
            for (path, directory) in &self.directories {
                directory.entries.iter().for_each(|(name, entry)| links.replace(None, Some(entry), || path.join(name)));
            }
            links
        });
        links.paths_of(file).iter().try_for_each(|path| self.update_entry(path, scan))
    }

    fn update_below(&mut self, path: &Path, descend: bool, scan: &mut Scan) -> Outcome<()> {
        if !descend {
            self.forget_below(path, scan);
            return Ok(());
        }
        let mut waiting = vec![Arc::from(path)];
        while let Some(path) = waiting.pop() {
            scan.check_cancel()?;
            self.update_directory(path, &mut waiting, scan)?;
        }
        Ok(())
    }

    fn update_directory(&mut self, path: Arc<Path>, waiting: &mut Vec<Arc<Path>>, scan: &mut Scan) -> Outcome<()> {
        let mut old = match self.directories.remove(&path) {
            Some(known) => known,
            None => scan.enter_directory(&path).map(|()| Directory::default())?,
        };
        // Even a directory with the same inode number may be a new one, so it always gets a new subscription.
        let subscription = self.subscribe_to_directory(&path, scan);
        let mut entries = HashMap::with_capacity(old.entries.len());
        for (name, stat) in self.list(&path)? {
            let before = old.entries.remove(&name);
            let (entry, differs) = Entry::after(before.as_ref(), &stat, scan.notifier.is_none(), || path.join(&name));
            if differs {
                scan.note_change(|| path.join(&name));
            }
            if entry.is_directory() && self.target.recursive {
                waiting.push(path.join(&name).into());
            } else if before.is_some_and(|before| before.is_directory()) {
                self.forget_below(&path.join(&name), scan);
            }
            if let Some(links) = &mut self.links {
                links.replace(before.as_ref(), Some(&entry), || path.join(&name));
            }
            entries.insert(name, entry);
        }
        for (name, entry) in old.entries {
            let gone = path.join(name);
            if let Some(links) = &mut self.links {
                links.replace(Some(&entry), None, || gone.clone());
            }
            self.forget_below(&gone, scan);
            scan.note_change(|| gone);
        }
        self.directories.insert(path, Directory { entries, subscription, round: scan.round });
        Ok(())
    }

    fn list(&self, path: &Path) -> Outcome<Vec<(OsString, Stat)>> {
        let entries = match sys::read_directory(path).during("scandir", path) {
            Ok(entries) => entries,
            Err(error) if is_denied(&error) && path != self.target.path => return Ok(Vec::new()),
            Err(error) if [code::ENOENT, code::ENOTDIR].contains(&error.code.as_str()) => return Ok(Vec::new()),
            Err(error) => return Err(error),
        };
        // Node cannot reach an entry whose whole path is too long, and leaves it out.
        let room = sys::MAX_PATH_BYTES.saturating_sub(path.as_os_str().len() + 1);
        let named = entries.map_while(Result::ok).map(|entry| (entry.file_name(), entry));
        let wanted = named.filter(|(name, _)| name.len() < room && !self.target.excludes(name));
        Ok(wanted.filter_map(|(name, entry)| Some((name, sys::lstat_entry(&entry).ok()?))).collect())
    }

    /// Reports all that was below `path` as changed.
    fn forget_below(&mut self, path: &Path, scan: &mut Scan) {
        let mut waiting = vec![path.to_owned()];
        while let Some(path) = waiting.pop() {
            let Some(directory) = self.directories.remove(path.as_path()) else { continue };
            scan.leave_directory(&path);
            for (name, entry) in directory.entries {
                if let Some(links) = &mut self.links {
                    links.replace(Some(&entry), None, || path.join(&name));
                }
                waiting.extend(entry.is_directory().then(|| path.join(&name)));
                scan.note_change(|| path.join(name));
            }
        }
    }

    fn subscribe_to_directory(&self, path: &Arc<Path>, scan: &mut Scan) -> Option<Subscription> {
        let (target, directory) = (self.target.clone(), path.clone());
        scan.subscribe(path, move |inbox, notice| match notice {
            Notice::Entry(name) if target.excludes(name) => {}
            Notice::Entry(name) => inbox.add(|work| {
                work.entries.insert((target.index, directory.join(name)));
                work.named.insert(directory.join(name));
            }),
            Notice::Itself if *directory != *target.path => {
                inbox.add(|work| _ = work.entries.insert((target.index, directory.to_path_buf())));
            }
            Notice::Itself | Notice::Lost => inbox.add(|work| _ = work.targets.insert(target.index)),
        })
    }

    fn subscribe_to_anchors(&self, scan: &mut Scan) -> Vec<Subscription> {
        let mut anchors = Vec::new();
        if scan.notifier.is_none() {
            return anchors;
        }
        let destination = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
        let mut links = 0;
        for path in std::iter::successors(Some(self.target.path.clone()), destination).take(1 + MAX_LINKS) {
            // From the top down: a directory made meanwhile is then noticed in its parent.
            for step in way_to(&path).collect::<Vec<_>>().into_iter().rev() {
                if let (Some(parent), Some(name)) = (step.parent(), step.file_name()) {
                    anchors.extend(self.subscribe_to_anchor(parent, Some(name.into()), scan));
                }
            }
            links += 1;
        }
        if links > 1 && sys::stat(&self.target.path).is_ok_and(|stat| stat.kind == FileKind::File) {
            anchors.extend(self.subscribe_to_anchor(&self.target.path, None, scan));
        }
        anchors
    }

    /// Follows one entry of a directory, or without a name a file.
    fn subscribe_to_anchor(&self, path: &Path, followed: Option<OsString>, scan: &mut Scan) -> Option<Subscription> {
        let target = self.target.clone();
        scan.subscribe(path, move |inbox, notice| {
            let is_change = match notice {
                Notice::Entry(name) if Some(name) != followed.as_deref() => return,
                Notice::Entry(_) => true,
                Notice::Itself => followed.is_none(),
                Notice::Lost => false,
            };
            inbox.add(|work| {
                work.targets.insert(target.index);
                work.named.extend(is_change.then(|| target.path.clone()));
            });
        })
    }
}

/// The entry after a look that may have found nothing, and whether it differs from `old`.
fn follow(
    old: Option<&Entry>,
    stat: Option<&Stat>,
    scan: &Scan,
    path: impl FnOnce() -> PathBuf,
) -> (Option<Entry>, bool) {
    let Some(stat) = stat else { return (None, old.is_some()) };
    let (entry, differs) = Entry::after(old, stat, scan.notifier.is_none(), path);
    (Some(entry), differs)
}
