//! Helps a balancer bring each socket to the right relay, also while relays come and go.
//!
//! A hash of the URL's `route` finds a session only as long as the same relays take sessions. So a balancer can ask,
//! with the header `Pi-Env-Routing`, to be turned down in plain HTTP, and then try another relay. Without that header
//! every socket is upgraded, since a browser would hide the status from its script.

use hyper::{Request, StatusCode};

use crate::link::Registry;

const HEADER: &str = "pi-env-routing";
/// Clients send 32. A longer key is not remembered.
const MAX_ROUTE_BYTES: usize = 64;

/// The routing key in the URL of a socket.
pub fn route_of<B>(request: &Request<B>) -> Option<&str> {
    let route = request.uri().query()?.split('&').find_map(|pair| pair.strip_prefix("route="));
    route.filter(|route| route.len() <= MAX_ROUTE_BYTES)
}

/// The answer that sends a balancer on to another relay, if this one should not take the socket.
pub fn decline<B>(request: &Request<B>, sessions: &Registry) -> Option<(StatusCode, &'static str)> {
    let wish = request.headers().get(HEADER)?.as_bytes();
    match wish {
        _ if route_of(request).is_some_and(|route| sessions.has_route(route)) => None,
        b"find" => Some((StatusCode::NOT_FOUND, "this relay has no session with that route")),
        b"place" if sessions.is_draining() => Some((StatusCode::SERVICE_UNAVAILABLE, "draining")),
        _ => None,
    }
}
