//! A running daemon, and the few requests that this crate makes of it.

use std::time::Duration;

use pi_env_protocol::reply::Hello;
use pi_env_protocol::request::Request;
use pi_env_protocol::{Frame, FrameDecoder, FrameType, PROTOCOL_VERSION, RequestId, WireError};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::diagnosis::printable;
use crate::{Code, Diagnosis, Process, Step};

const REPLY_LIMIT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u32 = 256 * 1024;
/// Each request here is answered before the daemon is handed on, so a client may use this id again.
const ID: RequestId = RequestId(1);

/// A daemon that has answered `hello`. It exits if it hears nothing for 30 seconds, so its owner must ping it.
#[derive(Debug)]
pub struct Daemon {
    /// Takes frames.
    pub stdin: UnixStream,
    /// Gives frames, from the first one after the `hello` reply. Nothing is buffered.
    pub stdout: UnixStream,
    /// The JSON of the `hello` reply.
    pub hello: String,
    /// Whether this launch had to upload the daemon.
    pub uploaded: bool,
    /// The daemon's life.
    pub process: Process,
}

impl Daemon {
    /// Shows that requests work, by asking about the root folder. For a daemon that nobody else is using.
    pub async fn first_call(&mut self) -> Result<(), Diagnosis> {
        match call(&mut self.stdin, &mut self.stdout, &Request::Lstat { path: "/".into() }).await {
            Ok(_) => Ok(()),
            Err(CallError::Ended) => Err(self.process.loss(&self.process.final_state().await)),
            Err(CallError::Bad(cause)) => {
                let message = format!("the daemon started, but {cause}; check the target's `daemon` setting");
                Err(Diagnosis::new(Code::DaemonFailed, message).at(Step::FirstCall))
            }
        }
    }

    /// Closes the streams, and then does what [`Process::shutdown`] does.
    pub async fn shutdown(self) {
        drop((self.stdin, self.stdout));
        self.process.shutdown().await;
    }
}

/// Why a request to the daemon got no usable result.
pub(crate) enum CallError {
    Ended,
    /// A clause about the daemon.
    Bad(String),
}

/// Says `hello` and gives the reply's JSON.
pub(crate) async fn greet(stdin: &mut UnixStream, stdout: impl AsyncRead + Unpin) -> Result<String, CallError> {
    let reply = call(stdin, stdout, &Request::Hello { protocol: PROTOCOL_VERSION }).await?;
    match reply.parse::<Hello>() {
        Ok(hello) if hello.protocol == PROTOCOL_VERSION => Ok(String::from_utf8_lossy(reply.json()).into_owned()),
        Ok(hello) => Err(CallError::Bad(format!("it speaks protocol {}, not {PROTOCOL_VERSION}", hello.protocol))),
        Err(error) => Err(CallError::Bad(format!("its hello is malformed ({error})"))),
    }
}

pub(crate) async fn call(
    stdin: &mut UnixStream,
    mut stdout: impl AsyncRead + Unpin,
    request: &Request,
) -> Result<Frame, CallError> {
    let exchange = async {
        let frame = Frame::new(FrameType::Request, ID, request, &[]).map_err(|error| bad_frame(&error))?;
        stdin.write_all(frame.as_bytes()).await.map_err(|_| CallError::Ended)?;
        loop {
            let frame = read_frame(&mut stdout).await?;
            match frame.kind().filter(|_| frame.id() == ID) {
                Some(FrameType::Result) => return Ok(frame),
                Some(FrameType::Error) => {
                    let message = frame.parse::<WireError>().map(|error| error.message).unwrap_or_default();
                    return Err(CallError::Bad(format!("it refused a request ({})", printable(message.as_bytes()))));
                }
                _ => {}
            }
        }
    };
    let silent = || CallError::Bad(format!("it did not answer within {} s", REPLY_LIMIT.as_secs()));
    tokio::time::timeout(REPLY_LIMIT, exchange).await.unwrap_or_else(|_| Err(silent()))
}

/// Reads one frame and not a byte more.
async fn read_frame(stdout: &mut (impl AsyncRead + Unpin)) -> Result<Frame, CallError> {
    let length = stdout.read_u32().await.map_err(|_| CallError::Ended)?;
    if length > MAX_REPLY_BYTES {
        return Err(bad_frame(&"does a background job from a start-up file print?"));
    }
    let mut bytes = length.to_be_bytes().to_vec();
    bytes.resize(4 + length as usize, 0);
    stdout.read_exact(&mut bytes[4..]).await.map_err(|_| CallError::Ended)?;
    FrameDecoder::default().decode(&mut &bytes[..]).map_err(|error| bad_frame(&error))?.ok_or(CallError::Ended)
}

fn bad_frame(cause: &dyn std::fmt::Display) -> CallError {
    CallError::Bad(format!("its output is not frames ({cause})"))
}
