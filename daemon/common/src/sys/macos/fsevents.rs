//! Native watching. All watchers share one FSEvents stream, which needs no descriptor for a file or a directory.
//!
//! The stream is on `/`: every watcher follows its ancestors up to there, and FSEvents is always recursive. So it is
//! never restarted, which would leave a gap. CoreServices is loaded at run time, so a build needs no SDK of Apple's.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Duration;

use super::routes::{Route, Routes};
use crate::sys::Listener;
use crate::threads::{self, lock};

const CORE_SERVICES: &CStr = c"/System/Library/Frameworks/CoreServices.framework/Versions/A/CoreServices";
const CORE_FOUNDATION: &CStr = c"/System/Library/Frameworks/CoreFoundation.framework/Versions/A/CoreFoundation";
const UTF8: u32 = 0x0800_0100;
const SINCE_NOW: u64 = u64::MAX;
/// `NoDefer` and `FileEvents`.
const STREAM_FLAGS: u32 = 0x02 | 0x10;
const LATENCY_SECONDS: f64 = 0.05;
/// A new stream may miss what happens in its first moments, so Node looks once more after this long.
const SETTLING: Duration = Duration::from_millis(500);

type Object = *mut c_void;
type Callback = unsafe extern "C" fn(Object, Object, usize, *const *const c_char, *const u32, *const u64);

struct Calls {
    new_string: unsafe extern "C" fn(Object, *const c_char, u32) -> Object,
    new_array: unsafe extern "C" fn(Object, *const Object, isize, Object) -> Object,
    new_queue: unsafe extern "C" fn(*const c_char, Object) -> Object,
    new_stream: unsafe extern "C" fn(Object, Callback, Object, Object, u64, f64, u32) -> Object,
    set_queue: unsafe extern "C" fn(Object, Object),
    start: unsafe extern "C" fn(Object) -> u8,
    stop: unsafe extern "C" fn(Object),
    invalidate: unsafe extern "C" fn(Object),
    release: unsafe extern "C" fn(Object),
}

/// What every stream is made from. It is kept for the daemon's life.
struct Library {
    calls: Calls,
    paths: Object,
    queue: Object,
}

// SAFETY: the array never changes, and a dispatch queue is made to be used from any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(load);
static CURRENT: Mutex<Weak<Stream>> = Mutex::new(Weak::new());
static ROUTES: Mutex<Routes> = Mutex::new(Routes::new());

/// # Safety
/// `Call` is the type of the function that has this name.
unsafe fn find<Call>(library: Object, name: &CStr) -> Option<Call> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let found = libc::dlsym(library, name.as_ptr());
        (!found.is_null()).then(|| std::mem::transmute_copy(&found))
    }
}

fn load() -> Option<Library> {
    let made = |object: Object| (!object.is_null()).then_some(object);
    // SAFETY: the types in `Calls` are those of Apple's headers. A null allocator is the default one, an array with
    // null callbacks holds its items without owning them, and a queue with null attributes is serial.
    unsafe {
        let open = |path: &CStr| made(libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL));
        let (foundation, services) = (open(CORE_FOUNDATION)?, open(CORE_SERVICES)?);
        let calls = Calls {
            new_string: find(foundation, c"CFStringCreateWithCString")?,
            new_array: find(foundation, c"CFArrayCreate")?,
            new_queue: find(libc::RTLD_DEFAULT, c"dispatch_queue_create")?,
            new_stream: find(services, c"FSEventStreamCreate")?,
            set_queue: find(services, c"FSEventStreamSetDispatchQueue")?,
            start: find(services, c"FSEventStreamStart")?,
            stop: find(services, c"FSEventStreamStop")?,
            invalidate: find(services, c"FSEventStreamInvalidate")?,
            release: find(services, c"FSEventStreamRelease")?,
        };
        let root = made((calls.new_string)(null_mut(), c"/".as_ptr(), UTF8))?;
        let paths = made((calls.new_array)(null_mut(), &root, 1, null_mut()))?;
        let queue = made((calls.new_queue)(c"pi-env.fsevents".as_ptr(), null_mut()))?;
        Some(Library { calls, paths, queue })
    }
}

struct Stream {
    calls: &'static Calls,
    stream: Object,
}

// SAFETY: after its start, a stream is used only by whoever drops it.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}

impl Stream {
    fn start() -> Option<Self> {
        let Library { calls, paths, queue } = LIBRARY.as_ref()?;
        // SAFETY: the array and the queue live for ever, and the callback needs no context.
        unsafe {
            let stream =
                (calls.new_stream)(null_mut(), on_events, null_mut(), *paths, SINCE_NOW, LATENCY_SECONDS, STREAM_FLAGS);
            if stream.is_null() {
                return None;
            }
            (calls.set_queue)(stream, *queue);
            if (calls.start)(stream) == 0 {
                (calls.invalidate)(stream);
                (calls.release)(stream);
                return None;
            }
            Some(Self { calls, stream })
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream was started, and nothing uses it again. A late callback touches only statics.
        unsafe {
            (self.calls.stop)(self.stream);
            (self.calls.invalidate)(self.stream);
            (self.calls.release)(self.stream);
        }
    }
}

unsafe extern "C" fn on_events(
    _stream: Object,
    _context: Object,
    count: usize,
    paths: *const *const c_char,
    flags: *const u32,
    _ids: *const u64,
) {
    let routes = lock(&ROUTES);
    for index in 0..count {
        // SAFETY: both arrays have `count` items, and without `UseCFTypes` the paths are C strings.
        let (path, flags) = unsafe { (CStr::from_ptr(*paths.add(index)), *flags.add(index)) };
        routes.pass_on(Path::new(OsStr::from_bytes(path.to_bytes())), flags);
    }
}

/// Access to the system's notices. The stream ends with the last notifier and subscription.
pub struct Notifier(Arc<Stream>);

impl Notifier {
    pub fn new() -> io::Result<Self> {
        let mut current = lock(&CURRENT);
        if let Some(stream) = current.upgrade() {
            return Ok(Self(stream));
        }
        let stream = Arc::new(Stream::start().ok_or_else(|| io::Error::other("FSEvents is not available"))?);
        threads::spawn("fsevents", || {
            std::thread::sleep(SETTLING);
            lock(&ROUTES).lose_below(Path::new("/"));
        })?;
        *current = Arc::downgrade(&stream);
        Ok(Self(stream))
    }

    /// Events name real paths, in the letter case that is on the disk, and so does `realpath`.
    pub fn subscribe(&self, path: &Path, listener: Listener) -> io::Result<Subscription> {
        let real_path = path.canonicalize()?;
        Ok(Subscription { route: lock(&ROUTES).add(&real_path, listener), _stream: self.0.clone() })
    }
}

/// Its listener is called until it is dropped.
pub struct Subscription {
    route: Route,
    _stream: Arc<Stream>,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        lock(&ROUTES).remove(&self.route);
    }
}
