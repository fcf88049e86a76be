//! A daemon's binary on the relay's machine, and its hash.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use data_encoding::HEXLOWER;
use ring::digest::{Context, SHA256};

use crate::lock;

/// An open binary, so that a rebuild during a launch cannot part the bytes from their hash.
pub(crate) struct Binary {
    pub file: tokio::fs::File,
    /// SHA-256, in lower-case hex.
    pub hash: String,
    pub size: u64,
}

/// Inode, size and change time.
type Version = (u64, u64, i64, i64);

/// The hash of each binary, for as long as the file stays the same.
#[derive(Debug, Default)]
pub(crate) struct Hashes(Mutex<HashMap<PathBuf, (Version, String)>>);

impl Hashes {
    /// Blocks.
    pub fn open(&self, path: &Path) -> io::Result<Binary> {
        let mut file = File::open(path)?;
        let about = file.metadata()?;
        let version = (about.ino(), about.size(), about.ctime(), about.ctime_nsec());
        let mut hashes = lock(&self.0);
        let hash = match hashes.get(path) {
            Some((known, hash)) if *known == version => hash.clone(),
            _ => sha256(&mut file)?,
        };
        hashes.insert(path.to_owned(), (version, hash.clone()));
        Ok(Binary { file: file.into(), hash, size: about.size() })
    }
}

fn sha256(file: &mut File) -> io::Result<String> {
    let mut context = Context::new(&SHA256);
    let mut buffer = vec![0; 64 * 1024];
    while let length @ 1.. = file.read(&mut buffer)? {
        context.update(&buffer[..length]);
    }
    file.rewind()?;
    Ok(HEXLOWER.encode(context.finish().as_ref()))
}
