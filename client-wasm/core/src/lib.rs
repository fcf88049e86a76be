//! The pi-env client, without I/O, a clock or JavaScript.
//!
//! A [`Client`] is one connection. Its owner feeds it socket messages and the time, and carries out its [`Effect`]s.
//! Work is a [`Call`]: one of the `async fn`s in [`ops`], run by the client's own executor. Beneath the calls, `requests`
//! matches replies, `changes` keeps writes in order, `slots` queues file calls, `schedule` paces bulk data, and `link`
//! keeps the session alive across sockets.

mod call;
mod changes;
mod client;
mod exchange;
mod failure;
mod handover;
mod heartbeat;
mod hex;
mod json;
mod link;
pub mod ops;
pub mod path;
mod pieces;
mod pipeline;
mod requests;
mod schedule;
mod slots;
mod snapshot;
mod state;
mod table;
mod wake;

pub use call::{Call, CallId, Cost, Signal};
pub use client::{Client, Options, Stats};
pub use failure::{Failure, Outcome, code};
pub use link::{Effect, SocketId, Status};
pub use pi_env_flow::Codec;
pub use pi_env_link::Millis;

/// What the client borrows from the runtime around it.
pub trait Host: Codec {
    /// 128 bits that nobody can guess.
    fn random(&self) -> u128;

    /// The host name and the path of a URL as the WHATWG parser gives them, or `None` if it is malformed.
    fn parse_url(&self, url: &str) -> Option<(String, String)>;
}
