//! The frame layout: length, type, request id, JSON and raw payload.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The most that a frame's length field may say.
pub const MAX_FRAME_BYTES: usize = 16 * 1024 * 1024;
/// The largest payload that a daemon sends.
pub const MAX_PAYLOAD_BYTES: usize = MAX_FRAME_BYTES - 64 * 1024;

const LENGTH_BYTES: usize = 4;
const HEADER_BYTES: usize = 13;
/// A declared length reserves at most this much before the bytes arrive.
const RESERVE_BYTES: usize = 2 * 1024 * 1024;

/// Names a request, and with it its events, its reply and the program that it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RequestId(pub u32);

/// What a frame is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameType {
    /// Starts an operation.
    Request = 1,
    /// Ends a request well.
    Result = 2,
    /// Ends a request with a [`crate::WireError`].
    Error = 3,
    /// Progress of a live request.
    Event = 4,
    /// Stops a request.
    Cancel = 5,
    /// Shows that the sender lives.
    Ping = 6,
    /// Feature `pacing`: the start of the JSON and the payload of the next frame with this id.
    Part = 64,
    /// Feature `pacing`: asks for a [`FrameType::Receipt`]. Its id is not that of a request.
    Mark = 65,
    /// Feature `pacing`: says that the mark with this id has arrived, and when.
    Receipt = 66,
    /// Feature `pacing`: the client has no use for the parts that it sent for this id, or for more of its output.
    Discard = 67,
}

/// Why bytes are not a frame. A stream cannot go on after one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameError {
    /// The length is below the header's size or above [`MAX_FRAME_BYTES`].
    Length(u64),
    /// The JSON would reach past the frame's end.
    JsonOverrun,
}

impl fmt::Display for FrameError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Length(length) => write!(f, "a frame of {length} bytes is outside the limits of 9 bytes and 16 MiB"),
            Self::JsonOverrun => f.write_str("a frame's JSON reaches past its end"),
        }
    }
}

impl std::error::Error for FrameError {}

/// One whole, well-formed frame, held as its wire bytes so that forwarding it copies nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame(Vec<u8>);

impl Frame {
    /// Builds a frame, or fails if it would exceed [`MAX_FRAME_BYTES`].
    pub fn new(kind: FrameType, id: RequestId, json: &impl Serialize, payload: &[u8]) -> Result<Self, FrameError> {
        let json = serde_json::to_vec(json).unwrap_or_else(|_| unreachable!("wire types have string keys"));
        Self::from_parts(kind, id, &json, payload)
    }

    /// Like [`Frame::new`], from JSON text.
    pub fn from_parts(kind: FrameType, id: RequestId, json: &[u8], payload: &[u8]) -> Result<Self, FrameError> {
        let mut bytes = Self::start(kind, id, json, payload.len(), payload.len())?;
        bytes.extend_from_slice(payload);
        Ok(Self(bytes))
    }

    /// All of a frame but its payload, for a sender that writes the payload from where it lies.
    pub fn head(kind: FrameType, id: RequestId, json: &[u8], payload_bytes: usize) -> Result<Vec<u8>, FrameError> {
        Self::start(kind, id, json, payload_bytes, 0)
    }

    /// The length field of a frame with this much JSON and payload, or the error that it would be too large.
    pub fn length(json_bytes: usize, payload_bytes: usize) -> Result<usize, FrameError> {
        let length = HEADER_BYTES - LENGTH_BYTES + json_bytes + payload_bytes;
        if length > MAX_FRAME_BYTES { Err(FrameError::Length(length as u64)) } else { Ok(length) }
    }

    fn start(kind: FrameType, id: RequestId, json: &[u8], payload: usize, spare: usize) -> Result<Vec<u8>, FrameError> {
        let length = Self::length(json.len(), payload)?;
        let mut bytes = Vec::with_capacity(HEADER_BYTES + json.len() + spare);
        bytes.extend_from_slice(&(length as u32).to_be_bytes());
        bytes.push(kind as u8);
        bytes.extend_from_slice(&id.0.to_be_bytes());
        bytes.extend_from_slice(&(json.len() as u32).to_be_bytes());
        bytes.extend_from_slice(json);
        Ok(bytes)
    }

    /// A ping.
    pub fn ping() -> Self {
        Self::small(FrameType::Ping, RequestId(0), b"{}")
    }

    /// Asks that a request end as `aborted`.
    pub fn cancel(id: RequestId) -> Self {
        Self::small(FrameType::Cancel, id, b"{}")
    }

    /// Asks that a request's program be killed, and the request end with its exit code.
    pub fn kill(id: RequestId) -> Self {
        Self::small(FrameType::Cancel, id, br#"{"mode":"kill"}"#)
    }

    /// Feature `order`: asks that a change which has not begun never does. For any other request it is a plain cancel.
    pub fn withdraw(id: RequestId) -> Self {
        Self::small(FrameType::Cancel, id, br#"{"mode":"withdraw"}"#)
    }

    /// A mark. It also tells how many plain bytes its sender may have in flight, and the least time that its marks
    /// take, from the sender's clock to the receiver's.
    pub fn mark(id: u32, window_bytes: f64, idle_delay_ms: f64) -> Self {
        Self::with_numbers(FrameType::Mark, id, &[window_bytes.to_be_bytes(), idle_delay_ms.to_be_bytes()])
    }

    /// The receipt for this mark, which arrived at `now`, in milliseconds on the receiver's clock.
    pub fn receipt(&self, now: f64) -> Self {
        Self::with_numbers(FrameType::Receipt, self.id().0, &[now.to_be_bytes()])
    }

    /// See [`FrameType::Discard`].
    pub fn discard(id: RequestId) -> Self {
        Self::small(FrameType::Discard, id, b"")
    }

    /// The `window_bytes` of a [`Frame::mark`].
    pub fn marked_window_bytes(&self) -> f64 {
        self.number(0)
    }

    /// The `idle_delay_ms` of a [`Frame::mark`].
    pub fn marked_idle_delay(&self) -> f64 {
        self.number(1)
    }

    /// The time in a [`Frame::receipt`].
    pub fn arrival_time(&self) -> f64 {
        self.number(0)
    }

    /// The number at this place in a mark or a receipt, or NaN if there is none.
    fn number(&self, place: usize) -> f64 {
        self.payload()
            .get(8 * place..)
            .and_then(<[u8]>::first_chunk)
            .map_or(f64::NAN, |bytes| f64::from_be_bytes(*bytes))
    }

    fn with_numbers(kind: FrameType, id: u32, numbers: &[[u8; 8]]) -> Self {
        Self::from_parts(kind, RequestId(id), b"", numbers.as_flattened())
            .unwrap_or_else(|_| unreachable!("a few bytes fit a frame"))
    }

    fn small(kind: FrameType, id: RequestId, json: &'static [u8]) -> Self {
        Self::from_parts(kind, id, json, &[]).unwrap_or_else(|_| unreachable!("a few bytes fit a frame"))
    }

    /// Whether this cancel frame is a [`Frame::kill`].
    pub fn is_kill(&self) -> bool {
        self.parse::<serde_json::Value>().is_ok_and(|json| json["mode"] == "kill")
    }

    /// Whether this cancel frame is a [`Frame::withdraw`].
    pub fn is_withdrawal(&self) -> bool {
        self.parse::<serde_json::Value>().is_ok_and(|json| json["mode"] == "withdraw")
    }

    /// The frame's type, or `None` for one that both sides must ignore.
    pub fn kind(&self) -> Option<FrameType> {
        use FrameType::{Cancel, Discard, Error, Event, Mark, Part, Ping, Receipt, Request, Result};
        [Request, Result, Error, Event, Cancel, Ping, Part, Mark, Receipt, Discard]
            .into_iter()
            .find(|kind| *kind as u8 == self.0[4])
    }

    /// The request that the frame belongs to.
    pub fn id(&self) -> RequestId {
        RequestId(number_at(&self.0, 5))
    }

    /// The JSON text; `{}` if the frame has none.
    pub fn json(&self) -> &[u8] {
        match self.raw_json() {
            [] => b"{}",
            json => json,
        }
    }

    /// The JSON section as it is, which in a part is only a piece of JSON text.
    pub fn raw_json(&self) -> &[u8] {
        &self.0[HEADER_BYTES..self.payload_start()]
    }

    /// Reads the JSON as a result, an error or an event. Requests go through [`crate::request::Request::parse`].
    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(self.json())
    }

    /// The raw bytes after the JSON.
    pub fn payload(&self) -> &[u8] {
        &self.0[self.payload_start()..]
    }

    /// The whole frame as it stands on the wire.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The whole frame as it stands on the wire.
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    fn payload_start(&self) -> usize {
        HEADER_BYTES + number_at(&self.0, 9) as usize
    }
}

fn number_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

/// Cuts a byte stream into frames. Between frames it holds no memory.
#[derive(Debug, Default)]
pub struct FrameDecoder {
    partial: Vec<u8>,
}

impl FrameDecoder {
    /// Takes bytes off the front of `input` until a frame is whole. `None` means that `input` is used up.
    pub fn decode(&mut self, input: &mut &[u8]) -> Result<Option<Frame>, FrameError> {
        if !self.fill(LENGTH_BYTES, input) {
            return Ok(None);
        }
        let length = number_at(&self.partial, 0) as usize;
        if !(HEADER_BYTES - LENGTH_BYTES..=MAX_FRAME_BYTES).contains(&length) {
            return Err(FrameError::Length(length as u64));
        }
        let total = LENGTH_BYTES + length;
        self.partial.reserve_exact(total.min(RESERVE_BYTES).saturating_sub(self.partial.len()));
        if !self.fill(HEADER_BYTES, input) {
            return Ok(None);
        }
        if number_at(&self.partial, 9) as usize > total - HEADER_BYTES {
            return Err(FrameError::JsonOverrun);
        }
        Ok(self.fill(total, input).then(|| Frame(std::mem::take(&mut self.partial))))
    }

    /// The bytes held of a frame that is not whole yet.
    pub fn partial_bytes(&self) -> usize {
        self.partial.len()
    }

    fn fill(&mut self, wanted: usize, input: &mut &[u8]) -> bool {
        let (taken, rest) = input.split_at(wanted.saturating_sub(self.partial.len()).min(input.len()));
        self.partial.extend_from_slice(taken);
        *input = rest;
        self.partial.len() >= wanted
    }
}
