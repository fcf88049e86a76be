//! Which function each CSI sequence calls.

use alacritty_terminal::vte::{Params, Perform};

use super::Terminal;
use crate::cell;
use crate::scanner::Shown;
use crate::style::Attributes;

/// The parser keeps this many parameters, as xterm.js does.
const MAX_PARAMS: usize = 32;

/// Receives the parser's result for one sequence.
struct Dispatch<'a> {
    terminal: &'a mut Terminal,
    answers: &'a mut Vec<u8>,
    shown: Shown,
}

impl Perform for Dispatch<'_> {
    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], overflowed: bool, action: char) {
        if overflowed && params.len() < MAX_PARAMS {
            // It has too many intermediates to be a sequence that we know.
            self.terminal.just_printed = false;
            return;
        }
        let first = param(params, 0);
        if let Some(answer) = self.terminal.answer_csi(intermediates, action, first) {
            self.answers.extend_from_slice(answer.as_bytes());
            self.shown = Shown::Nothing;
            return;
        }
        self.terminal.apply_csi(params, intermediates, action);
        self.terminal.just_printed = false;
        // The parser caps numbers. xterm.js would loop for up to 2³¹ rounds on these, so viewers get the capped one.
        if first == u16::MAX && intermediates.is_empty() && "bILMSTZ".contains(action) {
            self.shown = Shown::Instead(format!("\x1b[{first}{action}"));
        }
    }
}

impl Terminal {
    pub(super) fn handle_csi(&mut self, sequence: &[u8], answers: &mut Vec<u8>) -> Shown {
        let mut parser = self.parser.take().unwrap_or_default();
        let mut dispatch = Dispatch { terminal: self, answers, shown: Shown::Unchanged };
        parser.advance(&mut dispatch, b"\x1b[");
        parser.advance(&mut dispatch, sequence);
        let shown = dispatch.shown;
        self.parser = Some(parser);
        shown
    }

    fn apply_csi(&mut self, params: &Params, intermediates: &[u8], action: char) {
        let first = param(params, 0);
        let count = usize::from(first.max(1));
        let all = params.iter().map(|param| param[0]);
        match (intermediates, action) {
            (b"", 'm') => self.pen.apply_sgr(params),
            (b"\"", 'q') if first <= 2 => self.pen.attributes.set(Attributes::PROTECTED, first == 1),

            (b"", 'A') => self.move_up(count),
            (b"", 'B') => self.move_down(count),
            (b"", 'C' | 'a') => self.move_by(count as isize, 0),
            (b"", 'D') => self.move_by(-(count as isize), 0),
            (b"", 'e') => self.move_by(0, count as isize),
            (b"", 'E') => {
                self.move_down(count);
                self.buffer.x = 0;
            }
            (b"", 'F') => {
                self.move_up(count);
                self.buffer.x = 0;
            }
            (b"", 'G' | '`') => self.move_to(count - 1, self.buffer.y),
            (b"", 'd') => self.move_to(self.buffer.x, count - 1),
            (b"", 'H' | 'f') => self.move_to(usize::from(param(params, 1).max(1)) - 1, count - 1),
            (b"", 'I') => self.tab_forward(count),
            (b"", 'Z') => self.tab_backward(count),
            (b"", 'g') if first == 0 => self.buffer.tabs[self.buffer.x] = false,
            (b"", 'g') if first == 3 => self.buffer.tabs.fill(false),
            (b"", 's') => self.save_cursor(),
            (b"", 'u') => self.restore_cursor(),
            (b"", 'r') => self.set_region(count, param(params, 1).into()),

            (b"" | b"?", 'J') => self.erase_in_display(first, intermediates == b"?"),
            (b"" | b"?", 'K') => self.erase_in_line(first, intermediates == b"?"),
            (b"", 'X') => self.erase_characters(count),
            (b"", '@') => self.shift_row(cell::insert, count),
            (b"", 'P') => self.shift_row(cell::delete, count),
            (b" ", '@') => self.shift_region(cell::delete, 0, count),
            (b" ", 'A') => self.shift_region(cell::insert, 0, count),
            (b"'", '}') => self.shift_region(cell::insert, self.buffer.x, count),
            (b"'", '~') => self.shift_region(cell::delete, self.buffer.x, count),
            (b"", 'L') => self.insert_lines(count),
            (b"", 'M') => self.delete_lines(count),
            (b"", 'S') => self.buffer.delete_rows(self.buffer.region.start, count, self.blank()),
            // This alone ignores the pen's background in xterm.js.
            (b"", 'T') => self.buffer.insert_rows(self.buffer.region.start, count, cell::Cell::default()),
            (b"", 'b') => self.repeat_last_character(count),

            (b"?", 'h' | 'l') => all.for_each(|mode| self.set_private_mode(mode, action == 'h')),
            (b"", 'h' | 'l') => all.for_each(|mode| match mode {
                4 => self.modes.insert = action == 'h',
                20 => self.modes.new_line = action == 'h',
                _ => {}
            }),
            (b" ", 'q') if first <= 6 => self.modes.cursor_style = first,
            (b"!", 'p') => self.soft_reset(),
            _ => {}
        }
    }
}

/// A parameter, or 0 if it is missing.
fn param(params: &Params, index: usize) -> u16 {
    params.iter().nth(index).map_or(0, |param| param[0])
}
