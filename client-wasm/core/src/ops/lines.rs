//! Reading by lines. They end at LF, which is never part of another character, so each can be decoded on its own.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::download::{CHUNK_BYTES, OpenFile, Purpose};
use super::{MAX_SAFE_INTEGER, Place, Sink};
use crate::path::Text;
use crate::{Call, CallId, Failure, Outcome, code};

const BOM: &[u8] = b"\xEF\xBB\xBF";
/// JavaScript's longest string.
const MAX_LINE_BYTES: usize = 512 * 1024 * 1024;

/// The bytes of a line, without its LF.
#[derive(Debug, PartialEq, Eq)]
pub struct Line {
    /// Without a BOM at the file's start.
    pub bytes: Vec<u8>,
    /// Whether an LF ended it.
    pub terminated: bool,
}

#[derive(Default)]
struct Splitter {
    whole: VecDeque<Line>,
    partial: Vec<u8>,
    past_first: bool,
}

impl Splitter {
    fn push(&mut self, bytes: &[u8]) -> Outcome<()> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.partial.len() > MAX_LINE_BYTES || self.partial.try_reserve(piece.len()).is_err() {
                return Err(Failure::new(code::TOO_LARGE, "a line is too long; use `openBinaryReader`"));
            }
            self.partial.extend_from_slice(piece);
            if self.partial.pop_if(|last| *last == b'\n').is_some() {
                self.end_line(true);
            }
        }
        Ok(())
    }

    fn end_line(&mut self, terminated: bool) {
        let mut bytes = std::mem::take(&mut self.partial);
        if !std::mem::replace(&mut self.past_first, true) && bytes.starts_with(BOM) {
            bytes.drain(..BOM.len());
        }
        if terminated || !bytes.is_empty() {
            self.whole.push_back(Line { bytes, terminated });
        }
    }
}

/// Hands whole lines on, up to a count.
struct FirstLines<'a> {
    splitter: Splitter,
    wanted: f64,
    lines: &'a mut dyn Sink,
}

impl Sink for FirstLines<'_> {
    fn push(&mut self, bytes: &[u8]) -> Outcome<()> {
        self.splitter.push(bytes)?;
        while !self.is_satisfied()
            && let Some(line) = self.splitter.whole.pop_front()
        {
            self.lines.push(&line.bytes)?;
            self.wanted -= 1.0;
        }
        Ok(())
    }

    fn is_satisfied(&self) -> bool {
        self.wanted <= 0.0 || self.wanted.is_nan()
    }
}

/// `readTextLines`. Each push to `lines` is one line.
pub async fn read_lines(call: &Call, place: &Place, max_lines: Option<f64>, lines: &mut dyn Sink) -> Outcome<()> {
    let wanted = max_lines.unwrap_or(f64::INFINITY);
    if wanted <= 0.0 {
        return Ok(());
    }
    let purpose = if max_lines.is_some() { Purpose::Head } else { Purpose::Whole };
    let (file, snapshot) = OpenFile::open(call, place, purpose).await?;
    let mut sink = FirstLines { splitter: Splitter::default(), wanted, lines };
    file.read(call, snapshot, 0, MAX_SAFE_INTEGER, &mut sink).await?;
    sink.splitter.end_line(false);
    sink.push(&[])
}

struct LineReader {
    file: OpenFile,
    progress: RefCell<Progress>,
}

#[derive(Default)]
struct Progress {
    splitter: Splitter,
    offset: u64,
    ended: bool,
}

impl Sink for Vec<u8> {
    fn push(&mut self, bytes: &[u8]) -> Outcome<()> {
        self.extend_from_slice(bytes);
        Ok(())
    }
}

/// `openTextLineReader`. The reader goes by this call's id. Gives its path.
pub async fn open_reader(call: &Call, place: &Place) -> Outcome<Text> {
    let (file, _) = OpenFile::open(call, place, Purpose::LineReader).await?;
    let path = file.path.clone();
    call.register(Rc::new(LineReader { file, progress: RefCell::default() }));
    Ok(path)
}

/// `TextLineReader.readLine`. It reads as far ahead as Node does, so both see a changing file alike.
pub async fn read_line(call: &Call, opener: CallId) -> Outcome<Option<Line>> {
    let reader = call.reader::<LineReader>(opener)?;
    loop {
        let offset = {
            let Progress { splitter, offset, ended } = &mut *reader.progress.borrow_mut();
            if *ended || !splitter.whole.is_empty() {
                return Ok(splitter.whole.pop_front());
            }
            *offset
        };
        let mut chunk = Vec::new();
        reader.file.read(call, reader.file.resume(call)?, offset, CHUNK_BYTES, &mut chunk).await?;
        let mut progress = reader.progress.borrow_mut();
        // Or another call on this reader was quicker.
        if progress.offset == offset {
            progress.splitter.push(&chunk)?;
            progress.offset += chunk.len() as u64;
            if chunk.is_empty() {
                progress.ended = true;
                progress.splitter.end_line(false);
            }
        }
    }
}
