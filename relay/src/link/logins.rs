//! A bounded queue of ssh logins for each target, since sshd drops those past its `MaxStartups`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pi_env_host::Target;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::info_span;

use crate::config::Limits;
use crate::lock;
use crate::refusal::Refusal;
use crate::telemetry::{Empty, traced};

/// The logins that are in progress or waiting, by target.
#[derive(Default)]
pub struct Logins(Mutex<HashMap<String, Queue>>);

#[derive(Clone)]
struct Queue {
    /// Of `turns` and `places`, so that a reload that changes them is noticed.
    sizes: (usize, usize),
    turns: Arc<Semaphore>,
    places: Arc<Semaphore>,
}

impl Logins {
    /// The turn lasts until the permit is dropped. A local target needs none.
    pub async fn wait_for_turn(
        &self,
        target: &Target,
        limits: &Limits,
    ) -> Result<Option<OwnedSemaphorePermit>, Refusal> {
        if target.is_local() {
            return Ok(None);
        }
        let queue = self.queue(target.name(), (limits.logins_per_target, limits.login_queue));
        if let Ok(turn) = queue.turns.clone().try_acquire_owned() {
            return Ok(Some(turn));
        }
        let busy = |setting| Refusal::busy(format_args!("too many logins to target {:?} wait", target.name()), setting);
        traced(info_span!("login.queue", error.code = Empty, otel.status_code = Empty), async {
            let _place = queue.places.try_acquire().map_err(|_| busy("login_queue"))?;
            let turn = tokio::time::timeout(limits.login_wait, queue.turns.clone().acquire_owned()).await;
            Ok(turn.map_err(|_| busy("login_wait"))?.ok())
        })
        .await
    }

    /// Drops the queue of a target that is gone or unused.
    pub fn forget_target(&self, name: &str) {
        lock(&self.0).remove(name);
    }

    fn queue(&self, target: &str, sizes: (usize, usize)) -> Queue {
        let new = || Queue { sizes, turns: Semaphore::new(sizes.0).into(), places: Semaphore::new(sizes.1).into() };
        let mut queues = lock(&self.0);
        let queue = queues.entry(target.to_owned()).or_insert_with(new);
        if queue.sizes != sizes {
            *queue = new();
        }
        queue.clone()
    }
}
