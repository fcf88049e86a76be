//! Erasing, inserting and deleting.

use std::ops::Range;

use super::Terminal;
use crate::cell::{self, Cell};
use crate::style::Style;

/// `cell::insert` or `cell::delete`.
type Shift = fn(&mut [Cell], usize, usize, Cell);

impl Terminal {
    /// ED, or DECSED if `selective`.
    pub(super) fn erase_in_display(&mut self, part: u16, selective: bool) {
        self.clamp_row();
        let (x, y, size) = (self.buffer.x, self.buffer.y, self.buffer.size);
        match part {
            0 => {
                self.erase_in_line(0, selective);
                self.erase_rows(y + 1..size.rows, selective);
            }
            1 => {
                self.erase_in_line(1, selective);
                self.erase_rows(0..y, selective);
                self.buffer.set_continued(y, false);
                if x + 1 >= size.cols {
                    // This means the next row, but xterm.js counts it from the top of the scrollback.
                    self.buffer.set_line_continued(y + 1, false);
                }
            }
            2 => self.erase_rows(0..size.rows, selective),
            3 => self.buffer.clear_scrollback(),
            _ => {}
        }
    }

    /// EL, or DECSEL if `selective`.
    pub(super) fn erase_in_line(&mut self, part: u16, selective: bool) {
        self.clamp_row();
        let (x, y, cols) = (self.buffer.x, self.buffer.y, self.buffer.size.cols);
        let columns = match part {
            0 => x..cols,
            1 => 0..x + 1,
            2 => 0..cols,
            _ => return,
        };
        if part != 1 && columns.start == 0 {
            self.buffer.set_continued(y, false);
        }
        let blank = self.blank();
        cell::erase(self.buffer.row_mut(y), columns, blank, selective);
    }

    pub(super) fn erase_characters(&mut self, count: usize) {
        self.clamp_cursor();
        let (x, blank) = (self.buffer.x, self.blank());
        cell::erase(self.buffer.row_mut(self.buffer.y), x..x + count, blank, false);
    }

    fn erase_rows(&mut self, rows: Range<usize>, selective: bool) {
        let (cols, blank) = (self.buffer.size.cols, self.blank());
        if !selective {
            return self.buffer.erase_rows(rows, blank);
        }
        for y in rows {
            cell::erase(self.buffer.row_mut(y), 0..cols, blank, true);
            self.buffer.set_continued(y, false);
        }
    }

    /// Inserts or deletes cells at the cursor.
    pub(super) fn shift_row(&mut self, shift: Shift, count: usize) {
        self.clamp_cursor();
        let (x, blank) = (self.buffer.x, self.blank());
        shift(self.buffer.row_mut(self.buffer.y), x, count, blank);
    }

    /// Inserts or deletes columns in every row of the region. While a wrap is pending, `x` means the first column.
    pub(super) fn shift_region(&mut self, shift: Shift, x: usize, count: usize) {
        if !self.buffer.region.contains(&self.buffer.y) {
            return;
        }
        let (x, blank) = (x % self.buffer.size.cols, self.blank());
        for y in self.buffer.region.clone() {
            shift(self.buffer.row_mut(y), x, count, blank);
            self.buffer.set_continued(y, false);
        }
    }

    pub(super) fn insert_lines(&mut self, count: usize) {
        self.clamp_cursor();
        if self.buffer.region.contains(&self.buffer.y) {
            self.buffer.insert_rows(self.buffer.y, count, self.blank());
            self.buffer.x = 0;
        }
    }

    pub(super) fn delete_lines(&mut self, count: usize) {
        self.clamp_cursor();
        if self.buffer.region.contains(&self.buffer.y) {
            self.buffer.delete_rows(self.buffer.y, count, self.blank());
            self.buffer.x = 0;
        }
    }

    /// DECALN.
    pub(super) fn fill_with_test_pattern(&mut self) {
        let Style { foreground, background, attributes, underline, .. } = self.pen;
        let style = Style { foreground, background, attributes, underline: underline.min(1), ..Style::default() };
        self.move_to(0, 0);
        for y in self.buffer.y..self.buffer.size.rows {
            self.buffer.row_mut(y).fill(Cell { character: Some('E'), ..Cell::blank(style) });
            self.buffer.set_continued(y, false);
        }
    }
}
