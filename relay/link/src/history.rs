//! The recent data of one direction of a socket, which a deflated message may refer back to.
//!
//! Flow control cuts text into small pieces, and each deflates far worse alone than as part of the whole.

/// How far back deflate can refer.
const MAX_BYTES: usize = 32 * 1024;

/// The last 32 KiB of data. A sender may forget it at any time, and a receiver only with its socket.
#[derive(Debug, Default)]
pub struct History(Vec<u8>);

impl History {
    pub fn push(&mut self, data: &[u8]) {
        let data = &data[data.len().saturating_sub(MAX_BYTES)..];
        self.0.drain(..(self.0.len() + data.len()).saturating_sub(MAX_BYTES));
        self.0.extend_from_slice(data);
    }

    /// Up to `bytes` of the most recent data.
    pub fn tail(&self, bytes: usize) -> &[u8] {
        &self.0[self.0.len().saturating_sub(bytes)..]
    }

    /// The history as a stored block of deflate. With that in front, any inflater can follow references into it.
    pub fn stored_block(&self) -> Vec<u8> {
        let [low, high] = (self.0.len() as u16).to_le_bytes();
        [&[0, low, high, !low, !high][..], &self.0].concat()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
