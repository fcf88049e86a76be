//! The public listener: accepting, TLS and HTTP, up to the WebSocket upgrade.
//!
//! Until it shows a good token, every connection holds a [`Seat`] in the `lobby`. `routes` answers its requests,
//! after the checks in `origin`.

pub mod api;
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
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use pi_env_host::tasks;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

pub use self::ide::Ide;
pub use self::lobby::Seat;
use self::{lobby::Lobby, routes::Connection};
use crate::relay::Relay;

const BACKLOG: u32 = 4096;
const MAX_HEAD_BYTES: usize = 64 * 1024;
const HTTP2_STREAMS: u32 = 100;
/// What one upload may have on its way. The connection allows several, so that one that stalls does not stop the rest.
const HTTP2_UPLOAD_BYTES: u32 = 1024 * 1024;
const HTTP2_PING_EVERY: Duration = Duration::from_secs(60);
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
        tasks::spawn(async move {
            tokio::select! {
                () = serve_stream(stream, connection) => {}
                () = seat.ousted() => {}
            }
        });
    }
}

async fn serve_stream(stream: TcpStream, connection: Connection) {
    let config = connection.relay.config();
    let opening_time = config.limits.opening_time;
    let Some(acceptor) = &config.tls else { return serve_requests(stream, connection, opening_time).await };
    let is_preview = |name: &str| config.preview_url.as_ref().is_some_and(|url| url.owns_name(name));
    match tokio::time::timeout(opening_time, tls::accept(acceptor, stream, is_preview)).await {
        Ok(Ok(stream)) if tls::is_http2(&stream) => serve_http2(stream, connection).await,
        Ok(Ok(stream)) => serve_requests(stream, connection, opening_time).await,
        _ => {}
    }
}

async fn serve_http2(io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, connection: Connection) {
    let connection = Arc::new(connection);
    let service = service_fn(move |request| {
        let connection = connection.clone();
        async move { Ok::<_, Infallible>(connection.answer(request).await) }
    });
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).keep_alive_interval(HTTP2_PING_EVERY).keep_alive_timeout(HTTP2_PING_EVERY);
    builder.max_header_list_size(MAX_HEAD_BYTES as u32).max_concurrent_streams(HTTP2_STREAMS);
    builder.initial_stream_window_size(HTTP2_UPLOAD_BYTES).initial_connection_window_size(4 * HTTP2_UPLOAD_BYTES);
    let _ = builder.serve_connection(TokioIo::new(io), service).await;
}

async fn serve_requests(
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    connection: Connection,
    head_time: Duration,
) {
    let service = service_fn(|request| async { Ok::<_, Infallible>(connection.answer(request).await) });
    let _ = http1(head_time).serve_connection(TokioIo::new(io), service).with_upgrades().await;
}
