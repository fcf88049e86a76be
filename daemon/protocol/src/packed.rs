//! Directory entries as records in a payload, a quarter the size of their JSON and far quicker to read.

use crate::reply::{Entry, FileKind, Info};

/// Appends the record of `entry`. False for one that only JSON can describe.
pub fn pack_entry(entry: &Entry, payload: &mut Vec<u8>) -> bool {
    let Entry { name, info: Some(info), error: None, raw: None } = entry else { return false };
    let Some(tag) = info.kind.record_tag() else { return false };
    payload.push(tag);
    payload.extend(info.size.to_be_bytes());
    payload.extend(info.mtime_sec.to_be_bytes());
    payload.extend(info.mtime_nsec.to_be_bytes());
    payload.extend(name.as_bytes());
    payload.push(0);
    true
}

/// Takes the first record off `payload`, unless that is malformed.
pub fn unpack_entry(payload: &mut &[u8]) -> Option<Entry> {
    let (tag, rest) = payload.split_first()?;
    let (size, rest) = rest.split_first_chunk()?;
    let (seconds, rest) = rest.split_first_chunk()?;
    let (nanoseconds, rest) = rest.split_first_chunk()?;
    let (name, rest) = rest.split_at_checked(rest.iter().position(|byte| *byte == 0)?)?;
    *payload = rest.get(1..)?;
    let info = Info {
        kind: FileKind::from_record_tag(*tag)?,
        size: u64::from_be_bytes(*size),
        mtime_sec: i64::from_be_bytes(*seconds),
        mtime_nsec: u32::from_be_bytes(*nanoseconds),
        ..Info::default()
    };
    Some(Entry { name: str::from_utf8(name).ok()?.into(), info: Some(info), error: None, raw: None })
}
