//! A map for ids that mostly arrive and leave in order. It adds far less to the wasm module than a tree would.

use std::collections::VecDeque;

/// Values by id, in a queue that is sorted by id.
pub struct Table<T>(VecDeque<(u32, T)>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Table<T> {
    /// The id must be new.
    pub fn insert(&mut self, id: u32, value: T) {
        self.0.insert(self.position(id), (id, value));
    }

    pub fn get(&mut self, id: u32) -> Option<&mut T> {
        let at = self.position(id);
        self.0.get_mut(at).filter(|entry| entry.0 == id).map(|entry| &mut entry.1)
    }

    pub fn peek(&self, id: u32) -> Option<&T> {
        self.0.get(self.position(id)).filter(|entry| entry.0 == id).map(|entry| &entry.1)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn remove(&mut self, id: u32) -> Option<T> {
        self.get(id)?;
        self.0.remove(self.position(id)).map(|entry| entry.1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.0.iter().map(|(id, value)| (*id, value))
    }

    fn position(&self, id: u32) -> usize {
        self.0.partition_point(|entry| entry.0 < id)
    }
}
