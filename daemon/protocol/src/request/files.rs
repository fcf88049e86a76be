//! The fields of the larger file requests.

use serde::{Deserialize, Serialize};

use crate::fields::{lenient, lenient_true, yes};

/// An open file or directory in the daemon.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Handle(pub u64);

/// Gives a [`crate::reply::Written`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Write {
    pub path: String,
    #[serde(default, deserialize_with = "lenient")]
    pub append: bool,
    #[serde(default = "yes", deserialize_with = "lenient_true")]
    pub parents: bool,
    #[serde(default, deserialize_with = "lenient")]
    pub keep: bool,
}

/// Gives a [`crate::reply::Opened`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Open {
    pub path: String,
    #[serde(default, deserialize_with = "lenient")]
    pub no_follow: bool,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub mode: Option<OpenMode>,
    /// Feature `prefetch`: the most bytes to send along, from offset 0. Without `mode`, a file larger than this sends
    /// only its first [`PREFETCH_HEAD_BYTES`]. See [`crate::reply::Prefetched`].
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub prefetch: Option<u64>,
}

/// As much of a file's start as callers read to tell its type.
pub const PREFETCH_HEAD_BYTES: u64 = 8 * 1024;

/// How [`Open`] opens a path. Without a mode it never waits, and takes only a regular file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OpenMode {
    /// A plain blocking open of anything.
    Read,
}

/// Gives a [`crate::reply::LineScan`], whose JSON also reads as a [`crate::reply::WithPrefetched`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScanLines {
    pub handle: Handle,
    pub start_line: u64,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub end_line: Option<u64>,
    /// Feature `prefetch`: send along the file's first [`PREFETCH_HEAD_BYTES`] and at most this many bytes of the
    /// selection, from its start, as one range if they touch. The file must be unchanged since before the scan.
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub prefetch: Option<u64>,
}

/// Gives a [`crate::reply::Listed`]. A mistyped limit or `exclude` is an error.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListFiles {
    pub path: String,
    #[serde(default = "yes", deserialize_with = "lenient_true")]
    pub hidden: bool,
    #[serde(default = "yes", deserialize_with = "lenient_true")]
    pub gitignore: bool,
    #[serde(default)]
    pub exclude: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_entries: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
}

/// Sends a `ready` event and then `change` events, until it is cancelled or sends an `error` event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watch {
    pub targets: Vec<WatchTarget>,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub mode: Option<WatchMode>,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub poll_interval_ms: Option<u64>,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub max_directories: Option<u64>,
}

/// A file or directory to watch, which need not exist yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchTarget {
    pub path: String,
    #[serde(default, deserialize_with = "lenient")]
    pub recursive: bool,
    #[serde(default, deserialize_with = "lenient")]
    pub exclude: WatchExclude,
}

/// The entries below a target that are not watched, with all that is in them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchExclude {
    /// Excludes dot names.
    #[serde(default, deserialize_with = "lenient")]
    pub hidden: bool,
    #[serde(default, deserialize_with = "lenient")]
    pub names: Vec<String>,
}

/// Whether a watcher relies on the system's notifications or scans at intervals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WatchMode {
    Native,
    Polling,
}

/// Feature `save`: writes the payload to a new file beside the one behind `path` (links followed, dangling ones too,
/// parents made), with all that decides who can use that file. Then it syncs, checks the condition and renames, or where
/// a rename cannot keep all that, copies the new file into the old.
/// A file that may not be written is refused, as by `write`. Gives a [`crate::reply::Saved`].
///
/// With `keep` it stops before the sync and gives a handle for `writeChunk` and `saveCommit`, unless the condition
/// fails already. Closing that handle, or the daemon's exit, removes the new file. A mistyped condition is an error.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Save {
    pub path: String,
    /// The condition that nothing is at the path.
    #[serde(default)]
    pub if_absent: bool,
    /// The condition that the file is still this version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub if_version: Option<FileVersion>,
    #[serde(default, deserialize_with = "lenient")]
    pub keep: bool,
}

/// As much of a file's identity as a JavaScript `FileInfo` holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileVersion {
    pub size: u64,
    pub mtime_micros: i64,
}

impl FileVersion {
    /// Both ends round through the same float, so equal times compare equal.
    pub fn new(size: u64, mtime_ms: f64) -> Self {
        Self { size, mtime_micros: (mtime_ms * 1000.0) as i64 }
    }
}
