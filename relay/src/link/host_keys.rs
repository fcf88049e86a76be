//! A socket that scans, accepts or forgets a host key, without a session.

use std::time::Duration;

use pi_env_host::Target;
use pi_env_link::control::{HostKeyAction, HostKeys, RelayControl};
use tracing::info;

use super::launch::refusal_for;
use super::opening::note_refusal;
use super::socket::Socket;
use crate::auth::{Grant, Pass};
use crate::refusal::{Refusal, code};
use crate::relay::Relay;
use crate::targets::TargetInUse;

const WORKING_EVERY: Duration = Duration::from_secs(2);

pub async fn serve(relay: &Relay, mut socket: Box<Socket>, pass: &Pass, target: &TargetInUse, action: HostKeyAction) {
    let outcome = tokio::select! {
        biased;
        refusal = target.removed() => Err(refusal),
        outcome = act(relay, pass, target, action) => outcome,
        () = keep_alive(&mut socket) => return,
    };
    let answer = match outcome {
        Ok(keys) => RelayControl::HostKeys(keys).encode(),
        Err(refusal) => {
            note_refusal(relay, socket.peer, &refusal);
            refusal.encode()
        }
    };
    socket.close(Some(answer)).await;
}

/// Returns when the client has gone.
async fn keep_alive(socket: &mut Socket) {
    while socket.send(RelayControl::Working {}.encode()).await.is_ok() {
        if tokio::time::timeout(WORKING_EVERY, socket.receive()).await.is_ok() {
            return;
        }
    }
}

async fn act(relay: &Relay, pass: &Pass, target: &Target, action: HostKeyAction) -> Result<HostKeys, Refusal> {
    if !pass.grants.has(Grant::Trust) {
        let message = "host keys need the grant `trust`; use a token that allows it, or run `pi-env-relay trust`";
        return Err(Refusal::new(code::FORBIDDEN, message));
    }
    let (config, name) = (relay.config(), target.name());
    let _turn = relay.logins.wait_for_turn(target, &config.limits).await?;
    match action {
        HostKeyAction::Scan => {
            let scan = relay.hosts.scan_host_key(target).await.map_err(refusal_for)?;
            return Ok(HostKeys { lines: scan.lines, fingerprints: scan.fingerprints });
        }
        HostKeyAction::Accept(lines) => {
            relay.hosts.accept_host_key(target, &lines).await.map_err(refusal_for)?;
            info!(subject = pass.subject, target = name, "host key accepted");
        }
        HostKeyAction::Forget => {
            relay.hosts.forget_host_key(target).await.map_err(refusal_for)?;
            info!(subject = pass.subject, target = name, "host key forgotten");
        }
    }
    Ok(HostKeys::default())
}
