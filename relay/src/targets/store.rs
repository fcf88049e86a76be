//! Enrolled targets as files in the state folder, which several relays and commands use at once.
//!
//! Each name has a folder, `targets/NAME`. Its `record.json` says what the name stands for, and is replaced in one step,
//! so a crash leaves the old target or the new one and readers need no lock. Whatever belongs to one enrolment is in a
//! subfolder named by a random id, so nothing that still works for a deleted target can touch a later one's files. The
//! record outlives its target, because it keeps the earlier tokens out.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use pi_env_host::state::{create_dir, lock_file, replace};
use pi_env_host::{Machine, generate_key};
use ring::rand::{SystemRandom, generate};
use serde::{Deserialize, Serialize};

use crate::auth::unix_time;

const RECORD_FILE: &str = "record.json";
const LOCK_FILE: &str = "lock";
const RECORD_VERSION: u32 = 1;
/// Even in capitals, which take two bytes each, this fits a file name.
const MAX_NAME_BYTES: usize = 100;

/// The name of an enrolled target, which is safe in a path, a URL and `authorized_keys`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Name(String);

/// What a name stands for. The default is that of a name which was never enrolled.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u32,
    /// Tokens for this name that were issued before this second were for a target that has been deleted.
    pub tokens_from: u64,
    pub target: Option<Enrolled>,
}

/// One enrolment of a name.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Enrolled {
    id: String,
    #[serde(flatten)]
    pub machine: Machine,
    /// The line for `authorized_keys`.
    pub public_key: String,
    /// Milliseconds since 1970.
    pub enrolled_at: u64,
}

/// What [`Store::put`] did.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Put {
    Created,
    NewFingerprint,
    Unchanged,
    /// The name stands for another machine or account, and nothing was stored.
    Conflict,
}

/// The enrolled targets of one state folder. Every method may block, and only [`Store::list`] takes longer with more
/// targets.
pub struct Store(PathBuf);

impl Name {
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let starts_well = text.starts_with(|first: char| first.is_ascii_alphanumeric());
        if starts_well && text.len() <= MAX_NAME_BYTES && text.bytes().all(is_allowed) {
            return Ok(Self(text.to_owned()));
        }
        Err(format!(
            "a target's name has 1 to {MAX_NAME_BYTES} ASCII letters, digits or any of ._- and starts with a letter or \
             a digit"
        ))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A capital gets a `+` before it, since some file systems take `Box` and `box` for one folder.
    fn to_folder(&self) -> String {
        self.0.chars().flat_map(|c| c.is_ascii_uppercase().then_some('+').into_iter().chain([c])).collect()
    }

    fn from_folder(folder: &str) -> Option<Self> {
        Self::parse(&folder.replace('+', "")).ok().filter(|name| name.to_folder() == folder)
    }
}

impl Enrolled {
    /// Whether `machine` is the same account on the same host. Its fingerprint may differ.
    pub fn is_at(&self, machine: &Machine) -> bool {
        let Machine { host, port, user, fingerprint: _ } = &self.machine;
        (host, port, user) == (&machine.host, &machine.port, &machine.user)
    }
}

impl Store {
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("targets"))
    }

    pub fn read(&self, name: &Name) -> io::Result<Record> {
        let path = self.folder_of_name(name).join(RECORD_FILE);
        let with_path = |cause: &dyn std::fmt::Display| io::Error::other(format!("cannot read {path:?}: {cause}"));
        let record: Record = match fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| with_path(&error))?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Record::default()),
            Err(error) => return Err(with_path(&error)),
        };
        if record.version != RECORD_VERSION {
            return Err(with_path(&format_args!("it is of version {}; upgrade the relay", record.version)));
        }
        Ok(record)
    }

    /// The private folder of this enrolment.
    pub fn folder_of(&self, name: &Name, target: &Enrolled) -> PathBuf {
        self.folder_of_name(name).join(&target.id)
    }

    /// Enrols `machine` with a new key, or sets the fingerprint of the target that is there. Gives what is now stored.
    pub fn put(&self, name: &Name, machine: Machine) -> io::Result<(Put, Enrolled)> {
        let (_lock, record) = self.lock_and_read(name)?;
        let (outcome, target) = match record.target {
            Some(stored) if !stored.is_at(&machine) => return Ok((Put::Conflict, stored)),
            Some(stored) if stored.machine == machine => return Ok((Put::Unchanged, stored)),
            Some(stored) => (Put::NewFingerprint, Enrolled { machine, ..stored }),
            None => (Put::Created, self.prepare(name, machine)?),
        };
        self.write(name, record.tokens_from, Some(target.clone()))?;
        File::open(&self.0)?.sync_all()?;
        Ok((outcome, target))
    }

    /// Deletes the target and its folder, and gives it if there was one. Repeating it finishes what a crash has left.
    pub fn delete(&self, name: &Name) -> io::Result<Option<Enrolled>> {
        if !self.folder_of_name(name).try_exists()? {
            return Ok(None);
        }
        let (_lock, record) = self.lock_and_read(name)?;
        if record.target.is_some() {
            // `iat` counts whole seconds, so the current one has to be included.
            self.write(name, record.tokens_from.max(unix_time().as_secs() + 1), None)?;
        }
        self.remove_leftovers(name)?;
        Ok(record.target)
    }

    /// At most `limit` targets, in the byte order of their names, starting behind `after`.
    pub fn list(&self, after: Option<&Name>, limit: usize) -> io::Result<Vec<(Name, Enrolled)>> {
        let mut names = Vec::new();
        match fs::read_dir(&self.0) {
            Ok(entries) => {
                for entry in entries {
                    let name = entry?.file_name().to_str().and_then(Name::from_folder);
                    names.extend(name.filter(|name| Some(name) > after));
                }
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        names.sort_unstable();
        let read = |name: Name| Ok(self.read(&name)?.target.map(|target| (name, target)));
        names.into_iter().map(read).filter_map(Result::transpose).take(limit).collect()
    }

    fn folder_of_name(&self, name: &Name) -> PathBuf {
        self.0.join(name.to_folder())
    }

    /// The record cannot change until the file is dropped.
    fn lock_and_read(&self, name: &Name) -> io::Result<(File, Record)> {
        let folder = self.folder_of_name(name);
        create_dir(&folder)?;
        let lock = lock_file(&folder.join(LOCK_FILE))?;
        Ok((lock, self.read(name)?))
    }

    /// Makes the folder of a new enrolment, which counts once the record names it.
    fn prepare(&self, name: &Name, machine: Machine) -> io::Result<Enrolled> {
        self.remove_leftovers(name)?;
        let id: [u8; 16] = generate(&SystemRandom::new()).expect("the system has a source of randomness").expose();
        let id = HEXLOWER.encode(&id);
        let public_key = generate_key(&self.folder_of_name(name).join(&id), &format!("pi-env-relay:{}", name.0))?;
        Ok(Enrolled { id, machine, public_key, enrolled_at: unix_time().as_millis() as u64 })
    }

    fn write(&self, name: &Name, tokens_from: u64, target: Option<Enrolled>) -> io::Result<()> {
        let folder = self.folder_of_name(name);
        let text = serde_json::to_string(&Record { version: RECORD_VERSION, tokens_from, target })? + "\n";
        replace(&folder.join(RECORD_FILE), text.as_bytes())?;
        // Without this, a power cut could bring back a target whose deletion was confirmed.
        File::open(folder)?.sync_all()
    }

    /// Removes the folders of all enrolments of a name that has no target. Call it under the lock.
    fn remove_leftovers(&self, name: &Name) -> io::Result<()> {
        for entry in fs::read_dir(self.folder_of_name(name))? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
    }
}
