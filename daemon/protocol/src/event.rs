//! The JSON of event frames.
#![allow(missing_docs, reason = "a field that mirrors the wire is described in docs/protocol.md")]

use serde::{Deserialize, Serialize};

use crate::request::WatchMode;

/// Progress of a live request; `kind` says which other fields are there. It is one struct because serde's tagged
/// enums would swell the wasm module.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub kind: EventKind,
    /// `started`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// `output` of `exec` and `process`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<OutputStream>,
    /// `output` of `exec` with a window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<Skipped>,
    /// `output` that the relay repeats for `attachTerminal`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replay: bool,
    /// `ready`, and a `change` that goes over to polling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<WatchMode>,
    /// `change`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<Vec<String>>,
    /// `change`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overflow: bool,
    /// `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Event {
    /// An event with no other field yet.
    pub fn new(kind: EventKind) -> Self {
        Self { kind, ..Self::default() }
    }
}

/// What an [`Event`] reports. Programs send the first two, and watchers the next three. A kind that a later daemon adds
/// reads as `Unknown`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum EventKind {
    Started,
    Output,
    Ready,
    Change,
    Error,
    #[default]
    #[serde(other)]
    Unknown,
}

/// Where a program wrote its output. The variants also serve as the indices 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OutputStream {
    Stdout,
    Stderr,
}

/// Decoded output that a window left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Skipped {
    pub bytes: u64,
    pub newlines: u64,
    pub ends_with_newline: bool,
}
