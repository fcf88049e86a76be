//! The credit of one program, which the relay grants while no client does.

use pi_env_protocol::RequestId;
use pi_env_protocol::request::Request;

use crate::daemon::DaemonPipe;

/// A grant cannot be taken back, and what is left of one delays a later Ctrl-C. So the relay grants little at a time.
const STEP_BYTES: u64 = 64 * 1024;

#[derive(Debug)]
pub struct Credit {
    granted: u64,
    /// How much more of the session's buffer the program may fill while the client is away.
    pub share_bytes: usize,
}

impl Credit {
    pub fn new(granted: u64) -> Self {
        Self { granted, share_bytes: 0 }
    }

    pub fn granted_by_client(&mut self, offset: u64) {
        self.granted = self.granted.max(offset);
    }

    /// Keeps the grant ahead of `output` by up to a step, and by no more than `room`.
    pub fn top_up(&mut self, target: RequestId, output: u64, room: usize, daemon: &mut DaemonPipe) {
        let step = STEP_BYTES.min(room as u64);
        if step > 0 && self.granted <= output + step / 2 {
            self.granted = output + step;
            daemon.ask(&Request::Credit { target, offset: self.granted });
        }
    }
}
