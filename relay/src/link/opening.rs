//! The first message of a socket: its version, its token, and where the socket goes next.

use std::sync::Arc;

use pi_env_link::control::{ClientControl, HostKey, Open};
use pi_env_link::{LINK_VERSION, MAX_MESSAGE_BYTES};
use tracing::{Instrument, info, info_span};

use super::driver::Caller;
use super::socket::{Peer, Socket, SocketError};
use super::{Registry, host_keys};
use crate::auth::Pass;
use crate::http::Seat;
use crate::refusal::{Refusal, code};
use crate::relay::Relay;
use crate::targets::TargetInUse;
use crate::telemetry::{Empty, mark_failed, open_span, traced};

const ID_BYTES: std::ops::RangeInclusive<usize> = 16..=64;

enum Opening {
    Session(Open),
    HostKey(HostKey),
}

/// The socket holds `seat` until its token has passed.
pub async fn serve(relay: Arc<Relay>, mut socket: Box<Socket>, seat: Arc<Seat>) {
    let opening = match read_opening(&relay, &mut socket, &seat).await {
        Ok(Some(opening)) => opening,
        Ok(None) => return,
        Err(refusal) => return refuse(&relay, socket, &seat, refusal).await,
    };
    match opening {
        Opening::Session(mut open) => {
            let span = open_span(&std::mem::take(&mut open.trace), open.mode);
            let token = std::mem::take(&mut open.token);
            match authorise(&relay, socket.peer, token, &open.target).instrument(span.clone()).await {
                Ok((pass, target)) => {
                    span.record("target", &open.target);
                    socket.set_message_limit(MAX_MESSAGE_BYTES);
                    Registry::admit(&relay, Box::new(Caller { socket, open, pass, target, span }));
                }
                Err(refusal) => {
                    mark_failed(&span, refusal.code);
                    drop(span);
                    refuse(&relay, socket, &seat, refusal).await;
                }
            }
        }
        Opening::HostKey(HostKey { token, target, action, .. }) => {
            match authorise(&relay, socket.peer, token, &target).await {
                Ok((pass, target)) => {
                    drop(seat);
                    host_keys::serve(&relay, socket, &pass, &target, action).await;
                }
                Err(refusal) => refuse(&relay, socket, &seat, refusal).await,
            }
        }
    }
}

/// Turns away a socket that has shown no good token.
pub async fn refuse(relay: &Relay, socket: Box<Socket>, seat: &Seat, refusal: Refusal) {
    note_refusal(relay, socket.peer, &refusal);
    // One that is ousted already still gets the first poll, which sends the refusal.
    tokio::select! {
        biased;
        () = socket.close(Some(refusal.encode())) => {}
        () = seat.ousted() => {}
    }
}

/// Only the code is logged: the message may quote what a stranger sent.
pub fn note_refusal(relay: &Relay, peer: Peer, refusal: &Refusal) {
    relay.metrics.refusals.with_label_values(&[refusal.code]).inc();
    if relay.refusals.record(peer.address.ip()) <= relay.config().limits.failed_attempts_per_minute {
        let forwarded_for = peer.forwarded_for.map(tracing::field::display);
        info!(code = refusal.code, peer = %peer.address, forwarded_for, "refused");
    }
}

async fn read_opening(relay: &Relay, socket: &mut Socket, seat: &Seat) -> Result<Option<Opening>, Refusal> {
    let limits = relay.config().limits;
    // The slack lets a message that is merely too large be refused in words, and not by a close code.
    socket.set_message_limit(limits.opening_size.saturating_mul(4));
    let received = tokio::select! {
        received = socket.receive() => received,
        () = tokio::time::sleep(limits.opening_time) => {
            return Err(Refusal::busy("the opening message did not arrive in time", "opening_time"));
        }
        () = seat.ousted() => {
            return Err(Refusal::busy("too many sockets have yet to show a token", "unauthenticated_sockets"));
        }
    };
    match received {
        Ok(json) if json.len() <= limits.opening_size => parse(&json).map(Some),
        Err(SocketError::Gone) => Ok(None),
        Ok(_) | Err(SocketError::TooLarge) => {
            let message = format!(
                "the opening message is larger than {} bytes; shorten the token, or raise `limits.opening_size` in the relay's config",
                limits.opening_size
            );
            Err(Refusal::new(code::TOO_LARGE, message))
        }
    }
}

fn parse(json: &[u8]) -> Result<Opening, Refusal> {
    if let Some(version) = ClientControl::version_of(json).filter(|version| *version != u64::from(LINK_VERSION)) {
        let older = if version > u64::from(LINK_VERSION) { "the relay" } else { "the client's pi-env-web package" };
        let message = format!("the client speaks link version {version} and the relay {LINK_VERSION}; upgrade {older}");
        return Err(Refusal::new(code::VERSION_MISMATCH, message));
    }
    let is_id = |id: &str| ID_BYTES.contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    // serde's own message could quote the token.
    match serde_json::from_slice(json) {
        Ok(ClientControl::Open(open)) if is_id(&open.session) && is_id(&open.owner) => Ok(Opening::Session(open)),
        Ok(ClientControl::HostKey(request)) => Ok(Opening::HostKey(request)),
        _ => Err(Refusal::protocol_error("the first message is not a well-formed `open` or `hostKey`")),
    }
}

async fn authorise(
    relay: &Arc<Relay>,
    peer: Peer,
    token: String,
    target: &str,
) -> Result<(Pass, TargetInUse), Refusal> {
    let span = info_span!("authorise", error.code = Empty, otel.status_code = Empty);
    traced(span, async {
        relay.check_token(token, target).await.map_err(|refusal| relay.count_failed_attempt(peer.address.ip(), refusal))
    })
    .await
}
