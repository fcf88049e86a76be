//! One job as its folder shows it.

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pi_env_common::failure::{Outcome, quoted};
use pi_env_common::sys;
use pi_env_protocol::tools::jobs::{JobDefinition, JobInfo, JobState};
use pi_env_protocol::{WireError, code};

use super::records::{self, End, Identity, Started, damaged, definition_hash, file};
use super::{age_of, no_such_job};
use crate::jobs::log::logged_end;

/// An ended job is removed after this long.
const KEEP_ENDED: Duration = Duration::from_secs(7 * 24 * 3600);

/// What never changes about a job. Whether it has ended is read afresh by [`Job::end`].
pub struct Job {
    folder: PathBuf,
    identity: Identity,
    pid: u32,
}

impl Job {
    pub(super) fn open(folder: PathBuf) -> Outcome<Self> {
        let missing = || damaged(folder.parent().unwrap_or(&folder), "job.json is missing");
        let identity = records::read(&folder, file::IDENTITY)?.ok_or_else(missing)?;
        let pid = records::read(&folder, file::STARTED)?.map_or(0, |started: Started| started.pid);
        Ok(Self { folder, identity, pid })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn id(&self) -> &str {
        self.folder.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        &self.identity.name
    }

    /// It is 0 if the program had not started when the job was opened.
    pub fn pid(&self) -> u32 {
        // A short job can start and end between two reads of its folder.
        let started_since = || records::read(&self.folder, file::STARTED).ok().flatten();
        if self.pid == 0 { started_since().map_or(0, |started: Started| started.pid) } else { self.pid }
    }

    pub fn has_terminal(&self) -> bool {
        self.identity.terminal
    }

    pub fn has_definition(&self, definition: &JobDefinition) -> bool {
        self.identity.definition == definition_hash(self.id(), definition)
    }

    pub fn check_exists(&self) -> Outcome<()> {
        if self.folder.exists() { Ok(()) } else { Err(no_such_job()) }
    }

    /// How the job ended, or `None` while it runs. Fails for a job that another host has not finished.
    pub fn end(&self) -> Outcome<Option<End>> {
        if let Some(end) = records::read(&self.folder, file::END)? {
            return Ok(Some(end));
        }
        if self.folder.join(file::LOST).exists() {
            return Ok(Some(self.lost()));
        }
        if !self.runs_on_this_host() {
            return Err(self.elsewhere());
        }
        if self.holder_lives()? {
            return Ok(None);
        }
        // A holder records the end before it lets go of its lock, and may have done both just now.
        if let Some(end) = records::read(&self.folder, file::END)? {
            return Ok(Some(end));
        }
        let _ = File::create_new(self.folder.join(file::LOST));
        self.check_exists()?;
        Ok(Some(self.lost()))
    }

    /// Like [`Self::end`], but one job must not fail a whole listing.
    pub(super) fn end_for_listing(&self) -> Option<End> {
        self.end().unwrap_or_else(|error| (error.code != code::JOB_ELSEWHERE).then(|| self.lost()))
    }

    /// For a job that has ended.
    pub(super) fn has_expired(&self) -> bool {
        let age = age_of(&self.folder.join(file::END)).or_else(|| age_of(&self.folder.join(file::LOST)));
        age.is_some_and(|age| age > KEEP_ENDED)
    }

    pub fn describe(&self, end: Option<End>) -> JobInfo {
        let end = end.unwrap_or_else(|| End { state: JobState::Running, ..self.lost() });
        JobInfo {
            name: self.identity.name.clone(),
            id: Some(self.id().into()),
            state: end.state,
            exit_code: end.exit_code,
            pid: self.pid(),
            started_at: self.identity.started_at,
            ended_at: end.ended_at,
            output_bytes: end.printed.offset,
            terminal: self.identity.terminal,
            spill_path: end.spill_path,
            spill_error: end.spill_error,
        }
    }

    fn lost(&self) -> End {
        let printed = logged_end(&self.folder);
        End { state: JobState::Lost, exit_code: None, ended_at: None, printed, spill_path: None, spill_error: None }
    }

    fn holder_lives(&self) -> Outcome<bool> {
        File::open(self.folder.join(file::LOCK)).and_then(|lock| sys::is_locked(&lock)).or_else(|error| {
            self.check_exists()?;
            Err(damaged(self.folder.parent().unwrap_or(&self.folder), &format!("{}: {error}", file::LOCK)))
        })
    }

    /// The lock cannot tell, since many network disks do not share locks between hosts.
    fn runs_on_this_host(&self) -> bool {
        // A Mac takes a new name from each network that it joins.
        let holder_answers = || std::env::set_current_dir(&self.folder).and(UnixStream::connect(file::SOCKET)).is_ok();
        self.identity.host == sys::host_name() || (sys::OS == "macos" && holder_answers())
    }

    fn elsewhere(&self) -> WireError {
        let message = format!(
            "the job runs on the host {}, which shares this folder; connect to that host, or if it is gone for good, \
             delete the folder {}",
            quoted(&self.identity.host),
            quoted(&self.folder.parent().unwrap_or(&self.folder).to_string_lossy())
        );
        WireError::new(code::JOB_ELSEWHERE, message)
    }
}
