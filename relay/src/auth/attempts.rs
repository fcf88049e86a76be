//! Counts failures by address, so that a guesser learns nothing more and cannot flood the log.
//!
//! A good token always passes: behind a proxy or a NAT, a lock-out would let anybody shut everybody out.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

const PERIOD: Duration = Duration::from_secs(60);
const MAX_ADDRESSES: usize = 10_000;

/// The failures of each address in the current period.
#[derive(Default)]
pub struct FailedAttempts(Mutex<Option<Period>>);

struct Period {
    began: Instant,
    failures: HashMap<IpAddr, usize>,
}

impl FailedAttempts {
    /// Gives the number of failures from this address in the current minute, this one included.
    pub fn record(&self, address: IpAddr) -> usize {
        let mut period = lock(&self.0);
        period.take_if(|period| period.began.elapsed() >= PERIOD);
        let failures =
            &mut period.get_or_insert_with(|| Period { began: Instant::now(), failures: HashMap::new() }).failures;
        let network = match address.to_canonical() {
            // One customer has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        if failures.len() >= MAX_ADDRESSES && !failures.contains_key(&network) {
            return usize::MAX;
        }
        *failures.entry(network).and_modify(|count| *count += 1).or_insert(1)
    }
}
