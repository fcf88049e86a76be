//! The routes under `/pairing`, which the IDE calls. Each takes JSON by POST, with its secret in the body, so that no
//! secret is in a URL and a page of another origin needs no preflight.

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::{Method, Request, StatusCode};
use pi_env_host::tasks;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::info;

use super::store::id_of;
use super::{Access, LINK_EXPIRED, LINK_LIFE, LINK_UNKNOWN, LINK_USED, NOT_PAIRED, parse_name, unusable};
use crate::auth::{Grant, Grants};
use crate::http::api::{self, Failure, Response};
use crate::link::{Peer, note_refusal};
use crate::refusal::{Refusal, code};
use crate::relay::Relay;

/// The page makes up its credential, and this much hex makes one that cannot be guessed.
const MIN_CREDENTIAL_BYTES: usize = 64;

#[derive(Deserialize)]
struct NewLink {
    token: String,
    target: String,
    /// By default, the token's grants.
    allow: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Redeem {
    target: String,
    code: String,
    credential: String,
    name: String,
}

#[derive(Deserialize)]
struct FromDevice {
    target: String,
    credential: String,
}

/// What follows `/pairing/` in `path`.
pub fn route_in(path: &str) -> Option<&str> {
    path.strip_prefix("/pairing/")
}

/// Answers a request for `route`, which comes from [`route_in`].
pub async fn answer(relay: &Arc<Relay>, peer: Peer, route: &str, request: Request<Incoming>) -> Response {
    let answered = async {
        if request.method() != Method::POST {
            return Err(Failure::method_not_allowed("POST"));
        }
        let body = api::read_body(&relay.config(), request.into_body()).await?;
        let outcome = match route {
            "new" => make_link(relay, peer, parse(&body)?).await,
            "redeem" => redeem(relay, peer, check_redeem(parse(&body)?)?).await,
            "token" => mint_token(relay, parse(&body)?).await,
            "leave" => leave(relay, peer, parse(&body)?).await,
            _ => {
                let message = "the routes under /pairing are new, redeem, token and leave";
                return Err(Failure::new(StatusCode::NOT_FOUND, api::INVALID_REQUEST, message));
            }
        };
        outcome.map(|body| api::json(StatusCode::OK, &body)).map_err(|refusal| refuse(relay, peer, refusal))
    };
    answered.await.unwrap_or_else(Failure::into_response)
}

async fn make_link(
    relay: &Arc<Relay>,
    peer: Peer,
    NewLink { token, target, allow }: NewLink,
) -> Result<Value, Refusal> {
    let (pass, _) = relay.check_token(token, &target).await?;
    if !pass.grants.has(Grant::Pair) {
        let message = "pairing another device needs the grant `pair`; ask the relay's operator for a pairing link";
        return Err(Refusal::new(code::FORBIDDEN, message));
    }
    let grants = allow.map_or(pass.grants, |names| Grants::from_names(&names).intersection(pass.grants));
    if grants.is_empty() {
        return Err(Refusal::new(code::FORBIDDEN, "`allow` has none of the token's grants; name at least one"));
    }
    blocking(relay, move |relay| {
        let root = pass.root.map(|root| root.to_string());
        let (subject, issued_at) = (pass.subject, pass.issued_at);
        let access = Access { subject, target, root, allow: grants.names(), issued_at, served: None };
        let code = relay.devices.make_link(access.clone(), None, pass.device)?;
        info!(subject = access.subject, target = access.target, %grants, peer = %peer.address, "pairing link made");
        let public_url = relay.config().public_url.as_ref().map(ToString::to_string);
        Ok(json!({ "code": code, "expiresIn": LINK_LIFE.as_secs(), "publicUrl": public_url }))
    })
    .await
}

fn check_redeem(request: Redeem) -> Result<Redeem, Failure> {
    if request.credential.len() < MIN_CREDENTIAL_BYTES {
        return Err(Failure::bad_request(format!("`credential` needs {MIN_CREDENTIAL_BYTES} random characters")));
    }
    Ok(Redeem { name: parse_name(&request.name).map_err(Failure::bad_request)?, ..request })
}

async fn redeem(relay: &Arc<Relay>, peer: Peer, request: Redeem) -> Result<Value, Refusal> {
    blocking(relay, move |relay| {
        let Redeem { target, code, credential, name } = request;
        let device = relay.devices.pair(&target, &code, &credential, &name)?;
        info!(device = device.name, subject = device.access.subject, target, peer = %peer.address, "device paired");
        Ok(json!({ "name": device.name }))
    })
    .await
}

async fn mint_token(relay: &Arc<Relay>, FromDevice { target, credential }: FromDevice) -> Result<Value, Refusal> {
    let token = blocking(relay, move |relay| relay.devices.mint_token(&relay.config(), &target, &credential)).await?;
    Ok(json!({ "token": token }))
}

async fn leave(
    relay: &Arc<Relay>,
    peer: Peer,
    FromDevice { target, credential }: FromDevice,
) -> Result<Value, Refusal> {
    blocking(relay, move |relay| {
        let device = relay.devices.find(&target, &id_of(&credential))?;
        relay.devices.remove(&target, &device.id).map_err(unusable)?;
        info!(device = device.name, subject = device.access.subject, target, peer = %peer.address, "device removed");
        Ok(json!({}))
    })
    .await
}

/// serde's own message could quote a secret.
fn parse<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(body).map_err(|_| {
        Failure::bad_request("the body is not a JSON object with this route's fields; see docs/devices.md")
    })
}

fn refuse(relay: &Relay, peer: Peer, refusal: Refusal) -> Failure {
    let refusal = relay.count_failed_attempt(peer.address.ip(), refusal);
    note_refusal(relay, peer, &refusal);
    match refusal.code {
        LINK_UNKNOWN | NOT_PAIRED => Failure::new(StatusCode::FORBIDDEN, refusal.code, refusal.message),
        LINK_USED | LINK_EXPIRED => Failure::new(StatusCode::GONE, refusal.code, refusal.message),
        _ => refusal.into(),
    }
}

async fn blocking<T: Send + 'static>(
    relay: &Arc<Relay>,
    work: impl FnOnce(&Relay) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let relay = relay.clone();
    tasks::run_blocking(move || work(&relay)).await.unwrap_or_else(|_| Err(Refusal::shut_down()))
}
