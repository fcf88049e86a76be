//! Flow control between a client and a daemon, without I/O or a clock. `docs/architecture.md` derives the rule.
//!
//! Each direction has one [`Window`] at its sender, and every stream in that direction draws on it. Data is sent in
//! pieces, with [`Turns`] deciding whose piece is next. The daemon's [`Sender`] joins the two, and cuts large frames
//! into parts, which a [`Joiner`] at the other end puts together again.

mod codec;
mod joiner;
mod sender;
mod size;
mod turns;
mod window;

pub use codec::{Codec, NativeCodec};
pub use joiner::Joiner;
pub use sender::{Outgoing, Sender};
pub use size::{Size, looks_random};
pub use turns::Turns;
pub use window::{FIRST_WINDOW, MAX_WINDOW_BYTES, SMALL_BYTES, Window};

/// Milliseconds on a steady clock with any origin.
pub type Millis = f64;
