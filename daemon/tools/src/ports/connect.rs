//! `openPort`: one TCP connection to the host's own loopback, and to no other address.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, TcpStream};

use pi_env_common::failure::Outcome;
use pi_env_common::sys;
use pi_env_protocol::reply::Done;
use pi_env_protocol::{Frame, FrameType, RequestId, WireError, code};

use crate::frames::{FrameStream, Stdio, broken};

/// A frame of this size fills a pipe exactly once.
const FRAME_BYTES: usize = 64 * 1024;

/// Carries bytes both ways until both sides have ended. Each direction blocks by itself, which is its back-pressure.
pub fn open(port: u16, client: &mut Stdio) {
    let socket = match connect(port) {
        Ok(socket) => socket,
        Err(error) => return client.finish::<Done>(Err(error)),
    };
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let outcome = forward_output(&socket, port);
            let has_failed = outcome.is_err();
            FrameStream::new(io::empty(), io::stdout()).finish(outcome);
            if has_failed {
                // The other thread may be waiting for input that has nowhere to go.
                std::process::exit(0);
            }
        });
        // A server may close without reading all of its input. What it has sent until then is still delivered.
        let _ = forward_input(client.raw_input(), &socket);
        let _ = socket.shutdown(Shutdown::Write);
    });
}

/// A server that listens on `localhost` may have bound either address.
fn connect(port: u16) -> Outcome<TcpStream> {
    let attempt = |address: IpAddr| {
        let socket = TcpStream::connect((address, port))?;
        // If nothing listens and the system picks this same port for our end, TCP connects the socket to itself.
        if socket.local_addr().is_ok_and(|own| own.port() == port) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let _ = socket.set_nodelay(true);
        Ok(socket)
    };
    // The first error is the one to report: a host without IPv6 fails the second attempt for that reason alone.
    let socket =
        attempt(Ipv4Addr::LOCALHOST.into()).or_else(|first| attempt(Ipv6Addr::LOCALHOST.into()).or(Err(first)));
    socket.map_err(|error: io::Error| match error.kind() {
        io::ErrorKind::ConnectionRefused => {
            let message = format!("nothing listens on port {port} of the host's loopback; start the server first");
            WireError::new(code::ECONNREFUSED, message)
        }
        _ => WireError::new(sys::error_code(&error), format!("cannot connect to port {port} of the host: {error}")),
    })
}

/// This is not `io::copy`, which on Linux splices. A splice keeps the pipe locked while the socket is full, and the
/// daemon would then block in its next write to that pipe.
fn forward_input(input: &mut impl Read, mut socket: &TcpStream) -> io::Result<()> {
    let mut buffer = vec![0; FRAME_BYTES];
    loop {
        match input.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(length) => socket.write_all(&buffer[..length])?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// Sends the empty event that says "connected", and then one for each read. Each frame is built around its data where
/// that lies, since a download passes through here.
fn forward_output(mut socket: &TcpStream, port: u16) -> Outcome<Done> {
    let head = |length| Frame::head(FrameType::Event, RequestId(0), b"", length).map_err(io::Error::other);
    let mut output = unbuffered_stdout().map_err(broken)?;
    let mut frame = head(0).map_err(broken)?;
    output.write_all(&frame).map_err(broken)?;
    let start = frame.len();
    frame.resize(FRAME_BYTES, 0);
    loop {
        match socket.read(&mut frame[start..]) {
            Ok(0) => return Ok(Done {}),
            Ok(length) => {
                frame[..start].copy_from_slice(&head(length).map_err(broken)?);
                output.write_all(&frame[..start + length]).map_err(broken)?;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => {
                return Err(WireError::new(code::ECONNRESET, format!("the connection to port {port} broke: {error}")));
            }
        }
    }
}

/// Rust's stdout would split each frame at its last newline, into two writes.
fn unbuffered_stdout() -> io::Result<File> {
    #[cfg(unix)]
    let handle = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
    #[cfg(windows)]
    let handle = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned();
    handle.map(File::from)
}
