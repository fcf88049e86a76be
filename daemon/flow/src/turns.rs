//! Whose piece goes next.

use std::collections::VecDeque;

/// A round robin in which a stream's first piece does not wait for a whole round, so that a short transfer is quick
/// beside many long ones. Newcomers get at most every other turn, so they cannot starve the rest.
#[derive(Debug)]
pub struct Turns<T> {
    newcomers: VecDeque<T>,
    regulars: VecDeque<T>,
    newcomer_went_last: bool,
}

impl<T> Default for Turns<T> {
    fn default() -> Self {
        Self { newcomers: VecDeque::new(), regulars: VecDeque::new(), newcomer_went_last: false }
    }
}

impl<T: Copy + PartialEq> Turns<T> {
    /// Puts a stream in line. It must not be in line already.
    pub fn join(&mut self, stream: T, is_newcomer: bool) {
        if is_newcomer { &mut self.newcomers } else { &mut self.regulars }.push_back(stream);
    }

    /// The stream whose turn it is.
    pub fn head(&self) -> Option<T> {
        let (newcomer, regular) = (self.newcomers.front(), self.regulars.front());
        if self.newcomer_went_last { regular.or(newcomer) } else { newcomer.or(regular) }.copied()
    }

    /// Takes a stream out of line, after its turn or because it wants none any more.
    pub fn leave(&mut self, stream: T) {
        let is_newcomer = self.regulars.front() != Some(&stream) && self.newcomers.contains(&stream);
        let line = if is_newcomer { &mut self.newcomers } else { &mut self.regulars };
        if let Some(place) = line.iter().position(|waiting| *waiting == stream) {
            line.remove(place);
            self.newcomer_went_last = is_newcomer;
        }
    }

    /// All that wait.
    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.newcomers.iter().chain(&self.regulars).copied()
    }
}
