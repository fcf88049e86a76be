//! The 7-bit character sets of DEC's terminals. Programs still use one of them to draw lines.

/// A character set, named by the letter that designates it.
#[derive(Clone, Copy, PartialEq)]
pub struct Charset(u8);

/// The ASCII characters that the national sets replace.
const NATIONAL_POSITIONS: &str = "#@[\\]^_`{|}~";

impl Charset {
    pub const ASCII: Charset = Charset(b'B');

    /// Returns `None` for a set that xterm.js does not have.
    pub fn designated_by(letter: u8) -> Option<Charset> {
        let charset = Charset(letter);
        (charset == Charset::ASCII || charset.replacements().is_some()).then_some(charset)
    }

    pub fn letter(self) -> char {
        self.0.into()
    }

    pub fn translate(self, character: char) -> char {
        let replace = |(from, to): (&str, &str)| to.chars().nth(from.find(character)?);
        self.replacements().and_then(replace).unwrap_or(character)
    }

    /// What to print while this set is active, so that the character appears.
    pub fn source_of(self, character: char) -> char {
        (' '..='~').find(|&source| self.translate(source) == character).unwrap_or(character)
    }

    /// The ASCII characters that change, and what each becomes.
    fn replacements(self) -> Option<(&'static str, &'static str)> {
        let national = match self.0 {
            b'0' => return Some(("`abcdefghijklmnopqrstuvwxyz{|}~", "◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·")),
            b'A' => "£@[\\]^_`{|}~",
            b'4' => "£¾i½|^_`¨f¼´",
            b'C' | b'5' => "#@ÄÖÅÜ_éäöåü",
            b'R' => "£à°ç§^_`éùè¨",
            b'Q' => "#àâçêî_ôéùèû",
            b'K' => "#§ÄÖÜ^_`äöüß",
            b'Y' => "£§°çé^_ùàòèì",
            b'E' | b'6' => "#ÄÆØÅÜ_äæøåü",
            b'Z' => "£§¡Ñ¿^_`°ñç~",
            b'H' | b'7' => "#ÉÄÖÅÜ_éäöåü",
            b'=' => "ùàéçêîèôäöüû",
            _ => return None,
        };
        Some((NATIONAL_POSITIONS, national))
    }
}

impl Default for Charset {
    fn default() -> Charset {
        Charset::ASCII
    }
}

/// The four slots G0 to G3, and which of them is in use.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Charsets {
    pub slots: [Charset; 4],
    pub selected: usize,
    /// The set that translates text. It is the selected slot's, unless restoring the cursor brought back another.
    pub active: Charset,
}

impl Charsets {
    pub fn select(&mut self, slot: usize) {
        self.selected = slot;
        self.active = self.slots[slot];
    }

    pub fn designate(&mut self, slot: usize, charset: Charset) {
        self.slots[slot] = charset;
        if slot == self.selected {
            self.active = charset;
        }
    }
}
