//! Tells when a WebSocket's reader is between messages.
//!
//! The library's read buffer grows to the largest message and never shrinks, which would leave a session that once
//! took an upload several times as large for the rest of its life. The only way to free it is to start a new reader,
//! and that is safe only where the old one holds nothing.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const FINAL: u8 = 0x80;
const CONTROL: u8 = 0x08;
const MASK_BYTES: usize = 4;

/// Follows the framing of RFC 6455, section 5.2. The library checks it, and ends a stream that breaks it.
#[derive(Default)]
struct Position {
    header: Vec<u8>,
    payload_left: u64,
    in_message: bool,
}

impl Position {
    fn advance(&mut self, mut bytes: &[u8]) {
        loop {
            let skipped = self.payload_left.min(bytes.len() as u64);
            self.payload_left -= skipped;
            let Some((byte, rest)) = bytes[skipped as usize..].split_first() else { return };
            bytes = rest;
            self.header.push(*byte);
            if let Some(length) = payload_length(&self.header) {
                if self.header[0] & CONTROL == 0 {
                    self.in_message = self.header[0] & FINAL == 0;
                }
                self.payload_left = length;
                self.header.clear();
            }
        }
    }

    fn is_between_messages(&self) -> bool {
        self.header.is_empty() && self.payload_left == 0 && !self.in_message
    }
}

/// `None` until the header of a client's frame is whole.
fn payload_length(header: &[u8]) -> Option<u64> {
    let short = header.get(1)? & 0x7f;
    let long_bytes = match short {
        126 => 2,
        127 => 8,
        _ => 0,
    };
    let long = header.get(2..2 + long_bytes + MASK_BYTES)?[..long_bytes].iter();
    Some(if long_bytes == 0 { short.into() } else { long.fold(0, |sum, byte| sum << 8 | u64::from(*byte)) })
}

/// A connection that knows where in the framing its reader is, and can be taken away from that reader.
pub struct Watched<T> {
    io: Option<T>,
    position: Position,
}

impl<T: Unpin> Watched<T> {
    pub fn new(io: T) -> Self {
        Self { io: Some(io), position: Position::default() }
    }

    /// Gives the connection if all that was read from it is whole messages. What is left behind fails every call.
    pub fn take_between_messages(&mut self) -> Option<Self> {
        self.io.take_if(|_| self.position.is_between_messages()).map(Self::new)
    }

    fn io(&mut self) -> io::Result<Pin<&mut T>> {
        self.io.as_mut().map(Pin::new).ok_or_else(|| io::ErrorKind::NotConnected.into())
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Watched<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.io()?.poll_read(cx, buffer))?;
        self.position.advance(&buffer.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Watched<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.io()?.poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.io()?.poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.as_ref().is_some_and(T::is_write_vectored)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io()?.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io()?.poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(first: u8, length: usize) -> Vec<u8> {
        let mut bytes = match length {
            0..=125 => vec![first, 0x80 | length as u8],
            126..=65_535 => [&[first, 0x80 | 126][..], &(length as u16).to_be_bytes()].concat(),
            _ => [&[first, 0x80 | 127][..], &(length as u64).to_be_bytes()].concat(),
        };
        bytes.resize(bytes.len() + MASK_BYTES + length, 0x82);
        bytes
    }

    #[test]
    fn only_the_end_of_a_message_is_a_boundary_however_the_bytes_arrive() {
        let (binary, ping, first, middle, last) = (0x82, 0x89, 0x02, 0x00, 0x80);
        let fragmented = [frame(first, 200), frame(ping, 3), frame(middle, 0), frame(last, 70_000)].concat();
        let messages = [frame(binary, 0), frame(binary, 125), frame(ping, 0), fragmented, frame(binary, 65_535)];
        let ends: Vec<_> = (1..=messages.len()).map(|count| messages[..count].concat().len()).collect();
        for step in [1, 2, 7, 1000, 1 << 20] {
            let (mut position, mut at) = (Position::default(), 0);
            for piece in messages.concat().chunks(step) {
                position.advance(piece);
                at += piece.len();
                assert_eq!(position.is_between_messages(), ends.contains(&at), "at {at}, in steps of {step}");
            }
        }
    }
}
