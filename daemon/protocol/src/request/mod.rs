//! Requests: [`Request`] has one variant per `op`, and [`Request::meaning`] says how to treat each.
#![allow(missing_docs, reason = "a field that mirrors the wire is described in docs/protocol.md")]

mod files;
mod meaning;
mod programs;

use serde::{Deserialize, Serialize};

pub use self::files::*;
pub use self::meaning::*;
pub use self::programs::*;
use crate::fields::lenient;
use crate::{RequestId, WireError, code};

/// The JSON of a request frame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "camelCase")]
pub enum Request {
    Hello {
        #[serde(default, deserialize_with = "lenient")]
        protocol: u32,
    },
    Lstat {
        path: String,
    },
    Realpath {
        path: String,
    },
    Write(Write),
    WriteChunk {
        handle: Handle,
    },
    Truncate {
        path: String,
        size: u64,
    },
    Fsync {
        path: String,
    },
    Rename {
        path: String,
        to: String,
    },
    Mkdir {
        path: String,
        #[serde(default, deserialize_with = "lenient")]
        recursive: bool,
    },
    Rm {
        path: String,
        #[serde(default, deserialize_with = "lenient")]
        recursive: bool,
        #[serde(default, deserialize_with = "lenient")]
        force: bool,
    },
    Mkdtemp {
        path: String,
    },
    Open(Open),
    Pread {
        handle: Handle,
        length: u64,
        #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
        offset: Option<u64>,
    },
    Fstat {
        handle: Handle,
    },
    ScanLines(ScanLines),
    Opendir {
        path: String,
        /// Feature `prefetch`: also answer a first `readdir` with this `max`, as `page`.
        #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
        prefetch: Option<u64>,
        /// Feature `prefetch`: this handle's pages carry what they can through [`crate::pack_entry`].
        #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
        packed: Option<bool>,
    },
    Readdir {
        handle: Handle,
        max: u64,
    },
    Close {
        handle: Handle,
    },
    ListFiles(ListFiles),
    Watch(Watch),
    Save(Save),
    /// Feature `save`: ends a kept [`Save`] or [`Write`] behind its earlier chunks and frees the handle. Gives a
    /// [`crate::reply::Saved`]. After a failed chunk it fails too.
    SaveCommit {
        handle: Handle,
    },
    Exec(Exec),
    Pty(Pty),
    PtyWrite {
        target: RequestId,
    },
    PtyResize {
        target: RequestId,
        cols: u64,
        rows: u64,
    },
    PtyForeground {
        target: RequestId,
    },
    Process(Process),
    ProcessWrite {
        target: RequestId,
    },
    ProcessCloseStdin {
        target: RequestId,
    },
    /// Feature `credit`: lets the output of `target` flow up to `offset`, counted in payload bytes of both streams
    /// from the program's start. The highest offset holds. Handled as it is read; gives `{}` even for a finished target.
    Credit {
        target: RequestId,
        offset: u64,
    },
    /// Feature `pacing`: changes how the daemon paces what it sends. Handled as it is read; gives `{}`.
    Pace {
        mode: PaceMode,
    },
    /// Answered by the relay, with a [`crate::reply::Terminals`].
    ListTerminals,
    /// Answered by the relay: first the recent output as `replay` events of `target`, then a
    /// [`crate::reply::Attached`]. From then on the frames of `target` reach this client.
    AttachTerminal {
        target: RequestId,
    },
    /// Answered by the relay, with a [`crate::reply::PreviewLink`].
    #[serde(rename_all = "camelCase")]
    ExposePort {
        port: u16,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ttl_ms: Option<u64>,
    },
    /// Any other `op`.
    #[serde(other, skip_serializing)]
    Unknown,
}

/// Whether the daemon is to pace what it sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PaceMode {
    /// The client answers marks from now on. If it did already, the daemon forgets what it has learnt of the path.
    On,
    /// From the relay: no receipts will come for a while, and programs should run on as far as their credit goes.
    Away,
    /// From the relay: that client is gone, so all that waits is sent at once.
    Off,
}

impl Request {
    /// Reads a request, or gives its `EINVAL`. A repeated key is refused, so that no two readers of one frame can
    /// disagree on its operation.
    pub fn parse(json: &[u8]) -> Result<Self, WireError> {
        // Serde would also take an array, with the operation as its first item.
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(WireError::new(code::EINVAL, "invalid request: not a JSON object"));
        }
        let request = serde_json::from_slice(json).map_err(|error| {
            // The text can quote a whole field, and the reply has to fit a frame.
            let cause: String = error.to_string().chars().take(200).collect();
            WireError::new(code::EINVAL, format!("invalid request: {cause}"))
        })?;
        // With both, the relay would check the tool's grant, and a daemon without tools would run the `argv`.
        if let Self::Process(process) = &request
            && process.argv.is_some() == process.tool.is_some()
        {
            return Err(WireError::new(code::EINVAL, "invalid request: `process` needs either `argv` or `tool`"));
        }
        Ok(request)
    }
}
