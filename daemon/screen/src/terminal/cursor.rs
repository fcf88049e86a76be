//! Moving, saving and restoring the cursor, and the scrolling that a move can cause.

use super::Terminal;
use crate::buffer::SavedCursor;
use crate::style::{Colour, Style};

impl Terminal {
    /// In origin mode `y` counts from the top of the region. xterm.js also passes the results of relative moves through
    /// this, which in that mode moves them down by as much.
    pub(super) fn move_to(&mut self, x: usize, y: usize) {
        let top = if self.modes.origin { self.buffer.region.start } else { 0 };
        (self.buffer.x, self.buffer.y) = (x, top + y);
        self.clamp_cursor();
    }

    pub(super) fn move_by(&mut self, right: isize, down: isize) {
        self.clamp_cursor();
        self.move_to(self.buffer.x.saturating_add_signed(right), self.buffer.y.saturating_add_signed(down));
    }

    /// Stops at the top of the region, unless the cursor is above it already.
    pub(super) fn move_up(&mut self, count: usize) {
        let room = self.buffer.y.checked_sub(self.buffer.region.start).unwrap_or(count);
        self.move_by(0, -(count.min(room) as isize));
    }

    /// Stops at the bottom of the region, unless the cursor is below it already.
    pub(super) fn move_down(&mut self, count: usize) {
        let room = (self.buffer.region.end - 1).checked_sub(self.buffer.y).unwrap_or(count);
        self.move_by(0, count.min(room) as isize);
    }

    /// Puts the cursor on a cell, which also ends a pending wrap.
    pub(super) fn clamp_cursor(&mut self) {
        self.buffer.x = self.buffer.x.min(self.buffer.size.cols - 1);
        self.clamp_row();
    }

    pub(super) fn clamp_row(&mut self) {
        let rows = if self.modes.origin { self.buffer.region.clone() } else { 0..self.buffer.size.rows };
        self.buffer.y = self.buffer.y.clamp(rows.start, rows.end - 1);
    }

    /// Moves down one row, or scrolls at the bottom of the region. Returns whether the cursor moved.
    pub(super) fn advance_row(&mut self) -> bool {
        let next = self.buffer.y + 1;
        if next == self.buffer.region.end {
            self.buffer.scroll(self.blank());
        } else if next < self.buffer.size.rows {
            self.buffer.y = next;
        }
        self.buffer.y == next
    }

    pub(super) fn line_feed(&mut self) {
        self.buffer.x = if self.modes.new_line { 0 } else { self.buffer.x.min(self.buffer.size.cols - 1) };
        if self.advance_row() {
            self.buffer.set_continued(self.buffer.y, false);
        }
    }

    pub(super) fn index(&mut self) {
        self.clamp_cursor();
        self.advance_row();
    }

    pub(super) fn reverse_index(&mut self) {
        self.clamp_cursor();
        if self.buffer.y == self.buffer.region.start {
            self.buffer.insert_rows(self.buffer.y, 1, self.blank());
        } else {
            self.buffer.y = self.buffer.y.saturating_sub(1);
        }
    }

    pub(super) fn backspace(&mut self) {
        if self.modes.reverse_wrap {
            self.clamp_row();
        } else {
            self.clamp_cursor();
        }
        let buffer = &mut self.buffer;
        let has_row_above = buffer.y > buffer.region.start && buffer.y < buffer.region.end;
        if buffer.x > 0 {
            buffer.x -= 1;
        } else if self.modes.reverse_wrap && has_row_above && buffer.is_continued(buffer.y) {
            buffer.set_continued(buffer.y, false);
            buffer.y -= 1;
            // The cell that a wide character left empty when it wrapped is skipped.
            let last = buffer.size.cols - 1;
            let cell = buffer.row(buffer.y)[last];
            buffer.x = if cell.character.is_none() && !cell.is_spacer() { last - 1 } else { last };
        }
    }

    pub(super) fn tab_forward(&mut self, count: usize) {
        if self.buffer.x < self.buffer.size.cols {
            self.buffer.x = self.buffer.next_tab(count);
        }
    }

    pub(super) fn tab_backward(&mut self, count: usize) {
        if self.buffer.x < self.buffer.size.cols {
            self.buffer.x = self.buffer.previous_tab(count);
        }
    }

    /// DECSTBM. The rows count from 1, and a `bottom` of 0 means the last row.
    pub(super) fn set_region(&mut self, top: usize, bottom: usize) {
        let rows = self.buffer.size.rows;
        let bottom = if bottom == 0 { rows } else { bottom.min(rows) };
        if top < bottom {
            self.buffer.region = top - 1..bottom;
            self.move_to(0, 0);
        }
    }

    pub(super) fn save_cursor(&mut self) {
        let pen = Style { underline: self.pen.underline.min(1), underline_colour: Colour::Default, ..self.pen };
        let line = self.buffer.scrollback() + self.buffer.y;
        self.buffer.saved = SavedCursor { x: self.buffer.x, line, pen, charset: self.charsets.active };
    }

    pub(super) fn restore_cursor(&mut self) {
        let SavedCursor { x, line, pen, charset } = self.buffer.saved;
        // xterm.js saves only whether there was an underline or a link. Their details stay those of the current pen.
        let underline = if pen.underline == 0 { 0 } else { self.pen.underline.max(1) };
        let link = self.pen.link.filter(|_| pen.underline > 0 || pen.link.is_some());
        self.pen = Style { underline, link, underline_colour: self.pen.underline_colour, ..pen };
        self.charsets.active = charset;
        (self.buffer.x, self.buffer.y) = (x, line.saturating_sub(self.buffer.scrollback()));
        self.clamp_cursor();
    }
}
