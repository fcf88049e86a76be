//! `searchFiles`, which runs the host tool `search`.

use pi_env_protocol::FrameType;
use pi_env_protocol::tools::Tool;
pub use pi_env_protocol::tools::search::Search;

use super::output::PIPE_CREDIT_BYTES;
use super::tool::ToolRun;
use super::{Place, exact};
use crate::path::wire;
use crate::{Call, Failure, Outcome};

/// Searches the folder at `place`, and gives the JSON of the result. `found` takes JSON arrays of matches. It may call
/// back into the client, and pushes back with [`crate::Signal::Hold`].
pub async fn search(
    call: &Call,
    place: &Place,
    mut request: Search,
    max_matches: Option<f64>,
    found: &dyn Fn(&[u8]),
) -> Outcome<String> {
    let not_a_count = || Failure::invalid("`maxMatches` must be a whole number, 0 or more");
    let limit = max_matches.filter(|most| *most != f64::INFINITY);
    request.max_matches = limit.map(|most| exact(most).ok_or_else(not_a_count)).transpose()?;
    request.cwd = wire(&call.resolve(place).await?);
    let mut run = ToolRun::start(call, Tool::Search(Box::new(request)), Some(PIPE_CREDIT_BYTES)).await?;
    loop {
        let frame = run.next(call).await?;
        if frame.kind() != Some(FrameType::Event) {
            return Ok(String::from_utf8_lossy(frame.json()).into_owned());
        }
        found(frame.payload());
    }
}
