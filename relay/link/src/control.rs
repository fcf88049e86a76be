//! The JSON messages that open, renew and close a link. Each is an object with one key, which names it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// What a client says outside the stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ClientControl {
    /// As the first message: opens or resumes a session.
    Open(Open),
    /// As the first and only message: works on the target's host key, without a session.
    HostKey(HostKey),
    /// Replaces the link's token, in answer to [`RelayControl::Expiring`].
    Renew {
        /// A token for the same subject and target.
        token: String,
    },
    /// Ends the session at once.
    Close {},
}

/// The opening message of a session's socket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Open {
    /// [`crate::LINK_VERSION`].
    pub version: u32,
    /// The JWT.
    pub token: String,
    /// A target in the relay's config.
    pub target: String,
    /// The session's random id, chosen by the client.
    pub session: String,
    /// A random id for the client's own streams. It differs after a reload, which tells owners of a session apart.
    pub owner: String,
    /// Rises with each socket of one owner.
    pub dial: u32,
    /// What to do if the session is unknown or has another owner.
    pub mode: OpenMode,
    /// How much of the relay's stream this owner has received.
    pub received: u64,
    /// The client keeps the last 32 KiB that it received, and takes segments that refer back to them.
    #[serde(default)]
    pub history: bool,
    /// Trace context, as pairs of name and value. It is never used to authorise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trace: Vec<(String, String)>,
}

/// The client's intent. A session that has this owner already is resumed in every mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OpenMode {
    /// Start the session if it is unknown.
    New,
    /// Only go on where this owner left off.
    Resume,
    /// Take the session from its owner, with new streams.
    Ticket,
}

/// The opening message of a host key socket. It needs the `trust` grant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostKey {
    /// [`crate::LINK_VERSION`].
    pub version: u32,
    /// The JWT.
    pub token: String,
    /// A target in the relay's config.
    pub target: String,
    /// What to do.
    pub action: HostKeyAction,
}

/// What to do about a host key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HostKeyAction {
    /// Fetch it, and trust nothing.
    Scan,
    /// Trust these lines of a scan.
    Accept(Vec<String>),
    /// Trust it no longer.
    Forget,
}

/// What the relay says outside the stream. A client ignores a message that it does not know.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RelayControl<Hello = Box<RawValue>> {
    /// The answer is not ready yet. Sent at once and then every two seconds, so that the socket is not silent.
    Working {},
    /// The session runs; segments may flow from now on.
    Opened(Opened<Hello>),
    /// The answer to [`ClientControl::HostKey`]; empty unless it was a scan.
    HostKeys(HostKeys),
    /// Text for the client's `onLog`: upload progress, warnings, the daemon's stderr.
    Log(String),
    /// The token runs out soon. The client's timers may be throttled, so the relay keeps this time.
    Expiring {},
    /// The relay is shutting down. The client should close the session when no call needs it, and open another.
    #[serde(rename_all = "camelCase")]
    Draining {
        /// How long until the relay ends the session itself.
        within_ms: u64,
    },
    /// A refusal, or the end of the session; the last message on its socket. Its shape is the same in every version.
    Closed(Closed),
}

/// The relay's answer to [`Open`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Opened<Hello = Box<RawValue>> {
    /// How much of this owner's stream the relay has received.
    pub received: u64,
    /// The daemon's reply to `hello`, as the daemon wrote it.
    pub hello: Hello,
    /// How long the session waits for a client that has lost its socket.
    pub grace_ms: u64,
    /// Above every request id that an earlier owner has used.
    pub first_request_id: u32,
    /// Whether the relay passes on the frames of the daemon's feature `pacing`.
    #[serde(default)]
    pub pacing: bool,
}

/// The result of a host key scan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostKeys {
    /// Lines for [`HostKeyAction::Accept`].
    pub lines: Vec<String>,
    /// Their fingerprints, to compare by another channel.
    pub fingerprints: Vec<String>,
}

/// Why the relay closes a socket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Closed {
    /// A stable code; [`code`] has those that a client acts on, and any other is final.
    pub code: String,
    /// The cause and the fix. It never holds a token.
    pub message: String,
}

/// The codes of [`Closed`] that a client acts on.
pub mod code {
    /// A limit is reached for now. Retried.
    pub const BUSY: &str = "busy";
    /// The relay is shutting down. Retried.
    pub const DRAINING: &str = "draining";
    /// The token has run out. The session stays for its grace, and a token function is asked once more.
    pub const EXPIRED: &str = "expired";
    /// The token is none, as when a captive portal has answered the token function. The session stays for its grace.
    pub const UNAUTHORIZED: &str = "unauthorized";
    /// The session is unknown or has ended.
    pub const LOST: &str = "lost";
    /// The daemon has died. Calls on jobs go on in a new session after this and the next two.
    pub const DAEMON_EXITED: &str = "daemon_exited";
    /// The ssh connection has broken.
    pub const HOST_DISCONNECTED: &str = "host_disconnected";
    /// ssh cannot reach the host.
    pub const HOST_UNREACHABLE: &str = "host_unreachable";
    /// Another owner has the session.
    pub const EVICTED: &str = "evicted";
}

impl ClientControl {
    /// The WebSocket message.
    pub fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    /// The version of an opening message, however the rest of it has changed since, or will.
    pub fn version_of(json: &[u8]) -> Option<u64> {
        let message: serde_json::Value = serde_json::from_slice(json).ok()?;
        message.as_object()?.values().next()?.get("version")?.as_u64()
    }
}

impl RelayControl {
    /// The WebSocket message.
    pub fn encode(&self) -> Vec<u8> {
        encode(self)
    }
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(message).unwrap_or_else(|_| unreachable!("control messages have string keys"))
}
