//! The daemon: it serves files, programs and watchers over protocol 1 on stdin and stdout.
//!
//! `serve` reads frames on one thread, which never blocks on anything else. `dispatch` hands each request to the
//! worker `pool` (`files`) or to a thread of its own (`programs`, `watch`), along with the `Responder` that ends it.
//! Later frames find a request in `running`. One more thread writes what they put in the `outbox`. Only `sys`, in
//! `common/`, knows the operating system.

mod command_line;
mod confine;
mod dispatch;
mod files;
mod hello;
mod outbox;
mod pool;
mod programs;
mod reply;
mod responder;
mod running;
mod serve;
mod session;
mod watch;

pub use command_line::main;
pub use pi_env_common::output::{Delivery, OutputWindow, TextDecoder};
use pi_env_common::{failure, sys, temporary, threads};

/// The release, as `--version` and `hello` give it.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
