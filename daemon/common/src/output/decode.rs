//! UTF-8 decoding of a stream that arrives in pieces.

use std::borrow::Cow;

const BOM: char = '\u{FEFF}';

/// Decodes as WHATWG does: one U+FFFD per maximal invalid sequence, and a BOM dropped only at the start.
#[derive(Debug, Default)]
pub struct TextDecoder {
    /// The start of a character that the next piece may complete.
    unfinished: Vec<u8>,
    started: bool,
}

impl TextDecoder {
    /// The whole characters that `bytes` adds. Valid text is not copied.
    pub fn decode<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, str> {
        let text = if self.unfinished.is_empty() {
            self.whole_characters(bytes)
        } else {
            let joined = [&self.unfinished, bytes].concat();
            Cow::Owned(self.whole_characters(&joined).into_owned())
        };
        if text.is_empty() || std::mem::replace(&mut self.started, true) {
            return text;
        }
        text.strip_prefix(BOM).map(|rest| Cow::Owned(rest.into())).unwrap_or(text)
    }

    /// What is left at the end of the stream.
    pub fn finish(&mut self) -> &'static str {
        if std::mem::take(&mut self.unfinished).is_empty() { "" } else { "\u{FFFD}" }
    }

    fn whole_characters<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, str> {
        let is_unfinished = |start: &usize| {
            str::from_utf8(&bytes[*start..]).is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
        };
        let end = (bytes.len().saturating_sub(3)..bytes.len()).find(is_unfinished).unwrap_or(bytes.len());
        let (whole, rest) = bytes.split_at(end);
        self.unfinished = rest.to_vec();
        // The strict check is several times quicker than the lossy one.
        str::from_utf8(whole).map_or_else(|_| String::from_utf8_lossy(whole), Cow::Borrowed)
    }
}
