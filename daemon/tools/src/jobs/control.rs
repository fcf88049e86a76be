//! What tools ask of a job's holder, over the Unix socket in the job's folder.
//!
//! A request frame gets one result or error frame. A holder may be older than the binary that talks to it, so these
//! types are part of the store's format: they may gain variants and optional fields, and may not change otherwise.

use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use pi_env_common::failure::Outcome;
use pi_env_protocol::tools::jobs::{JobInput, Position};
use pi_env_protocol::{Frame, FrameType, WireError, code};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::store::{End, Job, file};
use crate::frames::{FrameStream, parse};

/// How long to wait before looking again at a job whose holder lives and cannot be reached.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// The JSON of a request frame on a holder's socket.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HolderRequest {
    /// Gives a [`Progress`] once the job has printed at least this many bytes, or has ended.
    Watch(u64),
    /// Sends the bytes that rebuild the screen as the payloads of events, and gives the [`Position`] that they show.
    Screen,
    /// Is answered once the holder has room for more.
    Input(JobInput),
    Foreground,
    Kill(String),
    /// Begins to stop the job, and is answered at once.
    Stop,
}

/// How far a job has come.
#[derive(Debug, Serialize, Deserialize)]
pub struct Progress {
    /// Everything before this position is either in the log or lost for good.
    pub printed: Position,
    pub end: Option<End>,
}

/// One connection to a holder.
pub struct HolderClient(FrameStream<BufReader<UnixStream>, UnixStream>);

impl HolderClient {
    /// Makes the job's folder the working directory of this process.
    pub fn connect(job: &Job) -> Outcome<Self> {
        let connect = || -> io::Result<Self> {
            // A socket's path is limited to about 100 bytes, so it is named from within its folder.
            std::env::set_current_dir(job.folder())?;
            let socket = pi_env_common::sys::confinement::connect(file::SOCKET.as_ref())?;
            Ok(Self(FrameStream::new(BufReader::new(socket.try_clone()?), socket)))
        };
        connect().map_err(unreachable_holder)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &HolderRequest, payload: &[u8]) -> Outcome<T> {
        self.0.send(FrameType::Request, request, payload).map_err(unreachable_holder)?;
        parse(&self.next_frame()?)
    }

    /// The bytes that rebuild the screen, and the position that they show.
    pub fn screen(&mut self) -> Outcome<(Vec<u8>, Position)> {
        self.0.send(FrameType::Request, &HolderRequest::Screen, &[]).map_err(unreachable_holder)?;
        let mut replay = Vec::new();
        loop {
            match self.next_frame()? {
                frame if frame.kind() == Some(FrameType::Event) => replay.extend_from_slice(frame.payload()),
                frame => return Ok((replay, parse(&frame)?)),
            }
        }
    }

    fn next_frame(&mut self) -> Outcome<Frame> {
        let frame = self.0.receive().and_then(|frame| frame.ok_or_else(|| io::ErrorKind::UnexpectedEof.into()));
        frame.map_err(unreachable_holder)
    }
}

fn unreachable_holder(error: io::Error) -> WireError {
    WireError::new(code::EBADF, format!("EBADF: the job has ended, or its holder does not answer: {error}"))
}

/// Learns how far a job has come: from its holder while that lives, and from its folder afterwards.
pub struct ProgressWatcher<'a> {
    job: &'a Job,
    holder: Option<HolderClient>,
}

impl<'a> ProgressWatcher<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, holder: HolderClient::connect(job).ok() }
    }

    /// Waits until the job has printed at least `bytes`, or has ended.
    pub fn wait_for(&mut self, bytes: u64) -> Outcome<Progress> {
        loop {
            if let Some(holder) = &mut self.holder
                && let Ok(progress) = holder.ask(&HolderRequest::Watch(bytes), &[])
            {
                return Ok(progress);
            }
            self.holder = None;
            if let Some(end) = self.job.end()? {
                return Ok(Progress { printed: end.printed, end: Some(end) });
            }
            // The holder is just dying, or has more connections than it can take.
            std::thread::sleep(RETRY_PAUSE);
            self.holder = HolderClient::connect(self.job).ok();
        }
    }

    pub fn wait_for_end(&mut self) -> Outcome<End> {
        loop {
            if let Some(end) = self.wait_for(u64::MAX)?.end {
                return Ok(end);
            }
        }
    }

    /// A terminal job's screen and the position that it shows. A lost job has none.
    pub fn screen(&mut self) -> Outcome<Option<(Vec<u8>, Position)>> {
        loop {
            if let Some(Ok(screen)) = self.holder.as_mut().map(HolderClient::screen) {
                return Ok(Some(screen));
            }
            self.holder = None;
            if let Some(end) = self.wait_for(0)?.end.filter(|_| self.holder.is_none()) {
                let replay = std::fs::read(self.job.folder().join(file::SCREEN)).ok();
                return Ok(replay.map(|replay| (replay, end.printed)));
            }
        }
    }
}
