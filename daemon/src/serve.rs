//! The daemon's life: the sync line, the loop that reads frames, liveness, and the one way out.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, Once};
use std::time::Duration;

use pi_env_protocol::{FrameDecoder, PING_INTERVAL_MS, SILENCE_LIMIT_MS, sync_line};

use crate::hello::Features;
use crate::session::DaemonSession;
use crate::{dispatch, files, sys, temporary, threads};

const READ_BYTES: usize = 256 * 1024;

static SESSION: LazyLock<DaemonSession> = LazyLock::new(|| DaemonSession::new(Features::from_environment()));
/// A byte has arrived since the last tick.
static HEARD: AtomicBool = AtomicBool::new(false);

/// Serves on stdin and stdout, and ends the process when the client is gone. Returns only if it cannot start.
/// Call it before the process has a second thread.
pub fn serve(token: &str) -> io::Result<Infallible> {
    let (input, mut output) = sys::start(|status| exit(status))?;
    sys::confinement::close_terminals()?;
    sys::confinement::close_sockets()?;
    output.write_all(sync_line(token).as_bytes())?;

    threads::spawn("writer", move || {
        // A client that no longer reads is gone.
        let _ = SESSION.outbox.write_to(output);
        exit(0)
    })?;
    threads::spawn("liveness", || keep_alive())?;

    if let Err(error) = read_frames(input) {
        let _ = writeln!(io::stderr(), "pi-env: corrupt input: {error}");
        exit(1);
    }
    // The writer exits once the queues are empty. If nobody reads them, silence does.
    release_everything();
    loop {
        std::thread::park();
    }
}

fn read_frames(mut input: impl Read) -> io::Result<()> {
    let mut decoder = FrameDecoder::default();
    let mut buffer = vec![0; READ_BYTES];
    loop {
        let mut bytes = match input.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            // Only a frame's body can be cut short; its four length bytes come before that.
            Ok(0) | Err(_) if decoder.partial_bytes() < 4 => return Ok(()),
            Ok(0) | Err(_) => return Err(io::Error::other("it ends inside a frame")),
            Ok(count) => &buffer[..count],
        };
        // After a pause that outlasted the session, these requests could land on top of a later session's work.
        if sys::is_client_gone() {
            return Ok(());
        }
        HEARD.store(true, Ordering::Relaxed);
        while let Some(frame) = decoder.decode(&mut bytes).map_err(io::Error::other)? {
            dispatch::handle_frame(&SESSION, frame);
        }
    }
}

/// Counts ticks and not time, so that a pause of this process does not pass for the client's silence.
fn keep_alive() -> ! {
    let mut silent_ms = 0;
    while silent_ms < SILENCE_LIMIT_MS {
        std::thread::sleep(Duration::from_millis(PING_INTERVAL_MS));
        SESSION.outbox.ping();
        silent_ms = if HEARD.swap(false, Ordering::Relaxed) { 0 } else { silent_ms + PING_INTERVAL_MS };
    }
    exit(0)
}

fn release_everything() {
    static RELEASED: Once = Once::new();
    RELEASED.call_once(|| {
        // First, so that no command that dies with the daemon is reported as having ended by itself.
        SESSION.outbox.close();
        sys::stop();
        files::finish_overwrites();
        temporary::remove_drafts();
    });
}

/// The first caller decides the status.
fn exit(status: i32) -> ! {
    static EXITING: Mutex<()> = Mutex::new(());
    let _only_caller = threads::lock(&EXITING);
    release_everything();
    std::process::exit(status)
}
