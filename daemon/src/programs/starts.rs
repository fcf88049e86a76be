//! Programs start one after the other.
//!
//! A fork copies the descriptors and the thread stacks of every program that is running or starting. If a thousand short
//! commands all began at once, each would pay for all the others. In a line, most have ended before the last one starts.

use std::cell::Cell;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use crate::pool::{Lane, Pool};
use crate::threads;

/// How long one start may hold up the next. It could be stuck on a dead mount.
const PATIENCE: Duration = Duration::from_millis(10);

/// It has its own pool, since blocked file calls can use up the session's.
static LINE: LazyLock<(Arc<Lane>, Arc<Pool>)> = LazyLock::new(Default::default);

thread_local! {
    /// Dropping it lets the next program start. The end of the thread does that too.
    static TURN: Cell<Option<mpsc::Sender<()>>> = const { Cell::new(None) };
}

/// Runs `program` on a thread of its own when its turn has come, or drops it if no thread can be started.
pub fn in_turn(program: impl FnOnce() + Send + 'static) {
    let start = move || {
        let (turn, turn_ended) = mpsc::channel();
        let _ = threads::spawn("program", move || {
            TURN.set(Some(turn));
            program();
        });
        let _ = turn_ended.recv_timeout(PATIENCE);
    };
    let (lane, pool) = &*LINE;
    lane.run(pool, Box::new(start));
}

/// The program of this thread has been forked.
pub fn end_turn() {
    TURN.set(None);
}
