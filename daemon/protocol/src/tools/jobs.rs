//! The arguments and records of the job tools.

use serde::{Deserialize, Serialize};

use crate::event::{OutputStream, Skipped};
use crate::fields::string_pairs;
use crate::request::{Spill, Window};

/// The longest name of a job, as UTF-8.
pub const MAX_NAME_BYTES: usize = 256;

/// One action on one job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRequest {
    /// Any text. It is never used as a path.
    pub name: String,
    /// The job must have this id, since a name can be used again. Without it, any job of that name will do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// What to do.
    pub action: JobAction,
}

/// What the tool does to a job. Its result is a [`JobInfo`] unless a variant says otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum JobAction {
    /// Starts the job unless it exists.
    Start {
        /// The id that a new job gets: 32 random hex digits. A client that has to ask again can so tell its own job.
        new_id: String,
        /// What to run.
        definition: Box<JobDefinition>,
        /// Also follows the job, which saves a round trip.
        #[serde(skip_serializing_if = "Option::is_none")]
        follow: Option<Follow>,
    },
    /// Describes the job.
    Get,
    /// Sends [`JobEvent`]s until the job has ended.
    Follow(Follow),
    /// Waits until the job has ended.
    Wait,
    /// Reads frames of [`JobInput`] from stdin, and sends an empty event for each once the job's holder has it.
    Input,
    /// Gives a [`crate::reply::InFront`].
    Foreground,
    /// Sends a signal, named as in `SIGINT`, to the job's process group.
    Kill(String),
    /// Ends the job, and waits for that.
    Stop,
    /// Deletes an ended job.
    Remove,
}

/// What a job runs. Two starts of one name must agree on all of it, except for the terminal's size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobDefinition {
    /// An absolute path.
    pub cwd: String,
    /// Text for the shell that `exec` would choose.
    pub command: Option<String>,
    /// A program and its arguments, in place of a `command`.
    pub argv: Option<Vec<String>>,
    /// Laid over the daemon's variables, or alone without `inherit_env`.
    #[serde(with = "string_pairs")]
    pub env: Vec<(String, String)>,
    /// Whether the program gets the daemon's variables.
    pub inherit_env: bool,
    /// The job is killed after this long.
    pub timeout_ms: Option<u64>,
    /// The columns and rows of its terminal, if it has one.
    pub terminal: Option<[u64; 2]>,
    /// Makes the job follow all of `exec`'s rules. Its log then holds decoded text.
    pub exec: Option<ExecRules>,
}

/// The settings of a job that stands in for an `exec`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExecRules {
    /// As in `exec`.
    pub shell_path: Option<String>,
    /// As in `exec`. The file outlives the job's record.
    pub spill: Option<Spill>,
}

/// Where and how to follow a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Follow {
    /// Without it, a terminal job starts with its screen, and any other job at its first byte.
    pub from: Option<Position>,
    /// The follower of a terminal wants what was logged before it came, and not a fresh screen in its place.
    pub wants_backlog: bool,
    /// Skips and paces text as `exec` does. Only for a job with [`ExecRules`].
    pub window: Option<Window>,
}

/// A place in a job's output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The bytes before it, of stdout and stderr together.
    pub offset: u64,
    /// The newlines before it. With these a window can tell how many lines lay in a gap of the log.
    pub newlines: u64,
}

/// What a follower is sent. The first event has only an `id`, and the others have output as their payload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobEvent {
    /// The job that is being followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Where the payload starts. For a replay, it is where the output goes on afterwards.
    pub offset: u64,
    /// A terminal's output counts as stdout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<OutputStream>,
    /// The payload rebuilds the screen, and is no part of the log.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replay: bool,
    /// What a window left out before the payload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<Skipped>,
    /// The [`Follow::from`] that goes on after this event. It is absent in the middle of a replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<Position>,
}

/// Something that must reach a job in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum JobInput {
    /// The frame's payload is for stdin or the terminal.
    Write,
    /// Closes stdin behind all earlier input.
    CloseStdin,
    /// Sets the terminal's columns and rows.
    Resize([u64; 2]),
}

/// Whether a job runs, or how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum JobState {
    /// Its holder lives, and has not recorded an end.
    Running,
    /// Its program ended by itself or by a signal.
    Exited,
    /// Its holder killed it at the timeout.
    Timeout,
    /// Its holder is gone and recorded no end, as after a reboot.
    Lost,
}

/// A job as it is now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobInfo {
    /// As it was given.
    pub name: String,
    /// Absent from a listing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Whether it runs.
    pub state: JobState,
    /// Only for [`JobState::Exited`]. A signal gives 128 plus its number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<u32>,
    /// Of its program. It is 0 for a job that was lost while it started.
    pub pid: u32,
    /// Milliseconds since 1970, on the host's clock.
    pub started_at: u64,
    /// Likewise. Nobody knows when a lost job ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<u64>,
    /// All that it has printed, including what the log has dropped.
    pub output_bytes: u64,
    /// Whether it has a terminal.
    pub terminal: bool,
    /// The spill file of an ended job with [`ExecRules`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spill_path: Option<String>,
    /// Why that file is incomplete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spill_error: Option<String>,
}
