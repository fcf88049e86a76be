//! Which logins take new sessions, and how many each has.
//!
//! A login ends when its last owner lets go. Its sessions each hold it through a [`Slot`], and the [`Pool`] holds it
//! for as long as it may take more. Retiring a login therefore only takes it out of the pool, and ends no session.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};

use super::LoginKey;
use super::master::Master;
use crate::{Diagnosis, lock, tasks};

/// How long a login stays after its last session, unless the relay's config says otherwise.
pub const DEFAULT_KEEP_LOGIN: Duration = Duration::from_secs(30);
/// The server checks the key, the account and its groups only at the login. This bounds how long a change to those can
/// go unnoticed by new sessions. A login that a person has typed for is exempt.
const MAX_AGE: Duration = Duration::from_secs(10 * 60);

/// Clones are the same pool.
#[derive(Clone, Debug)]
pub(super) struct Pool(Arc<Mutex<Entries>>);

#[derive(Debug)]
struct Entries {
    keep_login: Duration,
    by_key: HashMap<LoginKey, Vec<Entry>>,
}

#[derive(Debug)]
struct Entry {
    login: Arc<Login>,
    sessions: usize,
    capacity: usize,
    idle_timer: Option<AbortHandle>,
}

#[derive(Debug)]
struct Login {
    key: LoginKey,
    began: Instant,
    /// Set by the first session. Those that arrive in the meantime wait for it, and share a failure too.
    master: OnceCell<Result<Master, Diagnosis>>,
}

/// One session's place on a login, which may not have logged in yet. Dropping it frees the place.
pub(super) struct Slot {
    pool: Pool,
    login: Arc<Login>,
}

impl Default for Pool {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Entries { keep_login: DEFAULT_KEEP_LOGIN, by_key: HashMap::new() })))
    }
}

impl Pool {
    /// A place on the fullest login that has room, so that the others can fall idle, or else on a new one.
    pub fn take_slot(&self, key: &LoginKey, capacity: usize) -> Slot {
        let mut pool = lock(&self.0);
        let entries = pool.by_key.entry(key.clone()).or_default();
        entries.retain(|entry| entry.login.takes_sessions());
        let with_room = entries.iter().enumerate().filter(|(_, entry)| entry.sessions < entry.capacity);
        let index = with_room.max_by_key(|(_, entry)| entry.sessions).map(|(index, _)| index).unwrap_or_else(|| {
            let login = Arc::new(Login { key: key.clone(), began: Instant::now(), master: OnceCell::new() });
            entries.push(Entry { login, sessions: 0, capacity, idle_timer: None });
            entries.len() - 1
        });
        let entry = &mut entries[index];
        entry.sessions += 1;
        entry.stop_idle_timer();
        Slot { pool: self.clone(), login: entry.login.clone() }
    }

    /// Retires every login of `key`.
    pub fn retire(&self, key: &LoginKey) {
        lock(&self.0).by_key.remove(key);
    }

    /// Retires every login to the target `name`.
    pub fn retire_target(&self, name: &str) {
        lock(&self.0).by_key.retain(|key, _| key.target() != name);
    }

    /// Retires every login, and sets how long later ones stay after their last session.
    pub fn reset(&self, keep_login: Duration) {
        *lock(&self.0) = Entries { keep_login, by_key: HashMap::new() };
    }

    /// Applies `change` to the entry of `login`, if it has one, and retires it if that returns false.
    fn update(&self, login: &Arc<Login>, mut change: impl FnMut(&mut Entry, Duration) -> bool) {
        let Entries { keep_login, by_key } = &mut *lock(&self.0);
        let Some(entries) = by_key.get_mut(&login.key) else { return };
        entries.retain_mut(|entry| !Arc::ptr_eq(&entry.login, login) || change(entry, *keep_login));
        if entries.is_empty() {
            by_key.remove(&login.key);
        }
    }
}

impl Entry {
    fn stop_idle_timer(&mut self) {
        if let Some(timer) = self.idle_timer.take() {
            timer.abort();
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.stop_idle_timer();
    }
}

impl Login {
    fn takes_sessions(&self) -> bool {
        let may_work = |outcome: &Result<Master, _>| outcome.as_ref().is_ok_and(|master| !master.has_ended());
        (self.was_typed() || self.began.elapsed() < MAX_AGE) && self.master.get().is_none_or(may_work)
    }

    fn was_typed(&self) -> bool {
        matches!(self.master.get(), Some(Ok(master)) if master.was_typed())
    }
}

impl Slot {
    /// The login's ssh. Of the sessions that wait for it, one runs its `log_in`, and another if that one is cancelled.
    pub async fn master_or(
        &self,
        log_in: impl Future<Output = Result<Master, Diagnosis>>,
    ) -> Result<&Master, Diagnosis> {
        self.login.master.get_or_init(|| log_in).await.as_ref().map_err(Clone::clone)
    }

    /// The login's ssh, once it has logged in.
    pub fn master(&self) -> Option<&Master> {
        self.login.master.get()?.as_ref().ok()
    }

    /// The login takes no more sessions.
    pub fn retire(&self) {
        self.pool.update(&self.login, |_, _| false);
    }

    /// The server has refused this session, so the login can hold only the others.
    pub fn give_up_as_refused(self) {
        self.pool.update(&self.login, |entry, _| {
            entry.capacity = entry.capacity.min(entry.sessions) - 1;
            entry.capacity > 0
        });
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.pool.update(&self.login, |entry, keep_login| {
            entry.sessions -= 1;
            if entry.sessions > 0 || (self.login.was_typed() && !keep_login.is_zero()) {
                return true;
            }
            let is_worth_keeping = self.master().is_some() && self.login.takes_sessions() && !keep_login.is_zero();
            let Some(runtime) = Handle::try_current().ok().filter(|_| is_worth_keeping) else { return false };
            let (pool, login) = (self.pool.clone(), Arc::downgrade(&self.login));
            let timer = runtime.spawn(tasks::boxed(async move {
                sleep(keep_login).await;
                if let Some(login) = login.upgrade() {
                    pool.update(&login, |entry, _| entry.sessions > 0);
                }
            }));
            entry.idle_timer = Some(timer.abort_handle());
            true
        });
    }
}
