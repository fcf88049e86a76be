//! The state that all requests share. `dispatch` hands each operation the parts of it that the operation needs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pi_env_flow::Joiner;
use pi_env_protocol::RequestId;

use crate::files::{Handles, Order};
use crate::hello::Features;
use crate::outbox::Outbox;
use crate::pool::Pool;
use crate::running::Running;

/// The state of the daemon for its one client. It lives as long as the process.
pub struct DaemonSession {
    pub features: Features,
    pub outbox: Outbox,
    pub running: Running,
    pub pool: Arc<Pool>,
    pub handles: Handles,
    pub order: Order,
    /// The parts of requests that are not complete yet.
    pub parts: Mutex<HashMap<RequestId, Joiner>>,
}

impl DaemonSession {
    pub fn new(features: Features) -> Self {
        let pool = Arc::<Pool>::default();
        Self {
            features,
            outbox: Outbox::default(),
            running: Running::default(),
            handles: Handles::default(),
            order: Order::new(pool.clone()),
            pool,
            parts: Mutex::default(),
        }
    }
}
