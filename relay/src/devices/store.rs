//! Devices and pairing links as files, which several relays and commands use at once.
//!
//! Each target has a folder, with `ID.json` for a device and `links/ID.json` for a link. An id is the hash of a secret,
//! which is itself stored nowhere. No file is ever rewritten, so nothing can bring back a device that was removed: its
//! last use is the file's time of modification, and a link is used by creating `links/ID.used`.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use data_encoding::HEXLOWER;
use pi_env_host::state::{draft, replace};
use ring::digest::{SHA256, digest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::auth::unix_time;

const RECORD_VERSION: u32 = 1;
/// How long the record of an expired link stays, so that whoever opens the link can be told what became of it.
const KEEP_LINK_SECONDS: u64 = 24 * 3600;

/// What a link's maker passes on to a device.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    pub subject: String,
    pub target: String,
    pub root: Option<String>,
    /// The names of its grants.
    pub allow: Vec<String>,
    /// When the maker's token was issued, in seconds. A later revocation, or deletion of the target, ends the device.
    pub issued_at: u64,
    /// What `up` served at the time.
    pub served: Option<Served>,
}

/// What one run of `up` serves, beyond its target's name.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Served {
    pub is_local: bool,
    pub forwards_agent: bool,
    pub root: Option<String>,
}

/// A pairing link, used or not.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub access: Access,
    /// For the device, in place of the name that it gives itself.
    pub name: Option<String>,
    /// The id of the device that made the link, if one did.
    pub maker: Option<String>,
    /// Seconds since 1970.
    pub expires_at: u64,
}

/// A paired browser.
#[derive(Serialize, Deserialize)]
pub struct Device {
    pub id: String,
    /// No other device of its target has it.
    pub name: String,
    pub access: Access,
    #[serde(skip, default = "SystemTime::now")]
    pub last_used: SystemTime,
}

#[derive(Serialize, Deserialize)]
struct Record<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// The files below one folder. Every method may block.
pub struct Store(PathBuf);

/// The SHA-256 of `text` in hex, which is safe as a file's name.
pub fn id_of(text: &str) -> String {
    HEXLOWER.encode(digest(&SHA256, text.as_bytes()).as_ref())
}

impl Store {
    pub fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub fn add_link(&self, code: &str, link: &Link) -> io::Result<()> {
        write(&self.link_path(&link.access.target, code), link)
    }

    pub fn link(&self, target: &str, code: &str) -> io::Result<Option<Link>> {
        read(&self.link_path(target, code))
    }

    /// The links that can still be used. Removes the records of old ones.
    pub fn open_links(&self, target: &str) -> io::Result<Vec<Link>> {
        let (now, mut open) = (unix_time().as_secs(), Vec::new());
        for path in records_in(&self.folder_of(target).join("links"))? {
            let Some(link) = read::<Link>(&path)? else { continue };
            let mark = path.with_extension("used");
            if link.expires_at + KEEP_LINK_SECONDS < now {
                unless_missing(fs::remove_file(&path))?;
                unless_missing(fs::remove_file(mark))?;
            } else if link.expires_at > now && !mark.try_exists()? {
                open.push(link);
            }
        }
        Ok(open)
    }

    /// The id of the device that has used the link.
    pub fn user_of_link(&self, target: &str, code: &str) -> io::Result<Option<String>> {
        unless_missing(fs::read_to_string(self.link_path(target, code).with_extension("used")))
    }

    /// Marks the link as used. Of several callers, on any number of relays, only one gets `true`.
    pub fn use_link(&self, target: &str, code: &str, device: &str) -> io::Result<bool> {
        let mark = self.link_path(target, code).with_extension("used");
        match draft(&mark, device.as_bytes())?.persist_noclobber(&mark) {
            Ok(_) => Ok(true),
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(failure) => Err(failure.error),
        }
    }

    pub fn add_device(&self, id: String, name: String, access: Access) -> io::Result<Device> {
        let device = Device { id, name, access, last_used: SystemTime::now() };
        write(&self.device_path(&device.access.target, &device.id)?, &device)?;
        Ok(device)
    }

    pub fn device(&self, target: &str, id: &str) -> io::Result<Option<Device>> {
        read_device(&self.device_path(target, id)?)
    }

    pub fn devices_of(&self, target: &str) -> io::Result<Vec<Device>> {
        devices_in(&self.folder_of(target))
    }

    pub fn all_devices(&self) -> io::Result<Vec<Device>> {
        let mut devices = Vec::new();
        for folder in entries_of(&self.0)?.iter().filter(|path| path.is_dir()) {
            devices.extend(devices_in(folder)?);
        }
        Ok(devices)
    }

    pub fn note_use(&self, device: &Device) -> io::Result<()> {
        let file = File::open(self.device_path(&device.access.target, &device.id)?);
        unless_missing(file.and_then(|file| file.set_modified(SystemTime::now()))).map(drop)
    }

    pub fn remove_device(&self, target: &str, id: &str) -> io::Result<()> {
        unless_missing(fs::remove_file(self.device_path(target, id)?)).map(drop)
    }

    pub fn remove_target(&self, target: &str) -> io::Result<()> {
        unless_missing(fs::remove_dir_all(self.folder_of(target))).map(drop)
    }

    fn folder_of(&self, target: &str) -> PathBuf {
        self.0.join(id_of(target))
    }

    fn link_path(&self, target: &str, code: &str) -> PathBuf {
        self.folder_of(target).join(format!("links/{}.json", id_of(code)))
    }

    /// An id can come from a token, so it is checked before it becomes a path.
    fn device_path(&self, target: &str, id: &str) -> io::Result<PathBuf> {
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(io::Error::other("a device's id is not hexadecimal"));
        }
        Ok(self.folder_of(target).join(format!("{id}.json")))
    }
}

fn devices_in(folder: &Path) -> io::Result<Vec<Device>> {
    records_in(folder)?.iter().filter_map(|path| read_device(path).transpose()).collect()
}

fn read_device(path: &Path) -> io::Result<Option<Device>> {
    let last_used = unless_missing(fs::metadata(path).and_then(|file| file.modified()))?;
    Ok(read::<Device>(path)?.zip(last_used).map(|(device, last_used)| Device { last_used, ..device }))
}

fn records_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = entries_of(folder)?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    Ok(paths)
}

fn entries_of(folder: &Path) -> io::Result<Vec<PathBuf>> {
    unless_missing(fs::read_dir(folder))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let Some(bytes) = unless_missing(fs::read(path))? else { return Ok(None) };
    match serde_json::from_slice::<Record<T>>(&bytes) {
        Ok(Record { version: RECORD_VERSION, content }) => Ok(Some(content)),
        Ok(Record { version, .. }) => {
            Err(io::Error::other(format!("{path:?} is of version {version}; upgrade the relay")))
        }
        Err(error) => Err(io::Error::other(format!("cannot read {path:?} ({error}); restore it, or delete it"))),
    }
}

fn write(path: &Path, content: &impl Serialize) -> io::Result<()> {
    replace(path, &serde_json::to_vec(&Record { version: RECORD_VERSION, content })?)
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
