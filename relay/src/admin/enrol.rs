//! The routes that enrol, show and delete targets.

use std::time::Duration;

use hyper::StatusCode;
use hyper::body::Incoming;
use pi_env_host::Machine;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tracing::field::display;
use tracing::info;

use super::{Call, parse_name};
use crate::auth::unix_time;
use crate::http::api::{self, CONFLICT, Failure, Response};
use crate::refusal::{Refusal, code};
use crate::targets::{Enrolled, Name, Put};

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;
const SSH_PORT: u16 = 22;

/// Nothing else can be set: the other settings of a target name files or programs on the relay's machine.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PutBody {
    host: String,
    port: Option<u16>,
    user: String,
    fingerprint: Option<String>,
}

impl Call {
    pub(super) async fn put(&self, name: Name, body: Incoming) -> Result<Response, Failure> {
        let machine = parse_machine(&api::read_body(&self.config, body).await?)?;
        self.refuse_if_configured(&name)?;
        let read_name = name.clone();
        let record = self.with_store(move |_, store| store.read(&read_name)).await?;
        if let Some(stored) = record.target.filter(|stored| !stored.is_at(&machine)) {
            return Err(other_machine(&name, &stored));
        }
        let rules = self.config.enrolment.as_ref().map(|settings| settings.private_networks.clone());
        let checked = machine.check_address(&rules.unwrap_or_default()).await;
        checked.map_err(|diagnosis| Refusal::new(diagnosis.code.as_str(), diagnosis.message))?;

        let stored_name = name.clone();
        let (outcome, target) = self
            .with_store(move |call, store| {
                store.put(&stored_name, machine).inspect(|(outcome, target)| match outcome {
                    Put::Created => call.audit(&stored_name, target, "target enrolled"),
                    Put::NewFingerprint => call.audit(&stored_name, target, "target's fingerprint changed"),
                    Put::Unchanged | Put::Conflict => {}
                })
            })
            .await?;
        let status = match outcome {
            Put::Created => StatusCode::CREATED,
            Put::NewFingerprint | Put::Unchanged => StatusCode::OK,
            Put::Conflict => return Err(other_machine(&name, &target)),
        };
        self.wait_until_new_tokens_are_good(name.clone()).await?;
        Ok(api::json(status, &describe(&name, &target)))
    }

    pub(super) async fn get(&self, name: Name) -> Result<Response, Failure> {
        let read_name = name.clone();
        let record = self.with_store(move |_, store| store.read(&read_name)).await?;
        Ok(api::json(StatusCode::OK, &describe(&name, &record.target.ok_or_else(|| not_enrolled(&name))?)))
    }

    pub(super) async fn list(&self, query: &str) -> Result<Response, Failure> {
        let (after, limit) = parse_page(query)?;
        // The one more shows whether there is another page.
        let mut found = self.with_store(move |_, store| store.list(after.as_ref(), limit + 1)).await?;
        let next = (found.len() > limit).then(|| found[limit - 1].0.clone());
        found.truncate(limit);
        let targets: Vec<_> = found.iter().map(|(name, target)| describe(name, target)).collect();
        Ok(api::json(StatusCode::OK, &json!({ "targets": targets, "next": next })))
    }

    pub(super) async fn delete(&self, name: Name) -> Result<Response, Failure> {
        let deleted_name = name.clone();
        let deleted = self
            .with_store(move |call, store| {
                let deleted = store.delete(&deleted_name)?;
                if let Some(target) = &deleted {
                    call.relay.devices.remove_all_of(deleted_name.as_str())?;
                    call.audit(&deleted_name, target, "target removed");
                    call.relay.end_removed_targets(Some(deleted_name.as_str()));
                }
                Ok(deleted)
            })
            .await?;
        if deleted.is_none() {
            self.refuse_if_configured(&name)?;
            return Err(not_enrolled(&name));
        }
        self.wait_until_new_tokens_are_good(name).await?;
        Ok(api::empty(StatusCode::NO_CONTENT))
    }

    /// A deletion voids the tokens of its whole second. Waiting that out makes any token good that is minted after our
    /// answer.
    async fn wait_until_new_tokens_are_good(&self, name: Name) -> Result<(), Failure> {
        let tokens_from = self.with_store(move |_, store| store.read(&name)).await?.tokens_from;
        let wait = Duration::from_secs(tokens_from).saturating_sub(unix_time());
        if !wait.is_zero() {
            // Any more would be due to another relay's clock.
            tokio::time::sleep(wait.min(Duration::from_secs(1))).await;
        }
        Ok(())
    }

    fn refuse_if_configured(&self, name: &Name) -> Result<(), Failure> {
        if self.config.targets.contains_key(name.as_str()) {
            let message = format!("{:?} is a target of the relay's config; use another name", name.as_str());
            return Err(Failure::new(StatusCode::CONFLICT, CONFLICT, message));
        }
        Ok(())
    }

    fn audit(&self, name: &Name, target: &Enrolled, event: &str) {
        let Machine { host, port, user, fingerprint } = &target.machine;
        let (peer, forwarded_for) = (display(self.peer.address), self.peer.forwarded_for.map(display));
        info!(
            subject = self.subject,
            target = name.as_str(),
            host,
            port,
            user,
            fingerprint,
            peer,
            forwarded_for,
            "{event}"
        );
    }
}

fn describe(name: &Name, target: &Enrolled) -> Value {
    let Machine { host, port, user, fingerprint } = &target.machine;
    json!({
        "name": name,
        "host": host,
        "port": port,
        "user": user,
        "fingerprint": fingerprint,
        "publicKey": target.public_key,
        "enrolledAt": target.enrolled_at,
    })
}

fn parse_machine(body: &[u8]) -> Result<Machine, Failure> {
    let malformed = |cause: &dyn std::fmt::Display| {
        Failure::bad_request(format!(
            "the body is not as expected ({cause}); send a JSON object with `host` and `user`, and optionally `port` \
             and `fingerprint`"
        ))
    };
    // Windows' tools save a file with a BOM, or as UTF-16. Going through a map keeps serde from accepting an array.
    let fields: Map<String, Value> =
        serde_json::from_str(&encoding_rs::UTF_8.decode(body).0).map_err(|error| malformed(&error))?;
    let PutBody { host, port, user, fingerprint } =
        serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| malformed(&error))?;
    Machine::new(&host, port.unwrap_or(SSH_PORT), &user, fingerprint.as_deref()).map_err(Failure::bad_request)
}

/// Gives `after` and `limit`.
fn parse_page(query: &str) -> Result<(Option<Name>, usize), Failure> {
    let (mut after, mut limit) = (None, DEFAULT_PAGE_SIZE);
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=') {
            Some(("after", "")) => after = None,
            Some(("after", name)) => after = Some(parse_name(name)?),
            Some(("limit", number)) => {
                let valid = number.parse().ok().filter(|limit| (1..=MAX_PAGE_SIZE).contains(limit));
                limit = valid.ok_or_else(|| Failure::bad_request(format!("`limit` is from 1 to {MAX_PAGE_SIZE}")))?;
            }
            _ => return Err(Failure::bad_request("the list takes only `limit=NUMBER` and `after=NAME`")),
        }
    }
    Ok((after, limit))
}

fn not_enrolled(name: &Name) -> Failure {
    Refusal::new(code::UNKNOWN_TARGET, format!("no target {:?} is enrolled", name.as_str())).into()
}

fn other_machine(name: &Name, stored: &Enrolled) -> Failure {
    let (name, Machine { host, port, user, .. }) = (name.as_str(), &stored.machine);
    let message = format!(
        "target {name:?} is {user} at {host} port {port}, and that cannot change; delete it first, or use another name"
    );
    Failure::new(StatusCode::CONFLICT, CONFLICT, message)
}
