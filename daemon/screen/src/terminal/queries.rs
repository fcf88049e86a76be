//! The replies to a program's questions about the terminal. They are those of xterm.js, since the viewers will have to
//! show what the program then sends. Questions about colours are in `osc`.

use super::Terminal;
use crate::scanner::Shown;
use crate::style::Attributes;

/// What DECRQM can say about a mode.
enum ModeReport {
    Unknown = 0,
    Set = 1,
    Reset = 2,
    AlwaysSet = 3,
    AlwaysReset = 4,
}

impl From<bool> for ModeReport {
    fn from(on: bool) -> ModeReport {
        if on { ModeReport::Set } else { ModeReport::Reset }
    }
}

impl Terminal {
    /// Returns `None` if the sequence is for the viewers.
    pub(super) fn answer_csi(&self, intermediates: &[u8], action: char, param: u16) -> Option<String> {
        let (row, column, size) = (self.buffer.y + 1, self.buffer.x + 1, self.buffer.size);
        Some(match (intermediates, action, param) {
            (b"", 'c', 0) => "\x1b[?1;2c".into(),
            (b">", 'c', 0) => "\x1b[>0;276;0c".into(),
            (b">", 'q', 0) => "\x1bP>|xterm.js(6.0.0)\x1b\\".into(),
            (b"", 'n', 5) => "\x1b[0n".into(),
            (b"", 'n', 6) => format!("\x1b[{row};{column}R"),
            (b"?", 'n', 6) => format!("\x1b[?{row};{column}R"),
            (b"$", 'p', mode) => format!("\x1b[{mode};{}$y", self.report_mode(mode) as u8),
            (b"?$", 'p', mode) => format!("\x1b[?{mode};{}$y", self.report_private_mode(mode) as u8),
            (b"", 't', 18) => format!("\x1b[8;{};{}t", size.rows, size.cols),
            // Sizes in pixels differ between viewers. By default xterm.js does not tell them either.
            (b"", 't', 14 | 16) => String::new(),
            // A program cannot resize the terminal, and viewers would take its request for the real size.
            (b"", 't', 8) => String::new(),
            _ => return None,
        })
    }

    fn report_mode(&self, mode: u16) -> ModeReport {
        match mode {
            2 => ModeReport::AlwaysReset,
            4 => self.modes.insert.into(),
            12 => ModeReport::AlwaysSet,
            20 => self.modes.new_line.into(),
            _ => ModeReport::Unknown,
        }
    }

    fn report_private_mode(&self, mode: u16) -> ModeReport {
        match mode {
            8 => ModeReport::AlwaysSet,
            67 | 1005 | 1015 => ModeReport::AlwaysReset,
            47 | 1047 | 1049 => self.is_alternate.into(),
            1048 => ModeReport::Set,
            _ => self.modes.private(mode).map_or(ModeReport::Unknown, ModeReport::from),
        }
    }

    /// DECRQSS, which asks for a setting, is the only device control string that xterm.js knows.
    pub(super) fn handle_dcs(&self, text: &str, answers: &mut Vec<u8>) -> Shown {
        let after_params = text.trim_start_matches(|character| matches!(character, '0'..=';'));
        let Some(setting) = after_params.strip_prefix("$q") else { return Shown::Unchanged };
        let value = match setting {
            "\"q" => Some(u8::from(self.pen.attributes.contains(Attributes::PROTECTED)).to_string()),
            "\"p" => Some("61;1".into()),
            "r" => Some(format!("{};{}", self.buffer.region.start + 1, self.buffer.region.end)),
            // xterm.js reports neither the real pen nor the style that DECSCUSR chose.
            "m" => Some("0".into()),
            " q" => Some(if self.modes.cursor_blink == Some(true) { "1" } else { "2" }.into()),
            _ => None,
        };
        let answer = value.map_or("\x1bP0$r\x1b\\".into(), |value| format!("\x1bP1$r{value}{setting}\x1b\\"));
        answers.extend_from_slice(answer.as_bytes());
        Shown::Nothing
    }
}
