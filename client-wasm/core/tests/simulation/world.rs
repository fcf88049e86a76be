//! Joins client, network and relay, and moves the clock from one event to the next.

use std::cell::RefCell;
use std::rc::Rc;

use pi_env_client::ops::write::Source;
use pi_env_client::ops::{Place, files, read, write};
use pi_env_client::path::text;
use pi_env_client::{Call, CallId, Client, Effect, Failure, Host, Millis, Options, Outcome, SocketId, Status};

use crate::network::{Packet, Path, Wire};
use crate::relay::Relay;

struct Seeded(RefCell<fastrand::Rng>);

impl Host for Seeded {
    fn random(&self) -> u128 {
        self.0.borrow_mut().u128(..)
    }

    fn parse_url(&self, _: &str) -> Option<(String, String)> {
        None
    }
}

struct Bytes(Vec<u8>);

impl Source for Bytes {
    fn size(&self) -> usize {
        self.0.len()
    }

    fn read(&self, offset: usize, length: usize) -> Outcome<Vec<u8>> {
        Ok(self.0[offset..offset + length].to_vec())
    }
}

pub struct Socket {
    id: SocketId,
    pub up: Wire,
    pub down: Wire,
}

/// A call, and its result once it has one.
pub struct Job {
    pub id: CallId,
    result: Rc<RefCell<Option<Outcome<Vec<u8>>>>>,
}

impl Job {
    pub fn is_done(&self) -> bool {
        self.result.borrow().is_some()
    }
}

pub struct World {
    pub now: Millis,
    pub client: Client,
    pub relay: Relay,
    pub up: Path,
    pub down: Path,
    pub sockets: Vec<Socket>,
    /// Dials before this time get no answer.
    pub offline_until: Millis,
    /// The client's timer fires only on multiples of this.
    pub timer_tick: Millis,
    pub states: Vec<Status>,
    calls: u32,
}

pub fn noise(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn place(path: &str) -> Place {
    Place { cwd: text("/"), path: text(path) }
}

impl World {
    pub fn new(seed: u64, round_trip: Millis, megabits: f64) -> Self {
        let host = Rc::new(Seeded(RefCell::new(fastrand::Rng::with_seed(seed))));
        let (client, path) =
            (Client::new(host, Options { can_renew: true, ..Options::default() }), Path::new(round_trip, megabits));
        let (sockets, states, relay) = (Vec::new(), Vec::new(), Relay::new());
        Self {
            now: 0.0,
            client,
            relay,
            up: path,
            down: path,
            sockets,
            offline_until: 0.0,
            timer_tick: 1.0,
            states,
            calls: 0,
        }
    }

    pub fn connected(round_trip: Millis, megabits: f64) -> Self {
        let mut world = Self::new(0, round_trip, megabits);
        let job = world.stat();
        world.finish(job).unwrap();
        world
    }

    fn start(&mut self, work: impl AsyncFnOnce(&Call) -> Outcome<Vec<u8>> + 'static) -> Job {
        self.calls += 1;
        let job = Job { id: CallId(self.calls), result: Rc::default() };
        let result = job.result.clone();
        self.client.start(job.id, |call| async move { drop(result.replace(Some(work(&call).await))) });
        self.settle();
        job
    }

    pub fn stat(&mut self) -> Job {
        self.start(async |call| files::file_info(call, &place("/")).await.map(|_| Vec::new()))
    }

    pub fn read(&mut self, path: &str) -> Job {
        let (place, mut content) = (place(path), Vec::new());
        self.start(async move |call| read::read_file(call, &place, &mut content).await.map(|()| content))
    }

    pub fn write(&mut self, path: &str, content: Vec<u8>) -> Job {
        let place = place(path);
        self.start(async move |call| write::write_file(call, &place, &Bytes(content)).await.map(|()| Vec::new()))
    }

    pub fn append(&mut self, path: &str, content: Vec<u8>) -> Job {
        let place = place(path);
        self.start(async move |call| write::append_file(call, &place, &Bytes(content)).await.map(|()| Vec::new()))
    }

    pub fn finish(&mut self, job: Job) -> Outcome<Vec<u8>> {
        let deadline = self.now + 3_600_000.0;
        while !job.is_done() {
            assert!(self.now < deadline, "a call hangs");
            self.step(deadline);
        }
        job.result.take().unwrap()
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

    /// Goes on to the next event, or to `limit` if that is sooner.
    pub fn step(&mut self, limit: Millis) {
        self.settle();
        let timer = self.client.poll_deadline().map(|at| (at / self.timer_tick).ceil() * self.timer_tick);
        let arrivals = self.sockets.iter().flat_map(|socket| [socket.up.next_arrival(), socket.down.next_arrival()]);
        self.now = arrivals.chain([timer]).flatten().fold(limit, Millis::min).max(self.now);
        for at in 0..self.sockets.len() {
            self.deliver(at);
        }
        if timer.is_some_and(|at| at <= self.now) {
            self.client.handle_deadline(self.now);
        }
        self.settle();
    }

    fn deliver(&mut self, at: usize) {
        let (now, socket) = (self.now, &mut self.sockets[at]);
        let answer = match socket.up.take(now) {
            Some(Packet::Connect) => Some(Packet::Connect),
            Some(Packet::Message(bytes)) => self.relay.handle(now, at, &bytes).map(Packet::Message),
            Some(Packet::Reset) | None => None,
        };
        if let Some(answer) = answer {
            self.down.carry(now, &mut socket.down, answer);
        }
        match socket.down.take(now) {
            Some(Packet::Connect) => self.client.handle_socket_open(now, socket.id),
            Some(Packet::Message(bytes)) => self.client.handle_message(now, socket.id, &bytes),
            Some(Packet::Reset) => self.client.handle_socket_end(now, socket.id, Failure::new("unreachable", "reset")),
            None => {}
        }
    }

    pub fn settle(&mut self) {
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
                Effect::HangUp | Effect::Log(_) | Effect::AwaitNextTask => {}
            }
        }
        if let Some(session) = &mut self.relay.session {
            while let Some(message) = session.stream.poll_outgoing(now) {
                self.down.carry(now, &mut self.sockets[session.socket].down, Packet::Message(message));
            }
        }
    }
}
