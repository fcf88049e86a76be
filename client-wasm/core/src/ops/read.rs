//! Reading whole files, and the binary reader.

use std::rc::Rc;

use pi_env_protocol::LineScanner;
use pi_env_protocol::reply::{LineScan, WithPrefetched};
use pi_env_protocol::request::{Request, ScanLines};

use super::download::{CHUNK_BYTES, OpenFile, Prefetch, Purpose};
use super::{FileInfo, Place, Sink, exact};
use crate::exchange::parse;
use crate::path::Text;
use crate::{Call, CallId, Failure, Outcome, code};

/// Node's limit.
const MAX_FILE_BYTES: u64 = (1 << 31) - 1;

/// `readBinaryFile` and `readTextFile`.
pub async fn read_file(call: &Call, place: &Place, sink: &mut dyn Sink) -> Outcome<()> {
    let too_large = || Failure::new(code::TOO_LARGE, "the file is 2 GiB or more; read it through `openBinaryReader`");
    let (file, snapshot) = OpenFile::open(call, place, Purpose::Whole).await?;
    if file.size > MAX_FILE_BYTES {
        return Err(too_large());
    }
    if file.size > 0 {
        return file.read(call, snapshot, 0, file.size, sink).await;
    }
    // A FIFO, a device or a file of /proc, where a read may block and must follow the one before.
    let mut total = 0;
    while total <= MAX_FILE_BYTES {
        let request = Request::Pread { handle: file.lease.handle, length: CHUNK_BYTES, offset: None };
        match call.request(request).await?.payload() {
            [] => return Ok(()),
            bytes => {
                sink.push(bytes)?;
                total += bytes.len() as u64;
            }
        }
    }
    Err(too_large())
}

/// `openBinaryReader`. The reader goes by this call's id. Gives its path.
pub async fn open_reader(call: &Call, place: &Place, no_follow: bool) -> Outcome<Text> {
    let (file, _) = OpenFile::open(call, place, Purpose::BinaryReader { no_follow }).await?;
    let path = file.path.clone();
    call.register(Rc::new(file));
    Ok(path)
}

/// `BinaryReader.info`.
pub async fn info(call: &Call, opener: CallId) -> Outcome<FileInfo> {
    let file = call.reader::<OpenFile>(opener)?;
    let info = match file.resume(call)? {
        Some(snapshot) => snapshot.info().clone(),
        None => parse(&call.request(Request::Fstat { handle: file.lease.handle }).await?)?,
    };
    call.describe(&file.path, info)
}

/// `BinaryReader.read`.
pub async fn read_at(call: &Call, opener: CallId, offset: f64, length: f64, sink: &mut dyn Sink) -> Outcome<()> {
    let file = call.reader::<OpenFile>(opener)?;
    let (Some(offset), Some(length)) = (exact(offset), exact(length)) else {
        return Err(Failure::invalid("offset and length must be whole numbers from 0 to 2^53 - 1"));
    };
    file.read(call, file.resume(call)?, offset, length, sink).await
}

/// `BinaryReader.scanLines`.
pub async fn scan_lines(call: &Call, opener: CallId, start: f64, end: Option<f64>) -> Outcome<LineScan> {
    let file = call.reader::<OpenFile>(opener)?;
    let (start_line, end_line) = match (exact(start), end.filter(|end| *end != f64::INFINITY).map(exact)) {
        (Some(start), None) => (start, None),
        (Some(start), Some(Some(end))) if end > start => (start, Some(end)),
        _ => return Err(Failure::invalid("lines must be whole numbers from 0, and `endLine` above `startLine`")),
    };
    if let Some(snapshot) = file.resume(call)?
        && let (whole, true) = snapshot.read(0, u64::MAX)
    {
        let mut scanner = LineScanner::new(start_line, end_line);
        scanner.push(whole);
        return Ok(scanner.finish());
    }
    let prefetch = Prefetch::begin(call, CHUNK_BYTES + 3, true).await?;
    let request = ScanLines { handle: file.lease.handle, start_line, end_line, prefetch: prefetch.bytes };
    let frame = call.request(Request::ScanLines(request)).await?;
    let scan = parse(&frame)?;
    prefetch.finish(&file.lease, parse::<WithPrefetched>(&frame)?.prefetched, frame);
    Ok(scan)
}
