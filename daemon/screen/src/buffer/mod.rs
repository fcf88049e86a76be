//! The normal or the alternate screen: Alacritty's grid of cells with its scrollback, and what xterm.js keeps for each
//! screen.

mod resize;

use std::mem::{replace, take};
use std::ops::Range;

use alacritty_terminal::grid::{Dimensions, Grid, Row};
use alacritty_terminal::index::{Column, Line};
use alacritty_terminal::term::cell::Flags;

use crate::cell::Cell;
use crate::charset::Charset;
use crate::style::Style;
use crate::{MAX_COLS, Size};

const TAB_WIDTH: usize = 8;

/// Each row of the grid starts with one extra cell, whose flag says that the row continues the one above. Alacritty
/// flags the last cell of the upper row instead, where erasing that cell would lose it.
const HEADER: Column = Column(0);

/// What DECSC saves.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct SavedCursor {
    pub x: usize,
    /// Counted from the top of the scrollback. So it moves with the text, until the scrollback is full.
    pub line: usize,
    pub pen: Style,
    pub charset: Charset,
}

/// One screen. A `y` counts rows from the top of the screen, and a `line` counts them from the top of the scrollback.
pub struct Buffer {
    grid: Grid<Cell>,
    max_scrollback: usize,
    pub size: Size,
    /// Equal to the number of columns after text has filled the row: the next character wraps.
    pub x: usize,
    pub y: usize,
    /// The rows that scroll.
    pub region: Range<usize>,
    /// Whether each column has a tab stop. It goes beyond the last column, since stops outlast a narrower size.
    pub tabs: Vec<bool>,
    pub saved: SavedCursor,
}

impl Buffer {
    pub fn new(size: Size, max_scrollback: usize) -> Buffer {
        let grid = Grid::new(size.rows, size.cols + 1, max_scrollback);
        let (tabs, saved) = (vec![false; usize::from(MAX_COLS) + 1], SavedCursor::default());
        let mut buffer = Buffer { grid, max_scrollback, size, x: 0, y: 0, region: 0..size.rows, tabs, saved };
        buffer.add_tabs_from(0);
        buffer
    }

    /// Makes it like a new one, except for the saved cursor.
    pub fn clear(&mut self) {
        self.grid.clear_history();
        self.erase_rows(0..self.size.rows, Cell::default());
        (self.x, self.y, self.region) = (0, 0, 0..self.size.rows);
        self.tabs.fill(false);
        self.add_tabs_from(0);
    }

    /// How many lines have scrolled off the top and are still kept.
    pub fn scrollback(&self) -> usize {
        self.grid.history_size()
    }

    pub fn clear_scrollback(&mut self) {
        self.grid.clear_history();
    }

    /// Every line from the oldest on: its cells, and whether it continues the line before.
    pub fn lines(&self) -> impl Iterator<Item = (&[Cell], bool)> {
        (self.grid.topmost_line().0..self.size.rows as i32).map(|index| {
            let row = &self.grid[Line(index)];
            (&row[HEADER + 1..], row[HEADER].flags.contains(Flags::WRAPLINE))
        })
    }

    pub fn row(&self, y: usize) -> &[Cell] {
        &self.grid[Line::from(y)][HEADER + 1..]
    }

    pub fn row_mut(&mut self, y: usize) -> &mut [Cell] {
        self.row_until(y, self.size.cols)
    }

    /// The start of a row. The grid remembers how much of a row was borrowed, and clears only that much to reuse it.
    pub fn row_until(&mut self, y: usize, end: usize) -> &mut [Cell] {
        &mut self.grid[Line::from(y)][HEADER + 1..HEADER + 1 + end.min(self.size.cols)]
    }

    pub fn is_continued(&self, y: usize) -> bool {
        self.grid[Line::from(y)][HEADER].flags.contains(Flags::WRAPLINE)
    }

    pub fn set_continued(&mut self, y: usize, continued: bool) {
        self.set_line_continued(self.scrollback() + y, continued);
    }

    /// Does nothing if there is no such line.
    pub fn set_line_continued(&mut self, line: usize, continued: bool) {
        if line < self.grid.total_lines() {
            let index = self.grid.topmost_line() + line;
            self.grid[index][HEADER].flags.set(Flags::WRAPLINE, continued);
        }
    }

    pub fn erase_rows(&mut self, rows: Range<usize>, blank: Cell) {
        for y in rows {
            self.grid[Line::from(y)].reset(&blank);
        }
    }

    /// Scrolls the region up by one row. If the region starts at the top of the screen, that row joins the scrollback.
    pub fn scroll(&mut self, blank: Cell) {
        self.grid.cursor.template = blank;
        self.grid.scroll_up(&(Line::from(self.region.start)..Line::from(self.region.end)), 1);
    }

    /// Inserts blank rows at `y`, which is in the region, and pushes others out of its bottom.
    pub fn insert_rows(&mut self, y: usize, count: usize, blank: Cell) {
        self.grid.cursor.template = blank;
        self.grid.scroll_down(&(Line::from(y)..Line::from(self.region.end)), count);
    }

    /// Deletes rows at `y`, which is in the region. The grid's own scrolling would add them to the scrollback.
    pub fn delete_rows(&mut self, y: usize, count: usize, blank: Cell) {
        let count = count.min(self.region.end - y);
        let kept_end = self.region.end - count;
        for upper in (y..kept_end).map(Line::from) {
            let lower: Row<Cell> = take(&mut self.grid[upper + count]);
            self.grid[upper + count] = replace(&mut self.grid[upper], lower);
        }
        self.erase_rows(kept_end..self.region.end, blank);
    }

    /// The column of the `count`th tab stop to the right of the cursor, or the last column.
    pub fn next_tab(&self, count: usize) -> usize {
        (self.x + 1..self.size.cols).filter(|&x| self.tabs[x]).nth(count - 1).unwrap_or(self.size.cols - 1)
    }

    /// The column of the `count`th tab stop to the left of the cursor, or the first column.
    pub fn previous_tab(&self, count: usize) -> usize {
        (0..self.x).rev().filter(|&x| self.tabs[x]).nth(count - 1).unwrap_or(0)
    }

    pub fn has_default_tabs(&self) -> bool {
        (1..self.size.cols).all(|x| self.tabs[x] == (x % TAB_WIDTH == 0))
    }

    fn add_tabs_from(&mut self, first: usize) {
        for x in (first..self.size.cols).step_by(TAB_WIDTH) {
            self.tabs[x] = true;
        }
    }
}
