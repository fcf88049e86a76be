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
    pub is_paused_by_client: bool,
    /// How much more of the session's buffer the program may fill while the client is away.
    pub share_bytes: usize,
}

impl Credit {
    pub fn new(granted: u64) -> Self {
        Self { granted, granted_by_client: granted, is_paused_by_client: false, share_bytes: 0 }
    }

    /// A grant of 0 means that the client holds the output back.
    pub fn handle_client_grant(&mut self, offset: u64) {
        self.granted = self.granted.max(offset);
        self.granted_by_client = self.granted_by_client.max(offset);
        self.is_paused_by_client = offset == 0;
    }

    /// Gives the program `bytes` of the buffer for this outage. What it has printed beyond the client's own grant, in
    /// earlier outages, is deducted. Otherwise each outage would add a share to what a client that does not read holds.
    pub fn set_share(&mut self, bytes: usize, output_offset: u64) {
        self.share_bytes = (bytes as u64).saturating_sub(output_offset.saturating_sub(self.granted_by_client)) as usize;
    }

    /// Grants the whole share at once. A daemon that paces holds the output back itself, so the relay cannot see how much
    /// of the credit is used, and cannot top it up in steps.
    pub fn grant_share(&mut self, target: RequestId, output_offset: u64, daemon: &mut DaemonPipe) {
        let offset = output_offset + std::mem::take(&mut self.share_bytes) as u64;
        if offset > self.granted {
            self.granted = offset;
            daemon.ask(&Request::Credit { target, offset });
        }
    }

    /// Keeps the grant ahead of `output_offset` by up to a step, and by no more than `room`.
    pub fn top_up(&mut self, target: RequestId, output_offset: u64, room: usize, daemon: &mut DaemonPipe) {
        let step = STEP_BYTES.min(room as u64);
        if step > 0 && self.granted <= output_offset + step / 2 {
            self.granted = output_offset + step;
            daemon.ask(&Request::Credit { target, offset: self.granted });
        }
    }
}
