//! The names and the streams of one session, and the ticket that lets another connection take it over.

use std::rc::Rc;

use pi_env_link::control::{ClientControl, Open, OpenMode};
use pi_env_link::{LINK_VERSION, Millis, Stream};
use pi_env_protocol::FrameDecoder;

use crate::Host;
use crate::hex::fill_with_hex;

/// Frames are taken off the stream as they come, so this only has to exceed what the scheduler asks for.
const WINDOW_BYTES: usize = 16 * 1024 * 1024;
const ID_DIGITS: usize = 32;
const TICKET_VERSION: &str = "1";

/// What the client must keep between sockets in order to resume a session.
pub struct LinkSession {
    pub route: String,
    id: String,
    owner: String,
    dials: u32,
    pub mode: OpenMode,
    pub grace_ms: Millis,
    pub stream: Stream<Rc<dyn Host>>,
    pub decoder: FrameDecoder,
}

impl LinkSession {
    /// The session of a ticket, or else one that the relay has yet to start.
    pub fn new(host: &Rc<dyn Host>, ticket: Option<&str>) -> Self {
        let (route, id, mode) = match ticket.and_then(parse_ticket) {
            Some((route, id)) => (route.into(), id.into(), OpenMode::Ticket),
            None => (random_id(&**host), random_id(&**host), OpenMode::New),
        };
        let stream = Stream::with_codec(WINDOW_BYTES, host.clone()).keeping_history();
        let decoder = FrameDecoder::default();
        Self { route, id, owner: random_id(&**host), dials: 0, mode, grace_ms: 0.0, stream, decoder }
    }

    /// Whether the relay has opened it for this owner.
    pub fn is_established(&self) -> bool {
        self.mode == OpenMode::Resume
    }

    pub fn ticket(&self) -> Option<String> {
        (self.mode != OpenMode::New).then(|| [TICKET_VERSION, &self.route, &self.id].join("."))
    }

    pub fn opening(&mut self, token: String, target: String, trace: Vec<(String, String)>) -> ClientControl {
        self.dials += 1;
        let (session, owner, received) = (self.id.clone(), self.owner.clone(), self.stream.received());
        let (version, dial, mode) = (LINK_VERSION, self.dials, self.mode);
        ClientControl::Open(Open { version, token, target, session, owner, dial, mode, received, history: true, trace })
    }
}

fn parse_ticket(ticket: &str) -> Option<(&str, &str)> {
    let is_id = |id: &str| id.len() == ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let (route, rest) = ticket.strip_prefix(TICKET_VERSION)?.strip_prefix(".")?.split_at_checked(ID_DIGITS)?;
    let id = rest.strip_prefix(".")?;
    (is_id(route) && is_id(id)).then_some((route, id))
}

/// 32 hex digits that nobody can guess.
pub fn random_id(host: &dyn Host) -> String {
    fill_with_hex("xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx", host.random())
}
