//! What the client asks of its owner.

use crate::Failure;

/// Names one dial: its token and its socket. Input under an older id is ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SocketId(pub u32);

/// The connection's state, fit for a status bar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// There is no session; the next call opens one.
    Idle,
    /// A session is being opened.
    Connecting,
    /// The session has a socket.
    Connected,
    /// The session has lost its socket, and calls wait for the next.
    Reconnecting,
    /// For good.
    Closed,
}

/// Something for the owner to do. There is at most one socket at a time.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Get a token, and pass it to [`crate::Client::handle_token`].
    AskToken(SocketId),
    /// Open a WebSocket with this routing key.
    Dial(SocketId, String),
    /// Send a binary message on the socket.
    Send(Vec<u8>),
    /// Close the socket, without waiting for it.
    HangUp,
    /// Text from the relay.
    Log(String),
    /// The new state, and the failure that led to it.
    State(Status, Option<Failure>),
    /// Call [`crate::Client::handle_task_end`] late in the runtime's current task, and before its next one.
    AwaitTaskEnd,
}
