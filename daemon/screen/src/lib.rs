//! The screen of a terminal job. This crate does no I/O.
//!
//! The job's holder feeds a [`Screen`] everything that the program prints. The screen answers the program's queries,
//! and can at any time produce a replay: bytes that bring a viewer's xterm.js to the same state.
//!
//! `scanner` cuts the output into text and whole escape sequences. `terminal` applies them to a `buffer`, which is
//! Alacritty's grid with a cursor. `replay` writes the result out again.
//!
//! Terminals disagree in many details, and a viewer that watched throughout must end up with the same screen as one
//! that got a replay. So every control function here does what it does in xterm.js 6, even where that is unusual.
//! `tests/screen` compares the two, and `docs/jobs.md` lists the differences that remain.

mod buffer;
mod cell;
mod charset;
mod modes;
mod palette;
mod replay;
mod scanner;
mod strings;
mod style;
mod terminal;
#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};

use scanner::Scanner;
use terminal::Terminal;

/// A wider terminal is treated as this wide. Memory and the time of an erase grow with the size.
pub const MAX_COLS: u16 = 1000;
/// A taller terminal is treated as this tall.
pub const MAX_ROWS: u16 = 1000;

/// Aborts any escape sequence that a terminal is in the middle of.
const CANCEL: u8 = 0x18;

/// What a terminal shows after some output, with its scrollback, cursor and modes.
///
/// No output makes a method panic, and memory is bounded by the size. Should a bug panic nonetheless, the screen starts
/// again empty and the output still reaches the viewers.
pub struct Screen {
    scanner: Scanner,
    terminal: Terminal,
    size: Size,
}

/// A size that is within the limits.
#[derive(Clone, Copy, PartialEq)]
struct Size {
    cols: usize,
    rows: usize,
}

impl Size {
    /// xterm.js has at least two columns, so that a wide character fits.
    fn clamped(cols: u16, rows: u16) -> Size {
        Size { cols: cols.clamp(2, MAX_COLS).into(), rows: rows.clamp(1, MAX_ROWS).into() }
    }

    /// The sequence that tells viewers this size. It is xterm's request to resize the window.
    fn announcement(self) -> String {
        format!("\x1b[8;{};{}t", self.rows, self.cols)
    }
}

impl Screen {
    /// An empty screen.
    pub fn new(cols: u16, rows: u16) -> Screen {
        let size = Size::clamped(cols, rows);
        Screen { scanner: Scanner::default(), terminal: Terminal::new(size), size }
    }

    /// Tells a program that asks for the default colours that they are black on white, and not white on black.
    pub fn set_light_theme(&mut self, is_light: bool) {
        self.terminal.has_light_theme = is_light;
    }

    /// Takes the program's output.
    ///
    /// Appends the replies to its queries to `answers`, which the caller writes to the program. Appends the bytes for
    /// the log and the viewers to `shown`: the same output without the queries, so that no viewer answers too.
    ///
    /// An incomplete escape sequence or UTF-8 character at the end is held back. So `shown` always ends at a boundary,
    /// and a [replay](Self::replay) can be followed by the next bytes of `shown`.
    pub fn feed(&mut self, output: &[u8], shown: &mut Vec<u8>, answers: &mut Vec<u8>) {
        let Screen { scanner, terminal, size } = self;
        let shown_before = shown.len();
        let feed = || scanner.feed(output, shown, &mut |token| terminal.handle(token, answers));
        if catch_unwind(AssertUnwindSafe(feed)).is_err() {
            (*scanner, *terminal) = (Scanner::default(), Terminal::new(*size));
            shown.truncate(shown_before);
            shown.extend_from_slice(output);
            shown.push(CANCEL);
        }
    }

    /// Call this at the end of the output. It appends what was held back to `shown`.
    pub fn finish(&mut self, shown: &mut Vec<u8>) {
        self.scanner.finish(shown);
    }

    /// Changes the size, and wraps long lines anew as xterm.js does.
    ///
    /// Appends the new size to `shown`, so that every viewer can change its own at the same place in the output.
    pub fn resize(&mut self, cols: u16, rows: u16, shown: &mut Vec<u8>) {
        let size = Size::clamped(cols, rows);
        if size == self.size {
            return;
        }
        self.size = size;
        shown.extend_from_slice(size.announcement().as_bytes());
        if catch_unwind(AssertUnwindSafe(|| self.terminal.resize(size))).is_err() {
            self.terminal = Terminal::new(size);
        }
    }

    /// Bytes that announce the size, and then bring an xterm.js of that size to this state, whatever it showed before.
    /// They contain no query.
    pub fn replay(&self) -> Vec<u8> {
        catch_unwind(AssertUnwindSafe(|| replay::replay(&self.terminal)))
            .unwrap_or_else(|_| replay::replay(&Terminal::new(self.size)))
    }
}
