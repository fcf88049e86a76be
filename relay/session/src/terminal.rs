//! A terminal that outlives its owner, with its recent output.

use std::collections::VecDeque;

use pi_env_protocol::event::{Event, EventKind};
use pi_env_protocol::{Frame, FrameType, RequestId};

const REPLAY_FRAME_BYTES: usize = 64 * 1024;
const LONGEST_LINE_BYTES: usize = 4096;

/// A kept terminal, with the end of its output to replay to the next client that attaches.
#[derive(Debug)]
pub struct Terminal {
    pub name: String,
    /// `None` until the daemon has said `started`.
    pub pid: Option<u32>,
    recent: VecDeque<u8>,
    trimmed: bool,
}

impl Terminal {
    pub fn new(name: String) -> Self {
        Self { name, pid: None, recent: VecDeque::new(), trimmed: false }
    }

    pub fn record(&mut self, event: &Frame, limit: usize) {
        if self.pid.is_none() {
            self.pid = event.parse::<Event>().ok().and_then(|event| event.pid);
        }
        let output = event.payload();
        self.trimmed |= self.recent.len() + output.len() > limit;
        let output = &output[output.len().saturating_sub(limit)..];
        self.recent.drain(..(self.recent.len() + output.len()).saturating_sub(limit));
        self.recent.extend(output);
    }

    pub fn held_bytes(&self) -> usize {
        self.recent.len()
    }

    /// The recent output as events of `target`.
    pub fn replay(&mut self, target: RequestId) -> Vec<Frame> {
        let recent = &*self.recent.make_contiguous();
        let start = if self.trimmed { clean_start(recent) } else { 0 };
        let event = Event { replay: true, ..Event::new(EventKind::Output) };
        let frames = recent[start..].chunks(REPLAY_FRAME_BYTES);
        frames.filter_map(|output| Frame::new(FrameType::Event, target, &event, output).ok()).collect()
    }
}

/// Output that was cut may begin inside a character or an escape sequence, whose rest would show as litter.
fn clean_start(output: &[u8]) -> usize {
    let head = &output[..output.len().min(LONGEST_LINE_BYTES)];
    let line = head.iter().position(|byte| *byte == b'\n').map(|at| at + 1);
    let escape = || head.iter().position(|byte| *byte == 0x1b);
    let character = || head.iter().position(|byte| byte & 0xc0 != 0x80);
    line.or_else(escape).or_else(character).unwrap_or(0)
}
