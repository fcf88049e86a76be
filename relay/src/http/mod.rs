//! The public listener: accepting, TLS and HTTP, up to the WebSocket upgrade.
//!
//! Until it shows a good token, every connection holds a [`Seat`] in the `lobby`. `routes` answers its requests,
//! after the checks in `origin`.

mod ide;
mod lobby;
mod origin;
mod routes;
mod routing;
pub mod tls;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

pub use self::ide::Ide;
pub use self::lobby::Seat;
use self::{lobby::Lobby, routes::Connection};
use crate::relay::Relay;

const BACKLOG: u32 = 4096;
const MAX_HEAD_BYTES: usize = 64 * 1024;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// `setting` is what the user would change.
pub fn bind(address: SocketAddr, setting: &str) -> anyhow::Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().with_context(|| format!("cannot listen on {address} (stop what uses it, or change {setting})"))
}

/// Waits out failures, which mostly mean that no descriptor is free for the moment.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => tracing::warn!(%error, "cannot accept a connection; is the limit on open files too low?"),
        }
        tokio::time::sleep(ACCEPT_RETRY).await;
    }
}

/// HTTP/1.1 with bounds on the time and the size of a request's head.
pub fn http1(head_time: Duration) -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(head_time).max_buf_size(MAX_HEAD_BYTES);
    builder
}

/// Serves until dropped. Connections that were accepted go on.
pub async fn serve(relay: Arc<Relay>, listener: TcpListener, ide: Option<Ide>) {
    let lobby = Arc::new(Lobby::default());
    loop {
        let (stream, address) = accept(&listener).await;
        let _ = stream.set_nodelay(true);
        let on_loopback = stream.local_addr().is_ok_and(|local| local.ip().to_canonical().is_loopback());
        let seat = Arc::new(lobby.enter(relay.config().limits.unauthenticated_sockets));
        let connection =
            Connection { relay: relay.clone(), ide: ide.clone(), seat: seat.clone(), address, on_loopback };
        tokio::spawn(async move {
            tokio::select! {
                () = serve_stream(stream, connection) => {}
                () = seat.ousted() => {}
            }
        });
    }
}

async fn serve_stream(stream: TcpStream, connection: Connection) {
    let (tls, opening_time) = {
        let config = connection.relay.config();
        (config.tls.clone(), config.limits.opening_time)
    };
    let Some(tls) = tls else { return serve_requests(stream, connection, opening_time).await };
    if let Ok(Ok(stream)) = tokio::time::timeout(opening_time, tls.accept(stream)).await {
        serve_requests(stream, connection, opening_time).await;
    }
}

async fn serve_requests(
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    connection: Connection,
    head_time: Duration,
) {
    let service = service_fn(|request| async { Ok::<_, Infallible>(connection.answer(request).await) });
    let _ = http1(head_time).serve_connection(TokioIo::new(io), service).with_upgrades().await;
}
