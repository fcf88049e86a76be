//! The credit of one program, which the relay grants while no client does.

use pi_env_protocol::RequestId;
use pi_env_protocol::request::Request;

use crate::daemon::DaemonPipe;

/// A grant cannot be taken back, and what is left of one delays a later Ctrl-C. So the relay grants little at a time.
const STEP_BYTES: u64 = 64 * 1024;

/// How much output one program has been allowed to send, and how much of that the client allowed itself.
#[derive(Debug)]
pub struct Credit {
    granted: u64,
    granted_by_client: u64,
    /// The client has said that it takes no output for now, so the relay should not grant any in its place.
    pub is_held: bool,
    /// How much more of the session's buffer the program may fill while the client is away.
    pub share_bytes: usize,
}

impl Credit {
    pub fn new(granted: u64) -> Self {
        Self { granted, granted_by_client: granted, is_held: false, share_bytes: 0 }
    }

    /// A grant of 0 means that the client holds the output back.
    pub fn granted_by_client(&mut self, offset: u64) {
        self.granted = self.granted.max(offset);
        self.granted_by_client = self.granted_by_client.max(offset);
        self.is_held = offset == 0;
    }

    /// Gives the program `bytes` of the buffer, less what it has had beyond the client's grant already. Otherwise a
    /// client that takes no output would have to hold another share after each outage.
    pub fn set_share(&mut self, bytes: usize, output: u64) {
        self.share_bytes = (bytes as u64).saturating_sub(output.saturating_sub(self.granted_by_client)) as usize;
    }

    /// Grants the whole share at once. A daemon that paces keeps the output itself, so the relay cannot follow it.
    pub fn grant_share(&mut self, target: RequestId, output: u64, daemon: &mut DaemonPipe) {
        let offset = output + std::mem::take(&mut self.share_bytes) as u64;
        if offset > self.granted {
            self.granted = offset;
            daemon.ask(&Request::Credit { target, offset });
        }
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
