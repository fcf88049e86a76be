//! The whole state of a terminal, and which function each control character and escape sequence calls.

mod csi;
mod cursor;
mod edit;
mod osc;
mod print;
mod queries;

use alacritty_terminal::vte::Parser;

use crate::Size;
use crate::buffer::{Buffer, SavedCursor};
use crate::cell::Cell;
use crate::charset::{Charset, Charsets};
use crate::modes::Modes;
use crate::palette::Palette;
use crate::scanner::{Shown, Token};
use crate::strings::{StringId, Strings};
use crate::style::Style;

const SCROLLBACK_LINES: usize = 1000;

/// Takes tokens from the scanner. The replay reads its fields.
pub struct Terminal {
    /// The screen that is showing.
    pub buffer: Buffer,
    /// The other one.
    pub hidden_buffer: Buffer,
    pub is_alternate: bool,
    pub pen: Style,
    pub modes: Modes,
    pub charsets: Charsets,
    pub palette: Palette,
    pub has_light_theme: bool,
    pub title: String,
    pub icon_name: String,
    pub strings: Strings,
    /// The last thing that the viewers got was the character left of the cursor. Only then does a combining mark join
    /// that character, and REP repeat it.
    pub just_printed: bool,
    /// Reads the parameters of CSI sequences. It is `None` only while it calls back into this terminal.
    parser: Option<Box<Parser>>,
}

impl Terminal {
    pub fn new(size: Size) -> Terminal {
        Terminal {
            buffer: Buffer::new(size, SCROLLBACK_LINES),
            hidden_buffer: Buffer::new(size, 0),
            is_alternate: false,
            pen: Style::default(),
            modes: Modes::default(),
            charsets: Charsets::default(),
            palette: Palette::new(),
            has_light_theme: false,
            title: String::new(),
            icon_name: String::new(),
            strings: Strings::default(),
            just_printed: false,
            parser: None,
        }
    }

    /// Applies a token. If it is a query, the reply is appended to `answers`.
    #[inline]
    pub fn handle(&mut self, token: Token, answers: &mut Vec<u8>) -> Shown {
        let shown = match token {
            Token::Ascii(text) => {
                self.print_ascii(text);
                return Shown::Unchanged;
            }
            Token::Char(character) => {
                self.print(character);
                return Shown::Unchanged;
            }
            Token::Csi(sequence) => return self.handle_csi(sequence, answers),
            Token::Control(control) => {
                self.handle_control(control);
                Shown::Unchanged
            }
            Token::Escape(sequence) => {
                self.handle_escape(sequence);
                Shown::Unchanged
            }
            Token::Osc(text) => self.handle_osc(text, answers),
            Token::Dcs(text) => self.handle_dcs(text, answers),
        };
        self.just_printed &= matches!(shown, Shown::Nothing);
        shown
    }

    pub fn resize(&mut self, size: Size) {
        let saved_in_alternate = self.hidden_buffer.saved;
        self.buffer.resize(size);
        self.hidden_buffer.resize(size);
        if !self.is_alternate {
            // xterm.js has no rows for the alternate screen while that is not showing, and so adjusts nothing in it.
            self.hidden_buffer.saved = saved_in_alternate;
        }
        self.just_printed = false;
    }

    fn handle_control(&mut self, control: u8) {
        match control {
            0x08 => self.backspace(),
            b'\t' => self.tab_forward(1),
            b'\n' | 0x0b | 0x0c => self.line_feed(),
            b'\r' => self.buffer.x = 0,
            0x0e => self.charsets.select(1),
            0x0f => self.charsets.select(0),
            0x84 => self.handle_escape(b"D"),
            0x85 => self.handle_escape(b"E"),
            0x88 => self.handle_escape(b"H"),
            _ => {}
        }
    }

    fn handle_escape(&mut self, sequence: &[u8]) {
        match *sequence {
            [b'7'] => self.save_cursor(),
            [b'8'] => self.restore_cursor(),
            [b'D'] => self.index(),
            [b'E'] => {
                self.buffer.x = 0;
                self.index();
            }
            [b'H'] => self.buffer.tabs[self.buffer.x] = true,
            [b'M'] => self.reverse_index(),
            [b'='] => self.modes.application_keypad = true,
            [b'>'] => self.modes.application_keypad = false,
            [b'c'] => self.full_reset(),
            [b'~'] => self.charsets.select(1),
            [b'n' | b'}'] => self.charsets.select(2),
            [b'o' | b'|'] => self.charsets.select(3),
            [b'#', b'8'] => self.fill_with_test_pattern(),
            [b'%', b'@' | b'G'] => {
                self.charsets.select(0);
                self.charsets.designate(0, Charset::ASCII);
            }
            [slot @ (b'('..=b'+' | b'-' | b'.'), letter] => {
                if let Some(charset) = Charset::designated_by(letter) {
                    // `-` and `.` are other names for the second and the third slot.
                    self.charsets.designate(usize::from(slot - b'(') % 4, charset);
                }
            }
            _ => {}
        }
    }

    fn set_private_mode(&mut self, mode: u16, on: bool) {
        self.modes.set_private(mode, on);
        match (mode, on) {
            (2, true) => (0..4).for_each(|slot| self.charsets.designate(slot, Charset::ASCII)),
            (6, _) => self.move_to(0, 0),
            (47 | 1047, _) => self.show_alternate(on),
            (1048, true) => self.save_cursor(),
            (1048, false) => self.restore_cursor(),
            (1049, true) => {
                self.save_cursor();
                self.show_alternate(true);
            }
            (1049, false) => {
                self.show_alternate(false);
                self.restore_cursor();
            }
            _ => {}
        }
    }

    fn show_alternate(&mut self, alternate: bool) {
        if alternate == self.is_alternate {
            return;
        }
        std::mem::swap(&mut self.buffer, &mut self.hidden_buffer);
        self.is_alternate = alternate;
        (self.buffer.x, self.buffer.y) = (self.hidden_buffer.x, self.hidden_buffer.y);
        if alternate {
            self.buffer.erase_rows(0..self.buffer.size.rows, self.blank());
        } else {
            self.hidden_buffer.clear();
        }
    }

    /// DECSTR.
    fn soft_reset(&mut self) {
        self.modes = self.modes.after_soft_reset();
        (self.pen, self.charsets) = (Style::default(), Charsets::default());
        self.buffer.region = 0..self.buffer.size.rows;
        self.buffer.saved = SavedCursor { line: self.buffer.scrollback(), ..SavedCursor::default() };
    }

    /// RIS. xterm.js keeps the title and the palette.
    fn full_reset(&mut self) {
        self.show_alternate(false);
        self.modes = self.modes.after_full_reset();
        (self.pen, self.charsets) = (Style::default(), Charsets::default());
        for buffer in [&mut self.buffer, &mut self.hidden_buffer] {
            buffer.clear();
            buffer.saved = SavedCursor::default();
        }
    }

    /// What erasing and scrolling leave behind.
    fn blank(&self) -> Cell {
        Cell::blank(self.pen.erased())
    }

    /// Stores a link or combining marks, if there is room.
    fn add_string(&mut self, text: &str) -> Option<StringId> {
        let lines = self.buffer.lines().chain(self.hidden_buffer.lines());
        let in_cells = lines.flat_map(|(cells, _)| cells).flat_map(|cell| [cell.marks, cell.style.link]);
        let in_pens = [self.pen, self.buffer.saved.pen, self.hidden_buffer.saved.pen].map(|pen| pen.link);
        self.strings.add(text, in_cells.chain(in_pens).flatten())
    }
}
