//! Saving in place, for a file that a rename cannot replace or would change the access to.
//!
//! The whole content is in a draft on the host by then. Space is reserved before the first old byte is touched, and the
//! daemon does not exit meanwhile, so a full disk or a lost link leaves the file wholly old or wholly new.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::sys::{self, OpenAs};
use crate::threads::{lock, wait_until};

/// How long the daemon's exit waits. A copy that takes longer is likely stuck on a dead mount.
const MAX_EXIT_WAIT: Duration = Duration::from_secs(60);
/// File times advance in steps, which on FAT are 2 s long.
const CLOCK_CHECKS: usize = 500;
const CLOCK_PAUSE: Duration = Duration::from_millis(5);

struct Overwrites {
    running: usize,
    is_exiting: bool,
}

static OVERWRITES: Mutex<Overwrites> = Mutex::new(Overwrites { running: 0, is_exiting: false });
static FINISHED: Condvar = Condvar::new();

/// Copies all of `draft` over the content of the file at `target`, and gives that file.
pub(super) fn overwrite(target: &Path, draft: &File) -> io::Result<File> {
    let file = sys::open(target, OpenAs::WriteInPlace)?;
    let (old, size) = (file.metadata()?, draft.metadata()?.len());
    let _exit_guard = ExitGuard::begin()?;
    let bytes_to_copy = reserve(&file, draft, old.len(), size).inspect_err(|_| undo_reserve(&file, &old))?;
    copy_range(draft, &file, 0, bytes_to_copy)?;
    file.set_len(size)?;
    // A write clears the set-id bits, which only the owner can set again.
    if file.metadata()?.permissions() != old.permissions() {
        let _ = file.set_permissions(old.permissions());
    }
    advance_time(&file, &old)?;
    file.sync_all()?;
    Ok(file)
}

/// Waits for the copies that are under way, and lets no other begin.
pub fn finish_overwrites() {
    let mut overwrites = lock(&OVERWRITES);
    overwrites.is_exiting = true;
    drop(wait_until(&FINISHED, overwrites, Some(MAX_EXIT_WAIT), |overwrites| overwrites.running == 0));
}

/// Makes sure that the file has room for `size` bytes. Gives how many bytes from its start are still to be copied.
fn reserve(file: &File, draft: &File, old_size: u64, size: u64) -> io::Result<u64> {
    if size == 0 || sys::allocate(file, size)? || size <= old_size {
        return Ok(size);
    }
    // Without a call for it, the way to get space is to write the part beyond the old end, which can be taken back.
    copy_range(draft, file, old_size, size - old_size)?;
    file.sync_all()?;
    Ok(old_size)
}

/// Frees what was reserved. Only the file's owner can restore its time.
fn undo_reserve(file: &File, old: &Metadata) {
    let _ = file.set_len(old.len());
    let _ = old.modified().and_then(|time| file.set_modified(time));
}

fn copy_range(mut from: &File, mut to: &File, offset: u64, length: u64) -> io::Result<()> {
    from.seek(SeekFrom::Start(offset))?;
    to.seek(SeekFrom::Start(offset))?;
    io::copy(&mut from.take(length), &mut to).map(drop)
}

/// The next saver must be able to tell this version from the last. Setting the time takes the owner, but truncating a
/// file to its own size takes only the right to write.
fn advance_time(file: &File, old: &Metadata) -> io::Result<()> {
    for _ in 0..CLOCK_CHECKS {
        let new = file.metadata()?;
        if new.len() != old.len() || new.modified()? != old.modified()? {
            break;
        }
        std::thread::sleep(CLOCK_PAUSE);
        file.set_len(new.len())?;
    }
    Ok(())
}

/// While one of these exists, [`finish_overwrites`] waits.
struct ExitGuard;

impl ExitGuard {
    fn begin() -> io::Result<Self> {
        let mut overwrites = lock(&OVERWRITES);
        if overwrites.is_exiting {
            return Err(io::Error::other("the daemon is exiting"));
        }
        overwrites.running += 1;
        Ok(Self)
    }
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        lock(&OVERWRITES).running -= 1;
        FINISHED.notify_all();
    }
}
