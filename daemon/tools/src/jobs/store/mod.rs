//! Where jobs are kept: a private folder that every daemon and holder of the account shares, with no server or lock.
//!
//! A job is the folder `jobs/v1/HASH/ID/`, where `HASH` comes from its name. A name is free while `HASH` is missing or
//! empty. So one `rename` claims a name, and one frees it. As the id is part of every path, nothing that is meant for a
//! job can reach a later job of the same name. `docs/jobs.md` describes the format, which later releases must read.

mod claim;
mod job;
mod records;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pi_env_common::failure::{Outcome, invalid, quoted};
use pi_env_common::{sys, temporary};
use pi_env_protocol::tools::jobs::{JobInfo, MAX_NAME_BYTES};
use pi_env_protocol::{WireError, code};

pub use self::claim::ClaimedFolder;
pub use self::job::Job;
use self::records::damaged;
pub use self::records::{End, file, now_ms};
use crate::installation::{hash, storage_folder};

/// Running and ended jobs together. A listing of this many fits a frame.
const MAX_JOBS: usize = 10_000;
/// How long to wait for a job that someone else is starting just now.
const START_PATIENCE: Duration = Duration::from_secs(30);
const START_CHECK_INTERVAL: Duration = Duration::from_millis(2);
/// Holds folders on their way in or out.
const STAGING: &str = "staging";
/// Its modification time is when old jobs were last looked for.
const SWEPT: &str = "swept";
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

/// The jobs of one account. The folder need not exist.
#[derive(Clone)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    pub fn of_this_account() -> Outcome<Self> {
        let store = Self { root: storage_folder().join("jobs/v1") };
        store.check_owner()?;
        Ok(store)
    }

    /// Whoever owns the folder could read all output and take all input.
    fn check_owner(&self) -> Outcome<()> {
        match self.root.ancestors().take(2).find(|folder| sys::belongs_to_another_account(folder)) {
            None => Ok(()),
            Some(folder) => {
                let message = format!(
                    "EACCES: the folder for jobs, {}, belongs to another account; give this target its own `install_dir`",
                    quoted(&folder.to_string_lossy())
                );
                Err(WireError::new(code::EACCES, message))
            }
        }
    }

    /// The job of that name, if it has this id or none is given. It waits for a job that is just being started.
    pub fn find(&self, name: &str, id: Option<&str>) -> Outcome<Option<Job>> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            let size = name.len();
            return Err(invalid(&format!("a job's name must have 1 to {MAX_NAME_BYTES} bytes, and this has {size}")));
        }
        let began = Instant::now();
        loop {
            let Some(folder) = job_folder_in(&self.name_folder(name))? else { return Ok(None) };
            if id.is_some_and(|id| !folder.ends_with(id)) {
                return Ok(None);
            }
            match Job::open(folder.clone()).and_then(|job| Ok((job.end()?, job))) {
                Ok((Some(_), job)) if job.has_expired() && self.discard(&folder).is_ok() => {}
                Ok((None, job)) if job.pid() == 0 => std::thread::sleep(START_CHECK_INTERVAL),
                Ok((_, job)) => return Ok(Some(job)),
                // It was removed while it was being read.
                Err(_) if !folder.exists() => {}
                Err(error) => return Err(error),
            }
            if began.elapsed() > START_PATIENCE {
                let message = "EAGAIN: the job has been starting for 30 s; check whether its `cwd` or disk hangs";
                return Err(WireError::new(code::EAGAIN, message));
            }
        }
    }

    /// Leaves out jobs that have no program yet, and those whose names cannot be read.
    pub fn list(&self, prefix: &str) -> Outcome<Vec<JobInfo>> {
        let mut listed = Vec::new();
        for name_folder in self.name_folders()? {
            let Ok(Some(folder)) = job_folder_in(&name_folder) else { continue };
            let Ok(job) = Job::open(folder.clone()) else { continue };
            if !job.name().starts_with(prefix) {
                continue;
            }
            let end = job.end_for_listing();
            if end.is_some() && job.has_expired() {
                let _ = self.discard(&folder);
            } else if (end.is_some() || job.pid() != 0) && folder.exists() {
                listed.push(JobInfo { id: None, ..job.describe(end) });
            }
        }
        Ok(listed)
    }

    pub fn check_room(&self) -> Outcome<()> {
        let is_full = || Ok(self.name_folders()?.len() >= MAX_JOBS);
        // Listing removes the jobs that have expired.
        if is_full()? && self.list("").and_then(|_| is_full())? {
            let message = format!("EMFILE: this account has {MAX_JOBS} jobs; remove some that have ended");
            return Err(WireError::new(code::EMFILE, message));
        }
        Ok(())
    }

    /// Gives how the job had ended.
    pub fn remove(&self, job: &Job) -> Outcome<End> {
        let end = job.end()?.ok_or_else(|| WireError::new(code::EBUSY, "EBUSY: the job still runs; stop it first"))?;
        match self.discard(job.folder()) {
            Ok(()) => Ok(end),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(no_such_job()),
            Err(error) => Err(self.unusable(&error)),
        }
    }

    /// Removes expired jobs, and what a crash left in the staging folder, unless that was done within the last hour.
    pub fn sweep(&self) {
        let stamp = self.root.join(SWEPT);
        if age_of(&stamp).is_some_and(|age| age < SWEEP_INTERVAL) || fs::write(stamp, "").is_err() {
            return;
        }
        let _ = self.list("");
        for entry in fs::read_dir(self.root.join(STAGING)).into_iter().flatten().flatten() {
            if age_of(&entry.path()).is_some_and(|age| age > SWEEP_INTERVAL) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    /// Frees the name in one step, and then deletes the files.
    fn discard(&self, job_folder: &Path) -> std::io::Result<()> {
        let staged = self.staging_path();
        fs::create_dir_all(self.root.join(STAGING))?;
        fs::rename(job_folder, &staged)?;
        // This fails, as it should, if the name has been claimed again by now.
        let _ = job_folder.parent().map(fs::remove_dir);
        let _ = fs::remove_dir_all(staged);
        Ok(())
    }

    fn name_folder(&self, name: &str) -> PathBuf {
        self.root.join(&hash(name.as_bytes())[..32])
    }

    fn staging_path(&self) -> PathBuf {
        self.root.join(STAGING).join(temporary::uuid())
    }

    fn name_folders(&self) -> Outcome<Vec<PathBuf>> {
        match fs::read_dir(&self.root) {
            Ok(entries) => {
                Ok(entries.flatten().map(|entry| entry.path()).filter(|path| is_named_by_id(path)).collect())
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(self.unusable(&error)),
        }
    }

    fn unusable(&self, error: &std::io::Error) -> WireError {
        let code = sys::error_code(error);
        let message = format!(
            "{code}: cannot keep jobs in {}: {error}; make that folder writable and free some space, or set the \
             target's `install_dir` to another disk",
            quoted(&self.root.to_string_lossy())
        );
        WireError::new(code, message)
    }
}

/// The job in a name's folder, unless the name is free.
fn job_folder_in(name_folder: &Path) -> Outcome<Option<PathBuf>> {
    let entries: Vec<PathBuf> = match fs::read_dir(name_folder) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(damaged(name_folder, &error.to_string())),
    };
    match entries.iter().find(|path| is_named_by_id(path)) {
        None if !entries.is_empty() => Err(damaged(name_folder, "it holds files that are no job")),
        found => Ok(found.cloned()),
    }
}

/// Whether this has the form of a job's id, which the hash of a name has too.
pub fn is_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn is_named_by_id(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(is_id)
}

fn age_of(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

pub fn no_such_job() -> WireError {
    WireError::new(code::ENOENT, "ENOENT: there is no such job; it was removed, or it ended more than 7 days ago")
}
