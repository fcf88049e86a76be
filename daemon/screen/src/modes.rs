//! The modes that xterm.js has, except for the choice of screen.

/// The state of every mode. `Default` is that of a new terminal.
#[derive(Clone, Copy, Default)]
pub struct Modes {
    pub insert: bool,
    pub application_cursor_keys: bool,
    pub application_keypad: bool,
    /// Rows are counted from the top of the scroll region, and the cursor stays inside it.
    pub origin: bool,
    pub no_autowrap: bool,
    pub reverse_wrap: bool,
    pub focus_reports: bool,
    pub bracketed_paste: bool,
    pub synchronized_output: bool,
    /// The parameter of DECSCUSR. With 0, the viewer chooses.
    pub cursor_style: u16,
    pub cursor_hidden: bool,
    /// The number of the mode that says which mouse events are reported.
    pub mouse_tracking: Option<u16>,
    /// The number of the mode that says how they are written.
    pub mouse_encoding: Option<u16>,
    /// A line feed also returns the carriage.
    pub new_line: bool,
    /// In xterm.js this is also a setting of the application, so it stays `None` until the program chooses.
    pub cursor_blink: Option<bool>,
}

impl Modes {
    /// DECSET or DECRST, as far as it changes only a mode.
    pub fn set_private(&mut self, mode: u16, on: bool) {
        match mode {
            1 => self.application_cursor_keys = on,
            6 => self.origin = on,
            7 => self.no_autowrap = !on,
            12 => self.cursor_blink = Some(on),
            25 => self.cursor_hidden = !on,
            45 => self.reverse_wrap = on,
            66 => self.application_keypad = on,
            9 | 1000 | 1002 | 1003 => self.mouse_tracking = on.then_some(mode),
            1004 => self.focus_reports = on,
            1006 | 1016 => self.mouse_encoding = on.then_some(mode),
            2004 => self.bracketed_paste = on,
            2026 => self.synchronized_output = on,
            _ => {}
        }
    }

    /// Whether a private mode is on, or `None` if it is not one of these.
    pub fn private(&self, mode: u16) -> Option<bool> {
        Some(match mode {
            1 => self.application_cursor_keys,
            6 => self.origin,
            7 => !self.no_autowrap,
            12 => self.cursor_blink == Some(true),
            25 => !self.cursor_hidden,
            45 => self.reverse_wrap,
            66 => self.application_keypad,
            9 | 1000 | 1002 | 1003 => self.mouse_tracking == Some(mode),
            1004 => self.focus_reports,
            1006 | 1016 => self.mouse_encoding == Some(mode),
            2004 => self.bracketed_paste,
            2026 => self.synchronized_output,
            _ => return None,
        })
    }

    /// The modes after DECSTR, which leaves the mouse alone.
    pub fn after_soft_reset(self) -> Modes {
        let Modes { mouse_tracking, mouse_encoding, new_line, cursor_blink, .. } = self;
        Modes { mouse_tracking, mouse_encoding, new_line, cursor_blink, ..Modes::default() }
    }

    /// The modes after RIS. In xterm.js even that leaves a hidden cursor hidden.
    pub fn after_full_reset(self) -> Modes {
        let Modes { cursor_hidden, new_line, cursor_blink, .. } = self;
        Modes { cursor_hidden, new_line, cursor_blink, ..Modes::default() }
    }
}
