//! One WebSocket.

use std::net::{IpAddr, SocketAddr};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio_websockets::{CloseCode, Error, Limits, Message, ServerBuilder, WebSocketStream};

use super::boundary::Watched;

/// The size of the library's first read buffer.
const SMALL_MESSAGE_BYTES: usize = 8 * 1024;
const FAREWELL_LIMIT: Duration = Duration::from_secs(10);
/// The library queues a pong for each WebSocket ping, also for a peer that never reads them.
const MAX_UNSENT_PONGS: u32 = 1000;

/// Who is at the other end, for the log.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    /// What `X-Forwarded-For` ends in. Only as true as the proxy that sets it, so it decides nothing.
    pub forwarded_for: Option<IpAddr>,
}

/// Why a socket gives no more messages.
#[derive(Debug)]
pub enum SocketError {
    Gone,
    /// The library has already answered with the close code 1009.
    TooLarge,
}

/// A client's WebSocket, as whole messages in both directions.
pub struct Socket {
    stream: WebSocketStream<Watched<TokioIo<Upgraded>>>,
    /// Since the stream was made.
    had_large_message: bool,
    last_was_small: bool,
    unsent_pongs: u32,
    pub peer: Peer,
    /// The routing key in its URL.
    pub route: Option<String>,
}

impl Socket {
    pub fn with_route(mut self: Box<Self>, route: Option<String>) -> Box<Self> {
        self.route = route;
        self
    }

    /// It takes no message until [`Socket::set_message_limit`].
    pub fn new(io: Upgraded, peer: Peer) -> Box<Self> {
        let stream = ServerBuilder::new()
            .limits(Limits::default().max_payload_len(Some(0)))
            .serve(Watched::new(TokioIo::new(io)));
        Box::new(Self { stream, had_large_message: false, last_was_small: false, unsent_pongs: 0, peer, route: None })
    }

    pub fn set_message_limit(&mut self, bytes: usize) {
        self.stream.limits_mut().set_max_payload_len(Some(bytes));
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> Result<Bytes, SocketError> {
        std::future::poll_fn(|cx| self.poll_receive(cx)).await
    }

    pub fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, SocketError>> {
        loop {
            let Poll::Ready(next) = self.stream.poll_next_unpin(cx) else {
                self.shed_read_buffer(cx);
                return Poll::Pending;
            };
            match next {
                Some(Ok(message)) if message.is_binary() || message.is_text() => {
                    self.last_was_small = message.as_payload().len() <= SMALL_MESSAGE_BYTES;
                    self.had_large_message |= !self.last_was_small;
                    return Poll::Ready(Ok(message.into_payload().into()));
                }
                Some(Ok(message)) if message.is_ping() && self.unsent_pongs < MAX_UNSENT_PONGS => {
                    self.unsent_pongs += 1;
                    let _ = self.poll_flush(cx);
                }
                // The library sends its answer, and then the stream ends. A new one would not know of the close.
                Some(Ok(message)) if message.is_close() => self.had_large_message = false,
                Some(Ok(message)) if message.is_pong() => {}
                Some(Err(Error::PayloadTooLong { .. })) => return Poll::Ready(Err(SocketError::TooLarge)),
                _ => return Poll::Ready(Err(SocketError::Gone)),
            }
        }
    }

    /// Call it when the stream has no message to give. A small message marks the end of a transfer, and at the latest
    /// the answer to the relay's next ping is one.
    fn shed_read_buffer(&mut self, cx: &mut Context<'_>) {
        if self.had_large_message
            && self.last_was_small
            && matches!(self.poll_flush(cx), Poll::Ready(Ok(())))
            && let Some(io) = self.stream.get_mut().take_between_messages()
        {
            self.stream = ServerBuilder::new().limits(*self.stream.limits()).serve(io);
            self.had_large_message = false;
        }
    }

    /// Ready once the system has taken every message so far.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), SocketError>> {
        ready!(self.stream.poll_flush_unpin(cx)).map_err(|_| SocketError::Gone)?;
        self.unsent_pongs = 0;
        Poll::Ready(Ok(()))
    }

    /// Queues a message for [`Socket::poll_flush`].
    pub fn start_send(&mut self, message: Vec<u8>) -> Result<(), SocketError> {
        self.stream.start_send_unpin(Message::binary(message)).map_err(|_| SocketError::Gone)
    }

    pub async fn send(&mut self, message: Vec<u8>) -> Result<(), SocketError> {
        self.start_send(message)?;
        std::future::poll_fn(|cx| self.poll_flush(cx)).await
    }

    /// Sends `last` and closes. It reads on until the peer has closed too, because closing over unread input resets
    /// the connection, and a reset can destroy what the peer has not yet read.
    pub async fn close(mut self: Box<Self>, last: Option<Vec<u8>>) {
        let farewell = async {
            let _ = last.map(|message| self.start_send(message));
            let _ = self.stream.start_send_unpin(Message::close(Some(CloseCode::NORMAL_CLOSURE), ""));
            let _ = self.stream.flush().await;
            while let Some(Ok(message)) = self.stream.next().await
                && !message.is_ping()
            {}
            let _ = self.stream.close().await;
        };
        let _ = tokio::time::timeout(FAREWELL_LIMIT, farewell).await;
    }
}
