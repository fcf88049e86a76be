//! The fields of requests that start programs.
//!
//! With the feature `credit`, a `credit` field is the first offset granted (see [`super::Request::Credit`]). The daemon
//! then reads no output past the grant (an `exec` may overshoot by what decoding adds), and answers `ptyWrite` and
//! `processWrite` only once the bytes are written or the program has ended. A program that is killed needs no more
//! credit to end its request.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::fields::{lenient, lenient_true, millis, string_pairs, yes};
use crate::tools::Tool;

/// Gives a [`crate::reply::Exited`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exec {
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub argv: Option<Vec<String>>,
    pub cwd: String,
    #[serde(default, with = "string_pairs")]
    pub env: Vec<(String, String)>,
    #[serde(default = "yes", deserialize_with = "lenient_true")]
    pub inherit_env: bool,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub shell_path: Option<String>,
    #[serde(rename = "timeoutMs", default, with = "millis", skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub spill: Option<Spill>,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// Ignored with a `window`, which never slows the program.
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub credit: Option<u64>,
}

/// Once a command's output passes either threshold, all of it is kept in a file on the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spill {
    pub after_bytes: u64,
    pub after_lines: u64,
}

/// The tail of the output that the caller keeps, and how fast it takes it. The daemon may skip all before that tail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    pub max_bytes: u64,
    pub max_lines: u64,
    #[serde(deserialize_with = "whole")]
    pub min_interval_ms: u64,
    #[serde(deserialize_with = "whole")]
    pub bytes_per_second: u64,
}

/// Times and rates may come with a fraction.
fn whole<'de, D: serde::Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    Ok(f64::deserialize(input)? as u64)
}

/// Gives a [`crate::reply::Exited`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pty {
    pub cwd: String,
    pub cols: u64,
    pub rows: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argv: Option<Vec<String>>,
    #[serde(default, with = "string_pairs")]
    pub env: Vec<(String, String)>,
    #[serde(default = "yes", deserialize_with = "lenient_true")]
    pub inherit_env: bool,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub credit: Option<u64>,
    /// For the relay: keeps the terminal under this name across a reload. The daemon ignores it.
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub keep: Option<String>,
    /// Feature `hangUp`: a cancel or the daemon's end hangs the terminal up first, and kills only what still runs later.
    #[serde(default, deserialize_with = "lenient")]
    pub hang_up: bool,
    /// Feature `hangUp`: what outlives the hang-up in the background is not killed.
    #[serde(default, deserialize_with = "lenient")]
    pub leave_background: bool,
}

/// Gives a [`crate::reply::Exited`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Process {
    pub cwd: String,
    /// A request has exactly one of `argv` and `tool`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argv: Option<Vec<String>>,
    /// Feature `tools`: the host tool to run. `cwd`, `env` and `inherit_env` then have no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<Tool>,
    #[serde(default, with = "string_pairs")]
    pub env: Vec<(String, String)>,
    #[serde(default = "yes", deserialize_with = "lenient_true")]
    pub inherit_env: bool,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub credit: Option<u64>,
}
