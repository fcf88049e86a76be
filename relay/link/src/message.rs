//! The layout of a WebSocket message: JSON, or a segment's kind, three offsets and data.

use std::borrow::Cow;
use std::fmt;

use pi_env_flow::{Codec, looks_random};

use crate::history::History;

/// The most stream bytes in one segment, before deflating.
pub const MAX_DATA_BYTES: usize = 256 * 1024;
/// The largest segment on the wire.
pub const MAX_MESSAGE_BYTES: usize = HEADER_BYTES + MAX_DATA_BYTES;

pub(crate) const HEADER_BYTES: usize = 25;

/// How a peer broke the protocol. The session cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkError {
    /// A message is neither JSON nor a segment.
    Malformed,
    /// A segment's data does not inflate, or exceeds [`MAX_DATA_BYTES`].
    BadData,
    /// A segment starts beyond what has arrived.
    Gap,
    /// A segment ends beyond the window.
    Overrun,
    /// The peer claims bytes that were never sent, or asks again for bytes that it has acknowledged.
    BadAcknowledgement,
}

impl LinkError {
    /// The error in words. Unlike `to_string`, this brings no formatting code into the wasm module.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Malformed => "a message is not of the link protocol",
            Self::BadData => "a message does not inflate to 256 KiB or less",
            Self::Gap => "a message is missing",
            Self::Overrun => "a message overruns the window",
            Self::BadAcknowledgement => "an acknowledgement does not match what was sent",
        }
    }
}

impl fmt::Display for LinkError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.describe())
    }
}

impl std::error::Error for LinkError {}

/// One WebSocket message.
#[derive(Clone, Copy, Debug)]
pub enum Message<'a> {
    /// The JSON of a [`crate::control`] message.
    Control(&'a [u8]),
    /// Input for [`crate::Stream::handle_segment`].
    Segment(Segment<'a>),
}

/// The first byte of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Plain = 0,
    Deflated = 1,
    Ping = 2,
    Pong = 3,
    DeflatedWithHistory = 4,
}

/// A piece of the sender's stream, which may be empty, with its acknowledgement and window.
#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    pub(crate) kind: Kind,
    pub(crate) offset: u64,
    pub(crate) received: u64,
    pub(crate) window_end: u64,
    pub(crate) body: &'a [u8],
}

impl<'a> Message<'a> {
    /// Tells the two kinds of message apart.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, LinkError> {
        let kind = match bytes.first() {
            Some(b'{') => return Ok(Self::Control(bytes)),
            Some(0) => Kind::Plain,
            Some(1) => Kind::Deflated,
            Some(2) => Kind::Ping,
            Some(3) => Kind::Pong,
            Some(4) => Kind::DeflatedWithHistory,
            _ => return Err(LinkError::Malformed),
        };
        let (header, body) = bytes.split_at_checked(HEADER_BYTES).ok_or(LinkError::Malformed)?;
        let number = |at: usize| header[at..at + 8].iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        Ok(Self::Segment(Segment { kind, offset: number(1), received: number(9), window_end: number(17), body }))
    }
}

impl<'a> Segment<'a> {
    /// The header and the body, with room for `spare` more bytes of data.
    pub(crate) fn encode(&self, spare: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(HEADER_BYTES + self.body.len() + spare);
        bytes.push(self.kind as u8);
        for number in [self.offset, self.received, self.window_end] {
            bytes.extend_from_slice(&number.to_be_bytes());
        }
        bytes.extend_from_slice(self.body);
        bytes
    }

    /// `history` is absent at an end that has not offered to keep one.
    pub(crate) fn data(&self, history: Option<&History>, codec: &impl Codec) -> Result<Cow<'a, [u8]>, LinkError> {
        match self.kind {
            Kind::Deflated => codec.inflate(self.body, MAX_DATA_BYTES).map(Cow::Owned).ok_or(LinkError::BadData),
            Kind::DeflatedWithHistory => {
                let history = history.ok_or(LinkError::Malformed)?;
                let mut input = history.stored_block();
                input.extend_from_slice(self.body);
                let mut data = codec.inflate(&input, history.len() + MAX_DATA_BYTES).ok_or(LinkError::BadData)?;
                data.drain(..history.len().min(data.len()));
                Ok(Cow::Owned(data))
            }
            _ if self.body.len() > MAX_DATA_BYTES => Err(LinkError::BadData),
            _ => Ok(Cow::Borrowed(self.body)),
        }
    }
}

/// The kind and body for `data` if deflating it pays.
pub(crate) fn deflate(data: &[u8], history: &History, level: u8, codec: &impl Codec) -> Option<(Kind, Vec<u8>)> {
    if data.len() < MIN_DEFLATE_BYTES || looks_random(data) {
        return None;
    }
    let (kind, deflated) = match history.tail(MAX_HISTORY_PER_BYTE * data.len()) {
        [] => (Kind::Deflated, codec.deflate(data, level)),
        history => (Kind::DeflatedWithHistory, codec.deflate_after(history, data, level)),
    };
    (deflated.len() < data.len() - data.len() / 16).then_some((kind, deflated))
}

/// History costs as much time to deflate as data does, so a small message gets only a little of it.
const MAX_HISTORY_PER_BYTE: usize = 4;
/// Less than this shares a packet with its headers either way.
const MIN_DEFLATE_BYTES: usize = 512;
