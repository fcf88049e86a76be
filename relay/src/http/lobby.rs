//! Bounds the connections that have shown no token yet.
//!
//! When the lobby is full the one that has waited longest goes. A real client needs a few round trips, so a stranger
//! cannot shut it out by holding connections open, as he could if newcomers were refused.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use crate::lock;

/// The connections that have not authenticated yet, in the order of their arrival.
#[derive(Default)]
pub struct Lobby(Mutex<Seats>);

#[derive(Default)]
struct Seats {
    by_arrival: BTreeMap<u64, CancellationToken>,
    arrivals: u64,
}

/// Dropping it leaves the lobby.
pub struct Seat {
    lobby: Arc<Lobby>,
    capacity: usize,
    place: Mutex<Place>,
    ousted: CancellationToken,
}

struct Place {
    number: u64,
    admissions: usize,
}

/// Keeps a connection out of the lobby while a request that has shown a good preview link is served. When the last
/// one is dropped, the connection enters again as a newcomer.
pub struct Admission(Arc<Seat>);

impl Lobby {
    pub fn enter(self: &Arc<Self>, capacity: usize) -> Seat {
        let ousted = CancellationToken::new();
        let place = Mutex::new(Place { number: self.take_number(capacity, &ousted), admissions: 0 });
        Seat { lobby: self.clone(), capacity, place, ousted }
    }

    fn take_number(&self, capacity: usize, ousted: &CancellationToken) -> u64 {
        let mut seats = lock(&self.0);
        while seats.by_arrival.len() >= capacity
            && let Some((_, oldest)) = seats.by_arrival.pop_first()
        {
            oldest.cancel();
        }
        seats.arrivals += 1;
        let number = seats.arrivals;
        seats.by_arrival.insert(number, ousted.clone());
        number
    }
}

impl Seat {
    /// Returns when the connection must go.
    pub async fn ousted(&self) {
        self.ousted.cancelled().await;
    }

    pub fn admit(self: &Arc<Self>) -> Admission {
        let mut place = lock(&self.place);
        place.admissions += 1;
        lock(&self.lobby.0).by_arrival.remove(&place.number);
        Admission(self.clone())
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let mut place = lock(&self.0.place);
        place.admissions -= 1;
        if place.admissions == 0 {
            place.number = self.0.lobby.take_number(self.0.capacity, &self.0.ousted);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let number = lock(&self.place).number;
        lock(&self.lobby.0).by_arrival.remove(&number);
    }
}
