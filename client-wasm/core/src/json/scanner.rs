//! The tokens of JSON. Numbers that are read are whole, as all of the protocol's are.

use std::borrow::Cow;

#[derive(Debug)]
pub struct Malformed;

pub type Scanned<T> = Result<T, Malformed>;

/// What is left to read.
pub struct Scanner<'a>(pub &'a [u8]);

impl<'a> Scanner<'a> {
    /// Takes `token` if it comes next.
    pub fn take(&mut self, token: &[u8]) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.first() == token.first() && self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    pub fn expect(&mut self, token: &[u8]) -> Scanned<()> {
        if self.take(token) { Ok(()) } else { Err(Malformed) }
    }

    /// Whether the list or object that ends with `close` has another item.
    pub fn has_item(&mut self, close: &[u8]) -> bool {
        self.take(b",") || !self.take(close)
    }

    pub fn unsigned(&mut self) -> Scanned<u64> {
        self.0 = self.0.trim_ascii_start();
        let digits = self.take_while(|byte| byte.is_ascii_digit());
        let add = |sum: u64, digit: &u8| sum.checked_mul(10)?.checked_add(u64::from(digit - b'0'));
        digits.iter().try_fold(0, add).filter(|_| !digits.is_empty()).ok_or(Malformed)
    }

    pub fn string(&mut self) -> Scanned<Cow<'a, [u8]>> {
        self.expect(b"\"")?;
        let is_plain = |byte| byte != b'"' && byte != b'\\';
        let mut bytes = Cow::Borrowed(self.take_while(is_plain));
        while self.byte()? == b'\\' {
            let escaped = self.escaped()?;
            bytes.to_mut().extend_from_slice(escaped.encode_utf8(&mut [0; 4]).as_bytes());
            bytes.to_mut().extend_from_slice(self.take_while(is_plain));
        }
        Ok(bytes)
    }

    /// Passes over one value of any depth.
    pub fn skip(&mut self) -> Scanned<()> {
        let mut depth = 0_usize;
        loop {
            match self.0.first().ok_or(Malformed)? {
                b',' | b']' | b'}' if depth == 0 => return Ok(()),
                b'"' => {
                    self.string()?;
                    continue;
                }
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
            self.byte()?;
        }
    }

    fn escaped(&mut self) -> Scanned<char> {
        Ok(match self.byte()? {
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'u' => {
                let first = self.unit()?;
                let is_pair = (0xD800..0xDC00).contains(&first) && self.0.starts_with(b"\\u") && self.take(b"\\u");
                let units = [first, if is_pair { self.unit()? } else { 0 }];
                char::decode_utf16(units).next().and_then(Result::ok).ok_or(Malformed)?
            }
            byte => byte.into(),
        })
    }

    fn unit(&mut self) -> Scanned<u16> {
        (0..4).try_fold(0, |unit, _| Ok(unit << 4 | char::from(self.byte()?).to_digit(16).ok_or(Malformed)? as u16))
    }

    fn byte(&mut self) -> Scanned<u8> {
        self.0.split_off_first().copied().ok_or(Malformed)
    }

    fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|byte| is_wanted(**byte)).count());
        self.0 = rest;
        taken
    }
}
