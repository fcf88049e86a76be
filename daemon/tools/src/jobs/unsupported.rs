//! What stands in for jobs on Windows, whose sshd kills all that a login has started when the login ends.

use pi_env_common::failure::Outcome;
use pi_env_protocol::tools::jobs::JobRequest;
use pi_env_protocol::{WireError, code};

use crate::frames::Stdio;

pub fn act(_request: JobRequest, _client: &mut Stdio) -> Outcome<()> {
    refuse()
}

pub fn list(_prefix: &str) -> Outcome<()> {
    refuse()
}

pub fn hold(starter: &mut Stdio) {
    starter.finish(refuse());
}

fn refuse() -> Outcome<()> {
    Err(WireError::new(
        code::NOT_SUPPORTED,
        "jobs do not run on Windows; use `exec` or `openProcess`, or a host in WSL",
    ))
}
