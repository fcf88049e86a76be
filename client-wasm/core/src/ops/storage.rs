//! A storage on the host. The call that opens it lasts as long as its tool, and takes input as a process does.

use std::rc::Rc;

use pi_env_protocol::FrameType;
use pi_env_protocol::tools::Tool;
pub use pi_env_protocol::tools::storage::OpenStorage;

use super::input::Input;
use super::output::PIPE_CREDIT_BYTES;
use super::tool::ToolRun;
use crate::{Call, Outcome};

/// Passes the JSON and the payload of each of the tool's events to `on_event`.
pub async fn open(call: &Call, request: OpenStorage, on_event: &dyn Fn(&str, &[u8])) -> Outcome<()> {
    let mut run = ToolRun::start(call, Tool::Storage(request), Some(PIPE_CREDIT_BYTES)).await?;
    let input = Rc::new(Input::new(run.id(), call.generation.get(), false));
    call.register(input.clone());
    let outcome = loop {
        match run.next(call).await {
            Ok(frame) if frame.kind() == Some(FrameType::Event) => {
                on_event(&String::from_utf8_lossy(frame.json()), frame.payload());
            }
            last => break last.map(drop),
        }
    };
    call.unregister(call.id);
    input.end(call);
    outcome
}
