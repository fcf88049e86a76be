//! Writes the text of a buffer from the oldest line on, so that the first lines scroll into the viewer's scrollback.
//!
//! No sequence marks a line as the continuation of the one above; text has to wrap into it. Nor does any give an empty
//! cell more than a background; it has to be half of a wide character that was overwritten. Both are done with
//! placeholders where the real text does not do it, and those are then erased.

use alacritty_terminal::grid::GridCell;

use super::writer::Writer;
use crate::buffer::Buffer;
use crate::cell::{Cell, width_of};
use crate::style::{Colour, Style};

/// The ideographic space, which takes two columns in every version of Unicode.
const WIDE_PLACEHOLDER: &str = "\u{3000}";

/// The viewer's screen must be empty.
pub fn write_lines(out: &mut Writer, buffer: &Buffer) {
    let mut previous: Option<&[Cell]> = None;
    for (cells, continued) in buffer.lines() {
        let is_clean = match previous {
            None => start_first_line(out, buffer, continued),
            Some(previous) if continued => wrap_into(out, previous, cells),
            Some(_) => {
                // A row that scrolls in is filled with the pen's background.
                if out.pen().background != Colour::Default {
                    out.set_pen(Style::default());
                }
                out.text("\r\n");
                true
            }
        };
        write_line(out, cells, is_clean);
        previous = Some(cells);
    }
}

/// Returns whether the line is still empty.
fn start_first_line(out: &mut Writer, buffer: &Buffer, continued: bool) -> bool {
    if continued {
        // The line that it continues is gone. A placeholder wraps, and the row that it came from is removed.
        out.move_to(buffer.size.cols - 1, 0);
        out.text(WIDE_PLACEHOLDER);
        out.text(if buffer.size.rows > 1 { "\x1b[S" } else { "\x1b[3J" });
    }
    out.text("\x1b[H");
    !continued
}

/// Goes from the end of `previous` to a line that continues it. Returns whether that line will be empty.
fn wrap_into(out: &mut Writer, previous: &[Cell], cells: &[Cell]) -> bool {
    let last = previous[previous.len() - 1];
    let starts_with_text = cells[0].character.is_some_and(|character| width_of(character) > 0);
    if !last.is_empty() && starts_with_text && !ends_with_styled_blank(cells) {
        return cells[0].style.background == Colour::Default;
    }
    if last.is_empty() {
        // A wide character does not fit into the last column, and leaves it empty with the pen's style.
        out.move_to_column(previous.len() - 1);
        out.set_pen(last.style);
    }
    out.text(WIDE_PLACEHOLDER);
    out.text("\r");
    false
}

/// Writes a line from its first column. If it has text in the last one, a wrap is pending afterwards.
fn write_line(out: &mut Writer, cells: &[Cell], mut is_clean: bool) {
    let mut end = cells.len();
    // Making a styled blank spoils the column on one side. At the end of the line that has to be the left side, so
    // those come first, from right to left.
    while end > 1 && ends_with_styled_blank(&cells[..end]) {
        end -= 1;
        out.set_pen(cells[end].style);
        out.move_to_column(end - 1);
        write!(out, "{WIDE_PLACEHOLDER}\x1b[{end}G \r");
        is_clean = false;
    }
    let mut x = 0;
    while x < end {
        let cell = &cells[x];
        let mut next = x + 1;
        if !cell.is_empty() {
            out.cell(cell);
        } else if is_styled_blank(cell) && next < end {
            out.set_pen(cell.style);
            write!(out, "{WIDE_PLACEHOLDER}\x1b[{column}G \x1b[{column}G", column = next + 1);
            is_clean = false;
        } else {
            next = (x..end).find(|&other| cells[other] != *cell).unwrap_or(end);
            if !is_clean || cell.style.background != Colour::Default {
                out.set_pen(cell.style);
                write!(out, "\x1b[{}X", next - x);
            }
            if next < end {
                out.move_to_column(next);
            }
        }
        x = next;
    }
}

/// Whether the cell is empty, and has a style that erasing cannot give.
fn is_styled_blank(cell: &Cell) -> bool {
    cell.is_empty() && cell.style != cell.style.erased()
}

fn ends_with_styled_blank(cells: &[Cell]) -> bool {
    cells.last().is_some_and(is_styled_blank)
}
