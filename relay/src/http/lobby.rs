//! Bounds the connections that have shown no token yet.
//!
//! When the lobby is full the one that has waited longest goes. A real client needs a few round trips, so a stranger
//! cannot shut it out by holding connections open, as he could if newcomers were refused.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use crate::lock;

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
    number: u64,
    ousted: CancellationToken,
}

impl Lobby {
    pub fn enter(self: &Arc<Self>, capacity: usize) -> Seat {
        let mut seats = lock(&self.0);
        while seats.by_arrival.len() >= capacity
            && let Some((_, oldest)) = seats.by_arrival.pop_first()
        {
            oldest.cancel();
        }
        seats.arrivals += 1;
        let seat = Seat { lobby: self.clone(), number: seats.arrivals, ousted: CancellationToken::new() };
        seats.by_arrival.insert(seat.number, seat.ousted.clone());
        seat
    }
}

impl Seat {
    /// Returns when the connection must go.
    pub async fn ousted(&self) {
        self.ousted.cancelled().await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        lock(&self.lobby.0).by_arrival.remove(&self.number);
    }
}
