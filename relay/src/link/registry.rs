//! The sessions of this relay, and the limits on their number.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pi_env_host::Root;
use pi_env_link::control::OpenMode;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::driver::{self, Caller, Command};
use crate::config::Config;
use crate::lock;
use crate::refusal::{Refusal, code};
use crate::relay::Relay;

/// Target and session id. Sessions are filed under their subject, so another's is simply not found.
type Key = (String, String);

/// Finds a session for a socket that resumes, and refuses a new one past a limit.
#[derive(Default)]
pub struct Registry(Mutex<Sessions>);

#[derive(Default)]
struct Sessions {
    by_subject: HashMap<String, HashMap<Key, Entry>>,
    /// How many sessions began under each routing key.
    routes: HashMap<String, usize>,
    count: usize,
    started: u64,
    draining: bool,
}

struct Entry {
    commands: mpsc::UnboundedSender<Command>,
    /// Of the token that began the session, so that a renewal cannot slip past a revocation.
    issued_at: u64,
    /// The paired device of that token.
    device: Option<String>,
}

/// A session's place in the registry, which it leaves when this is dropped.
pub struct Registration {
    pub relay: Arc<Relay>,
    pub subject: String,
    pub root: Option<Root>,
    /// Names the session in the log, where its id, being half of a ticket, does not belong.
    pub number: u64,
    key: Key,
    route: Option<String>,
}

impl Registry {
    /// Hands an authorised socket to its session, starts that session, or refuses.
    pub fn admit(relay: &Arc<Relay>, caller: Box<Caller>) {
        let config = relay.config();
        let (subject, key) = (caller.pass.subject.clone(), (caller.open.target.clone(), caller.open.session.clone()));
        let mut sessions = lock(&relay.sessions.0);
        if let Some(entry) = sessions.by_subject.get(&subject).and_then(|own| own.get(&key)) {
            if let Err(mpsc::error::SendError(Command::Attach(caller))) = entry.commands.send(Command::Attach(caller)) {
                caller.refuse(relay, &Refusal::unknown_session());
            }
            return;
        }
        if let Err(refusal) = sessions.may_start(relay, &config, &caller) {
            drop(sessions);
            return caller.refuse(relay, &refusal);
        }
        let (commands, inbox) = mpsc::unbounded_channel();
        let entry = Entry { commands, issued_at: caller.pass.issued_at, device: caller.pass.device.clone() };
        sessions.by_subject.entry(subject.clone()).or_default().insert(key.clone(), entry);
        sessions.count += 1;
        sessions.started += 1;
        let root = caller.pass.root.clone();
        let route = caller.socket.route.clone();
        if let Some(route) = &route {
            *sessions.routes.entry(route.clone()).or_default() += 1;
        }
        let registration = Registration { relay: relay.clone(), subject, root, number: sessions.started, key, route };
        drop(sessions);
        driver::spawn(registration, *caller, inbox);
    }

    pub fn subjects(&self) -> Vec<String> {
        lock(&self.0).by_subject.keys().cloned().collect()
    }

    /// Ends the subject's sessions that began on a token from `before` that second.
    pub fn revoke(&self, subject: &str, before: u64) {
        let sessions = lock(&self.0);
        for entry in sessions.by_subject.get(subject).into_iter().flat_map(HashMap::values) {
            if entry.issued_at < before {
                let _ = entry.commands.send(Command::End(Refusal::revoked()));
            }
        }
    }

    /// Ends the sessions of each device for whose target and id `is_removed` holds. That may block, so it is called
    /// without the lock.
    pub fn end_removed_devices(&self, is_removed: impl Fn(&str, &str) -> bool) {
        let mut by_device = HashMap::<_, Vec<_>>::new();
        for ((target, _), entry) in lock(&self.0).by_subject.values().flatten() {
            if let Some(id) = &entry.device {
                by_device.entry((target.clone(), id.clone())).or_default().push(entry.commands.clone());
            }
        }
        by_device.retain(|(target, id), _| is_removed(target, id));
        for commands in by_device.into_values().flatten() {
            let _ = commands.send(Command::End(Refusal::device_removed()));
        }
    }

    /// Starts no more sessions, and asks each to end before `end`.
    pub fn drain(&self, end: Instant) {
        self.stop_with(|| Command::Drain(end));
    }

    pub fn end_all(&self) {
        self.stop_with(|| Command::End(Refusal::shut_down()));
    }

    /// Whether a session began on a socket with this routing key.
    pub fn has_route(&self, route: &str) -> bool {
        lock(&self.0).routes.contains_key(route)
    }

    pub fn is_draining(&self) -> bool {
        lock(&self.0).draining
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).count == 0
    }

    fn stop_with(&self, command: impl Fn() -> Command) {
        let mut sessions = lock(&self.0);
        sessions.draining = true;
        for entry in sessions.by_subject.values().flat_map(HashMap::values) {
            let _ = entry.commands.send(command());
        }
    }
}

impl Sessions {
    fn may_start(&self, relay: &Relay, config: &Config, caller: &Caller) -> Result<(), Refusal> {
        let limits = &config.limits;
        if caller.open.mode != OpenMode::New {
            return Err(Refusal::unknown_session());
        }
        if caller.open.received != 0 {
            return Err(Refusal::protocol_error("a new session has received nothing"));
        }
        if self.draining {
            return Err(Refusal::new(code::DRAINING, "the relay is shutting down; try again"));
        }
        if self.count >= limits.sessions {
            return Err(Refusal::busy(format_args!("the relay has {} sessions", self.count), "sessions"));
        }
        let own = self.by_subject.get(&caller.pass.subject).map_or(0, HashMap::len);
        if own >= limits.sessions_per_subject {
            let cause = format!("this subject has {own} sessions, and one that is not closed stays for the grace");
            return Err(Refusal::busy(cause, "sessions_per_subject"));
        }
        if relay.metrics.buffered_bytes() >= limits.buffer_total {
            return Err(Refusal::busy("the relay's buffers are full", "buffer_total"));
        }
        Ok(())
    }
}

impl Registration {
    pub fn target(&self) -> &str {
        &self.key.0
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut sessions = lock(&self.relay.sessions.0);
        sessions.count -= 1;
        if let Some((route, count)) = self.route.as_ref().and_then(|route| sessions.routes.remove_entry(route))
            && count > 1
        {
            sessions.routes.insert(route, count - 1);
        }
        if let Some(own) = sessions.by_subject.get_mut(&self.subject) {
            own.remove(&self.key);
            if own.is_empty() {
                sessions.by_subject.remove(&self.subject);
            }
        }
    }
}
