//! The file operations. Each blocks its worker, and fails as the call that Node makes for it would.
//!
//! Operations on a path alone are in `paths` and `list`. `read`, `directory`, `write` and `save` can leave something
//! open, which later requests find in [`Handles`]. [`Order`] decides when a change may run.

mod directory;
mod handles;
mod list;
mod order;
mod overwrite;
mod paths;
mod read;
mod save;
mod write;

use std::path::Path;

use pi_env_protocol::reply::Info;

pub use self::directory::opendir;
pub use self::handles::{Handles, Resource};
pub use self::list::list_files;
pub use self::order::{Order, Work};
pub use self::overwrite::finish_overwrites;
pub use self::paths::{fsync, lstat, mkdir, mkdtemp, realpath, rename, rm, truncate};
pub use self::read::open;
pub use self::save::save;
pub use self::write::{Writer, write};
use crate::sys::Stat;

fn info(path: impl AsRef<Path>, stat: &Stat) -> Info {
    named_info(path.as_ref().file_name().unwrap_or_default().to_string_lossy().into_owned(), stat)
}

fn named_info(name: String, &Stat { kind, size, mtime_sec, mtime_nsec, dev, ino, .. }: &Stat) -> Info {
    Info { name, kind, size, mtime_sec, mtime_nsec, dev, ino }
}
