//! The routes under `/targets`, with which an application's backend enrols its users' machines.
//!
//! This module checks the token and picks the route. `enrol` has the routes on the store, and `check` the one that runs
//! the doctor. `docs/enrolment.md` is the manual.

mod check;
mod enrol;

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::header::AUTHORIZATION;
use hyper::{Method, Request, StatusCode};
use percent_encoding::percent_decode_str;
use pi_env_host::tasks;

use crate::config::Config;
use crate::http::Seat;
use crate::http::api::{self, Failure, Response};
use crate::link::{Peer, note_refusal};
use crate::refusal::{Refusal, code};
use crate::relay::Relay;
use crate::targets::{Name, Store, unusable_store};

/// A request whose token has the grant `admin`.
#[derive(Clone)]
struct Call {
    relay: Arc<Relay>,
    config: Arc<Config>,
    subject: String,
    peer: Peer,
}

/// What follows `/targets` in `path`, if that is one of these routes.
pub fn route_in(path: &str) -> Option<&str> {
    path.strip_prefix("/targets").filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Answers a request for `route`, which comes from [`route_in`]. `config` must have `[enrolment]`.
pub async fn answer(
    relay: &Arc<Relay>,
    config: Arc<Config>,
    seat: &Arc<Seat>,
    peer: Peer,
    route: &str,
    request: Request<Incoming>,
) -> Response {
    let answered = async {
        let subject = authorise(relay, peer, bearer_token(&request)).await?;
        let _admission = seat.admit();
        Call { relay: relay.clone(), config, subject, peer }.route(route, request).await
    };
    answered.await.unwrap_or_else(Failure::into_response)
}

fn bearer_token(request: &Request<Incoming>) -> Option<String> {
    let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.to_owned())
}

/// Gives the token's subject.
async fn authorise(relay: &Arc<Relay>, peer: Peer, token: Option<String>) -> Result<String, Failure> {
    let checked = match token {
        Some(token) => relay.check_admin_token(token).await,
        None => {
            let message = "send `Authorization: Bearer` with a token from `pi-env-relay token --allow admin`";
            Err(Refusal::new(code::UNAUTHORIZED, message))
        }
    };
    checked.map_err(|refusal| {
        let refusal = relay.count_failed_attempt(peer.address.ip(), refusal);
        note_refusal(relay, peer, &refusal);
        Failure::from(refusal)
    })
}

impl Call {
    async fn route(self, route: &str, request: Request<Incoming>) -> Result<Response, Failure> {
        let segments: Vec<_> = route.split('/').skip(1).collect();
        match (request.method().clone(), &segments[..]) {
            (Method::GET, []) => self.list(request.uri().query().unwrap_or_default()).await,
            (_, []) => Err(Failure::method_not_allowed("GET")),
            (Method::GET, [name]) => self.get(parse_name(name)?).await,
            (Method::PUT, [name]) => self.put(parse_name(name)?, request.into_body()).await,
            (Method::DELETE, [name]) => self.delete(parse_name(name)?).await,
            (_, [_]) => Err(Failure::method_not_allowed("GET, PUT, DELETE")),
            (Method::POST, [name, "check"]) => self.check(parse_name(name)?).await,
            (_, [_, "check"]) => Err(Failure::method_not_allowed("POST")),
            _ => {
                let message = "the routes are /targets, /targets/NAME and /targets/NAME/check; a name has no slash";
                Err(Failure::new(StatusCode::NOT_FOUND, api::INVALID_REQUEST, message))
            }
        }
    }

    /// Runs `work` off the async threads. It runs to its end even if the caller hangs up.
    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self, Store) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let call = self.clone();
        let done = tasks::run_blocking(move || work(&call, Store::new(&call.config.state_dir))).await;
        Ok(done.map_err(|_| Refusal::shut_down())?.map_err(unusable_store)?)
    }
}

fn parse_name(segment: &str) -> Result<Name, Failure> {
    Name::parse(&percent_decode_str(segment).decode_utf8_lossy())
        .map_err(|cause| Failure::new(StatusCode::BAD_REQUEST, api::INVALID_NAME, cause))
}
