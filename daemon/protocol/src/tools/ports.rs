//! The records of the tools `listPorts` and `openPort`.
//!
//! `openPort` sends an empty event once it is connected, and then the server's bytes as the payloads of events. Its
//! result says that the server has ended its side. After the arguments its stdin is not framed: those bytes go to the
//! server, and their end is a half close. The tool exits when both sides have ended, or after an error.

use serde::{Deserialize, Serialize};

/// A TCP socket that listens on the host.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ListeningPort {
    /// From 1 to 65535.
    pub port: u16,
    /// The address that it is bound to, such as `127.0.0.1`, `0.0.0.0` or `::`.
    pub address: String,
    /// The process that holds it, if this user may know.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// The short name of that process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}
