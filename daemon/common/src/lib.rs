//! What the daemon and its host tools share, so that a job starts and treats a program exactly as a request does.
//!
//! `sys` is the seam to the operating system, and `failure` words its errors for the wire. `launch` starts programs,
//! and `output` has the rules for a command's output.
#![allow(missing_docs, reason = "the crate is internal, and its platform back ends repeat each item")]

pub mod failure;
pub mod launch;
pub mod output;
pub mod sys;
pub mod temporary;
pub mod threads;
