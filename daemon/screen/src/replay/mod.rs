//! Writes the bytes that rebuild a terminal's state in xterm.js.
//!
//! Much of that state can only be set as a side effect, so the order matters: a reset, the saved cursors while the
//! screens are still empty, the text of each screen, the modes, and last the cursor.

mod lines;
mod writer;

use alacritty_terminal::grid::GridCell;

use crate::CANCEL;
use crate::buffer::{Buffer, SavedCursor};
use crate::cell::Cell;
use crate::charset::{Charset, Charsets};
use crate::modes::Modes;
use crate::style::Style;
use crate::terminal::Terminal;
use writer::Writer;

/// Resets the terminal, and then what xterm.js keeps even so: the cursor's visibility, the new line mode and the palette.
const RESET: &str = "\x1bc\x1b[?25h\x1b[20l\x1b]104\x1b\\\x1b]110\x1b\\\x1b]111\x1b\\\x1b]112\x1b\\";

/// These two switch screens and leave the saved cursor alone.
const SHOW_ALTERNATE: &str = "\x1b[?1047h";
const SHOW_NORMAL: &str = "\x1b[?1047l";

/// The private modes that are off after the reset, and whose setting has no side effect.
const PLAIN_MODES: [u16; 12] = [1, 9, 45, 66, 1000, 1002, 1003, 1004, 1006, 1016, 2004, 2026];

pub fn replay(terminal: &Terminal) -> Vec<u8> {
    let (normal, alternate) = match terminal.is_alternate {
        true => (&terminal.hidden_buffer, &terminal.buffer),
        false => (&terminal.buffer, &terminal.hidden_buffer),
    };
    let mut out = Writer::new(&terminal.strings);
    // The viewer may be in the middle of a sequence.
    write!(out, "{}{}{RESET}", char::from(CANCEL), normal.size.announcement());
    write!(out, "\x1b]1;{}\x1b\\\x1b]2;{}\x1b\\", terminal.icon_name, terminal.title);
    for (entry, &colour) in &terminal.palette {
        out.text(&entry.sequence(colour));
    }

    if alternate.saved != SavedCursor::default() {
        out.text(SHOW_ALTERNATE);
        write_saved_cursor(&mut out, alternate, alternate.saved.line.min(alternate.size.rows - 1));
        out.text(SHOW_NORMAL);
        out.text("\x1b[H");
    }
    if normal.saved != SavedCursor::default() {
        write_saved_cursor(&mut out, normal, normal.saved.line);
    }
    write_screen(&mut out, normal);
    if terminal.is_alternate {
        // The cursor's row decides what a resize does to the normal screen, also while that is hidden.
        out.move_to(normal.x, normal.y);
        out.text(SHOW_ALTERNATE);
        write_screen(&mut out, alternate);
    }
    write_modes(&mut out, &terminal.modes);
    write_cursor(&mut out, terminal);
    out.into_bytes()
}

/// Saves a cursor on `line`, counted from the top of the scrollback, and leaves the screen empty again.
fn write_saved_cursor(out: &mut Writer, buffer: &Buffer, line: usize) {
    let SavedCursor { x, pen, charset, .. } = buffer.saved;
    out.text(&"\n".repeat(line));
    out.move_to_column(x);
    if x == buffer.size.cols {
        out.text(" ");
    }
    out.set_pen(pen);
    write!(out, "\x1b({}\x1b7\x1b(B", charset.letter());
    out.set_pen(Style::default());
    out.text("\x1b[2J\x1b[3J");
}

/// Writes the text, tab stops and scroll region of the screen that is showing, which must be empty.
fn write_screen(out: &mut Writer, buffer: &Buffer) {
    lines::write_lines(out, buffer);
    out.set_pen(Style::default());
    if !buffer.has_default_tabs() {
        out.text("\x1b[3g");
        for x in (1..buffer.size.cols).filter(|&x| buffer.tabs[x]) {
            out.move_to_column(x);
            out.text("\x1bH");
        }
    }
    if buffer.region != (0..buffer.size.rows) {
        write!(out, "\x1b[{};{}r", buffer.region.start + 1, buffer.region.end);
    }
}

/// Writes every mode but insertion, which would disturb `write_cursor`.
fn write_modes(out: &mut Writer, modes: &Modes) {
    for mode in PLAIN_MODES.into_iter().filter(|&mode| modes.private(mode) == Some(true)) {
        write!(out, "\x1b[?{mode}h");
    }
    for (is_needed, sequence) in [
        (modes.origin, "\x1b[?6h"),
        (modes.no_autowrap, "\x1b[?7l"),
        (modes.cursor_blink == Some(true), "\x1b[?12h"),
        (modes.cursor_blink == Some(false), "\x1b[?12l"),
        (modes.cursor_hidden, "\x1b[?25l"),
        (modes.new_line, "\x1b[20h"),
    ] {
        if is_needed {
            out.text(sequence);
        }
    }
    if modes.cursor_style != 0 {
        write!(out, "\x1b[{} q", modes.cursor_style);
    }
}

/// Places the cursor, and sets what applies to the next text: the pen, the character sets and insertion.
///
/// Only printing makes a wrap pending, or gives a following combining mark something to join. In those cases the
/// character left of the cursor is printed once more.
fn write_cursor(out: &mut Writer, terminal: &Terminal) {
    let Terminal { buffer, modes, just_printed, .. } = terminal;
    let mut charsets = terminal.charsets;
    let y = if modes.origin { buffer.y.saturating_sub(buffer.region.start) } else { buffer.y };
    let row = buffer.row(buffer.y);
    let reprinted = (*just_printed || buffer.x == buffer.size.cols).then(|| terminal.column_before_cursor());

    // An active set that is not the selected one can only come from restoring the cursor, which moves it.
    let is_restored = charsets.active != charsets.slots[charsets.selected];
    let would_translate = |x: usize| row[x].character.is_some_and(|shown| charsets.active.translate(shown) != shown);
    let restores = is_restored && buffer.saved.charset == charsets.active && !reprinted.is_some_and(would_translate);
    if restores {
        write_charsets(out, &charsets);
        out.restore_cursor(buffer.saved.pen);
    } else {
        charsets.designate(charsets.selected, charsets.active);
    }
    let write_settings = |out: &mut Writer| {
        if !restores {
            write_charsets(out, &charsets);
        }
        out.set_pen(terminal.pen);
        out.text(if modes.insert { "\x1b[4h" } else { "\x1b[4l" });
    };

    out.move_to(reprinted.unwrap_or(buffer.x), y);
    match reprinted {
        None => write_settings(out),
        Some(x) if *just_printed => {
            write_settings(out);
            if modes.insert {
                write!(out, "\x1b[{}P", buffer.x - x);
            }
            out.cell(&Cell { character: row[x].character.map(|shown| charsets.active.source_of(shown)), ..row[x] });
        }
        Some(x) => {
            out.cell(&Cell { character: row[x].character.or(Some(' ')), ..row[x] });
            if row[x].is_empty() && row.iter().all(|cell| *cell == row[x]) {
                // Erasing the whole row is the only way to get rid of the space while the wrap stays pending.
                out.text("\x1b[1K");
            }
            write_settings(out);
        }
    }
}

fn write_charsets(out: &mut Writer, charsets: &Charsets) {
    for (charset, slot) in charsets.slots.iter().zip("()*+".chars()) {
        if *charset != Charset::ASCII {
            write!(out, "\x1b{slot}{}", charset.letter());
        }
    }
    out.text(["", "\x0e", "\x1bn", "\x1bo"][charsets.selected]);
}
