//! Host tools: small programs inside the daemon's binary.
//!
//! For a `process` request that names a [`Tool`], the daemon runs its own binary with [`TOOL_ARGUMENT`] and writes the
//! tool as the first frame to its stdin. From then on it is a process like any other, so flow control, resuming and
//! cancelling need no code here. Each tool is a function that takes its arguments and a `FrameStream` on stdio.

mod frames;
mod installation;
#[cfg(unix)]
mod jobs;
#[cfg(not(unix))]
#[path = "jobs/unsupported.rs"]
mod jobs;
mod ports;
mod search;
#[cfg(unix)]
mod storage;
#[cfg(not(unix))]
#[path = "storage/unsupported.rs"]
mod storage;

use std::process::ExitCode;

use pi_env_common::failure::Outcome;
use pi_env_common::sys::confinement;
use pi_env_protocol::tools::Tool;
use pi_env_protocol::{WireError, code};

use crate::frames::Stdio;
pub use crate::installation::{install_folder, own_binary, private_folder_of};
#[cfg(feature = "fuzzing")]
pub use crate::jobs::serve_one_connection;

/// The first argument with which the daemon's binary runs a tool.
pub const TOOL_ARGUMENT: &str = "tool";
/// The first argument with which the daemon's binary becomes a job's holder.
const HOLDER_ARGUMENT: &str = "hold-job";

/// Does the work of a tool or a holder, if the process's first argument asks for that.
pub fn main(first_argument: &str) -> Option<ExitCode> {
    match first_argument {
        TOOL_ARGUMENT => run_tool(&mut Stdio::stdio()),
        HOLDER_ARGUMENT => jobs::hold(&mut Stdio::stdio()),
        _ => return None,
    }
    // Failures travel as frames.
    Some(ExitCode::SUCCESS)
}

/// In a confined session, a link in the place of a file that a tool reads must not lead it to someone's terminal.
fn close_terminals() -> Outcome<()> {
    confinement::close_terminals().map_err(|error| WireError::new(code::SPAWN_ERROR, error.to_string()))
}

fn receive_tool(client: &mut Stdio) -> Outcome<Tool> {
    let tool = client.receive_arguments()?;
    close_terminals()?;
    Ok(tool)
}

fn run_tool(client: &mut Stdio) {
    match receive_tool(client) {
        Ok(Tool::Job(request)) => {
            let outcome = jobs::act(*request, client);
            client.finish(outcome);
        }
        Ok(Tool::ListJobs { prefix }) => client.finish(jobs::list(&prefix)),
        Ok(Tool::ListPorts) => client.finish(ports::list()),
        Ok(Tool::OpenPort(port)) => ports::open(port, client),
        Ok(Tool::Storage(request)) => {
            let outcome = storage::open(&request, client);
            client.finish(outcome);
        }
        Ok(Tool::Search(request)) => {
            let outcome = search::search(&request, client);
            client.finish(outcome);
        }
        Err(error) => client.finish::<()>(Err(error)),
    }
}
