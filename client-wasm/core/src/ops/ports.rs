//! The host's ports: listing them, raw connections to them, and preview links.

use std::rc::Rc;

use pi_env_protocol::FrameType;
use pi_env_protocol::event::{Event, EventKind};
use pi_env_protocol::reply::PreviewLink;
use pi_env_protocol::request::Request;
use pi_env_protocol::tools::Tool;
use pi_env_protocol::tools::ports::ListeningPort;

use super::input::Input;
use super::output::PIPE_CREDIT_BYTES;
use super::tool::{ToolRun, require_tools};
use super::{Listener, clamped, exact};
use crate::exchange::parse;
use crate::{Call, Failure, Outcome};

/// `listPorts`.
pub async fn list(call: &Call) -> Outcome<Vec<ListeningPort>> {
    parse(&ToolRun::start(call, Tool::ListPorts, None).await?.next(call).await?)
}

/// `exposePort`.
pub async fn expose(call: &Call, port: f64, ttl_seconds: Option<f64>) -> Outcome<PreviewLink> {
    let port = port_number(port)?;
    // The relay judges the range. A negative time, or none that is a number, reaches it as zero.
    let ttl_ms = ttl_seconds.map(|seconds| clamped((seconds * 1000.0).ceil()));
    require_tools(call).await?;
    parse(&call.request(Request::ExposePort { port, ttl_ms }).await?)
}

/// `openPort`. [`Listener::started`] says that it is connected, and from then on it takes input as a process does.
///
/// `on_end` is called when the server has ended its side and all its data is delivered. The call goes on until the
/// writes made so far have reached the server, and ends the client's side behind them.
pub async fn open(call: &Call, port: f64, listener: &dyn Listener, on_end: &dyn Fn()) -> Outcome<()> {
    let mut run = ToolRun::start(call, Tool::OpenPort(port_number(port)?), Some(PIPE_CREDIT_BYTES)).await?;
    run.next(call).await?;
    let input = Rc::new(Input::new(run.id(), call.generation.get(), false));
    call.register(input.clone());
    listener.started(0);
    let outcome = deliver(call, &mut run, listener).await;
    if outcome.is_ok() {
        on_end();
        if input.write(call, None).await.is_ok() {
            // Nothing follows a tool's result, so this returns when the tool has exited.
            let _ = run.next(call).await;
        }
    }
    call.unregister(call.id);
    input.end(call);
    outcome
}

async fn deliver(call: &Call, run: &mut ToolRun, listener: &dyn Listener) -> Outcome<()> {
    loop {
        let frame = run.next(call).await?;
        call.check_abort()?;
        if frame.kind() != Some(FrameType::Event) {
            return Ok(());
        }
        listener.output(frame.payload(), &Event::new(EventKind::Output));
    }
}

fn port_number(port: f64) -> Outcome<u16> {
    match exact(port) {
        Some(port @ 1..=65_535) => Ok(port as u16),
        _ => Err(Failure::invalid("`port` must be a whole number from 1 to 65535")),
    }
}
