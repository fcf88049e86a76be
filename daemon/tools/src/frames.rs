//! Frames over a blocking byte stream: between a tool and its client, and between a tool and a job's holder.

use std::io::{self, BufRead, Write};

use pi_env_common::failure::{Outcome, invalid};
use pi_env_protocol::{Frame, FrameDecoder, FrameType, RequestId, WireError, code};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Both directions of a stream of frames. It blocks, which is how a slow reader pushes back.
pub struct FrameStream<R, W> {
    reader: R,
    writer: W,
    decoder: FrameDecoder,
}

/// A tool's stream to its client.
pub type Stdio = FrameStream<io::StdinLock<'static>, io::Stdout>;

impl Stdio {
    pub fn stdio() -> Self {
        Self::new(io::stdin().lock(), io::stdout())
    }
}

impl<R: BufRead, W: Write> FrameStream<R, W> {
    pub fn new(reader: R, writer: W) -> Self {
        Self { reader, writer, decoder: FrameDecoder::default() }
    }

    /// The next frame, or `None` once the other side has closed. A frame that was cut short is dropped.
    pub fn receive(&mut self) -> io::Result<Option<Frame>> {
        loop {
            let available = match self.reader.fill_buf() {
                Ok([]) => return Ok(None),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                other => other?,
            };
            let mut rest = available;
            let frame = self.decoder.decode(&mut rest).map_err(io::Error::other)?;
            let used = available.len() - rest.len();
            self.reader.consume(used);
            if frame.is_some() {
                return Ok(frame);
            }
        }
    }

    /// Reads the first frame. Arguments come this way because anyone on the host can read a command line.
    pub fn receive_arguments<T: DeserializeOwned>(&mut self) -> Outcome<T> {
        let frame = self.receive().map_err(broken)?.ok_or_else(|| invalid("the tool was given no arguments"))?;
        parse(&frame)
    }

    /// What follows the last frame that was received, for a tool whose input goes on unframed.
    pub fn raw_input(&mut self) -> &mut R {
        &mut self.reader
    }

    /// The next line of a tool whose input is not framed, or `None` at its end. A line that was cut short is dropped.
    #[cfg(unix)]
    pub fn receive_line(&mut self, max_bytes: u64) -> Outcome<Option<Vec<u8>>> {
        let mut line = Vec::new();
        io::Read::take(&mut self.reader, max_bytes).read_until(b'\n', &mut line).map_err(broken)?;
        if line.len() as u64 == max_bytes {
            return Err(invalid(&format!("a tool got a line of over {max_bytes} bytes")));
        }
        Ok(line.ends_with(b"\n").then_some(line))
    }

    pub fn send(&mut self, kind: FrameType, json: &impl Serialize, payload: &[u8]) -> io::Result<()> {
        write_frame(&mut self.writer, kind, json, payload)
    }

    /// Sends an event. It fails if the other side is gone, so that the tool ends.
    pub fn event(&mut self, json: &impl Serialize, payload: &[u8]) -> Outcome<()> {
        self.send(FrameType::Event, json, payload).map_err(broken)
    }

    /// Sends the last frame. If that fails, nobody is left to tell.
    pub fn finish<T: Serialize>(&mut self, outcome: Outcome<T>) {
        let _ = match outcome {
            Ok(result) => self.send(FrameType::Result, &result, &[]),
            Err(error) => self.send(FrameType::Error, &error, &[]),
        };
    }
}

pub fn write_frame(mut writer: impl Write, kind: FrameType, json: &impl Serialize, payload: &[u8]) -> io::Result<()> {
    let frame = Frame::new(kind, RequestId(0), json, payload).map_err(io::Error::other)?;
    writer.write_all(frame.as_bytes())?;
    writer.flush()
}

/// The JSON of a frame, or the error that an error frame carries.
pub fn parse<T: DeserializeOwned>(frame: &Frame) -> Outcome<T> {
    let malformed = |error| invalid(&format!("a tool got a malformed frame: {error}"));
    if frame.kind() == Some(FrameType::Error) {
        return Err(frame.parse().map_err(malformed)?);
    }
    frame.parse().map_err(malformed)
}

/// The error for a stream that has failed.
pub fn broken(error: io::Error) -> WireError {
    WireError::new(code::UNKNOWN, format!("a tool's stream has failed: {error}"))
}
