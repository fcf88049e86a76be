//! Hands each event of FSEvents, which names a path anywhere on the machine, to the listeners that it concerns.
//!
//! It calls nothing of macOS, so its tests run on every system.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use crate::sys::{Listener, Notice};

/// `MustScanSubDirs`, `Mount` and `Unmount`: anything below the path may have changed.
const BELOW_IS_UNKNOWN: u32 = 0x01 | 0x40 | 0x80;
/// `UserDropped` and `KernelDropped`: anything at all may have.
const DROPPED: u32 = 0x02 | 0x04;
/// /Users and its like are also reached through this, by firm links that `realpath` does not resolve.
const DATA_VOLUME: &str = "/System/Volumes/Data";

/// The listeners of all subscriptions, by the path that each one watches.
pub struct Routes {
    /// By real path, and then by serial. What is below a path sorts right after it.
    listeners: BTreeMap<PathBuf, BTreeMap<u64, Listener>>,
    last_serial: u64,
}

/// Names one listener in [`Routes`], for removing it again.
pub struct Route {
    path: PathBuf,
    serial: u64,
}

impl Routes {
    pub const fn new() -> Self {
        Self { listeners: BTreeMap::new(), last_serial: 0 }
    }

    pub fn add(&mut self, real_path: &Path, listener: Listener) -> Route {
        self.last_serial += 1;
        let route = Route { path: spelled_one_way(real_path), serial: self.last_serial };
        self.listeners.entry(route.path.clone()).or_default().insert(route.serial, listener);
        route
    }

    pub fn remove(&mut self, route: &Route) {
        let Some(listeners) = self.listeners.get_mut(&route.path) else { return };
        listeners.remove(&route.serial);
        if listeners.is_empty() {
            self.listeners.remove(&route.path);
        }
    }

    pub fn pass_on(&self, path: &Path, flags: u32) {
        if flags & DROPPED != 0 {
            return self.lose_below(Path::new("/"));
        }
        let path = spelled_one_way(path);
        if flags & BELOW_IS_UNKNOWN != 0 {
            self.lose_below(&path);
        }
        self.tell(&path, Notice::Itself);
        if let (Some(parent), Some(name)) = (path.parent(), path.file_name()) {
            self.tell(parent, Notice::Entry(name));
        }
    }

    pub fn lose_below(&self, top: &Path) {
        let from_top = self.listeners.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
        for (_, listeners) in from_top.take_while(|(path, _)| path.starts_with(top)) {
            listeners.values().for_each(|listener| listener(Notice::Lost));
        }
    }

    fn tell(&self, path: &Path, notice: Notice<'_>) {
        self.listeners.get(path).into_iter().flat_map(BTreeMap::values).for_each(|listener| listener(notice));
    }
}

fn spelled_one_way(path: &Path) -> PathBuf {
    Path::new("/").join(path.strip_prefix(DATA_VOLUME).unwrap_or(path))
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, channel};

    use super::*;

    /// Each listener sends its path and what it heard.
    fn listening_to(paths: &[&'static str]) -> (Routes, Vec<Route>, Receiver<String>) {
        let (mut routes, (sender, heard)) = (Routes::new(), channel());
        let mut add = |path: &'static str| {
            let sender = sender.clone();
            routes.add(Path::new(path), Box::new(move |notice| sender.send(format!("{path} {notice:?}")).unwrap()))
        };
        let added = paths.iter().map(|path| add(path)).collect();
        (routes, added, heard)
    }

    fn after(path: &str, flags: u32, routes: &Routes, heard: &Receiver<String>) -> Vec<String> {
        routes.pass_on(Path::new(path), flags);
        heard.try_iter().collect()
    }

    #[test]
    fn an_event_reaches_its_path_and_its_parent_and_nothing_higher() {
        let (routes, _, heard) = listening_to(&["/", "/a", "/a/b"]);
        assert_eq!(after("/a/b/f", 0, &routes, &heard), ["/a/b Entry(\"f\")"]);
        assert_eq!(after("/a/b/", 0, &routes, &heard), ["/a/b Itself", "/a Entry(\"b\")"]);
        assert_eq!(after("/a/b/c/d", 0, &routes, &heard), [""; 0]);
    }

    #[test]
    fn both_spellings_of_the_data_volume_meet() {
        let (routes, _, heard) = listening_to(&["/Users/a", "/System/Volumes/Data/Users/b"]);
        assert_eq!(after("/System/Volumes/Data/Users/a/f", 0, &routes, &heard), ["/Users/a Entry(\"f\")"]);
        assert_eq!(after("/Users/b/f", 0, &routes, &heard), ["/System/Volumes/Data/Users/b Entry(\"f\")"]);
    }

    #[test]
    fn merged_events_are_lost_below_their_path_and_dropped_ones_everywhere() {
        let (routes, _, heard) = listening_to(&["/a/b/c", "/a/b-c", "/a/b/d/e", "/z"]);
        assert_eq!(after("/a/b", 0x01, &routes, &heard), ["/a/b/c Lost", "/a/b/d/e Lost"]);
        assert_eq!(after("/a/b", 0x05, &routes, &heard), ["/a/b/c Lost", "/a/b/d/e Lost", "/a/b-c Lost", "/z Lost"]);
    }

    #[test]
    fn a_removed_listener_hears_nothing_and_leaves_the_others() {
        let (mut routes, added, heard) = listening_to(&["/a", "/a"]);
        routes.remove(&added[0]);
        assert_eq!(after("/a/f", 0, &routes, &heard).len(), 1);
        routes.remove(&added[1]);
        assert!(routes.listeners.is_empty());
    }
}
