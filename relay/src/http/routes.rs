//! What the relay serves: `/link`, `/healthz`, `/targets`, `/pairing` and the IDE. None of them exists under
//! a preview's host name.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use data_encoding::BASE64;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request, StatusCode, Version};
use pi_env_host::tasks;
use pi_env_link::LINK_PATH;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use tower_http::services::fs::ServeFileSystemResponseBody;

use super::api::Failure;
use super::{Ide, Seat, origin};
use crate::link::{self, Peer, Socket};
use crate::refusal::Refusal;
use crate::relay::Relay;
use crate::{admin, devices, preview};

/// From RFC 6455, section 1.3.
const WEBSOCKET_GUID: &[u8] = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

/// CodeMirror and xterm.js add `<style>` elements. The page calls whichever model provider its user names, which may
/// be a plain-text one on the LAN, so the policy confines what runs and not where it connects. Its frames show
/// previews, which may be those of another relay.
/// The IDE's build puts the same file into the page, for a static host that sends no such header.
const CONTENT_SECURITY_POLICY: &str = include_str!("content-security-policy.txt").trim_ascii_end();

const SECURITY_HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

type Body = Either<Full<Bytes>, ServeFileSystemResponseBody>;
/// A response of any route. Its body may be streamed.
pub type Response = hyper::Response<Body>;

/// What the routes know of one HTTP connection, for all of its requests.
pub struct Connection {
    pub relay: Arc<Relay>,
    pub ide: Option<Ide>,
    pub seat: Arc<Seat>,
    pub address: SocketAddr,
    pub on_loopback: bool,
}

impl Connection {
    pub async fn answer(&self, request: Request<Incoming>) -> hyper::Response<Either<Body, preview::Body>> {
        let host = request.uri().authority().cloned().or_else(|| origin::host(request.headers()));
        let site = host.and_then(|host| self.relay.config().preview_url.as_ref()?.site(&host));
        match site {
            Some(site) => {
                let peer = self.peer(&request);
                preview::answer(&self.relay, site, &self.seat, peer, request).await.map(Either::Right)
            }
            // A browser may reuse a preview's HTTP/2 connection for another name in the certificate. This status has
            // it open a new one.
            None if request.version() == Version::HTTP_2 => {
                text(StatusCode::MISDIRECTED_REQUEST, "this connection is for previews").map(Either::Left)
            }
            None => self.answer_own(request).await.map(Either::Left),
        }
    }

    fn peer(&self, request: &Request<Incoming>) -> Peer {
        let list = request.headers().get_all("x-forwarded-for").iter().next_back();
        let forwarded_for = list.and_then(|list| list.to_str().ok()?.rsplit(',').next()?.trim().parse().ok());
        Peer { address: self.address, forwarded_for }
    }

    async fn answer_own(&self, request: Request<Incoming>) -> Response {
        let mut response = self.route(request).await;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            for (name, value) in SECURITY_HEADERS {
                response.headers_mut().insert(name, HeaderValue::from_static(value));
            }
        }
        response
    }

    async fn route(&self, request: Request<Incoming>) -> Response {
        let config = self.relay.config();
        let host = origin::check_host(&config, request.headers(), self.on_loopback);
        // A proxy may pass its prefix on or cut it off.
        let prefix = config.public_url.as_ref().map_or("", |url| url.path());
        let whole_path = request.uri().path().to_owned();
        let path = whole_path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let path = path.unwrap_or(&whole_path);
        let admin_route = admin::route_in(path);
        // A target may be named "link".
        if whole_path.ends_with(LINK_PATH) && (admin_route.is_none() || config.enrolment.is_none()) {
            if let Some((status, line)) = super::routing::decline(&request, &self.relay.sessions) {
                return text(status, line);
            }
            let admitted = host.and_then(|()| origin::check_origin(&config, request.headers()));
            return self.upgrade(request, admitted);
        }
        if let Err(refusal) = host {
            return text(StatusCode::FORBIDDEN, &refusal.message);
        }
        if let Some(route) = admin_route {
            if config.enrolment.is_none() {
                return not_found();
            }
            let peer = self.peer(&request);
            return admin::answer(&self.relay, config, &self.seat, peer, route, request).await.map(Either::Left);
        }
        if let Some(route) = devices::routes::route_in(path) {
            return self.answer_pairing(route, request).await;
        }
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return with(text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD"), header::ALLOW, "GET, HEAD");
        }
        match (path, &self.ide) {
            ("/healthz", _) if self.relay.sessions.is_draining() => text(StatusCode::SERVICE_UNAVAILABLE, "draining"),
            ("/healthz", _) => text(StatusCode::OK, "ok"),
            // The page's URLs are relative.
            ("", _) => with(text(StatusCode::FOUND, "moved"), header::LOCATION, &format!("{prefix}/")),
            (_, Some(ide)) if config.ide => ide.answer(path, request).await,
            ("/", None) if config.ide => text(StatusCode::NOT_FOUND, Ide::MISSING),
            _ => not_found(),
        }
    }

    /// These routes are for the pages that may open a link, wherever those are served.
    async fn answer_pairing(&self, route: &str, request: Request<Incoming>) -> Response {
        let origin = request.headers().get(header::ORIGIN).cloned();
        let mut response = match origin::check_origin(&self.relay.config(), request.headers()) {
            Ok(()) => devices::routes::answer(&self.relay, self.peer(&request), route, request).await,
            Err(refusal) => Failure::new(StatusCode::FORBIDDEN, refusal.code, refusal.message).into_response(),
        };
        // A page that is refused may read why, as it can on a WebSocket.
        response.headers_mut().extend(origin.map(|origin| (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
        response.map(Either::Left)
    }

    /// Even a socket that is not `admitted` is upgraded, because browsers hide HTTP errors from scripts.
    fn upgrade(&self, request: Request<Incoming>, admitted: Result<(), Refusal>) -> Response {
        let header = |name: &str| request.headers().get_all(name).iter().next_back()?.to_str().ok();
        let is_websocket = request.method() == Method::GET
            && header("upgrade").is_some_and(|protocol| protocol.eq_ignore_ascii_case("websocket"))
            && header("sec-websocket-version") == Some("13");
        let Some(key) = header("sec-websocket-key").filter(|_| is_websocket) else {
            let message = "this is a WebSocket; a proxy in front must pass on the headers Upgrade and Connection";
            return with(text(StatusCode::UPGRADE_REQUIRED, message), header::SEC_WEBSOCKET_VERSION, "13");
        };
        let accept =
            BASE64.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &[key.as_bytes(), WEBSOCKET_GUID].concat()).as_ref());
        let (relay, seat, peer) = (self.relay.clone(), self.seat.clone(), self.peer(&request));
        tasks::spawn(async move {
            let route = super::routing::route_of(&request).map(str::to_owned);
            let Ok(io) = hyper::upgrade::on(request).await else { return };
            match admitted {
                Ok(()) => link::serve(relay, Socket::new(io, peer).with_route(route), seat).await,
                Err(refusal) => link::refuse(&relay, Socket::new(io, peer), &seat, refusal).await,
            }
        });
        let mut response = Response::new(Either::Left(Full::default()));
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        let response = with(with(response, header::CONNECTION, "Upgrade"), header::UPGRADE, "websocket");
        with(response, header::SEC_WEBSOCKET_ACCEPT, &accept)
    }
}

pub fn not_found() -> Response {
    text(StatusCode::NOT_FOUND, "not found")
}

fn text(status: StatusCode, line: &str) -> Response {
    let mut response = Response::new(Either::Left(format!("{line}\n").into()));
    *response.status_mut() = status;
    with(with(response, header::CONTENT_TYPE, "text/plain; charset=utf-8"), header::CACHE_CONTROL, "no-store")
}

pub fn with(mut response: Response, name: HeaderName, value: &str) -> Response {
    if let Ok(value) = HeaderValue::from_str(value) {
        response.headers_mut().insert(name, value);
    }
    response
}
