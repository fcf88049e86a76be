//! The port tools: `connect` carries bytes to a port of the loopback, and [`list`] finds the ports that listen.

mod connect;
#[cfg(any(test, not(any(target_os = "linux", target_os = "android"))))]
mod netstat;
#[cfg(any(target_os = "linux", target_os = "android"))]
mod procfs;

use pi_env_common::failure::Outcome;
use pi_env_protocol::tools::ports::ListeningPort;

pub use self::connect::open;
#[cfg(not(any(target_os = "linux", target_os = "android")))]
use self::netstat::listening;
#[cfg(any(target_os = "linux", target_os = "android"))]
use self::procfs::listening;

/// Sorted by port and address. Sockets that share both, as with `SO_REUSEPORT`, count once.
pub fn list() -> Outcome<Vec<ListeningPort>> {
    let mut ports = listening()?;
    ports.sort();
    ports.dedup_by(|one, other| (one.port, &one.address) == (other.port, &other.address));
    Ok(ports)
}
