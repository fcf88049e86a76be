//! Calls about the connection and its host, and not about a file or a program.

pub use pi_env_link::control::{HostKeyAction, HostKeys};

use crate::requests::Role;
use crate::{Call, Failure, Outcome, json};

/// The JSON of the daemon's `hello`. It opens a session if there is none, but does not wait out an outage.
pub async fn info(call: &Call) -> Outcome<String> {
    let known = call.state().link.has_session();
    let remote = if known { call.remote().await? } else { call.ready(Role::Read).await? };
    json::write(&remote.hello, usize::MAX).and_then(|json| String::from_utf8(json).ok()).ok_or_else(Failure::bad_reply)
}

/// Works on the target's host key. It takes the place of a session, so it needs a client of its own.
pub async fn host_key(call: &Call, action: HostKeyAction) -> Outcome<HostKeys> {
    call.state().link.host_key_request = Some(action);
    call.wait(|state| match state.host_keys.take() {
        Some(keys) => Some(Ok(keys)),
        None => call.poll_ready(state, Role::Read)?.err().map(Err),
    })
    .await
}
