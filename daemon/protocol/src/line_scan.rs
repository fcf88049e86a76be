//! The arithmetic of `scanLines`. The daemon runs it over a file, and the client over a prefetched copy.

use crate::reply::LineScan;

const BOM: &[u8] = b"\xEF\xBB\xBF";

/// Finds a range of lines in bytes that arrive in pieces of any size.
#[derive(Debug)]
pub struct LineScanner {
    start_line: u64,
    end_line: u64,
    offset: u64,
    /// How many of the first bytes are those of a BOM.
    bom_bytes: usize,
    scan: LineScan,
    selected: DecodedSize,
}

impl LineScanner {
    /// Selects from `start_line` up to but excluding `end_line`, which must be above it.
    pub fn new(start_line: u64, end_line: Option<u64>) -> Self {
        let end_line = end_line.unwrap_or(u64::MAX);
        Self { start_line, end_line, offset: 0, bom_bytes: 0, scan: LineScan::default(), selected: Default::default() }
    }

    /// Takes the file's next bytes.
    pub fn push(&mut self, bytes: &[u8]) {
        if self.offset == self.bom_bytes as u64 {
            self.bom_bytes += BOM[self.bom_bytes..].iter().zip(bytes).take_while(|(bom, byte)| bom == byte).count();
        }
        let newlines = memchr::memchr_iter(b'\n', bytes).count() as u64;
        if self.scan.newlines + newlines < self.start_line || self.scan.newlines >= self.end_line {
            self.scan.newlines += newlines;
            self.offset += bytes.len() as u64;
        } else if self.scan.newlines > self.start_line && self.scan.newlines + newlines < self.end_line {
            // All of it is selected, and neither the first line nor the last ends here.
            self.selected.push(bytes);
            if let Some(at) = bytes.iter().rposition(|byte| *byte == b'\n') {
                self.scan.last_line_start = self.offset + at as u64 + 1;
            }
            self.scan.newlines += newlines;
            self.offset += bytes.len() as u64;
        } else {
            bytes.split_inclusive(|byte| *byte == b'\n').for_each(|piece| self.push_within_line(piece));
        }
    }

    /// The result, at the end of the file.
    pub fn finish(mut self) -> LineScan {
        let (newlines, size) = (self.scan.newlines, self.offset);
        if newlines < self.start_line {
            let (start, end, first_line_end, last_line_start) = (size, size, size, size);
            return LineScan { newlines, start, end, first_line_end, last_line_start, ..LineScan::default() };
        }
        if newlines < self.end_line {
            self.end_selected_line();
        }
        if self.start_line == 0 && self.bom_bytes == BOM.len() {
            self.scan.selected_bytes -= BOM.len() as u64;
            self.scan.first_line_bytes -= BOM.len() as u64;
        }
        self.scan
    }

    fn push_within_line(&mut self, piece: &[u8]) {
        let lines = self.start_line..self.end_line;
        let text = piece.strip_suffix(b"\n").unwrap_or(piece);
        self.offset += text.len() as u64;
        if lines.contains(&self.scan.newlines) {
            self.selected.push(text);
        }
        if text.len() == piece.len() {
            return;
        }
        if lines.contains(&self.scan.newlines) {
            self.end_selected_line();
            self.selected.push(b"\n");
        }
        self.offset += 1;
        self.scan.newlines += 1;
        if self.scan.newlines == self.start_line {
            self.scan.start = self.offset;
        }
        if lines.contains(&self.scan.newlines) {
            self.scan.last_line_start = self.offset;
        }
    }

    fn end_selected_line(&mut self) {
        (self.scan.end, self.scan.selected_bytes) = (self.offset, self.selected.flush());
        if self.scan.newlines == self.start_line {
            (self.scan.first_line_end, self.scan.first_line_bytes) = (self.scan.end, self.scan.selected_bytes);
        }
    }
}

/// The UTF-8 size that bytes have once each invalid sequence has become U+FFFD.
#[derive(Debug, Default)]
struct DecodedSize {
    total: u64,
    /// The start of a character that the next piece may complete.
    unfinished: Vec<u8>,
}

impl DecodedSize {
    const REPLACEMENT_BYTES: u64 = char::REPLACEMENT_CHARACTER.len_utf8() as u64;

    fn push(&mut self, bytes: &[u8]) {
        if !self.unfinished.is_empty() {
            let joined = [&std::mem::take(&mut self.unfinished), bytes].concat();
            return self.push(&joined);
        }
        // The strict check is several times quicker than the chunks.
        let valid = str::from_utf8(bytes).map_or_else(|error| error.valid_up_to(), str::len);
        self.total += valid as u64;
        let mut chunks = bytes[valid..].utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            self.total += chunk.valid().len() as u64;
            match str::from_utf8(chunk.invalid()) {
                Ok(_) => {}
                Err(error) if error.error_len().is_none() && chunks.peek().is_none() => {
                    self.unfinished = chunk.invalid().to_vec();
                }
                Err(_) => self.total += Self::REPLACEMENT_BYTES,
            }
        }
    }

    fn flush(&mut self) -> u64 {
        if !std::mem::take(&mut self.unfinished).is_empty() {
            self.total += Self::REPLACEMENT_BYTES;
        }
        self.total
    }
}
