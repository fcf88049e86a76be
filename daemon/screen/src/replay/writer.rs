//! Collects the bytes of a replay, and follows the viewer's pen so that only changes to it are written.

use std::fmt::{Arguments, Write};

use crate::cell::{Cell, width_of};
use crate::strings::Strings;
use crate::style::Style;

/// Once a replay has this many bytes of links, further text goes without. A link is repeated wherever the text changes
/// to it, so two long ones that alternate could otherwise make the replay a thousand times the size of the screen.
const MAX_LINK_BYTES: usize = 4 << 20;

/// The replay so far. `write!` appends to it.
pub struct Writer<'a> {
    out: String,
    pen: Style,
    strings: &'a Strings,
    link_bytes: usize,
}

impl<'a> Writer<'a> {
    pub fn new(strings: &'a Strings) -> Writer<'a> {
        Writer { out: String::new(), pen: Style::default(), strings, link_bytes: 0 }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.out.into_bytes()
    }

    pub fn text(&mut self, text: &str) {
        self.out.push_str(text);
    }

    pub fn write_fmt(&mut self, arguments: Arguments) {
        // Writing to a string cannot fail.
        let _ = self.out.write_fmt(arguments);
    }

    pub fn move_to(&mut self, x: usize, y: usize) {
        write!(self, "\x1b[{};{}H", y + 1, x + 1);
    }

    pub fn move_to_column(&mut self, x: usize) {
        write!(self, "\x1b[{}G", x + 1);
    }

    pub fn pen(&self) -> Style {
        self.pen
    }

    pub fn set_pen(&mut self, mut pen: Style) {
        if pen.link != self.pen.link && self.link_bytes >= MAX_LINK_BYTES {
            pen.link = None;
        }
        if pen.link != self.pen.link {
            let link = if pen.link.is_some() { self.strings.get(pen.link) } else { ";" };
            self.link_bytes += link.len();
            write!(self, "\x1b]8;{link}\x1b\\");
        }
        pen.write_change(&self.pen, &mut self.out);
        self.pen = pen;
    }

    /// DECRC, which also brings back the pen that was saved.
    pub fn restore_cursor(&mut self, saved_pen: Style) {
        self.set_pen(saved_pen);
        self.text("\x1b8");
    }

    /// Prints a cell's character, if it has one.
    pub fn cell(&mut self, cell: &Cell) {
        let Some(character) = cell.character else { return };
        self.set_pen(cell.style);
        if width_of(character) == 0 {
            // This mark has a cell of its own. After a control character it does not join the one before.
            self.out.push('\0');
        }
        self.out.push(character);
        self.out.push_str(self.strings.get(cell.marks));
    }
}
