//! Frames and typed messages of pi-env's wire protocol, without I/O. No other crate spells a wire name.
//!
//! A [`FrameDecoder`] cuts a byte stream into [`Frame`]s. A frame's JSON is a [`request::Request`], one of the
//! results in [`reply`], a [`WireError`] or an [`event::Event`]. `docs/protocol.md` describes the wire.

pub mod confinement;
mod error;
pub mod event;
mod fields;
mod footprint;
mod frame;
mod line_scan;
mod packed;
pub mod reply;
pub mod request;
pub mod tools;

pub use error::{WireError, code};
pub use footprint::Footprint;
pub use frame::{Frame, FrameDecoder, FrameError, FrameType, MAX_FRAME_BYTES, MAX_PAYLOAD_BYTES, RequestId};
pub use line_scan::LineScanner;
pub use packed::{pack_entry, unpack_entry};

/// The protocol version in `hello`.
pub const PROTOCOL_VERSION: u32 = 1;

/// How often each side of the daemon's wire sends a ping.
pub const PING_INTERVAL_MS: u64 = 5_000;

/// How long a side of the daemon's wire may stay silent before the other gives up.
pub const SILENCE_LIMIT_MS: u64 = 30_000;

/// What a shell reports for SIGKILL.
pub const KILLED_EXIT_CODE: u32 = 137;

/// Where a relay installs the daemon unless its config says otherwise, relative to the home folder.
pub const DEFAULT_INSTALL_FOLDER: &str = ".pi/mobile/tools/web";

/// The line that a daemon writes before its first frame.
pub fn sync_line(token: &str) -> String {
    format!("PI-ENV {token}\n")
}

/// Names in `hello.features`.
pub mod feature {
    /// The daemon can [confine](crate::confinement) itself on this host.
    pub const CONFINE: &str = "confine";
    /// The `listFiles` operation.
    pub const LIST_FILES: &str = "listFiles";
    /// The `process` operation.
    pub const PROCESS: &str = "process";
    /// The `tool` field of `process`.
    pub const TOOLS: &str = "tools";
    /// The `prefetch` field of `open`, `opendir` and `scanLines`.
    pub const PREFETCH: &str = "prefetch";
    /// The `credit` operation, and the `credit` field of `exec`, `pty` and `process`.
    pub const CREDIT: &str = "credit";
    /// The `save` and `saveCommit` operations.
    pub const SAVE: &str = "save";
    /// The `pace` operation, and the frames of flow control.
    pub const PACING: &str = "pacing";
    /// Changes to one file keep their order, and [`crate::Frame::withdraw`] stops one that has not begun.
    pub const ORDER: &str = "order";
    /// The `hangUp` and `leaveBackground` fields of `pty`.
    pub const HANG_UP: &str = "hangUp";
}
