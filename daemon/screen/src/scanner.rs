//! Cuts output into text, control characters and whole escape sequences, at the places where xterm.js does.
//!
//! The library's parser cannot do this part. It does not tell where a sequence starts and ends in the input, which we
//! need to hold one back or leave it out, and it collects a string that never ends without a limit.

use std::mem::take;

use crate::CANCEL;

/// A longer escape sequence is dropped. Real ones that come close carry the clipboard or an image.
const MAX_SEQUENCE_BYTES: usize = 1 << 20;

const BELL: char = '\x07';
const ESCAPE: char = '\x1b';
const DELETE: char = '\x7f';
const STRING_TERMINATOR: char = '\u{9c}';

/// One unit of output. A sequence comes without its introducer and its terminator.
pub enum Token<'a> {
    /// One or more printable ASCII characters.
    Ascii(&'a [u8]),
    /// A printable character beyond ASCII.
    Char(char),
    /// A C0 or C1 control character.
    Control(u8),
    Escape(&'a [u8]),
    Csi(&'a [u8]),
    Osc(&'a str),
    Dcs(&'a str),
}

/// What the viewers get for an escape sequence. Text and control characters always pass unchanged.
pub enum Shown {
    Unchanged,
    Nothing,
    Instead(String),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Ground,
    Escape,
    Csi,
    Osc,
    /// A device control string, up to the letter that ends its parameters.
    DcsHeader,
    Dcs,
    /// SOS, PM or APC, none of which xterm.js acts on.
    IgnoredString,
}

/// Keeps the incomplete character or sequence at the end of one piece of output until the next piece completes it.
#[derive(Default)]
pub struct Scanner {
    state: State,
    /// The sequence so far, as the program wrote it.
    held: String,
    /// The content of `held`: without the introducer, and without characters that the terminal skips.
    body: String,
    too_long: bool,
    /// A string was followed by ESC. The next character shows whether that is its terminator or a new sequence.
    string_ending: bool,
    partial_char: Vec<u8>,
}

impl Scanner {
    /// Passes each complete token to `handle`, and appends what the viewers get to `shown`.
    pub fn feed(&mut self, output: &[u8], shown: &mut Vec<u8>, handle: &mut impl FnMut(Token) -> Shown) {
        let joined;
        let mut output = output;
        if !self.partial_char.is_empty() {
            joined = [&take(&mut self.partial_char), output].concat();
            output = &joined;
        }
        if let Ok(text) = str::from_utf8(output) {
            return self.feed_text(text, shown, handle);
        }
        let mut chunks = output.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            self.feed_text(chunk.valid(), shown, handle);
            let may_go_on = || str::from_utf8(chunk.invalid()).is_err_and(|error| error.error_len().is_none());
            if chunks.peek().is_none() && may_go_on() {
                self.partial_char = chunk.invalid().to_vec();
            } else if self.state == State::Ground {
                // xterm.js skips bytes that are not UTF-8, but the log should have them.
                shown.extend_from_slice(chunk.invalid());
            }
        }
    }

    /// Appends what is held to `shown`, though it is incomplete.
    pub fn finish(&mut self, shown: &mut Vec<u8>) {
        let Scanner { held, too_long, partial_char, .. } = take(self);
        if !too_long {
            shown.extend_from_slice(held.as_bytes());
        }
        shown.extend_from_slice(&partial_char);
    }

    fn feed_text(&mut self, mut text: &str, shown: &mut Vec<u8>, handle: &mut impl FnMut(Token) -> Shown) {
        loop {
            if self.state == State::Ground {
                text = &text[pass_common_tokens(text, shown, handle)..];
            }
            let Some(character) = text.chars().next() else { return };
            text = &text[character.len_utf8()..];
            self.advance(character, shown, handle);
        }
    }

    fn advance(&mut self, character: char, shown: &mut Vec<u8>, handle: &mut impl FnMut(Token) -> Shown) {
        use State::*;
        let in_string = matches!(self.state, Osc | Dcs | DcsHeader | IgnoredString);
        match (self.state, character) {
            (Ground, '\u{feff}') => push_char(shown, character),
            (_, '\u{feff}') => {}
            _ if self.string_ending => {
                // A string that the next sequence ends gets a terminator of its own, as that one may be left out.
                self.held.push_str("\x1b\\");
                self.complete(shown, handle);
                if character != '\\' {
                    self.begin(Escape, ESCAPE);
                    self.advance(character, shown, handle);
                }
            }
            (_, ESCAPE) if in_string => self.string_ending = true,
            (Osc, BELL) | (Osc | Dcs | DcsHeader | IgnoredString, STRING_TERMINATOR) => {
                self.held.push(character);
                self.complete(shown, handle);
            }
            (_, ESCAPE | '\x18' | '\x1a' | '\u{80}'..='\u{9f}') => {
                self.abort(shown, handle);
                match introduced_by(character) {
                    Some(state) => self.begin(state, character),
                    None => pass_control(character, shown, handle),
                }
            }
            // A control character inside a sequence acts at once, so it moves ahead of what is held.
            (Ground | Escape | Csi, '\0'..='\x1f') => pass_control(character, shown, handle),
            (Ground, _) => push_char(shown, character),
            (Osc, DELETE) | (Osc | Dcs, '\u{a0}'..) => self.hold(character, true),
            (_, '\0'..='\x1f' | DELETE) => self.hold(character, self.state == Dcs),
            (_, '\u{a0}'..) => {
                self.hold(character, false);
                self.abort(shown, handle);
            }
            (Escape, '[' | ']' | 'P' | 'X' | '^' | '_') if self.body.is_empty() => {
                // ESC and a letter is the 7-bit form of the C1 control that is 0x40 higher.
                self.state = introduced_by(char::from(character as u8 + 0x40)).unwrap_or(IgnoredString);
                self.hold(character, false);
            }
            (Escape, '0'..) | (Csi, '@'..) => {
                self.hold(character, true);
                self.complete(shown, handle);
            }
            (DcsHeader, '@'..) => {
                self.hold(character, true);
                self.state = Dcs;
            }
            _ => self.hold(character, self.state != IgnoredString),
        }
    }

    fn begin(&mut self, state: State, introducer: char) {
        self.state = state;
        self.held.push(introducer);
    }

    fn hold(&mut self, character: char, is_content: bool) {
        self.too_long |= self.held.len() >= MAX_SEQUENCE_BYTES;
        if !self.too_long {
            self.held.push(character);
            if is_content {
                self.body.push(character);
            }
        }
    }

    fn complete(&mut self, shown: &mut Vec<u8>, handle: &mut impl FnMut(Token) -> Shown) {
        let verdict = match self.state {
            _ if self.too_long => Shown::Nothing,
            State::Escape => handle(Token::Escape(self.body.as_bytes())),
            State::Csi => handle(Token::Csi(self.body.as_bytes())),
            State::Osc => handle(Token::Osc(&self.body)),
            State::Dcs => handle(Token::Dcs(&self.body)),
            _ => handle(Token::Escape(b"\\")),
        };
        match verdict {
            Shown::Unchanged => shown.extend_from_slice(self.held.as_bytes()),
            Shown::Nothing => {}
            Shown::Instead(text) => shown.extend_from_slice(text.as_bytes()),
        }
        self.return_to_ground();
    }

    /// Passes on a sequence that was broken off. It is cancelled explicitly, since what broke it may be left out.
    fn abort(&mut self, shown: &mut Vec<u8>, handle: &mut impl FnMut(Token) -> Shown) {
        if self.state != State::Ground && !self.too_long {
            shown.extend_from_slice(self.held.as_bytes());
            pass_control(CANCEL.into(), shown, handle);
        }
        self.return_to_ground();
    }

    fn return_to_ground(&mut self) {
        const KEPT_CAPACITY: usize = 4096;
        (self.state, self.too_long, self.string_ending) = (State::Ground, false, false);
        for text in [&mut self.held, &mut self.body] {
            text.clear();
            text.shrink_to(KEPT_CAPACITY);
        }
    }
}

/// Handles text, C0 controls and complete CSI sequences, which are nearly all output, without holding anything.
/// Returns how many bytes it took.
fn pass_common_tokens(text: &str, shown: &mut Vec<u8>, handle: &mut impl FnMut(Token) -> Shown) -> usize {
    let bytes = text.as_bytes();
    let (mut at, mut copied) = (0, 0);
    loop {
        let rest = &bytes[at..];
        match *rest {
            [b' '..=b'~', ..] => {
                let length = rest.iter().position(|byte| !matches!(byte, b' '..=b'~')).unwrap_or(rest.len());
                handle(Token::Ascii(&rest[..length]));
                at += length;
            }
            [0x1b, b'[', ref sequence @ ..] => {
                let Some(last) = sequence.iter().position(|byte| !matches!(byte, b' '..=b'?')) else { break };
                if !matches!(sequence[last], b'@'..=b'~') || last >= MAX_SEQUENCE_BYTES {
                    break;
                }
                let end = at + 2 + last + 1;
                let verdict = handle(Token::Csi(&sequence[..=last]));
                if !matches!(verdict, Shown::Unchanged) {
                    shown.extend_from_slice(&bytes[copied..at]);
                    copied = end;
                }
                if let Shown::Instead(replacement) = verdict {
                    shown.extend_from_slice(replacement.as_bytes());
                }
                at = end;
            }
            [] | [0x1b, ..] => break,
            [control @ ..0x20, ..] => {
                handle(Token::Control(control));
                at += 1;
            }
            _ => {
                let printable = |character: &char| *character >= '\u{a0}' && *character != '\u{feff}';
                let Some(character) = text[at..].chars().next().filter(printable) else { break };
                handle(Token::Char(character));
                at += character.len_utf8();
            }
        }
    }
    shown.extend_from_slice(&bytes[copied..at]);
    at
}

fn introduced_by(control: char) -> Option<State> {
    match control {
        ESCAPE => Some(State::Escape),
        '\u{90}' => Some(State::DcsHeader),
        '\u{9b}' => Some(State::Csi),
        '\u{9d}' => Some(State::Osc),
        '\u{98}' | '\u{9e}' | '\u{9f}' => Some(State::IgnoredString),
        _ => None,
    }
}

fn pass_control(control: char, shown: &mut Vec<u8>, handle: &mut impl FnMut(Token) -> Shown) {
    if control != STRING_TERMINATOR {
        handle(Token::Control(control as u8));
    }
    push_char(shown, control);
}

fn push_char(shown: &mut Vec<u8>, character: char) {
    shown.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
}
