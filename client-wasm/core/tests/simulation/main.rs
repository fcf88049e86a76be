//! The real client against the relay's real session and the daemon's real flow control, in memory and on a virtual
//! clock. A minute's outage takes no time, every run repeats exactly, and a delay is a count and not a timing.

mod calls;
mod content;
mod daemon;
mod faults;
mod network;
mod relay;
mod sessions;
mod streams;
mod transfers;
mod world;
