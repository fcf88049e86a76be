//! Putting a frame together from its parts.

use pi_env_protocol::{Frame, FrameError, MAX_FRAME_BYTES};

/// The parts that have come so far for one request's next frame.
#[derive(Debug, Default)]
pub struct Joiner {
    json: Vec<u8>,
    payload: Vec<u8>,
}

impl Joiner {
    /// Whether no part has come.
    pub fn is_empty(&self) -> bool {
        self.json.is_empty() && self.payload.is_empty()
    }

    /// Takes a part. It holds little more than the largest frame, beyond which [`Joiner::finish`] fails anyway.
    pub fn push(&mut self, part: &Frame) {
        if self.json.len() + self.payload.len() <= MAX_FRAME_BYTES {
            self.json.extend_from_slice(part.raw_json());
            self.payload.extend_from_slice(part.payload());
        }
    }

    /// The whole frame that `last` ends. The joiner is empty afterwards.
    pub fn finish(&mut self, last: Frame) -> Result<Frame, FrameError> {
        let Some(kind) = last.kind().filter(|_| !self.is_empty()) else { return Ok(last) };
        self.push(&last);
        let Self { json, payload } = std::mem::take(self);
        Frame::from_parts(kind, last.id(), &json, &payload)
    }
}
