//! The relay around its real [`Session`]: it finds the session for a socket, as the relay's registry and driver do.

use std::time::Duration;

use pi_env_client::Millis;
use pi_env_link::control::{ClientControl, Open, OpenMode};
use pi_env_session::refusal::Refusal;
use pi_env_session::{Arrival, Grant, Hangup, Limits, Pass, Session};
use serde_json::value::RawValue;

use crate::network::Packet;

pub const GRACE_MS: Millis = 900_000.0;

#[derive(Default)]
pub struct Relay {
    pub session: Option<Session>,
    /// Refusals for the next opening messages.
    pub refusals: Vec<&'static str>,
    /// What is to be sent, each with its socket.
    pub outgoing: Vec<(usize, Packet)>,
    /// The session is new, and needs a daemon.
    pub wants_daemon: bool,
    session_id: String,
    socket: Option<usize>,
}

impl Relay {
    pub fn handle_message(&mut self, now: Millis, socket: usize, bytes: &[u8]) {
        if self.socket == Some(socket) {
            self.session.as_mut().unwrap().handle_message(now, bytes);
        } else if let Ok(ClientControl::Open(open)) = serde_json::from_slice(bytes)
            && let Err(refusal) = self.open(now, socket, &open)
        {
            self.close(socket, Some(&refusal));
        }
    }

    pub fn handle_reset(&mut self, now: Millis, socket: usize) {
        if self.socket.take_if(|current| *current == socket).is_some() {
            self.session.as_mut().unwrap().handle_socket_lost(now);
        }
    }

    pub fn handle_started(&mut self, now: Millis, hello: Box<RawValue>) {
        self.session.as_mut().unwrap().handle_started(now, hello);
    }

    /// Moves what the session has to say into `outgoing`.
    pub fn settle(&mut self, now: Millis) {
        let Some(session) = &mut self.session else { return };
        let farewell = match session.ended().cloned() {
            Some(reason) => Some(Some(reason)),
            None => session.poll_hangup().map(|Hangup(reason)| reason),
        };
        while let Some(socket) = self.socket.filter(|_| farewell.is_none())
            && let Some(message) = session.poll_outgoing(now)
        {
            self.outgoing.push((socket, Packet::Message(message)));
        }
        self.session.take_if(|session| session.ended().is_some());
        if let Some(reason) = farewell
            && let Some(socket) = self.socket.take()
        {
            self.close(socket, reason.as_ref());
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.session.as_ref().map_or(0, Session::held_bytes)
    }

    fn open(&mut self, now: Millis, socket: usize, open: &Open) -> Result<(), Refusal> {
        if let Some(code) = self.refusals.pop() {
            return Err(Refusal::new(code, code));
        }
        let (grants, valid_for) = (Grant::ALL.into_iter().collect(), Duration::from_secs(1_000_000));
        let pass = Pass { subject: "me".into(), root: None, grants, device: None, issued_at: 0, valid_for };
        match self.session.as_mut().filter(|_| self.session_id == open.session) {
            Some(session) => {
                if session.handle_open(now, open, &pass)? == Arrival::Late {
                    self.close(socket, None);
                    return Ok(());
                }
            }
            None if open.mode == OpenMode::New => {
                let grace = Duration::from_millis(GRACE_MS as u64);
                self.session = Some(Session::new(now, open, &pass, Limits::default(), grace));
                (self.session_id, self.wants_daemon) = (open.session.clone(), true);
            }
            None => return Err(Refusal::unknown_session()),
        }
        self.socket = Some(socket);
        Ok(())
    }

    fn close(&mut self, socket: usize, reason: Option<&Refusal>) {
        self.outgoing.extend(reason.map(|reason| (socket, Packet::Message(reason.encode()))));
        self.outgoing.push((socket, Packet::Reset));
    }
}
