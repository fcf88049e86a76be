//! Putting text on the screen.

use alacritty_terminal::term::cell::Flags;

use super::Terminal;
use crate::cell::{self, Cell, split_at, width_of};
use crate::charset::Charset;

/// Further combining marks on one character are dropped. The longest in real use, in a flag emoji, take 24 bytes.
const MAX_MARKS_BYTES: usize = 32;

impl Terminal {
    /// Does what `print` does for each character, but a row at a time.
    pub(super) fn print_ascii(&mut self, mut text: &[u8]) {
        if self.charsets.active != Charset::ASCII || self.modes.insert || self.modes.no_autowrap {
            return text.iter().for_each(|&byte| self.print(self.charsets.active.translate(byte.into())));
        }
        let (cols, blank) = (self.buffer.size.cols, Cell::blank(self.pen));
        while !text.is_empty() {
            if self.buffer.x == cols {
                self.wrap();
            }
            let start = self.buffer.x;
            let end = cols.min(start + text.len());
            let row = self.buffer.row_until(self.buffer.y, end + 1);
            split_at(row, start, blank);
            split_at(row, end, blank);
            for (cell, &byte) in row[start..end].iter_mut().zip(text) {
                *cell = Cell { character: Some(byte.into()), ..blank };
            }
            self.buffer.x = end;
            text = &text[end - start..];
        }
        self.just_printed = true;
    }

    pub(super) fn print(&mut self, character: char) {
        let width = width_of(character);
        if width == 0 && self.just_printed {
            return self.add_mark(character);
        }
        let (cols, blank) = (self.buffer.size.cols, Cell::blank(self.pen));
        self.just_printed = false;
        if self.buffer.x + width > cols {
            let x = self.buffer.x;
            if !self.modes.no_autowrap {
                cell::erase(self.buffer.row_mut(self.buffer.y), x..cols, blank, false);
                self.wrap();
            } else {
                self.buffer.x = cols - 1;
            }
        }
        // A mark with nothing to join gets a cell of its own.
        let (start, end) = (self.buffer.x, self.buffer.x + width.max(1));
        if end > cols {
            return;
        }
        if self.modes.insert {
            cell::insert(self.buffer.row_mut(self.buffer.y), start, width, blank);
        }
        let row = self.buffer.row_until(self.buffer.y, end + 1);
        split_at(row, start, blank);
        split_at(row, end, blank);
        row[start] = Cell { character: Some(character), ..blank };
        if width == 2 {
            row[start].flags = Flags::WIDE_CHAR;
            row[start + 1] = Cell { flags: Flags::WIDE_CHAR_SPACER, ..blank };
        }
        self.buffer.x = end;
        self.just_printed = width > 0;
    }

    /// REP.
    pub(super) fn repeat_last_character(&mut self, count: usize) {
        if !self.just_printed {
            return;
        }
        let last = self.buffer.row(self.buffer.y)[self.column_before_cursor()];
        let Some(character) = last.character else { return };
        if character.is_ascii() && last.marks.is_none() {
            return self.print_ascii(&vec![character as u8; count]);
        }
        for _ in 0..count {
            self.print(self.charsets.active.translate(character));
            if self.just_printed {
                let x = self.column_before_cursor();
                self.buffer.row_until(self.buffer.y, x + 1)[x].marks = last.marks;
            }
        }
    }

    /// Where the character left of the cursor starts. The cursor must not be in the first column.
    pub fn column_before_cursor(&self) -> usize {
        let x = self.buffer.x - 1;
        if self.buffer.row(self.buffer.y)[x].is_spacer() { x - 1 } else { x }
    }

    fn add_mark(&mut self, mark: char) {
        let (x, y) = (self.column_before_cursor(), self.buffer.y);
        let mut marks = self.strings.get(self.buffer.row(y)[x].marks).to_owned();
        marks.push(mark);
        if marks.len() <= MAX_MARKS_BYTES
            && let Some(id) = self.add_string(&marks)
        {
            self.buffer.row_until(y, x + 1)[x].marks = Some(id);
        }
    }

    fn wrap(&mut self) {
        self.advance_row();
        self.buffer.x = 0;
        self.buffer.set_continued(self.buffer.y, true);
    }
}
