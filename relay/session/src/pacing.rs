//! The relay's part in the flow control between the client and the daemon. It passes their frames on, bounds the
//! parts that the daemon has to hold, and tells the daemon when the client is away or replaced.

use std::collections::BTreeMap;

use pi_env_protocol::request::{PaceMode, Request};
use pi_env_protocol::{Frame, RequestId};

use crate::daemon::DaemonPipe;
use crate::refusal::Refusal;

/// The most that a client may have sent in parts of requests that it has not completed.
const MAX_PART_BYTES: usize = 16 * 1024 * 1024;
/// What a part counts for at least, so that the number of unfinished requests is bounded too.
const MIN_PART_BYTES: usize = 256;

/// The flow control of the current owner.
#[derive(Default)]
pub struct Pacing {
    is_on: bool,
    /// The size of the parts of each request that is not complete.
    parts: BTreeMap<RequestId, usize>,
    part_bytes: usize,
}

impl Pacing {
    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// Takes note of a `pace` request of the client.
    pub fn set_mode(&mut self, mode: PaceMode) {
        match mode {
            PaceMode::On => self.is_on = true,
            PaceMode::Away => {}
            PaceMode::Off => *self = Self::default(),
        }
    }

    /// Tells the daemon of a change that the client cannot tell it.
    pub fn announce(&mut self, mode: PaceMode, daemon: &mut DaemonPipe) {
        if self.is_on {
            daemon.ask(&Request::Pace { mode });
            self.set_mode(mode);
        }
    }

    /// Counts a part from the client. It may carry only payload, since the relay checks a request by its JSON.
    pub fn add_part(&mut self, part: &Frame) -> Result<(), Refusal> {
        let bytes = part.payload().len().max(MIN_PART_BYTES);
        *self.parts.entry(part.id()).or_default() += bytes;
        self.part_bytes += bytes;
        if !part.raw_json().is_empty() || self.part_bytes > MAX_PART_BYTES {
            return Err(Refusal::protocol_error("a part has JSON, or unfinished requests have more than 16 MiB"));
        }
        Ok(())
    }

    /// The request is complete or discarded. Says whether it had parts.
    pub fn end_parts(&mut self, id: RequestId) -> bool {
        self.parts.remove(&id).inspect(|bytes| self.part_bytes -= bytes).is_some()
    }
}
