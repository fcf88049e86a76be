//! The real client against the link's real stream, in memory and on a virtual clock. A minute's outage takes no time,
//! and every run repeats exactly.

mod faults;
mod network;
mod pacing;
mod relay;
mod sessions;
mod world;
