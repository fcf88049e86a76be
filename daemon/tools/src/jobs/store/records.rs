//! The files in a job's folder. Later releases must read them, so a record may gain optional fields and nothing else.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use pi_env_common::failure::{Outcome, quoted};
use pi_env_protocol::tools::jobs::{JobDefinition, JobState, Position};
use pi_env_protocol::{WireError, code};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::installation::hash;

/// The names of the files, beside those of the log.
pub mod file {
    /// An [`super::Identity`]. It is there from the moment of the claim.
    pub const IDENTITY: &str = "job.json";
    /// A [`super::Started`], once the program runs.
    pub const STARTED: &str = "started.json";
    /// An [`super::End`], once the job has ended.
    pub const END: &str = "end.json";
    /// Empty. It is made by whoever first finds the job lost, and the job expires by its modification time.
    pub const LOST: &str = "lost";
    /// The holder keeps it locked. The system frees the lock however the holder ends, which a pid could not prove.
    pub const LOCK: &str = "lock";
    /// Where the holder listens.
    pub const SOCKET: &str = "socket";
    /// The bytes that rebuild the last screen of an ended terminal job.
    pub const SCREEN: &str = "screen";
}

/// What a job is. It is written when the name is claimed, and never changes.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub name: String,
    /// The name of the host that runs it, among those that share the folder.
    pub host: String,
    /// See [`definition_hash`].
    pub definition: String,
    pub started_at: u64,
    pub terminal: bool,
}

/// The record that says that the program has started.
#[derive(Debug, Serialize, Deserialize)]
pub struct Started {
    pub pid: u32,
}

/// How a job ended. The fields are those of [`pi_env_protocol::tools::jobs::JobInfo`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct End {
    pub state: JobState,
    pub exit_code: Option<u32>,
    pub ended_at: Option<u64>,
    pub printed: Position,
    pub spill_path: Option<String>,
    pub spill_error: Option<String>,
}

/// Only this hash of a definition is stored, since commands and variables can hold secrets. The id is its salt.
///
/// The fields are listed one by one, so that the hash stays the same when the type gains a field.
pub fn definition_hash(id: &str, definition: &JobDefinition) -> String {
    let JobDefinition { cwd, command, argv, env, inherit_env, timeout_ms, terminal, exec } = definition;
    // The order of variables makes no other job.
    let env: std::collections::BTreeMap<_, _> = env.iter().map(|(name, value)| (name, value)).collect();
    let shell_path = exec.as_ref().map(|rules| [&rules.shell_path]);
    let fields = (id, cwd, command, argv, env, inherit_env, timeout_ms, terminal.is_some(), shell_path);
    hash(&serde_json::to_vec(&fields).expect("these types have string keys"))
}

/// `None` if the record has not been written.
pub fn read<T: DeserializeOwned>(job_folder: &Path, name: &str) -> Outcome<Option<T>> {
    let unreadable = |cause: String| damaged(job_folder.parent().unwrap_or(job_folder), &format!("{name}: {cause}"));
    match fs::read(job_folder.join(name)) {
        // After a power cut, a record can have its name and still hold the blanks that reserved its space.
        Ok(bytes) if !bytes.is_empty() && bytes.trim_ascii().is_empty() => Ok(None),
        Ok(bytes) => serde_json::from_slice(&bytes).map(Some).map_err(|error| unreadable(error.to_string())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(unreadable(error.to_string())),
    }
}

pub fn damaged(name_folder: &Path, cause: &str) -> WireError {
    let message = format!(
        "the job's record is damaged ({cause}); once you are sure that the job does not run, delete the folder {}",
        quoted(&name_folder.to_string_lossy())
    );
    WireError::new(code::JOB_DAMAGED, message)
}

/// Milliseconds since 1970.
pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
