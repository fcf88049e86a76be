//! The client's side of flow control: a [`Lane`] for each direction, and the marks that keep their windows current.
//!
//! With the daemon's feature `pacing`, each end paces what it sends, and the client only limits how far its downloads
//! ask ahead. Without it the client paces both directions. A `hello` then stands in for a mark, and so does each piece
//! of a download; their replies are the receipts.

use pi_env_flow::{FIRST_WINDOW, MAX_WINDOW_BYTES, Size, Turns, Window};
use pi_env_link::{Millis, Traffic};
use pi_env_protocol::request::{PaceMode, Request};
use pi_env_protocol::{Frame, FrameType, PROTOCOL_VERSION, RequestId};

use crate::CallId;
use crate::state::State;

/// How many of the daemon's windows the client asks for ahead. The window can grow by this much in a round trip.
const WINDOWS_AHEAD: f64 = 8.0;
const MIN_AHEAD_BYTES: usize = 64 * 1024;
/// A small call during which no more than this moved has had the link to itself.
const IDLE_TRAFFIC_BYTES: u64 = 2 * 1024;
/// The least that one slow call may add to the idle round trip, before the weighting.
const ROUND_TRIP_SLACK_MS: Millis = 16.0;

/// Up is from the client to the host, and down is from the host to the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

/// One direction: its window, and the calls that wait for room in it.
#[derive(Default)]
pub struct Lane {
    pub window: Window,
    pub turns: Turns<CallId>,
}

/// When a request left that the host answers at once, and how much had moved by then.
#[derive(Clone, Copy)]
pub struct Departure {
    at: Millis,
    traffic_bytes: u64,
}

/// The flow control of one session.
pub struct Scheduler {
    /// Whether the daemon paces what it sends, and takes parts and marks.
    pub is_paced: bool,
    up: Lane,
    /// In use only if the daemon does not pace.
    down: Lane,
    /// The plain limit of the daemon's window, from its latest mark.
    daemon_window_bytes: f64,
    /// How many downloads are asking for pieces, and how many uploads are sending parts.
    pub downloads: usize,
    pub uploads_in_parts: usize,
    /// The share of its size to which recent downloaded data was deflated.
    pub download_ratio: f64,
    received: Traffic,
    /// The wire bytes of both directions so far.
    traffic_bytes: u64,
    /// To the daemon and back, with nothing in the way.
    pub idle_round_trip: Option<Millis>,
    /// Requests from before the last pause have waited through it.
    resumed_at: Millis,
}

impl Default for Scheduler {
    fn default() -> Self {
        Self {
            is_paced: false,
            up: Lane::default(),
            down: Lane::default(),
            daemon_window_bytes: FIRST_WINDOW.plain,
            downloads: 0,
            uploads_in_parts: 0,
            download_ratio: 1.0,
            received: Traffic::default(),
            traffic_bytes: 0,
            idle_round_trip: None,
            resumed_at: Millis::NEG_INFINITY,
        }
    }
}

impl Scheduler {
    pub fn lane(&mut self, direction: Direction) -> &mut Lane {
        match direction {
            Direction::Up => &mut self.up,
            Direction::Down => &mut self.down,
        }
    }

    /// The calls whose turn it is.
    pub fn due(&self, now: Millis) -> impl Iterator<Item = CallId> {
        [&self.up, &self.down]
            .into_iter()
            .filter(move |lane| lane.window.has_room(now))
            .filter_map(|lane| lane.turns.head())
    }

    /// How many plain bytes the client may ask of the host, in pieces or as credit, ahead of what it has received.
    pub fn ahead_bytes(&self) -> usize {
        match self.is_paced {
            true => ((WINDOWS_AHEAD * self.daemon_window_bytes) as usize).clamp(MIN_AHEAD_BYTES, MAX_WINDOW_BYTES),
            false => self.down.window.window_bytes(self.download_ratio),
        }
    }

    /// Takes the link's totals so far.
    pub fn observe(&mut self, sent: Traffic, received: Traffic) {
        let plain = received.stream_bytes.saturating_sub(self.received.stream_bytes) as f64;
        let deflated = received.wire_bytes.saturating_sub(self.received.wire_bytes) as f64;
        (self.received, self.traffic_bytes) = (received, sent.wire_bytes + received.wire_bytes);
        if plain >= 1024.0 {
            // A larger message says more.
            let weight = (plain / 8192.0).min(1.0);
            self.download_ratio += ((deflated / plain).min(1.0) - self.download_ratio) * weight;
        }
    }

    pub fn depart(&self, now: Millis) -> Departure {
        Departure { at: now, traffic_bytes: self.traffic_bytes }
    }

    /// Takes the end of any request, with its departure if the host answers it at once.
    pub fn handle_reply(&mut self, now: Millis, id: RequestId, departure: Option<Departure>) {
        if !self.is_paced {
            self.up.window.handle_receipt(now, id.0, now);
            self.down.window.handle_receipt(now, id.0, now);
        }
        let Some(departure) = departure.filter(|departure| departure.at >= self.resumed_at) else { return };
        let delay = now - departure.at;
        let was_idle = self.traffic_bytes - departure.traffic_bytes <= IDLE_TRAFFIC_BYTES;
        self.idle_round_trip = Some(match self.idle_round_trip {
            None => delay,
            Some(idle) if delay < idle => (idle + delay) / 2.0,
            // One slow call on the host must not pass for a longer route.
            Some(idle) if was_idle => idle + (delay - idle).min(idle + ROUND_TRIP_SLACK_MS) / 8.0,
            Some(idle) => idle,
        });
    }
}

impl State {
    /// Begins the flow control of a session. The request also times the first round trip.
    pub fn start_pacing(&mut self, is_paced: bool) {
        self.session.scheduler.is_paced = is_paced;
        self.tell(&if is_paced { Request::Pace { mode: PaceMode::On } } else { HELLO });
    }

    /// The new socket may be on a far slower network, so both ends measure the path afresh.
    pub fn restart_pacing(&mut self) {
        let scheduler = &mut self.session.scheduler;
        scheduler.resumed_at = self.now;
        scheduler.up.window.restart();
        scheduler.down.window.restart();
        if scheduler.is_paced {
            self.start_pacing(true);
        }
    }

    /// Takes a mark or a receipt from the daemon.
    pub fn handle_pacing_frame(&mut self, frame: &Frame) {
        let scheduler = &mut self.session.scheduler;
        if frame.kind() == Some(FrameType::Receipt) {
            scheduler.up.window.handle_receipt(self.now, frame.id().0, frame.arrival_time());
        } else if scheduler.is_paced {
            scheduler.daemon_window_bytes = frame.marked_window_bytes();
            scheduler.up.window.handle_peer_mark(self.now, frame);
            self.link.write(frame.receipt(self.now));
        }
    }

    /// Call it just before a piece is sent or asked for.
    pub fn begin_piece(&mut self, direction: Direction, size: Size) {
        if self.session.scheduler.lane(direction).window.wants_leading_mark(self.now, size) {
            let id = self.send_mark();
            self.session.scheduler.lane(direction).window.add_leading_mark(self.now, id);
        }
        self.session.scheduler.lane(direction).window.add(self.now, size);
    }

    /// Call it just after a piece of an upload is sent.
    pub fn end_upload_piece(&mut self) {
        if self.session.scheduler.up.window.wants_mark() {
            let id = self.send_mark();
            self.session.scheduler.up.window.add_mark(self.now, id, true);
        }
    }

    /// Sends a `hello`. Its reply overtakes reads that are stuck on the host, as on a dead mount, and so frees their share
    /// of the window.
    pub fn probe_downloads(&mut self) {
        let id = self.send_mark();
        self.session.scheduler.down.window.add_mark(self.now, id, false);
    }

    fn send_mark(&mut self) -> u32 {
        let id = if self.session.scheduler.is_paced {
            let id = self.take_id();
            self.link.write(self.session.scheduler.up.window.mark_frame(id.0));
            id
        } else {
            self.tell(&HELLO).unwrap_or_default()
        };
        self.link.end_message();
        id.0
    }
}

const HELLO: Request = Request::Hello { protocol: PROTOCOL_VERSION };
