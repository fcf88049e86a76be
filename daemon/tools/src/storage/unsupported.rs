//! What stands in for the tool `storage` on Windows.

use pi_env_common::failure::Outcome;
use pi_env_protocol::tools::storage::OpenStorage;
use pi_env_protocol::{WireError, code};

use crate::frames::Stdio;

pub fn open(_request: &OpenStorage, _client: &mut Stdio) -> Outcome<()> {
    Err(WireError::new(code::NOT_SUPPORTED, "Windows hosts keep no storage; use another backend, or a host in WSL"))
}
