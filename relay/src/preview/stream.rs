//! One TCP connection to a port of the host, as an async byte stream.
//!
//! The host may send only as far as the credit that reading has granted. So the tunnel can always read on, and a
//! browser that is slow holds back its own response and no other.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use pi_env_protocol::event::{Event, EventKind, OutputStream};
use pi_env_protocol::request::{Process, Request};
use pi_env_protocol::tools::Tool;
use pi_env_protocol::{Frame, FrameDecoder, FrameType, RequestId, WireError, code};
use prometheus::IntGauge;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tracing::warn;

use super::pages::Problem;
use super::tunnel::Tunnel;
use super::window::{self, Probe, Window};
use crate::lock;

const PIECE_BYTES: usize = 64 * 1024;
/// Small reads are joined up to this size, so that a trickle of single bytes takes no more memory than its data.
const JOINED_BYTES: usize = 4 * 1024;
/// The tool's frames are smaller than this.
const MAX_PARTIAL_BYTES: usize = 256 * 1024;

/// Dropping it closes the connection.
pub struct PortStream {
    tunnel: Arc<Tunnel>,
    id: RequestId,
    port: Arc<Port>,
    buffer_total: usize,
}

/// What a stream shares with the tunnel's task.
pub struct Port {
    number: u16,
    /// The relay's count of buffered bytes.
    buffered: IntGauge,
    state: Mutex<State>,
}

/// What a request of a stream is for.
pub enum Awaited {
    /// The run of the tool itself.
    Exit,
    Credit(Probe),
    Write(Probe, usize),
    CloseInput,
}

#[derive(Default)]
struct State {
    /// What has arrived and is not read yet: buffers, each with the place at which its unread part starts.
    unread: VecDeque<(Vec<u8>, usize)>,
    unread_bytes: usize,
    granted_bytes: u64,
    written_bytes: u64,
    down: Window,
    up: Window,
    /// For the tool's own frames, which the daemon's events cut anywhere.
    decoder: FrameDecoder,
    /// The app has ended its side in good order.
    is_complete: bool,
    /// Set when the tool has ended, even in good order.
    problem: Option<Problem>,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl PortStream {
    pub fn open(tunnel: Arc<Tunnel>, number: u16) -> Self {
        let mut state = State::default();
        state.granted_bytes = state.down.bytes();
        let tool = Some(Tool::OpenPort(number));
        let request = Request::Process(Process { tool, credit: Some(state.granted_bytes), ..Process::default() });
        let port = Arc::new(Port { number, buffered: tunnel.relay.metrics.buffered.clone(), state: Mutex::new(state) });
        let id = tunnel.request(&port, &request, &[], Awaited::Exit);
        Self { buffer_total: tunnel.relay.config().limits.buffer_total, tunnel, id, port }
    }

    /// Outlives the stream, and then still knows why it failed.
    pub fn port(&self) -> Arc<Port> {
        self.port.clone()
    }

    /// The next grant, if a quarter of the window has been read since the last.
    fn next_grant(&self, state: &mut State) -> Option<(u64, Probe)> {
        // Previews leave half of the relay's buffers to sessions.
        let is_crowded = self.tunnel.relay.metrics.buffered_bytes() >= self.buffer_total / 2;
        let allowance = if is_crowded { window::SMALLEST_BYTES } else { state.down.bytes() };
        let offset = state.down.delivered_bytes() - state.unread_bytes as u64 + allowance;
        (offset >= state.granted_bytes + allowance / 4 && state.problem.is_none()).then(|| {
            state.granted_bytes = offset;
            (offset, state.down.probe(Instant::now()))
        })
    }
}

impl AsyncRead for PortStream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let mut state = lock(&self.port.state);
        if state.unread.is_empty() {
            if state.is_complete {
                return Poll::Ready(Ok(()));
            }
            if state.problem.is_some() {
                return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
            }
            state.reader = Some(cx.waker().clone());
        }
        let before = buffer.filled().len();
        while buffer.remaining() > 0
            && let Some((bytes, start)) = state.unread.front_mut()
        {
            let length = buffer.remaining().min(bytes.len() - *start);
            buffer.put_slice(&bytes[*start..][..length]);
            *start += length;
            if *start == bytes.len() {
                state.unread.pop_front();
            }
        }
        let length = buffer.filled().len() - before;
        state.unread_bytes -= length;
        self.port.buffered.sub(length as i64);
        // Also when nothing was read, since the rest of a frame that has only begun needs credit too.
        if let Some((offset, probe)) = self.next_grant(&mut state) {
            drop(state);
            self.tunnel.request(&self.port, &Request::Credit { target: self.id, offset }, &[], Awaited::Credit(probe));
        }
        if length > 0 { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}

impl AsyncWrite for PortStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut state = lock(&self.port.state);
        // An app may answer and close before it has read an upload. Failing here would lose that answer.
        if state.problem.is_some() {
            return Poll::Ready(Ok(bytes.len()));
        }
        if state.written_bytes - state.up.delivered_bytes() >= state.up.bytes() {
            state.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let piece = &bytes[..bytes.len().min(PIECE_BYTES).min(state.up.bytes() as usize / 4)];
        state.written_bytes += piece.len() as u64;
        let awaited = Awaited::Write(state.up.probe(Instant::now()), piece.len());
        drop(state);
        self.tunnel.request(&self.port, &Request::ProcessWrite { target: self.id }, piece, awaited);
        Poll::Ready(Ok(piece.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.tunnel.request(&self.port, &Request::ProcessCloseStdin { target: self.id }, &[], Awaited::CloseInput);
        Poll::Ready(Ok(()))
    }
}

impl Drop for PortStream {
    fn drop(&mut self) {
        self.tunnel.cancel(self.id);
    }
}

impl Port {
    /// Why the connection has failed, if it has.
    pub fn problem(&self) -> Option<Problem> {
        lock(&self.state).problem
    }

    /// Ends the stream behind the data that has arrived.
    pub fn fail(&self, problem: Problem) {
        lock(&self.state).end(problem);
    }

    /// Takes a piece of the tool's output.
    pub fn handle_event(&self, event: &Frame) {
        let Ok(Event { kind: EventKind::Output, stream: Some(OutputStream::Stdout), .. }) = event.parse() else {
            return;
        };
        let mut state = lock(&self.state);
        let mut bytes = event.payload();
        state.down.handle_delivered(bytes.len());
        // A cancelled tool's last output needs no credit. Any other excess is the daemon's fault.
        if state.down.delivered_bytes() > state.granted_bytes || state.decoder.partial_bytes() > MAX_PARTIAL_BYTES {
            state.end(Problem::HostFailed);
        }
        while state.problem.is_none() {
            match state.decoder.decode(&mut bytes) {
                Ok(Some(frame)) => self.handle_tool_frame(&mut state, frame),
                Ok(None) => break,
                Err(_) => state.end(Problem::HostFailed),
            }
        }
        state.reader.take().into_iter().for_each(Waker::wake);
    }

    fn handle_tool_frame(&self, state: &mut State, frame: Frame) {
        match frame.kind() {
            Some(FrameType::Event) if !frame.payload().is_empty() => {
                self.buffered.add(frame.payload().len() as i64);
                state.push(frame);
            }
            Some(FrameType::Result) => state.is_complete = true,
            Some(FrameType::Error) => state.end(self.problem_of(&frame)),
            _ => {}
        }
    }

    /// What the last frame of the tool, or of its `process` request, means for a response that is not complete.
    fn problem_of(&self, frame: &Frame) -> Problem {
        let Ok(error) = frame.parse::<WireError>() else { return Problem::BadResponse(self.number) };
        match &*error.code {
            code::ECONNREFUSED => Problem::NotListening(self.number),
            code::ECONNRESET | code::ABORTED => Problem::BadResponse(self.number),
            _ => {
                warn!(code = error.code, cause = error.message, "the host cannot open a preview's port");
                Problem::HostFailed
            }
        }
    }

    pub fn handle_reply(&self, awaited: Awaited, frame: &Frame, shortest_round_trip: &mut Duration) {
        let mut state = lock(&self.state);
        match awaited {
            Awaited::Credit(probe) => state.down.handle_reply(Instant::now(), probe, shortest_round_trip),
            Awaited::Write(probe, length) => {
                state.up.handle_delivered(length);
                state.up.handle_reply(Instant::now(), probe, shortest_round_trip);
                state.writer.take().into_iter().for_each(Waker::wake);
            }
            Awaited::CloseInput => {}
            Awaited::Exit => state.end(self.problem_of(frame)),
        }
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.buffered.sub(lock(&self.state).unread_bytes as i64);
    }
}

impl State {
    fn push(&mut self, frame: Frame) {
        self.unread_bytes += frame.payload().len();
        match self.unread.back_mut() {
            Some((last, _)) if last.len() + frame.payload().len() <= JOINED_BYTES => last.extend(frame.payload()),
            _ => {
                let start = frame.as_bytes().len() - frame.payload().len();
                self.unread.push_back((frame.into_bytes(), start));
            }
        }
    }

    /// A reader sees `problem` only if the app had not ended its side in good order.
    fn end(&mut self, problem: Problem) {
        self.problem.get_or_insert(problem);
        [self.reader.take(), self.writer.take()].into_iter().flatten().for_each(Waker::wake);
    }
}
