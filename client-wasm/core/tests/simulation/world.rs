//! Joins client, network, relay and daemon, and moves the clock from one event to the next.

use std::cell::RefCell;
use std::rc::Rc;

use pi_env_client::{Client, Effect, Failure, Host, Millis, Options, Outcome, SocketId, Status};

use crate::calls::Job;
use crate::daemon::{ALL_FEATURES, Daemon};
use crate::network::{Packet, Path, Wire};
use crate::relay::Relay;

struct Seeded(RefCell<fastrand::Rng>);

impl pi_env_client::Codec for Seeded {}

impl Host for Seeded {
    fn random(&self) -> u128 {
        self.0.borrow_mut().u128(..)
    }

    fn parse_url(&self, _: &str) -> Option<(String, String)> {
        None
    }
}

pub struct Socket {
    id: SocketId,
    pub up: Wire,
    pub down: Wire,
}

pub struct World {
    pub now: Millis,
    pub client: Client,
    pub relay: Relay,
    pub daemon: Daemon,
    /// Between the client and the relay.
    pub up: Path,
    pub down: Path,
    pub sockets: Vec<Socket>,
    /// Between the relay and the daemon. They take no time unless a test says so.
    pub ssh_up: Path,
    pub ssh_down: Path,
    to_daemon: Wire,
    from_daemon: Wire,
    /// Dials before this time get no answer.
    pub offline_until: Millis,
    /// The client's timer fires only on multiples of this.
    pub timer_tick: Millis,
    pub states: Vec<Status>,
    pub calls: u32,
    /// The most that the relay and the daemon's queues have held.
    pub relay_peak_bytes: usize,
    pub daemon_peak_bytes: usize,
}

impl World {
    pub fn new(seed: u64, round_trip: Millis, megabits: f64) -> Self {
        let host = Rc::new(Seeded(RefCell::new(fastrand::Rng::with_seed(seed))));
        let mut daemon = Daemon::default();
        daemon.features = ALL_FEATURES;
        Self {
            now: 0.0,
            client: Client::new(host, Options { can_renew: true, ..Options::default() }),
            relay: Relay::default(),
            daemon,
            up: Path::new(round_trip, megabits),
            down: Path::new(round_trip, megabits),
            sockets: Vec::new(),
            ssh_up: Path::new(0.0, f64::INFINITY),
            ssh_down: Path::new(0.0, f64::INFINITY),
            to_daemon: Wire::default(),
            from_daemon: Wire::default(),
            offline_until: 0.0,
            timer_tick: 1.0,
            states: Vec::new(),
            calls: 0,
            relay_peak_bytes: 0,
            daemon_peak_bytes: 0,
        }
    }

    pub fn connected(round_trip: Millis, megabits: f64) -> Self {
        Self::new(0, round_trip, megabits).connect(ALL_FEATURES)
    }

    /// Opens the session, to a daemon with these features.
    pub fn connect(mut self, features: &'static [&'static str]) -> Self {
        self.daemon.features = features;
        let job = self.stat();
        self.finish(job).unwrap();
        self
    }

    pub fn finish(&mut self, job: Job) -> Outcome<Vec<u8>> {
        let deadline = self.now + 3_600_000.0;
        while !job.is_done() {
            assert!(self.now < deadline, "a call hangs");
            self.step(deadline);
        }
        job.result.take().unwrap()
    }

    /// How long a call takes that succeeds.
    pub fn time(&mut self, start: impl FnOnce(&mut Self) -> Job) -> Millis {
        let (began, job) = (self.now, start(self));
        self.finish(job).unwrap();
        self.now - began
    }

    /// The delays of small calls, one after the other, until `is_over`. They are sorted.
    pub fn small_calls_until(&mut self, is_over: impl Fn(&Self) -> bool) -> Vec<Millis> {
        let (mut delays, mut began, mut small) = (Vec::new(), self.now, self.stat());
        while !is_over(self) {
            assert!(self.now < began + 3_600_000.0, "a call hangs");
            self.step(self.now + 1_000.0);
            if small.is_done() {
                delays.push(self.now - began);
                (began, small) = (self.now, self.stat());
            }
        }
        delays.push(self.now - began);
        delays.sort_by(f64::total_cmp);
        delays
    }

    /// The longest delay of a small call in the next `time`.
    pub fn longest_small_call(&mut self, time: Millis) -> Millis {
        let until = self.now + time;
        self.small_calls_until(|world| world.now >= until).pop().unwrap()
    }

    pub fn pass(&mut self, time: Millis) {
        let until = self.now + time;
        while self.now < until {
            self.step(until);
        }
    }

    /// The newest socket stays open and carries nothing, and for `time` so do new ones.
    pub fn silence(&mut self, time: Millis) {
        self.offline_until = self.now + time;
        let socket = self.sockets.last_mut().unwrap();
        (socket.up.stalled_until, socket.down.stalled_until) = (Millis::INFINITY, Millis::INFINITY);
    }

    /// Resets the newest socket, and for `time` new ones get no answer.
    pub fn cut(&mut self, time: Millis) {
        self.offline_until = self.now + time;
        let socket = self.sockets.last_mut().unwrap();
        socket.up.reset_after(0, self.now);
        socket.down.reset_after(0, self.now);
    }

    /// Goes on to the next event, or to `limit` if that is sooner.
    pub fn step(&mut self, limit: Millis) {
        self.settle();
        let timer = self.client.poll_deadline().map(|at| (at / self.timer_tick).ceil() * self.timer_tick);
        let relay_timer = self.relay.session.as_ref().and_then(|session| session.poll_deadline());
        let from_daemon = self.from_daemon.next_arrival().filter(|_| self.relay_reads());
        let others = [timer, relay_timer, self.daemon.deadline(), self.to_daemon.next_arrival(), from_daemon];
        let arrivals = self.sockets.iter().flat_map(|socket| [socket.up.next_arrival(), socket.down.next_arrival()]);
        self.now = arrivals.chain(others).flatten().fold(limit, Millis::min).max(self.now);
        for at in 0..self.sockets.len() {
            self.deliver(at);
        }
        if timer.is_some_and(|at| at <= self.now) {
            self.client.handle_deadline(self.now);
        }
        if let Some(session) = self.relay.session.as_mut().filter(|_| relay_timer.is_some_and(|at| at <= self.now)) {
            session.handle_deadline(self.now);
        }
        self.settle();
    }

    /// Does all that takes no time.
    pub fn settle(&mut self) {
        self.settle_client();
        if std::mem::take(&mut self.relay.wants_daemon) {
            (self.to_daemon, self.from_daemon) = Default::default();
            self.relay.handle_started(self.now, self.daemon.restart());
        }
        self.settle_daemon();
        self.relay.settle(self.now);
        for (socket, packet) in self.relay.outgoing.drain(..) {
            self.down.carry(self.now, &mut self.sockets[socket].down, packet);
        }
        self.relay_peak_bytes = self.relay_peak_bytes.max(self.relay.held_bytes());
        self.daemon_peak_bytes = self.daemon_peak_bytes.max(self.daemon.held_bytes());
    }

    fn relay_reads(&self) -> bool {
        self.relay.session.as_ref().is_some_and(|session| session.wants_daemon_output())
    }

    fn deliver(&mut self, at: usize) {
        let (now, socket) = (self.now, &mut self.sockets[at]);
        match socket.up.take(now) {
            Some(Packet::Connect) => self.down.carry(now, &mut socket.down, Packet::Connect),
            Some(Packet::Message(bytes)) => self.relay.handle_message(now, at, &bytes),
            Some(Packet::Reset) => self.relay.handle_reset(now, at),
            None => {}
        }
        match socket.down.take(now) {
            Some(Packet::Connect) => self.client.handle_socket_open(now, socket.id),
            Some(Packet::Message(bytes)) => self.client.handle_message(now, socket.id, &bytes),
            Some(Packet::Reset) => self.client.handle_socket_end(now, socket.id, Failure::new("unreachable", "reset")),
            None => {}
        }
    }

    fn settle_client(&mut self) {
        let now = self.now;
        while let Some(effect) = self.client.poll_effect(now) {
            match effect {
                Effect::AskToken(socket) => self.client.handle_token(now, socket, Ok("token".into()), Vec::new()),
                Effect::Dial(id, _) => {
                    let mut socket = Socket { id, up: Wire::default(), down: Wire::default() };
                    if now >= self.offline_until {
                        self.up.carry(now, &mut socket.up, Packet::Connect);
                    }
                    self.sockets.push(socket);
                }
                Effect::Send(bytes) => {
                    self.up.carry(now, &mut self.sockets.last_mut().unwrap().up, Packet::Message(bytes))
                }
                Effect::State(status, _) => self.states.push(status),
                Effect::HangUp | Effect::Log(_) | Effect::AwaitTaskEnd => {}
            }
        }
    }

    fn settle_daemon(&mut self) {
        let (now, Some(session)) = (self.now, &mut self.relay.session) else { return };
        while session.has_daemon_input() {
            let frames: Vec<_> = session.daemon_input().iter().map(|frame| frame.to_vec()).collect();
            session.handle_daemon_accepted(frames.iter().map(Vec::len).sum());
            frames.into_iter().for_each(|frame| self.ssh_up.carry(now, &mut self.to_daemon, Packet::Message(frame)));
        }
        while let Some(Packet::Message(bytes)) = self.to_daemon.take(now) {
            self.daemon.handle_input(now, &bytes);
        }
        while let Some(frame) = self.daemon.poll_output(now) {
            self.ssh_down.carry(now, &mut self.from_daemon, Packet::Message(frame));
        }
        while session.wants_daemon_output()
            && let Some(Packet::Message(bytes)) = self.from_daemon.take(now)
        {
            session.handle_daemon_output(now, &bytes);
        }
    }
}
