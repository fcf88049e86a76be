//! From an upgraded socket to a running session.
//!
//! `opening` reads the first message and checks its token. The [`Registry`] finds or starts the session's `driver`,
//! the one task that owns its [`Socket`], its daemon and its state machine. ssh logins wait their turn in [`Logins`].

mod boundary;
mod driver;
mod host_keys;
mod launch;
mod logins;
mod opening;
mod registry;
mod report;
mod socket;

pub use self::launch::{RunningDaemon, launch};
pub use self::logins::Logins;
pub use self::opening::{note_refusal, refuse, serve};
pub use self::registry::Registry;
pub use self::socket::{Peer, Socket};
