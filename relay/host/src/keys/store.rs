//! The relay's known_hosts file. Lines that it did not write, such as `@cert-authority`, are kept as they are.

use std::io;
use std::path::Path;

use data_encoding::{BASE64, BASE64_NOPAD};
use ring::digest::{SHA256, digest};

use crate::{Diagnosis, state};

const MAX_LINE_BYTES: usize = 8192;

/// A plain known_hosts line: one name and one public key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub name: String,
    pub kind: String,
    blob: Vec<u8>,
}

impl Entry {
    /// Reads `<name> <type> <base64 key> [comment]`.
    pub fn parse(line: &str) -> Option<Self> {
        let line = line.trim();
        if line.len() > MAX_LINE_BYTES || line.contains(['\n', '\r', '\0']) {
            return None;
        }
        let mut fields = line.split_ascii_whitespace();
        let (name, kind, blob) = (fields.next()?, fields.next()?, BASE64.decode(fields.next()?.as_bytes()).ok()?);
        // A key begins with its own type, as a string with a length before it.
        let own_type = [&(kind.len() as u32).to_be_bytes(), kind.as_bytes()].concat();
        let is_key = ["ssh-", "ecdsa-sha2-", "sk-"].iter().any(|prefix| kind.starts_with(prefix))
            && kind.bytes().all(|byte| byte.is_ascii_graphic())
            && blob.strip_prefix(&own_type[..]).is_some_and(|key| !key.is_empty());
        is_key.then(|| Self { name: name.to_owned(), kind: kind.to_owned(), blob })
    }

    pub fn line(&self) -> String {
        format!("{} {} {}", self.name, self.kind, BASE64.encode(&self.blob))
    }

    /// As `ssh-keygen -l` prints it.
    pub fn fingerprint(&self) -> String {
        format!("SHA256:{}", BASE64_NOPAD.encode(digest(&SHA256, &self.blob).as_ref()))
    }

    pub fn has_same_key(&self, other: &Self) -> bool {
        self.blob == other.blob
    }
}

pub(super) fn entries(text: &str) -> Vec<Entry> {
    text.lines().filter_map(Entry::parse).collect()
}

/// A missing file is an empty one. Blocks.
pub(super) fn read(path: &Path) -> Result<String, Diagnosis> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(state::unusable(path, error)),
    }
}

/// Changes the lines under a lock that the command line and every relay respect. On an error nothing is written.
/// Blocks.
pub(super) fn edit(
    path: &Path,
    change: impl FnOnce(&mut Vec<String>) -> Result<(), Diagnosis>,
) -> Result<(), Diagnosis> {
    let unusable = |error| state::unusable(path, error);
    // This fails if the folder is gone, so that the folder of a removed target does not come back.
    let _guard = crate::sys::lock_file(&path.with_extension("lock")).map_err(unusable)?;
    let before: Vec<String> = read(path)?.lines().map(str::to_owned).collect();
    let mut lines = before.clone();
    change(&mut lines)?;
    if lines != before {
        let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
        state::replace(path, text.as_bytes()).map_err(unusable)?;
    }
    Ok(())
}
