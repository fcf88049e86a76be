//! The protocol between a client and the relay, without I/O. Both ends use it; `docs/link.md` describes it.
//!
//! A WebSocket message is a [`Message`]: either JSON from [`control`], which opens and closes the link, or a
//! [`Segment`]. Each end feeds segments to its [`Stream`], which outlives sockets and delivers every byte once.

mod backlog;
pub mod control;
mod history;
mod message;
mod pace;
mod stream;

pub use message::{LinkError, MAX_DATA_BYTES, MAX_MESSAGE_BYTES, Message, Segment};
pub use stream::{Stream, Traffic};

/// The version in the opening message.
pub const LINK_VERSION: u32 = 1;

/// The relay's WebSocket route, below its base URL.
pub const LINK_PATH: &str = "/link";

/// Request ids from here up belong to the relay's own requests to the daemon.
pub const FIRST_RELAY_REQUEST_ID: u32 = 0x8000_0000;

/// Milliseconds on a steady clock with any origin.
pub type Millis = f64;
