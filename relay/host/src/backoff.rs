//! Keeps the relay's failed logins and key scans below the rate at which sshd locks its address out.
//!
//! Since OpenSSH 9.8, `PerSourcePenalties` is on by default. Each connection that ends without a login adds some
//! seconds to the penalty of its address. The penalty runs down in real time, and once it is above 15 s sshd refuses
//! that address altogether: every target on that host, and every user behind the relay. [`Backoff`] keeps the same
//! account for each server. Only scans and targets that are not known to work ever wait for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep};

use crate::logins::LoginKey;
use crate::{Code, Diagnosis, lock};

/// sshd's default penalty for a connection that never tried to log in, such as a scan.
const NO_LOGIN_PENALTY: Duration = Duration::from_secs(1);
/// sshd's default penalty for a refused login.
const REFUSAL_PENALTY: Duration = Duration::from_secs(5);
/// The most that any attempt may bring the penalty to: sshd's 15 s, less one for its rounding.
const LIMIT: Duration = Duration::from_secs(14);
/// The most for attempts that are expected to add to it. The rest is kept for a failure that nobody expects.
const EXPECTED_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_SCAN_WAIT: Duration = Duration::from_secs(20);
/// After the server has turned the relay away, the wait doubles from the first to the second of these.
const LOCKOUT_WAITS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(16)];

/// What a failed connection did to the relay's standing with the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Penalty {
    /// It did not reach sshd, or it logged in.
    #[default]
    None,
    /// It ended before it had tried to log in.
    NoLogin,
    /// Its login was refused.
    Refusal,
    /// The server turned it away at once, as it does while a penalty is in force.
    LockedOut,
}

impl Penalty {
    fn duration(self) -> Duration {
        match self {
            Self::None | Self::LockedOut => Duration::ZERO,
            Self::NoLogin => NO_LOGIN_PENALTY,
            Self::Refusal => REFUSAL_PENALTY,
        }
    }
}

/// The penalties of all servers, and how each target's last login went.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    /// When each server's penalty runs out, by host and port.
    penalties: Mutex<HashMap<String, Instant>>,
    targets: Mutex<HashMap<String, Record>>,
}

#[derive(Clone, Debug, Default)]
struct Record {
    last: LastLogin,
    /// Held during a login of a target that is not known to work, so that it cannot fail several times at once.
    turn: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone, Debug, Default)]
enum LastLogin {
    #[default]
    Untried,
    Worked,
    Failed(Arc<Failure>),
}

#[derive(Debug)]
struct Failure {
    key: LoginKey,
    diagnosis: Diagnosis,
    at: Instant,
    /// How long to stay away from a server that has turned the relay away.
    lockout_wait: Duration,
}

/// Permission for one login. Dropping it without [`Attempt::finish`] counts as a connection that was cut short.
pub(crate) struct Attempt<'a> {
    backoff: &'a Backoff,
    server: String,
    key: LoginKey,
    /// Added to the server's penalty in advance, so that targets which fail at the same time see each other.
    charged: Duration,
    caused: Duration,
    _turn: Option<OwnedMutexGuard<()>>,
}

impl Backoff {
    /// Permits a login to `server`. If the same login has just failed and another failure would risk a lock-out, this
    /// gives that failure again. A login with other settings or keys may well work, so it waits for its turn instead.
    pub async fn begin_login(&self, server: &str, key: &LoginKey) -> Result<Attempt<'_>, Diagnosis> {
        let attempt = |charged, turn| {
            self.adjust(server, |penalty| penalty + charged);
            let (server, key) = (server.to_owned(), key.clone());
            Attempt { backoff: self, server, key, charged, caused: NO_LOGIN_PENALTY, _turn: turn }
        };
        let (asked_at, record) = (Instant::now(), self.record(key));
        if matches!(record.last, LastLogin::Worked) {
            return Ok(attempt(Duration::ZERO, None));
        }
        let turn = record.turn.lock_owned().await;
        let failure = match self.record(key).last {
            LastLogin::Worked => return Ok(attempt(Duration::ZERO, None)),
            LastLogin::Untried => {
                self.wait_for_room(server, REFUSAL_PENALTY, LIMIT).await;
                return Ok(attempt(Duration::ZERO, Some(turn)));
            }
            LastLogin::Failed(failure) => failure,
        };
        let expected = failure.diagnosis.penalty.duration();
        if failure.key != *key {
            self.wait_for_room(server, expected, EXPECTED_LIMIT).await;
        } else if failure.at > asked_at {
            return Err(failure.diagnosis.clone());
        } else {
            let lockout = failure.lockout_wait.saturating_sub(failure.at.elapsed());
            let wait = lockout.max(self.time_until_room(server, expected, EXPECTED_LIMIT));
            if !wait.is_zero() {
                return Err(failure.repeated(wait));
            }
        }
        Ok(attempt(expected, Some(turn)))
    }

    /// Waits until `server` can take one more connection that does not log in, and counts it.
    pub async fn begin_scan(&self, server: &str) -> Result<(), Diagnosis> {
        let wait = self.time_until_room(server, NO_LOGIN_PENALTY, EXPECTED_LIMIT);
        if wait > LONGEST_SCAN_WAIT {
            let message = format!(
                "too many host key scans are waiting for {server}, whose sshd would lock the relay's address out \
                 (PerSourcePenalties); try again in {} s",
                wait.as_secs()
            );
            return Err(Diagnosis::new(Code::HostUnreachable, message));
        }
        self.adjust(server, |penalty| penalty + NO_LOGIN_PENALTY);
        sleep(wait).await;
        Ok(())
    }

    /// Forgets how the last login of this target went. Its server's penalty stays.
    pub fn forget_target(&self, name: &str) {
        lock(&self.targets).remove(name);
    }

    fn record(&self, key: &LoginKey) -> Record {
        lock(&self.targets).entry(key.target().to_owned()).or_default().clone()
    }

    async fn wait_for_room(&self, server: &str, added: Duration, limit: Duration) {
        let wait = self.time_until_room(server, added, limit);
        if !wait.is_zero() {
            sleep(wait).await;
        }
    }

    /// How long until the server's penalty can grow by `added` and stay within `limit`.
    fn time_until_room(&self, server: &str, added: Duration, limit: Duration) -> Duration {
        let end = lock(&self.penalties).get(server).copied().filter(|_| !added.is_zero());
        end.map_or(Duration::ZERO, |end| (end.saturating_duration_since(Instant::now()) + added).saturating_sub(limit))
    }

    fn adjust(&self, server: &str, change: impl FnOnce(Duration) -> Duration) {
        let (now, mut penalties) = (Instant::now(), lock(&self.penalties));
        penalties.retain(|_, end| *end > now);
        let end = penalties.entry(server.to_owned()).or_insert(now);
        *end = now + change(*end - now);
    }
}

impl Failure {
    fn repeated(&self, wait: Duration) -> Diagnosis {
        let mut diagnosis = self.diagnosis.clone();
        diagnosis.retry_after = Some(wait);
        let seconds = wait.as_millis().div_ceil(1000);
        diagnosis.message += &format!("; the relay is backing off, and tries again in {seconds} s");
        if diagnosis.penalty != Penalty::LockedOut {
            diagnosis.message += ", since sshd locks out an address that fails too often (PerSourcePenalties)";
        }
        diagnosis
    }
}

impl Attempt<'_> {
    /// Records that ssh has logged in, or with `failure`, why it has not.
    pub fn finish(mut self, failure: Option<&Diagnosis>) {
        self.caused = failure.map_or(Duration::ZERO, |diagnosis| diagnosis.penalty.duration());
        let mut targets = lock(&self.backoff.targets);
        let last = &mut targets.entry(self.key.target().to_owned()).or_default().last;
        let Some(diagnosis) = failure else { return *last = LastLogin::Worked };
        let lockout_wait = match (diagnosis.penalty, &*last) {
            (Penalty::LockedOut, LastLogin::Failed(before)) => {
                (before.lockout_wait * 2).clamp(LOCKOUT_WAITS[0], LOCKOUT_WAITS[1])
            }
            (Penalty::LockedOut, _) => LOCKOUT_WAITS[0],
            _ => Duration::ZERO,
        };
        let failure = Failure { key: self.key.clone(), diagnosis: diagnosis.clone(), at: Instant::now(), lockout_wait };
        *last = LastLogin::Failed(Arc::new(failure));
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        // sshd's penalty starts to run down only now that the connection has ended, and so must ours.
        self.backoff.adjust(&self.server, |penalty| penalty.saturating_sub(self.charged) + self.caused);
    }
}
