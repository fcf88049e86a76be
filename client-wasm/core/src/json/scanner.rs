//! The tokens of JSON.

use std::borrow::Cow;

/// The text is not JSON, or is nested too deeply.
#[derive(Debug)]
pub struct Malformed;

/// A token, or the news that the text is malformed.
pub type Scanned<T> = Result<T, Malformed>;

/// Reading a nested value recurses, so this keeps deep input from overflowing the stack.
const MAX_DEPTH: u8 = 128;

/// Takes tokens from the front of a JSON text.
pub struct Scanner<'a> {
    /// What is left to read.
    rest: &'a [u8],
    /// How many lists and objects are open.
    depth: u8,
}

impl<'a> Scanner<'a> {
    pub fn new(json: &'a [u8]) -> Self {
        Self { rest: json, depth: 0 }
    }

    /// The first byte of the next token.
    pub fn peek(&mut self) -> Scanned<u8> {
        self.rest = self.rest.trim_ascii_start();
        self.rest.first().copied().ok_or(Malformed)
    }

    /// Takes the bracket that begins a list or an object.
    pub fn open(&mut self, bracket: &[u8]) -> Scanned<()> {
        self.expect(bracket)?;
        self.depth += 1;
        if self.depth < MAX_DEPTH { Ok(()) } else { Err(Malformed) }
    }

    /// Takes the bracket that ends a list or an object.
    pub fn close(&mut self, bracket: &[u8]) -> Scanned<()> {
        self.depth -= 1;
        self.expect(bracket)
    }

    /// Takes `token` if it comes next.
    pub fn take(&mut self, token: &[u8]) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.first() == token.first() && self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, token: &[u8]) -> Scanned<()> {
        if self.take(token) { Ok(()) } else { Err(Malformed) }
    }

    /// Whether the open list or object has another item.
    pub fn has_item(&mut self) -> bool {
        self.take(b",") || !matches!(self.peek(), Ok(b']' | b'}'))
    }

    pub fn unsigned(&mut self) -> Scanned<u64> {
        self.rest = self.rest.trim_ascii_start();
        let digits = self.take_while(|byte| byte.is_ascii_digit());
        let add = |sum: u64, digit: &u8| sum.checked_mul(10)?.checked_add(u64::from(digit - b'0'));
        digits.iter().try_fold(0, add).filter(|_| !digits.is_empty()).ok_or(Malformed)
    }

    pub fn signed(&mut self) -> Scanned<i64> {
        let (is_negative, size) = (self.take(b"-"), self.unsigned()?);
        if is_negative { 0_i64.checked_sub_unsigned(size) } else { size.try_into().ok() }.ok_or(Malformed)
    }

    /// The text of a number of any kind.
    pub fn number(&mut self) -> Scanned<&'a str> {
        self.peek()?;
        let text = self.take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
        str::from_utf8(text).map_err(|_| Malformed)
    }

    /// Exact for up to 15 digits and a power of ten up to 22, and otherwise off by a few units in the last place.
    /// The standard library's parser is always exact, but would add its large table of powers to the download.
    pub fn float(&mut self) -> Scanned<f64> {
        let sign = if self.take(b"-") { -1.0 } else { 1.0 };
        let whole = self.take_while(|byte| byte.is_ascii_digit());
        let fraction = if self.take(b".") { self.take_while(|byte| byte.is_ascii_digit()) } else { &[] };
        let (mut digits, mut exponent) = (0_u64, -(fraction.len() as i64));
        for digit in whole.iter().chain(fraction) {
            if digits < u64::MAX / 10 {
                digits = digits * 10 + u64::from(digit - b'0');
            } else {
                exponent += 1;
            }
        }
        if self.take(b"e") || self.take(b"E") {
            self.take(b"+");
            exponent = exponent.saturating_add(self.signed()?).clamp(-400, 400);
        }
        let mut size = digits as f64;
        while exponent != 0 {
            let step = exponent.clamp(-22, 22);
            let power = (0..step.abs()).fold(1.0, |power, _| power * 10.0);
            size = if step > 0 { size * power } else { size / power };
            exponent -= step;
        }
        if whole.is_empty() || size.is_infinite() { Err(Malformed) } else { Ok(sign * size) }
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
            match self.rest.first().ok_or(Malformed)? {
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
                let is_pair = (0xD800..0xDC00).contains(&first) && self.rest.starts_with(b"\\u") && self.take(b"\\u");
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
        self.rest.split_off_first().copied().ok_or(Malformed)
    }

    fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(self.rest.iter().take_while(|byte| is_wanted(**byte)).count());
        self.rest = rest;
        taken
    }
}
