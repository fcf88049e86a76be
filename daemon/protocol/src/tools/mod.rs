//! Host tools: small programs inside the daemon's binary, which a `process` request starts by naming a [`Tool`].
//!
//! A tool's stdin and stdout carry [`crate::Frame`]s of their own, whose ids are 0. It writes any number of event
//! frames, and then one result or error frame. The output events of the `process` request cut that stream anywhere,
//! so the client joins them with a [`crate::FrameDecoder`].

pub mod jobs;
pub mod ports;
pub mod search;
pub mod storage;

use serde::{Deserialize, Serialize};

use self::jobs::{JobAction, JobRequest};
use crate::request::{Access, Role};

/// A tool with its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", content = "args", rename_all = "camelCase")]
pub enum Tool {
    /// Does one thing to one job.
    Job(Box<JobRequest>),
    /// Gives an array of [`jobs::JobInfo`], oldest first.
    ListJobs {
        /// Only jobs whose names start with this are listed.
        prefix: String,
    },
    /// Gives an array of [`ports::ListeningPort`], sorted by port.
    ListPorts,
    /// Carries one TCP connection to this port of the host's loopback, as [`ports`] describes.
    OpenPort(u16),
    /// Keeps files for one owner and any number of viewers, as [`storage`] describes.
    Storage(storage::OpenStorage),
    /// Finds the lines that match a pattern in a folder's files.
    Search(Box<search::Search>),
}

impl Tool {
    /// The grant that starting this tool needs. Its credit and input need the same.
    pub fn access(&self) -> Access {
        match self {
            Self::Job(_) | Self::ListJobs { .. } | Self::ListPorts | Self::OpenPort(_) | Self::Storage(_) => {
                Access::Exec
            }
            Self::Search(_) => Access::Read,
        }
    }

    /// [`Role::Program`] for a tool that may be silent for long. Otherwise a caller waits for its answer, and the client
    /// watches the link more closely meanwhile.
    pub fn role(&self) -> Role {
        match self {
            Self::Storage(_) => Role::Program,
            Self::Job(request) => match &request.action {
                JobAction::Follow(jobs::Follow { window: None, .. }) | JobAction::Input => Role::Program,
                _ => Role::Input,
            },
            Self::ListJobs { .. } | Self::ListPorts | Self::Search(_) => Role::Read,
            Self::OpenPort(_) => Role::Program,
        }
    }

    /// Whether the tool only waits for news, and its client goes on in a new session if this one ends.
    pub fn only_listens(&self) -> bool {
        match self {
            Self::Storage(_) => true,
            Self::Job(request) => match &request.action {
                JobAction::Start { follow, .. } => follow.is_some(),
                action => matches!(action, JobAction::Follow(_) | JobAction::Wait),
            },
            Self::ListJobs { .. } | Self::ListPorts | Self::OpenPort(_) | Self::Search(_) => false,
        }
    }
}
