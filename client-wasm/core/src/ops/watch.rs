//! Watching. The call lasts as long as the watcher, across lost sessions, and aborting it stops the watcher.

use pi_env_link::Millis;
use pi_env_protocol::event::{Event, EventKind};
use pi_env_protocol::request::{Request, Watch, WatchExclude, WatchMode, WatchTarget};
use pi_env_protocol::{FrameType, code as wire_code};

use super::{Place, clamped};
use crate::exchange::parse;
use crate::path::wire;
use crate::requests::Role;
use crate::{Call, Failure, Outcome, code};

const FIRST_RETRY_MS: Millis = 1_000.0;
const LONGEST_RETRY_MS: Millis = 30_000.0;

/// The targets of `watch`, with the settings of its env.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "as in Pi Durable")]
pub struct Scope {
    /// Each with whether it is recursive, and what it leaves out.
    pub targets: Vec<(Place, bool, WatchExclude)>,
    pub mode: Option<WatchMode>,
    pub poll_interval_ms: Option<f64>,
    pub max_directories: Option<f64>,
}

/// What a watcher tells its caller.
#[derive(Debug, PartialEq)]
pub enum Report {
    /// Changes are covered from now on, in this way. It comes again when the way changes.
    Covering(WatchMode),
    /// Something at or below these paths may have changed.
    Paths(Vec<String>),
    /// Anything may have changed.
    Overflow,
}

/// `watch`. It ends only by a failure, which an abort is too.
pub async fn watch(call: &Call, scope: Scope, report: &dyn Fn(Report)) -> Outcome<()> {
    call.check_abort()?;
    let (remote, host) = (call.remote().await?, call.state().host.clone());
    let absolute = |place: Place| wire(&remote.paths.absolute(&*host, &place.cwd, &place.path));
    let targets = scope.targets.into_iter();
    let request = Request::Watch(Watch {
        targets: targets
            .map(|(place, recursive, exclude)| WatchTarget { path: absolute(place), recursive, exclude })
            .collect(),
        mode: scope.mode,
        poll_interval_ms: scope.poll_interval_ms.map(clamped),
        max_directories: scope.max_directories.map(clamped),
    });
    // `None` until it has been open once.
    let mut retry = None;
    loop {
        let failure = listen(call, &request, &mut retry, report).await.err().unwrap_or_else(Failure::bad_reply);
        let Some(delay) = retry.filter(|_| failure.lost && failure.code != code::CLOSED) else { return Err(failure) };
        retry = Some(LONGEST_RETRY_MS.min(2.0 * delay));
        let until = call.state().now + delay;
        call.wait(|state| {
            call.generation.set(state.generation);
            state.wake_at(until, call.id);
            call.watch_link(state);
            (state.now >= until || state.link.is_open() || state.link.is_closed()).then_some(Ok(()))
        })
        .await?;
    }
}

async fn listen(call: &Call, request: &Request, retry: &mut Option<Millis>, report: &dyn Fn(Report)) -> Outcome<()> {
    call.ready(Role::Watch).await?;
    let exchange = call.send(request, &[])?;
    let mut is_ready = false;
    loop {
        let frame = exchange.next(call).await?;
        if frame.kind() != Some(FrameType::Event) {
            return Ok(());
        }
        let Event { kind, mode, paths, overflow, code, message, .. } = parse(&frame)?;
        is_ready |= kind == EventKind::Ready;
        if is_ready {
            call.leave_session();
        }
        if let Some(mode) = mode.filter(|_| is_ready) {
            report(Report::Covering(mode));
        }
        match kind {
            EventKind::Ready if retry.replace(FIRST_RETRY_MS).is_some() => report(Report::Overflow),
            // A watcher that is reopening reports one overflow, when it is ready.
            EventKind::Change if overflow && (is_ready || retry.is_none()) => report(Report::Overflow),
            EventKind::Change if !overflow => report(Report::Paths(paths.unwrap_or_default())),
            EventKind::Error => {
                return Err(Failure::new(code.as_deref().unwrap_or(wire_code::UNKNOWN), &message.unwrap_or_default()));
            }
            _ => {}
        }
    }
}
