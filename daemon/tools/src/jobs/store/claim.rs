//! The holder's side of a job's folder: it builds the folder aside, claims the name with it, and writes its records.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use pi_env_common::failure::Outcome;
use pi_env_common::sys;
use pi_env_protocol::tools::jobs::JobDefinition;
use serde::Serialize;

use super::Store;
use super::records::{End, Identity, Started, definition_hash, file, now_ms};

/// Space that is set aside for each later record, so that a disk which fills up cannot lose the job's result.
const RESERVED_BYTES: usize = 1024;

/// The folder of the job that this process holds. It is the process's working directory.
pub struct ClaimedFolder {
    path: PathBuf,
    /// Others take the holder for alive while this is open.
    _lock: File,
}

impl Store {
    /// Claims a name, or gives `None` if it is taken. The folder is complete, locked and listening before anyone can
    /// see it, so no crash leaves half a job.
    pub fn claim(
        &self,
        name: &str,
        id: &str,
        definition: &JobDefinition,
    ) -> Outcome<Option<(ClaimedFolder, UnixListener)>> {
        let identity = Identity {
            name: name.into(),
            host: sys::host_name(),
            definition: definition_hash(id, definition),
            started_at: now_ms(),
            terminal: definition.terminal.is_some(),
        };
        let (staged, name_folder) = (self.staging_path(), self.name_folder(name));
        let claimed =
            build_folder(&staged.join(id), &identity).map_err(|error| self.unusable(&error)).and_then(|built| {
                self.check_owner()?;
                match fs::rename(&staged, &name_folder) {
                    Ok(()) => Ok(Some(built)),
                    Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) => {
                        Ok(None)
                    }
                    Err(error) => Err(self.unusable(&error)),
                }
            });
        let _ = fs::remove_dir_all(staged);
        let Some((lock, listener)) = claimed? else { return Ok(None) };
        // The claim must outlast a power cut, or the job could run a second time.
        let _ = File::open(&self.root).and_then(|root| root.sync_all());
        let _ = File::open(file::IDENTITY).and_then(|identity| identity.sync_all());
        Ok(Some((ClaimedFolder { path: name_folder.join(id), _lock: lock }, listener)))
    }

    /// Frees the name of a job whose program could not be started.
    pub fn release(&self, folder: ClaimedFolder) {
        let _ = self.discard(&folder.path);
    }
}

fn build_folder(folder: &Path, identity: &Identity) -> io::Result<(File, UnixListener)> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    // A socket's path is limited to about 100 bytes, so it is named from within its folder.
    std::env::set_current_dir(folder)?;
    let lock = File::create_new(file::LOCK)?;
    sys::lock_exclusively(&lock)?;
    fs::write(file::IDENTITY, serde_json::to_vec(identity)?)?;
    for record in [file::STARTED, file::END] {
        fs::write(draft_of(record), [b' '; RESERVED_BYTES])?;
    }
    Ok((lock, UnixListener::bind(file::SOCKET)?))
}

impl ClaimedFolder {
    pub fn record_start(&self, pid: u32) -> io::Result<()> {
        write_record(file::STARTED, &Started { pid })
    }

    pub fn record_end(&self, end: &End) -> io::Result<()> {
        write_record(file::END, end)
    }

    /// A screen that does not fit the disk is left out, and viewers then get the log.
    pub fn record_screen(&self, replay: &[u8]) {
        let draft = draft_of(file::SCREEN);
        if fs::write(&draft, replay).and_then(|()| fs::rename(&draft, file::SCREEN)).is_err() {
            let _ = fs::remove_file(draft);
        }
    }

    /// Puts the end on the disk for good, and lets go of the folder.
    pub fn close(self) {
        let _ = File::open(file::END).and_then(|end| end.sync_all());
        let _ = fs::remove_file(file::SOCKET);
        let _ = std::env::set_current_dir("/");
    }
}

/// Writes over the reserved blanks, and then gives the record its name, so that a reader sees all of it or nothing.
fn write_record(name: &str, record: &impl Serialize) -> io::Result<()> {
    let draft = draft_of(name);
    OpenOptions::new().write(true).open(&draft)?.write_all(&serde_json::to_vec(record)?)?;
    fs::rename(draft, name)
}

fn draft_of(name: &str) -> String {
    format!("{name}.draft")
}
