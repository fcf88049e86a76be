//! Starting threads, and locks that ignore poisoning: a panic fails its own request, and the others must go on.

use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// This reserves address space and not memory. Compiling ignore patterns needs the most stack.
const STACK_BYTES: usize = 1024 * 1024;

/// Starts a thread that nobody joins.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(work).map(drop)
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits until `ready` holds or `limit` has passed.
pub fn wait_until<'a, T>(
    changed: &Condvar,
    guard: MutexGuard<'a, T>,
    limit: Option<Duration>,
    mut ready: impl FnMut(&T) -> bool,
) -> MutexGuard<'a, T> {
    let waiting = |state: &mut T| !ready(state);
    match limit {
        Some(limit) => changed.wait_timeout_while(guard, limit, waiting).unwrap_or_else(PoisonError::into_inner).0,
        None => changed.wait_while(guard, waiting).unwrap_or_else(PoisonError::into_inner),
    }
}
