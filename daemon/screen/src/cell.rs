//! One cell of the grid, and edits to a row of them.
//!
//! A wide character takes two cells: its own, and a spacer. Every edit here keeps the two together or blanks both.

use std::ops::Range;

use alacritty_terminal::grid::GridCell;
use alacritty_terminal::term::cell::Flags;
use unicode_width::UnicodeWidthChar;

use crate::strings::StringId;
use crate::style::{Attributes, Style};

/// Alacritty's own cell has no room for blinking, overlines or protection, and cannot tell a space from an empty cell.
#[derive(Clone, Copy, PartialEq)]
pub struct Cell {
    /// `None` in an empty cell and in a spacer.
    pub character: Option<char>,
    /// The combining marks that follow the character.
    pub marks: Option<StringId>,
    pub style: Style,
    pub flags: Flags,
}

impl Cell {
    pub fn blank(style: Style) -> Cell {
        Cell { character: None, marks: None, style, flags: Flags::empty() }
    }

    pub fn is_wide(&self) -> bool {
        self.flags.contains(Flags::WIDE_CHAR)
    }

    pub fn is_spacer(&self) -> bool {
        self.flags.contains(Flags::WIDE_CHAR_SPACER)
    }
}

impl Default for Cell {
    fn default() -> Cell {
        Cell::blank(Style::default())
    }
}

impl GridCell for Cell {
    fn is_empty(&self) -> bool {
        self.character.is_none() && !self.is_spacer()
    }

    fn reset(&mut self, template: &Cell) {
        *self = *template;
    }

    fn flags(&self) -> &Flags {
        &self.flags
    }

    fn flags_mut(&mut self) -> &mut Flags {
        &mut self.flags
    }
}

/// How many columns a printable character takes: 0, 1 or 2.
pub fn width_of(character: char) -> usize {
    character.width().unwrap_or(1)
}

/// Blanks the wide character, if there is one, that lies on both sides of the left edge of column `x`.
pub fn split_at(row: &mut [Cell], x: usize, blank: Cell) {
    if row.get(x).is_some_and(Cell::is_spacer) {
        row[x - 1..=x].fill(blank);
    }
}

/// Blanks the columns. A `selective` erase spares protected cells.
pub fn erase(row: &mut [Cell], columns: Range<usize>, blank: Cell, selective: bool) {
    let spared = |cell: &Cell| selective && cell.style.attributes.contains(Attributes::PROTECTED);
    let columns = columns.start..columns.end.min(row.len());
    for edge in [columns.start, columns.end] {
        if !row.get(edge).is_some_and(spared) {
            split_at(row, edge, blank);
        }
    }
    row[columns].iter_mut().filter(|cell| !spared(cell)).for_each(|cell| *cell = blank);
}

/// Inserts blanks at `x`. Cells that are pushed past the end are lost.
pub fn insert(row: &mut [Cell], x: usize, count: usize, blank: Cell) {
    let count = count.min(row.len() - x);
    let kept_end = row.len() - count;
    split_at(row, x, blank);
    split_at(row, kept_end, blank);
    row.copy_within(x..kept_end, x + count);
    row[x..x + count].fill(blank);
}

/// Deletes cells at `x`, and fills the end of the row with blanks.
pub fn delete(row: &mut [Cell], x: usize, count: usize, blank: Cell) {
    let count = count.min(row.len() - x);
    let kept_end = row.len() - count;
    split_at(row, x, blank);
    split_at(row, x + count, blank);
    row.copy_within(x + count.., x);
    row[kept_end..].fill(blank);
}
