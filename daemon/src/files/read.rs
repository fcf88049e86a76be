//! `open`, and what can be done with a file that is open for reading.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use pi_env_protocol::reply::{Done, FileKind, Info, Opened, Prefetched, Range, WithPrefetched};
use pi_env_protocol::request::{Open, OpenMode, PREFETCH_HEAD_BYTES, ScanLines};
use pi_env_protocol::{LineScanner, MAX_PAYLOAD_BYTES, code};

use super::{Handles, Resource, info};
use crate::failure::{During, Outcome, invalid, refusal};
use crate::outbox::Outbox;
use crate::pool::Lane;
use crate::reply::Reply;
use crate::running::Abort;
use crate::sys::{self, OpenAs, Stat};

const SCAN_BYTES: usize = 64 * 1024;
const MAX_PREFETCH_BYTES: u64 = 8 * 1024 * 1024;

/// A file that is open for reading. Its methods block, and any number of them may run at once.
pub struct Reader {
    file: File,
    path: String,
    /// Runs the reads that must keep their order.
    pub lane: Arc<Lane>,
}

pub fn open(handles: &Handles, outbox: &Outbox, request: &Open) -> Outcome<Reply> {
    let Open { path, no_follow, mode, prefetch } = request;
    let reservation = handles.reserve(path)?;
    let opens_anything = *mode == Some(OpenMode::Read);
    let how = if opens_anything { OpenAs::Read } else { OpenAs::ReadWithoutWaiting { no_follow: *no_follow } };
    let file = sys::open(Path::new(path), how).during("open", path).map_err(|error| match error.code.as_str() {
        code::ELOOP | code::EMLINK if *no_follow && !opens_anything => refusal(code::SYMLINK, "open", path),
        _ => error,
    })?;
    let reader = Reader { file, path: path.clone(), lane: Arc::default() };
    let stat = reader.stat();

    let mut opened = Opened::default();
    match stat.clone() {
        Ok(stat) if opens_anything => opened.stat = Some(info(path, &stat)),
        Err(error) if opens_anything => opened.stat_error = Some(error),
        Ok(stat) if stat.kind == FileKind::File => opened.info = Some(info(path, &stat)),
        Ok(stat) if stat.kind == FileKind::Directory => return Err(refusal(code::EISDIR, "read", path)),
        Ok(_) => return Err(refusal(code::NOT_REGULAR, "open", path)),
        Err(error) => return Err(error),
    }
    let mut payload = Vec::new();
    if let (Some(max_bytes), Ok(stat)) = (prefetch.map(|max_bytes| max_bytes.min(MAX_PREFETCH_BYTES)), stat) {
        let wanted =
            if opens_anything || stat.size <= max_bytes { max_bytes } else { max_bytes.min(PREFETCH_HEAD_BYTES) };
        let ranges = vec![Range { offset: 0, length: wanted.min(stat.size) }];
        opened.prefetched = reader.snapshot(outbox, &stat, ranges, &mut payload);
    }
    opened.handle = reservation.fill(Resource::Reader(Arc::new(reader)));
    Ok(Reply::with_payload(&opened, payload))
}

impl Reader {
    pub fn fstat(&self) -> Outcome<Info> {
        Ok(info(&self.path, &self.stat()?))
    }

    pub fn pread(&self, outbox: &Outbox, length: u64, offset: Option<u64>) -> Outcome<Reply> {
        let length = length.min(MAX_PAYLOAD_BYTES as u64) as usize;
        let mut bytes = Vec::new();
        match offset {
            Some(offset) if i64::try_from(offset).is_err() => return Err(refusal(code::EINVAL, "read", &self.path)),
            Some(offset) => {
                let _room = outbox.reserve(length);
                self.read_fully(offset, length, &mut bytes)
            }
            None => sys::read(&self.file, None, length, &mut bytes),
        }
        .during("read", &self.path)?;
        bytes.shrink_to_fit();
        Ok(Reply::with_payload(&Done {}, bytes))
    }

    pub fn scan_lines(&self, outbox: &Outbox, request: &ScanLines, abort: &Abort) -> Outcome<Reply> {
        if request.end_line.is_some_and(|end_line| end_line <= request.start_line) {
            return Err(invalid("invalid line range: endLine must be above startLine"));
        }
        let before =
            request.prefetch.and_then(|max_bytes| Some((max_bytes.min(MAX_PREFETCH_BYTES), self.stat().ok()?)));
        let mut scanner = LineScanner::new(request.start_line, request.end_line);
        let (mut chunk, mut size) = (Vec::new(), 0);
        loop {
            abort.check()?;
            chunk.clear();
            if sys::read(&self.file, Some(size), SCAN_BYTES, &mut chunk).during("read", &self.path)? == 0 {
                break;
            }
            scanner.push(&chunk);
            size += chunk.len() as u64;
        }
        let scan = scanner.finish();
        let mut payload = Vec::new();
        let prefetched = before.filter(|(_, stat)| stat.size == size).and_then(|(max_bytes, stat)| {
            let (head_end, end) = (PREFETCH_HEAD_BYTES.min(size), (scan.start + max_bytes).min(scan.end));
            let mut ranges = vec![Range { offset: 0, length: head_end }];
            if scan.start <= head_end {
                ranges[0].length = head_end.max(end);
            } else if end > scan.start {
                ranges.push(Range { offset: scan.start, length: end - scan.start });
            }
            self.snapshot(outbox, &stat, ranges, &mut payload)
        });
        Ok(Reply::with_payload(&WithPrefetched { scan, prefetched }, payload))
    }

    /// Reads `ranges` into `payload` if the file is a regular one that stays as `before` describes it. Files under
    /// /proc and /sys give a size that is not that of their content, which the checks of length and end find.
    fn snapshot(
        &self,
        outbox: &Outbox,
        before: &Stat,
        ranges: Vec<Range>,
        payload: &mut Vec<u8>,
    ) -> Option<Prefetched> {
        if before.kind != FileKind::File || before.size == 0 {
            return None;
        }
        let total = ranges.iter().map(|range| range.length as usize).sum();
        let _room = outbox.reserve(total);
        let mut bytes = Vec::with_capacity(total + 1);
        for &Range { offset, length } in &ranges {
            // Asking for one byte past the stated size shows whether the file really ends there.
            let probe = usize::from(offset + length == before.size);
            if self.read_fully(offset, length as usize + probe, &mut bytes).ok()? != length as usize {
                return None;
            }
        }
        (self.stat().ok()? == *before).then(|| {
            *payload = bytes;
            Prefetched { info: info(&self.path, before), ranges }
        })
    }

    /// Appends to `bytes`, and is short only at the end of the file.
    fn read_fully(&self, offset: u64, length: usize, bytes: &mut Vec<u8>) -> io::Result<usize> {
        let mut done = 0;
        while done < length {
            match sys::read(&self.file, Some(offset + done as u64), length - done, bytes)? {
                0 => break,
                count => done += count,
            }
        }
        Ok(done)
    }

    fn stat(&self) -> Outcome<Stat> {
        sys::fstat(&self.file).during("fstat", &self.path)
    }
}
