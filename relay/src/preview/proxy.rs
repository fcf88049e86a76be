//! Forwards one request to the app and streams the response back, or joins the two ends of a WebSocket.

use std::sync::Arc;

use http_body_util::{Either, Empty};
use hyper::body::{Body as _, Incoming};
use hyper::header::{HeaderValue, TRANSFER_ENCODING};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, StatusCode, Uri, Version};
use hyper_util::rt::TokioIo;
use pi_env_host::tasks;

use super::body::{AppBody, Progress};
use super::gate::Visit;
use super::pages::Problem;
use super::upstream::{AppConnection, Reuse};
use super::{Response, headers};
use crate::http::Seat;

const WEBSOCKET_BUFFER_BYTES: usize = 32 * 1024;

/// Returns with the head of the response. A task then looks after the rest, and cuts it off if the link ends.
pub async fn forward(visit: Visit, seat: &Arc<Seat>, mut request: Request<Incoming>) -> Result<Response, Problem> {
    let turn = visit.relay.previews.get(&visit.relay, &visit.target).wait_for_turn().await?;
    let admission = seat.admit();
    let browser_socket = headers::names_websocket(request.headers()).then(|| hyper::upgrade::on(&mut request));
    let (mut head, body) = request.into_parts();
    head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    head.version = Version::HTTP_11;
    headers::for_app(&mut head.headers, &visit);
    if browser_socket.is_some() {
        headers::set_websocket_upgrade(&mut head.headers);
    }
    if !body.is_end_stream() && body.size_hint().exact().is_none() {
        // Without this, hyper takes a GET of unknown length for one without a body.
        head.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }

    let (connection, mut response) = tokio::select! {
        answered = send(&visit, head, body) => answered?,
        problem = visit.ended() => return Err(problem),
    };
    let sockets = match (response.status(), browser_socket) {
        (StatusCode::SWITCHING_PROTOCOLS, Some(browser)) if headers::names_websocket(response.headers()) => {
            Some((browser, hyper::upgrade::on(&mut response)))
        }
        (StatusCode::SWITCHING_PROTOCOLS, _) => return Err(Problem::BadResponse(visit.link.port)),
        _ => None,
    };
    *response.version_mut() = Version::HTTP_11;
    headers::for_browser(response.headers_mut(), &visit);
    if sockets.is_some() {
        headers::set_websocket_upgrade(response.headers_mut());
    }

    let (head, body) = response.into_parts();
    let (body, mut progress) = AppBody::new(body);
    tasks::spawn(async move {
        let _held = (turn, admission);
        tokio::select! {
            () = finish(&mut progress, sockets) => {}
            _ = visit.ended() => return progress.cut_off(),
        }
        tokio::select! {
            () = connection.release() => {}
            _ = visit.ended() => {}
        }
    });
    Ok(Response::from_parts(head, Either::Right(body)))
}

/// An app may close an idle connection just as a request is on its way. A request that can be repeated is then sent
/// again on a new one. Any other request takes only a connection that was in use a moment ago.
async fn send(
    visit: &Visit,
    head: Parts,
    body: Incoming,
) -> Result<(AppConnection, hyper::Response<Incoming>), Problem> {
    let connect =
        async |reuse| visit.relay.previews.get(&visit.relay, &visit.target).connect(visit.link.port, reuse).await;
    if !(head.method.is_idempotent() && body.is_end_stream()) {
        return connect(Reuse::Recent).await?.send(Request::from_parts(head, Either::Right(body))).await;
    }
    let request = || Request::from_parts(head.clone(), Either::Left(Empty::new()));
    let connection = connect(Reuse::Any).await?;
    let was_reused = connection.is_reused();
    match connection.send(request()).await {
        Err(_) if was_reused => connect(Reuse::Never).await?.send(request()).await,
        outcome => outcome,
    }
}

/// Returns when the response's body, or the WebSocket, has ended.
async fn finish(progress: &mut Progress, sockets: Option<(OnUpgrade, OnUpgrade)>) {
    let Some((browser, app)) = sockets else { return progress.ended().await };
    let Ok((browser, app)) = tokio::try_join!(browser, app) else { return };
    let (mut browser, mut app) = (TokioIo::new(browser), TokioIo::new(app));
    let size = WEBSOCKET_BUFFER_BYTES;
    let _ = tokio::io::copy_bidirectional_with_sizes(&mut browser, &mut app, size, size).await;
}
