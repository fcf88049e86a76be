//! Native watching. All watchers share one inotify instance, since a user gets only 128 of those.

use std::collections::HashMap;
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use crate::sys::unix::{checked, retried};
use crate::sys::{Listener, Notice};
use crate::threads::{self, lock};

const CHANGES: u32 = libc::IN_ATTRIB
    | libc::IN_CREATE
    | libc::IN_MODIFY
    | libc::IN_DELETE
    | libc::IN_DELETE_SELF
    | libc::IN_MOVE_SELF
    | libc::IN_MOVED_FROM
    | libc::IN_MOVED_TO;
const EVENT_HEAD_BYTES: usize = size_of::<libc::inotify_event>();

static CURRENT: Mutex<Weak<Instance>> = Mutex::new(Weak::new());

/// Access to the system's notices. Its descriptor and thread go away with the last notifier and subscription.
pub struct Notifier(Arc<Instance>);

struct Instance {
    shared: Arc<Shared>,
    /// Closing it ends the thread.
    _alive: PipeWriter,
}

struct Shared {
    inotify: File,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// By the kernel's watch number, which is the same for every path to one inode, and then by serial.
    listeners: HashMap<i32, HashMap<u64, Listener>>,
    last_serial: u64,
    removals: u64,
}

impl Notifier {
    /// Fails if there is no native watching to be had.
    pub fn new() -> io::Result<Self> {
        let mut current = lock(&CURRENT);
        if let Some(instance) = current.upgrade() {
            return Ok(Self(instance));
        }
        // SAFETY: on success the descriptor is new and ours.
        let inotify = unsafe { File::from_raw_fd(checked(libc::inotify_init1(libc::IN_CLOEXEC))?) };
        let (ended, alive) = io::pipe()?;
        let shared = Arc::new(Shared { inotify, table: Mutex::default() });
        let instance = Arc::new(Instance { shared: shared.clone(), _alive: alive });
        threads::spawn("inotify", move || shared.pass_on_notices(&ended))?;
        *current = Arc::downgrade(&instance);
        Ok(Self(instance))
    }

    /// Reports changes to what `path` leads to now, and to its entries but not to theirs. Reads are no changes.
    pub fn subscribe(&self, path: &Path, listener: Listener) -> io::Result<Subscription> {
        let (shared, path) = (&self.0.shared, CString::new(path.as_os_str().as_bytes())?);
        loop {
            // The call can hang on a dead mount, so it is made without the lock, and made again if the watch that
            // it found may have been removed meanwhile.
            let removals = lock(&shared.table).removals;
            // SAFETY: the descriptor is open, and the path is a C string.
            let watch =
                checked(unsafe { libc::inotify_add_watch(shared.inotify.as_raw_fd(), path.as_ptr(), CHANGES) })?;
            let mut table = lock(&shared.table);
            if table.removals == removals || table.listeners.contains_key(&watch) {
                table.last_serial += 1;
                let serial = table.last_serial;
                table.listeners.entry(watch).or_default().insert(serial, listener);
                return Ok(Subscription { instance: self.0.clone(), watch, serial });
            }
        }
    }
}

/// Its listener is called until it is dropped.
pub struct Subscription {
    instance: Arc<Instance>,
    watch: i32,
    serial: u64,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let shared = &self.instance.shared;
        let mut table = lock(&shared.table);
        let Some(listeners) = table.listeners.get_mut(&self.watch) else { return };
        listeners.remove(&self.serial);
        if listeners.is_empty() {
            table.listeners.remove(&self.watch);
            table.removals += 1;
            // SAFETY: the descriptor is open. A watch that the kernel has ended only makes the call fail.
            unsafe { libc::inotify_rm_watch(shared.inotify.as_raw_fd(), self.watch as _) };
        }
    }
}

impl Shared {
    fn pass_on_notices(&self, ended: &PipeReader) {
        let mut buffer = vec![0; 64 * 1024];
        let mut entries = [self.inotify.as_raw_fd(), ended.as_raw_fd()].map(|fd| libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        });
        // SAFETY: the pointer and the count describe `entries`.
        while retried(|| unsafe { libc::poll(entries.as_mut_ptr(), 2, -1) }).is_ok() && entries[1].revents == 0 {
            let count = (&self.inotify).read(&mut buffer).unwrap_or(0);
            self.pass_on(&buffer[..count]);
        }
    }

    fn pass_on(&self, mut events: &[u8]) {
        let table = lock(&self.table);
        while let Some((head, rest)) = events.split_first_chunk::<EVENT_HEAD_BYTES>() {
            // SAFETY: `head` has the size of the structure, which is all integers.
            let event = unsafe { head.as_ptr().cast::<libc::inotify_event>().read_unaligned() };
            let padded_name;
            (padded_name, events) = rest.split_at(event.len as usize);
            if event.mask & libc::IN_Q_OVERFLOW != 0 {
                table.listeners.values().flat_map(HashMap::values).for_each(|listener| listener(Notice::Lost));
                continue;
            }
            let notice = match padded_name.split(|byte| *byte == 0).next() {
                None | Some([]) => Notice::Itself,
                Some(name) => Notice::Entry(OsStr::from_bytes(name)),
            };
            table.listeners.get(&event.wd).into_iter().flat_map(HashMap::values).for_each(|listener| listener(notice));
        }
    }
}
