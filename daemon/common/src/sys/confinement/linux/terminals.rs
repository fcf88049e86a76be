//! Keeps a confined session out of the account's other terminals, where it could read what someone types.
//!
//! Making a terminal needs the right to open all of them. Landlock restricts each thread by itself, so one thread keeps
//! that right, and the rest of the process gives it up. That thread only starts terminals, host tools and job holders,
//! each of which then gives up the right in turn.

use std::io;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Sender};

use super::{current, rules};
use crate::threads;

type Work = Box<dyn FnOnce() + Send>;

/// The inbox of the thread that can still open terminals.
static KEEPER: OnceLock<Sender<Work>> = OnceLock::new();

/// Closes all terminals to this thread, and to the threads and programs that it starts from now on. Call it once.
pub fn close_terminals() -> io::Result<()> {
    let Some(confinement) = current() else { return Ok(()) };
    let (sender, inbox) = mpsc::channel::<Work>();
    // Each piece of work gets a thread, because it may restrict that thread, or hang on a dead mount.
    threads::spawn("terminals", move || inbox.into_iter().for_each(|work| _ = threads::spawn("start", work)))?;
    let _ = KEEPER.set(sender);
    rules::close_terminals(confinement, None)
}

/// Runs `work` on a thread that can open terminals.
pub fn with_terminals<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    let Some(keeper) = KEEPER.get() else { return work() };
    let (sender, outcome) = mpsc::channel();
    let _ = keeper.send(Box::new(move || _ = sender.send(work())));
    // Work is dropped only if the system refuses another thread.
    outcome.recv().unwrap_or_else(|_| Err(io::Error::from_raw_os_error(libc::EAGAIN)))
}

/// Leaves a thread of [`with_terminals`], and the program that it starts, only this terminal.
pub fn keep_only(terminal: &Path) -> io::Result<()> {
    current().map_or(Ok(()), |confinement| rules::close_terminals(confinement, Some(terminal)))
}
