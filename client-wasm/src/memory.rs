//! The module's allocator, and how its memory grows.

use std::sync::atomic::{AtomicUsize, Ordering};

const PAGE_BYTES: usize = 64 * 1024;
/// Below this size there are too few steps to matter, and a worker's memory is scarce.
const GROW_AHEAD_FROM_PAGES: usize = 128;

/// A quarter the size of the default allocator.
#[global_allocator]
static ALLOCATOR: rlsf::GlobalTlsf = rlsf::GlobalTlsf::new();

/// The allocator grows the memory by one page at a time, and V8 may answer each step with a full garbage collection. Many
/// calls at once would then take quadratic time. So once the memory has grown, this adds an eighth in one step.
pub fn grow_ahead() {
    static KNOWN_PAGES: AtomicUsize = AtomicUsize::new(GROW_AHEAD_FROM_PAGES);
    let pages = || core::arch::wasm32::memory_size(0);
    if pages() > KNOWN_PAGES.load(Ordering::Relaxed) {
        drop(std::hint::black_box(Vec::<u8>::with_capacity(pages() / 8 * PAGE_BYTES)));
        KNOWN_PAGES.store(pages(), Ordering::Relaxed);
    }
}
