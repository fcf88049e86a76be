//! Cutting content into pieces that fit the upward window, and sending them: as requests, or as parts of one request.

use pi_env_flow::Size;
use pi_env_protocol::request::Request;
use pi_env_protocol::{Frame, FrameType, RequestId};

use crate::exchange::Exchange;
use crate::ops::write::Source;
use crate::schedule::Direction;
use crate::{Call, Failure, Outcome};

/// What a request counts for beside its payload, so that empty and tiny ones are paced too.
const REQUEST_BYTES: usize = 64;
/// How many uploads may send parts at once. The daemon holds each one's parts until its request is complete.
const MAX_UPLOADS_IN_PARTS: usize = 8;

/// How much to cut off.
#[derive(Clone, Copy)]
pub enum Extent {
    /// What one turn allows.
    Piece,
    /// A whole window, for a request that nothing can follow for a round trip.
    Window,
    /// All of it, for content that must not be divided.
    Rest,
}

/// Some content, and what it counts for in the window.
pub struct Piece {
    pub bytes: Vec<u8>,
    size: Size,
}

impl Call {
    /// Cuts the next piece off `source`, from `offset` on.
    pub(crate) fn cut_piece(&self, source: &dyn Source, offset: usize, extent: Extent) -> Outcome<Piece> {
        let rest = source.size() - offset;
        let sample_bytes = self.state().session.scheduler.lane(Direction::Up).window.sample_bytes();
        let sample = source.read(offset, rest.min(sample_bytes))?;
        let (ratio, length) = {
            let state = &mut *self.state();
            let window = &state.session.scheduler.lane(Direction::Up).window;
            let ratio = window.ratio_of(&sample, &state.host);
            let length = match extent {
                Extent::Piece => window.piece_bytes(ratio),
                Extent::Window => window.window_bytes(ratio),
                Extent::Rest => rest,
            };
            (ratio, length.min(rest))
        };
        let bytes = if length == sample.len() { sample } else { source.read(offset, length)? };
        Ok(Piece { bytes, size: Size::new(length + REQUEST_BYTES, ratio) })
    }

    /// Sends a request with a piece as its payload. It must directly follow a turn in a pipeline.
    pub(crate) fn send_piece(
        &self,
        request: &Request,
        piece: &Piece,
        parts: Option<&mut Parts<'_>>,
    ) -> Outcome<Exchange> {
        self.state().begin_piece(Direction::Up, piece.size);
        let exchange = self.send_as(parts.as_ref().map(|parts| parts.id), request, &piece.bytes);
        parts.into_iter().for_each(|parts| parts.is_complete = exchange.is_ok());
        self.state().end_upload_piece();
        exchange
    }
}

/// The start of a payload that goes ahead of its request. The daemon does nothing with it until the request follows,
/// and forgets it if this is dropped before.
pub struct Parts<'a> {
    call: &'a Call,
    id: RequestId,
    generation: u32,
    is_complete: bool,
}

impl<'a> Parts<'a> {
    /// `None` if the daemon takes no parts, or holds those of too many uploads already.
    pub fn begin(call: &'a Call) -> Option<Self> {
        let state = &mut *call.state();
        let scheduler = &mut state.session.scheduler;
        if !scheduler.is_paced || scheduler.uploads_in_parts == MAX_UPLOADS_IN_PARTS {
            return None;
        }
        scheduler.uploads_in_parts += 1;
        Some(Self { call, id: state.take_id(), generation: state.generation, is_complete: false })
    }

    /// Sends a piece as a part. It must directly follow a turn in a pipeline.
    pub fn send(&self, piece: &Piece) -> Outcome<()> {
        let frame = Frame::from_parts(FrameType::Part, self.id, &[], &piece.bytes).map_err(|_| Failure::bad_reply())?;
        self.call.count_sent(frame.as_bytes().len());
        let state = &mut *self.call.state();
        state.begin_piece(Direction::Up, piece.size);
        state.link.write(frame);
        state.end_upload_piece();
        Ok(())
    }
}

impl Drop for Parts<'_> {
    fn drop(&mut self) {
        let state = &mut *self.call.state();
        if state.generation == self.generation {
            state.session.scheduler.uploads_in_parts -= 1;
            if !self.is_complete {
                state.link.write(Frame::discard(self.id));
            }
        }
    }
}
