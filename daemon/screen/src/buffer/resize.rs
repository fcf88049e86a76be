//! Changing a buffer's size.
//!
//! The grid can resize itself, but by other rules than xterm.js. That leaves the cursor's paragraph alone, since the
//! shell redraws its prompt, and brings rows back from the scrollback only while the cursor is on the last row.

use alacritty_terminal::grid::{Grid, GridCell};
use alacritty_terminal::index::Line;

use super::Buffer;
use crate::Size;
use crate::cell::{Cell, split_at};

/// A line outside the grid, while its length may differ from the number of columns.
#[derive(Clone, Default)]
struct LooseLine {
    cells: Vec<Cell>,
    continued: bool,
}

impl LooseLine {
    /// The length without the empty cells at the end.
    fn text_length(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

impl Buffer {
    pub fn resize(&mut self, size: Size) {
        let loosen = |(cells, continued): (&[Cell], bool)| LooseLine { cells: cells.to_vec(), continued };
        let mut lines: Vec<LooseLine> = self.lines().map(loosen).collect();
        // The old grid is freed first, so that there are never three copies of the text.
        self.grid = Grid::new(1, 1, 0);

        self.change_height(&mut lines, size.rows);
        if self.max_scrollback > 0 && size.cols > self.size.cols {
            lines = self.widen(lines, size);
        } else if self.max_scrollback > 0 && size.cols < self.size.cols {
            lines = self.narrow(lines, size);
        }
        self.size = size;
        self.region = 0..size.rows;
        self.x = self.x.min(size.cols - 1);
        self.saved.x = self.saved.x.min(size.cols - 1);
        self.add_tabs_from((0..=size.cols).rev().find(|&x| self.tabs[x]).unwrap_or(0));
        self.fill_grid(lines);
    }

    fn change_height(&mut self, lines: &mut Vec<LooseLine>, rows: usize) {
        let scrollback = lines.len() - self.size.rows;
        let rows_below_cursor = self.size.rows - 1 - self.y;
        if let Some(added) = rows.checked_sub(self.size.rows) {
            let brought_back = if rows_below_cursor == 0 { added.min(scrollback) } else { 0 };
            self.y += brought_back;
            lines.resize(lines.len() + added - brought_back, LooseLine::default());
        } else {
            lines.truncate(lines.len() - rows_below_cursor.min(self.size.rows - rows));
            let excess = lines.len().saturating_sub(rows + self.max_scrollback);
            lines.drain(..excess);
            self.saved.line = self.saved.line.saturating_sub(excess);
            self.y = self.y.min(rows - 1);
        }
    }

    fn widen(&mut self, lines: Vec<LooseLine>, size: Size) -> Vec<LooseLine> {
        let cursor_line = lines.len() - size.rows + self.y;
        let (mut widened, mut start) = (Vec::new(), 0);
        for paragraph in lines.chunk_by(|_, next| next.continued) {
            let has_cursor = (start..start + paragraph.len()).contains(&cursor_line);
            start += paragraph.len();
            if has_cursor || paragraph.len() == 1 {
                widened.extend_from_slice(paragraph);
                continue;
            }
            let mut wrapped = wrap(paragraph, self.size.cols, size.cols);
            let with_text = wrapped.iter().rposition(|line| line.text_length() > 0).unwrap_or(0);
            wrapped.truncate(with_text + 1);
            widened.append(&mut wrapped);
        }
        self.saved.line = self.saved.line.saturating_sub(lines.len().saturating_sub(widened.len()));
        // The scrollback fills the gap. Once that is used up, the text moves up and the cursor with it.
        let missing = size.rows.saturating_sub(widened.len());
        self.y = self.y.saturating_sub(missing);
        widened.resize(widened.len() + missing, LooseLine::default());
        widened
    }

    fn narrow(&mut self, lines: Vec<LooseLine>, size: Size) -> Vec<LooseLine> {
        let mut scrollback = lines.len() - size.rows;
        let (mut upwards, mut end, mut pushed_out) = (Vec::new(), lines.len(), 0);
        for paragraph in lines.chunk_by(|_, next| next.continued).rev() {
            let has_cursor = (end - paragraph.len()..end).contains(&(scrollback + self.y));
            end -= paragraph.len();
            if has_cursor || matches!(paragraph, [only] if !only.continued && only.text_length() <= size.cols) {
                upwards.extend(paragraph.iter().rev().cloned());
                continue;
            }
            let mut wrapped = wrap(paragraph, self.size.cols, size.cols);
            wrapped.resize(wrapped.len().max(paragraph.len()), LooseLine { cells: Vec::new(), continued: true });
            // Without scrollback, new rows first push the cursor down, and rows below it off the screen.
            let added = wrapped.len() - paragraph.len();
            let downwards = if scrollback == 0 { added.min(size.rows - 1 - self.y) } else { 0 };
            self.y += downwards;
            pushed_out += downwards;
            scrollback = (scrollback + added - downwards).min(self.max_scrollback);
            self.saved.line = (self.saved.line + added).min(scrollback + size.rows - 1);
            upwards.extend(wrapped.into_iter().rev());
            upwards.truncate(pushed_out + size.rows + self.max_scrollback);
        }
        upwards.into_iter().skip(pushed_out).take(size.rows + self.max_scrollback).rev().collect()
    }

    /// Makes a new grid of the lines, each cut or padded to the width.
    fn fill_grid(&mut self, lines: Vec<LooseLine>) {
        let Size { cols, rows } = self.size;
        self.grid = Grid::new(rows, cols + 1, self.max_scrollback);
        for (index, mut line) in lines.into_iter().enumerate() {
            if index >= rows {
                self.grid.scroll_up(&(Line(0)..Line::from(rows)), 1);
            }
            let y = index.min(rows - 1);
            split_at(&mut line.cells, cols, Cell::default());
            line.cells.truncate(cols);
            self.row_until(y, line.cells.len()).copy_from_slice(&line.cells);
            self.set_continued(y, line.continued);
        }
    }
}

/// Joins the lines of a paragraph, which were `old_cols` wide, and cuts them into lines of at most `cols`.
fn wrap(paragraph: &[LooseLine], old_cols: usize, cols: usize) -> Vec<LooseLine> {
    let mut text = Vec::new();
    for (index, line) in paragraph.iter().enumerate() {
        let length = match paragraph.get(index + 1) {
            None => line.text_length(),
            // The last cell is empty only because the wide character after it did not fit.
            Some(next) if next.cells.first().is_some_and(Cell::is_wide) && line.text_length() < old_cols => {
                old_cols - 1
            }
            Some(_) => old_cols,
        };
        text.extend(line.cells.iter().take(length));
    }
    let mut lines = Vec::new();
    let mut rest = &text[..];
    while lines.is_empty() || !rest.is_empty() {
        let length = if rest.get(cols).is_some_and(Cell::is_spacer) { cols - 1 } else { cols.min(rest.len()) };
        lines
            .push(LooseLine { cells: rest[..length].to_vec(), continued: !lines.is_empty() || paragraph[0].continued });
        rest = &rest[length..];
    }
    lines
}
