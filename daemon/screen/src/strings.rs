//! The hyperlinks and combining marks that cells refer to. Keeping them here lets a cell be small and cheap to copy,
//! and puts one limit on their memory.

use std::collections::HashMap;
use std::num::NonZeroU16;
use std::sync::Arc;

const MAX_STRINGS: usize = 16_384;
const MAX_BYTES: usize = 2 << 20;
/// Looking for unused strings reads every cell, so it is done at most once for this many new ones.
const REQUESTS_BETWEEN_SWEEPS: usize = 512;

/// Names a string for as long as some cell or the pen holds it.
#[derive(Clone, Copy, PartialEq)]
pub struct StringId(NonZeroU16);

impl StringId {
    fn index(self) -> usize {
        usize::from(self.0.get()) - 1
    }
}

/// A set of strings, each stored once.
#[derive(Default)]
pub struct Strings {
    ids: HashMap<Arc<str>, StringId>,
    texts: Vec<Option<Arc<str>>>,
    free: Vec<StringId>,
    bytes: usize,
    requests_since_sweep: usize,
}

impl Strings {
    /// The string, or an empty one for no id.
    pub fn get(&self, id: Option<StringId>) -> &str {
        id.and_then(|id| self.texts[id.index()].as_deref()).unwrap_or("")
    }

    /// Returns `None` if there is no room. `in_use` yields every id that is still held, and is read only when room has
    /// to be made.
    pub fn add(&mut self, text: &str, in_use: impl Iterator<Item = StringId>) -> Option<StringId> {
        if let Some(&id) = self.ids.get(text) {
            return Some(id);
        }
        self.requests_since_sweep += 1;
        if !self.has_room_for(text) && self.requests_since_sweep >= REQUESTS_BETWEEN_SWEEPS {
            self.sweep(in_use);
        }
        if !self.has_room_for(text) {
            return None;
        }
        let id = self.free.pop().or_else(|| {
            self.texts.push(None);
            NonZeroU16::new(self.texts.len() as u16).map(StringId)
        })?;
        let text = Arc::<str>::from(text);
        self.bytes += text.len();
        self.texts[id.index()] = Some(text.clone());
        self.ids.insert(text, id);
        Some(id)
    }

    fn has_room_for(&self, text: &str) -> bool {
        self.ids.len() < MAX_STRINGS && self.bytes + text.len() <= MAX_BYTES
    }

    fn sweep(&mut self, in_use: impl Iterator<Item = StringId>) {
        let mut used = vec![false; self.texts.len()];
        in_use.for_each(|id| used[id.index()] = true);
        for (text, id) in self.ids.extract_if(|_, id| !used[id.index()]) {
            self.bytes -= text.len();
            self.texts[id.index()] = None;
            self.free.push(id);
        }
        self.requests_since_sweep = 0;
    }
}
