//! The life of one session's channel on a shared login. To its owner it looks like an ssh process of its own.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use openssh_mux_client::{EstablishedSession, SessionStatus};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::master::Master;
use super::pool::Slot;
use crate::process::{KILL_AFTER, State};
use crate::ssh::SSH_FAILED;
use crate::stderr::Stderr;

enum Ending {
    /// The command ended with this exit status.
    Exited(i32),
    /// The whole login ended, and this is ssh's last state.
    LoginEnded(State),
}

/// Reads the session's stderr until the channel has closed, or closes it when `stopped` fires. Then frees the slot and
/// publishes how the session ended.
pub(super) async fn supervise(
    session: EstablishedSession,
    slot: Slot,
    mut stderr: Stderr,
    stopped: oneshot::Receiver<()>,
) {
    // ssh closes stderr last. The exit status comes sooner, but reading it closes the channel, which would drop output
    // that ssh has yet to deliver.
    let was_stopped = tokio::select! {
        () = stderr.read_to_end() => false,
        _ = stopped => true,
    };
    let ending = if was_stopped {
        drop(session);
        // The server counts the session until its command has exited. If that takes long, the host may be out of reach.
        let is_slow = timeout(KILL_AFTER, stderr.read_to_end()).await.is_err();
        if is_slow && !slot.master().is_some_and(Master::was_typed) {
            slot.retire();
        }
        Ending::Exited(0)
    } else {
        Box::pin(ending_of(session, &slot)).await
    };
    drop(slot);
    stderr.finish().send_modify(|state| match ending {
        Ending::Exited(code) => (state.status, state.ended_in_order) = (Some(exit_status(code)), true),
        Ending::LoginEnded(login) => {
            state.said += &login.said;
            state.status = login.status;
        }
    });
}

async fn ending_of(session: EstablishedSession, slot: &Slot) -> Ending {
    if let Ok(Ok(SessionStatus::Exited { exit_value: Some(code) })) = timeout(KILL_AFTER, session.wait()).await {
        return Ending::Exited((code & 0xff) as i32);
    }
    let login = match slot.master() {
        Some(master) => master.ending().await,
        None => None,
    };
    // A command that dies of a signal has no exit status, and an ssh of its own would report that with this one.
    login.map_or(Ending::Exited(SSH_FAILED), Ending::LoginEnded)
}

fn exit_status(code: i32) -> ExitStatus {
    ExitStatus::from_raw(code << 8)
}
