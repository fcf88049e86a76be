//! The holder's socket. Each connection has a thread that answers its requests in order.

use std::io::{self, BufReader};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use pi_env_common::failure::{Outcome, invalid};
use pi_env_common::{sys, threads};
use pi_env_protocol::FrameType;
use pi_env_protocol::reply::{Done, InFront};
use pi_env_protocol::tools::jobs::JobInput;

use super::shared::Shared;
use super::{signal_number, terminal_size};
use crate::frames::{FrameStream, parse};
use crate::jobs::control::HolderRequest;

/// How long to wait when the system gives no more descriptors.
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A screen can be larger than a frame.
const SCREEN_PIECE_BYTES: usize = 1024 * 1024;

type Stream<'a> = FrameStream<BufReader<&'a UnixStream>, &'a UnixStream>;

/// Serves until the process ends. A connection that gets no thread is closed, and its tool tries again.
pub fn start(listener: UnixListener, shared: Arc<Shared>) {
    let _ = threads::spawn("accept", move || {
        for connection in listener.incoming() {
            let Ok(connection) = connection.map(Arc::new) else {
                std::thread::sleep(ACCEPT_RETRY_PAUSE);
                continue;
            };
            let shared = shared.clone();
            let _ = threads::spawn("connection", move || {
                let _ = serve(&connection, &shared);
                shared.state().remove_watcher(&connection);
            });
        }
    });
}

/// Answers the requests of one connection until it closes.
pub fn serve(connection: &Arc<UnixStream>, shared: &Shared) -> io::Result<()> {
    let mut stream = FrameStream::new(BufReader::new(&**connection), &**connection);
    while let Some(frame) = stream.receive()? {
        match parse(&frame) {
            // Unless it is due at once, the main thread answers this later. This thread goes on reading, and so notices
            // when the tool is gone.
            Ok(HolderRequest::Watch(bytes)) => shared.state().add_watcher(connection.clone(), bytes),
            Ok(HolderRequest::Screen) => send_screen(shared, &mut stream)?,
            Ok(HolderRequest::Input(input)) => stream.finish(take_input(shared, input, frame.payload())),
            Ok(HolderRequest::Foreground) => stream.finish(Ok(InFront { foreground: shared.child.foreground() })),
            Ok(HolderRequest::Kill(signal)) => stream.finish(kill(shared, &signal)),
            Ok(HolderRequest::Stop) => {
                shared.state().stop_is_requested = true;
                shared.child.wake();
                stream.finish(Ok(Done {}));
            }
            Err(_) => {
                stream.finish::<Done>(Err(invalid("the job was started by an older daemon, which cannot do this")))
            }
        }
    }
    Ok(())
}

fn send_screen(shared: &Shared, stream: &mut Stream) -> io::Result<()> {
    let mut state = shared.state();
    let replay = state.output.screen().map(|screen| screen.replay()).unwrap_or_default();
    let position = state.output.printed();
    // The tool may be slow to read, and the job must not wait for it.
    drop(state);
    for piece in replay.chunks(SCREEN_PIECE_BYTES) {
        stream.send(FrameType::Event, &Done {}, piece)?;
    }
    stream.send(FrameType::Result, &position, &[])
}

fn take_input(shared: &Shared, input: JobInput, bytes: &[u8]) -> Outcome<Done> {
    match input {
        JobInput::Write => shared.write(bytes),
        JobInput::CloseStdin => {
            let mut state = shared.state();
            // A terminal has no stdin to close, and must stay usable for its other viewers.
            state.input_is_closed |= state.output.screen().is_none();
            shared.child.wake();
        }
        JobInput::Resize(size) => {
            // A size that cannot be used is ignored, as it is for a plain terminal, and later input still counts.
            let mut state = shared.state();
            if let Ok(size) = terminal_size(size)
                && !state.has_ended()
                && shared.child.resize(size).is_ok()
            {
                state.output.resize(size);
                state.answer_watchers();
            }
        }
    }
    Ok(Done {})
}

fn kill(shared: &Shared, signal: &str) -> Outcome<Done> {
    let signal = signal_number(signal)?;
    // What an ended job left in the background is no longer the job.
    if !shared.state().has_ended() {
        sys::signal_group(&shared.child, signal);
    }
    Ok(Done {})
}
