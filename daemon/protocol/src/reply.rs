//! The JSON of result frames.
#![allow(missing_docs, reason = "a field that mirrors the wire is described in docs/protocol.md")]

use serde::{Deserialize, Serialize};

use crate::fields::{pairs, string_pairs};
use crate::request::Handle;
use crate::{RequestId, WireError};

/// The result of an operation that has nothing to say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Done {}

/// The result of `hello`: the daemon, and the account and system that it runs on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hello {
    pub protocol: u32,
    pub version: String,
    pub pid: u32,
    pub os: String,
    pub arch: String,
    pub home: String,
    pub tmpdir: String,
    pub separator: String,
    pub cwd: String,
    #[serde(default, serialize_with = "string_pairs::serialize", deserialize_with = "pairs")]
    pub drive_cwds: Vec<(String, String)>,
    #[serde(default)]
    pub features: Vec<String>,
    /// The folder that the daemon has confined itself to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
}

impl Hello {
    /// Whether the daemon offers one of [`crate::feature`].
    pub fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|offered| offered == feature)
    }

    /// Whether paths follow the rules of Windows.
    pub fn is_windows(&self) -> bool {
        self.os == "windows"
    }
}

/// What a path names. FIFOs, sockets and devices are `Other`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FileKind {
    File,
    Directory,
    Symlink,
    #[default]
    Other,
}

impl FileKind {
    /// The byte that starts a `listFiles` record, for the kinds that are listed.
    pub fn record_tag(self) -> Option<u8> {
        match self {
            Self::File => Some(b'f'),
            Self::Directory => Some(b'd'),
            Self::Symlink => Some(b'l'),
            Self::Other => None,
        }
    }

    /// The reverse of [`Self::record_tag`].
    pub fn from_record_tag(tag: u8) -> Option<Self> {
        [Self::File, Self::Directory, Self::Symlink].into_iter().find(|kind| kind.record_tag() == Some(tag))
    }
}

/// The result of `lstat` and `fstat`. The client needs no `name`, `dev` or `ino`, so they are written and not read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Info {
    #[serde(skip_deserializing)]
    pub name: String,
    pub kind: FileKind,
    pub size: u64,
    pub mtime_sec: i64,
    pub mtime_nsec: u32,
    #[serde(skip_deserializing)]
    pub dev: u64,
    #[serde(skip_deserializing)]
    pub ino: u64,
}

impl Info {
    /// The time of the last change, computed as Node does.
    pub fn mtime_ms(&self) -> f64 {
        self.mtime_sec as f64 * 1e3 + f64::from(self.mtime_nsec) / 1e6
    }
}

/// The result of `realpath` and `mkdtemp`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Located {
    pub path: String,
}

/// The result of `write`. Any result that opens a handle also reads as this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Written {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handle: Option<Handle>,
}

/// The result of `open`: `info`, or with `mode: "read"` one of `stat` and `statError`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Opened {
    pub handle: Handle,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub info: Option<Info>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stat: Option<Info>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stat_error: Option<WireError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefetched: Option<Prefetched>,
}

/// Describes a result's payload as parts of the file. The daemon sends it only for a regular file that is not empty,
/// whose size, mtime and ctime were the same before and after reading, whose ranges were read in full, and which,
/// if a range ends at `info.size`, really ends there. The file position stays at 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Prefetched {
    pub info: Info,
    /// The payload is these ranges, one after the other.
    pub ranges: Vec<Range>,
}

/// A span of a file, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Range {
    pub offset: u64,
    pub length: u64,
}

/// The result of `scanLines`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LineScan {
    pub newlines: u64,
    pub start: u64,
    pub end: u64,
    pub first_line_end: u64,
    pub last_line_start: u64,
    pub selected_bytes: u64,
    pub first_line_bytes: u64,
}

/// The result of `scanLines` with the feature `prefetch`. Reading it leaves `scan` empty: read the same JSON again as
/// a [`LineScan`], which spares the wasm module serde's machinery for flattening.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WithPrefetched {
    #[serde(flatten, skip_deserializing)]
    pub scan: LineScan,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefetched: Option<Prefetched>,
}

/// The result of `opendir`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenedDir {
    pub handle: Handle,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<Page>,
}

/// The result of `readdir`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub entries: Vec<Entry>,
    pub done: bool,
}

/// One name in a directory, with its metadata or the reason why that could not be read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub info: Option<Info>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<WireError>,
    /// The name's bytes, if they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw: Option<Vec<u8>>,
}

/// The result of `listFiles`. The payload holds the records: a [`FileKind::record_tag`], the path, NUL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub count: u64,
    pub truncated: bool,
}

/// The result of `save` and `saveCommit`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    /// The file was replaced. False if the condition failed, and beside a `handle`.
    pub saved: bool,
    /// The new file if `saved`, else the file that is there now, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub info: Option<Info>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handle: Option<Handle>,
    /// False if the file was written in place, and otherwise absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub atomic: Option<bool>,
}

/// The result of `exec`, `pty` and `process`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exited {
    pub exit_code: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spill_path: Option<String>,
}

/// The result of `ptyForeground`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InFront {
    pub foreground: Option<Foreground>,
}

/// The process that is in the foreground of a terminal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Foreground {
    pub pid: u32,
    pub name: Option<String>,
}

/// The result of `listTerminals`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terminals {
    pub terminals: Vec<KeptTerminal>,
}

/// A terminal that the relay keeps for a session, so that a later client can attach to it by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptTerminal {
    pub name: String,
    /// The id of the `pty` request.
    pub target: RequestId,
    pub pid: u32,
}

/// The result of `attachTerminal`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attached {
    /// How much output the terminal had given so far, which is where its credit counts on from.
    pub offset: u64,
}

/// The result of `exposePort`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PreviewLink {
    pub url: String,
    /// In milliseconds since 1970.
    pub expires_at: u64,
}
