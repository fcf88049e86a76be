//! Turns a `process` request that names a host tool into one that runs this binary as that tool.

use pi_env_protocol::request::Process;
use pi_env_protocol::{Frame, FrameType, RequestId};

use crate::failure::{Outcome, invalid};

/// Rewrites the request, and gives the input that must reach the tool first. `None` for a request with an `argv`.
///
/// The tool gets the daemon's folder and variables, and none of the caller's: the caller may lack the grant `exec`,
/// and a variable such as `LD_PRELOAD` would run its code.
pub fn prepare(request: &mut Process) -> Outcome<Option<Frame>> {
    let Some(tool) = request.tool.take() else { return Ok(None) };
    let binary = pi_env_tools::own_binary().to_string_lossy().into_owned();
    let argv = Some(vec![binary, pi_env_tools::TOOL_ARGUMENT.into()]);
    *request = Process { cwd: ".".into(), argv, inherit_env: true, credit: request.credit, ..Process::default() };

    let arguments = Frame::new(FrameType::Request, RequestId(0), &tool, &[]);
    let input = arguments.and_then(|frame| Frame::from_parts(FrameType::Request, RequestId(0), b"", frame.as_bytes()));
    input.map(Some).map_err(|_| invalid("the tool's arguments are larger than 16 MiB"))
}
