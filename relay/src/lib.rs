//! The relay between WebSocket clients and pi-env daemons, and its command line.
//!
//! A connection passes through the modules in this order. `http` accepts it, checks `Origin` and `Host` and upgrades
//! it. `link` reads the opening message, has `auth` check the token and hands the socket to its session's task, which
//! starts the daemon. The crate `pi-env-session` is what that task decides, as a state machine without I/O. A request
//! for a preview's host name goes from `http` to `preview` instead, one under `/targets` to `admin`, and one under
//! `/pairing` to `devices`. `targets` says what a target's name stands for, and `relay` holds what all of them share.
//! `docs/link.md` states the relay's duties, and `docs/security.md` what it defends against.

mod admin;
mod auth;
pub mod cli;
mod config;
mod devices;
mod doctor;
mod http;
mod link;
mod preview;
mod relay;
mod state;
mod targets;
mod telemetry;

use pi_env_session::refusal;

/// Locks state that is valid after every single change, so that a panic elsewhere cannot have broken it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
