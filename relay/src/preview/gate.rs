//! Decides about each request at a preview's origin. Nothing reaches a host without passing here.

use std::sync::Arc;

use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::Incoming;
use hyper::{Method, Request, StatusCode};

use super::link::Link;
use super::pages::{OPEN_PATH, Problem, open_page};
use super::{Response, Site, cookies, proxy};
use crate::http::Seat;
use crate::link::{Peer, note_refusal};
use crate::refusal::Refusal;
use crate::relay::Relay;
use crate::targets::TargetInUse;

/// Browsers keep no larger cookie.
const MAX_SECRET_BYTES: usize = 4000;

/// A request whose link is good.
pub struct Visit {
    pub relay: Arc<Relay>,
    pub site: Site,
    pub link: Link,
    pub target: TargetInUse,
    pub in_cross_site_frame: bool,
    secret: String,
}

impl Visit {
    /// Returns when the link has expired or was revoked, or its target is gone.
    pub async fn ended(&self) -> Problem {
        self.link.ended(&self.relay, &self.site, &self.secret).await
    }
}

/// Answers a request that has come to `site`, on the connection that holds `seat`.
pub async fn answer(
    relay: &Arc<Relay>,
    site: Site,
    seat: &Arc<Seat>,
    peer: Peer,
    request: Request<Incoming>,
) -> Response {
    let may_reload = is_navigation(&request);
    route(relay, site, seat, request).await.unwrap_or_else(|problem| {
        // An app that is not running yet is no refusal, and its page asks again every few seconds.
        if !matches!(problem, Problem::NotListening(_)) {
            note_refusal(relay, peer, &Refusal::new(problem.code(), problem.cause()));
        }
        problem.page(may_reload)
    })
}

async fn route(
    relay: &Arc<Relay>,
    site: Site,
    seat: &Arc<Seat>,
    mut request: Request<Incoming>,
) -> Result<Response, Problem> {
    check_sender(&request, &site)?;
    match (request.method(), request.uri().path() == OPEN_PATH) {
        (&Method::GET | &Method::HEAD, true) => return Ok(open_page()),
        (&Method::POST, true) => return redeem(relay, &site, request.into_body()).await,
        (&Method::CONNECT, _) | (_, true) => return Err(Problem::MethodNotAllowed),
        (_, false) => {}
    }
    let mut credentials = cookies::take(request.headers_mut(), &site);
    if credentials.is_empty() {
        let in_frame = header(&request, "sec-fetch-dest") == Some(b"iframe");
        return Err(if in_frame { Problem::NoLinkInFrame } else { Problem::NoLink });
    }
    let secrets = credentials.iter().map(|credential| credential.secret.clone()).collect();
    let (place, link, target) = Link::find(relay, &site, secrets).await?;
    // The ordinary cookie comes first, and is there unless the browser withholds it from a frame.
    let in_cross_site_frame = credentials[0].is_partitioned;
    let secret = credentials.swap_remove(place).secret;
    proxy::forward(Visit { relay: relay.clone(), site, link, target, in_cross_site_frame, secret }, seat, request).await
}

/// Trades the secret in `body` for the cookies.
async fn redeem(relay: &Arc<Relay>, site: &Site, body: Incoming) -> Result<Response, Problem> {
    let config = relay.config();
    let body = tokio::time::timeout(config.limits.opening_time, Limited::new(body, MAX_SECRET_BYTES).collect()).await;
    let Ok(Ok(body)) = body else { return Err(Problem::BadLink) };
    let secret = String::from_utf8(body.to_bytes().into()).map_err(|_| Problem::BadLink)?;
    if secret.is_empty() {
        return Err(Problem::NoLink);
    }
    let (_, _, target) = Link::find(relay, site, vec![secret.clone()]).await?;
    // The daemon starts while this response and the browser's first request are on their way.
    relay.previews.get(relay, &target);
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = StatusCode::NO_CONTENT;
    cookies::store(response.headers_mut(), site, &secret);
    Ok(response)
}

/// Previews under one domain count as one site, so a browser sends a preview's cookies with the requests of its
/// neighbours' pages too. Only these headers tell such requests apart.
fn check_sender(request: &Request<Incoming>, site: &Site) -> Result<(), Problem> {
    if header(request, "service-worker").is_some() || header(request, "sec-fetch-dest") == Some(b"serviceworker") {
        return Err(Problem::ServiceWorker);
    }
    let fetch_site = header(request, "sec-fetch-site");
    let is_own_site = matches!(fetch_site, None | Some(b"same-origin" | b"none"));
    let is_own_origin = match header(request, "origin") {
        // A page with `Referrer-Policy: no-referrer` sends this with its own forms.
        Some(b"null") => fetch_site == Some(b"same-origin"),
        Some(origin) => origin == site.origin().as_bytes(),
        None => true,
    };
    if (is_own_site && is_own_origin) || is_navigation(request) { Ok(()) } else { Err(Problem::CrossOrigin) }
}

fn is_navigation(request: &Request<Incoming>) -> bool {
    request.method() == Method::GET
        && header(request, "sec-fetch-mode") == Some(b"navigate")
        && header(request, "upgrade").is_none()
}

fn header<'a>(request: &'a Request<Incoming>, name: &str) -> Option<&'a [u8]> {
    request.headers().get(name).map(|value| value.as_bytes())
}
