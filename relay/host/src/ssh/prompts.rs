//! Hosts that want a password or a code typed, in place of a key or after one.
//!
//! A relay that serves others has nobody to ask, so it names what the host wants. `up` lets ssh ask on its terminal.
//! The answers then go from the terminal straight to ssh, and the relay never sees them.

use std::io::IsTerminal;
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};

use super::Ssh;
use crate::backoff::Penalty;
use crate::diagnosis::last_words;
use crate::{Code, Diagnosis, Step};

/// How long a login may take that waits for a person. By default sshd gives up after two minutes.
pub(crate) const TYPED_LOGIN_LIMIT: Duration = Duration::from_secs(5 * 60);

/// Waits until no other login is asking on this process's terminal.
pub(crate) async fn lock_terminal() -> MutexGuard<'static, ()> {
    static TERMINAL: Mutex<()> = Mutex::const_new(());
    TERMINAL.lock().await
}

/// The ways of logging in that the server still offered when ssh gave up.
struct Offer<'a>(&'a str);

impl<'a> Offer<'a> {
    fn of(stderr: &'a str) -> Option<Self> {
        Some(Self(stderr.rsplit_once("Permission denied (")?.1.split_once(')')?.0))
    }

    fn has(&self, method: &str) -> bool {
        self.0.split(',').any(|offered| offered == method)
    }

    /// What a person would have to type.
    fn answer(&self) -> Option<&'static str> {
        if self.has("keyboard-interactive") {
            Some("a typed code or password")
        } else {
            self.has("password").then_some("a password")
        }
    }
}

impl Ssh<'_> {
    /// Whether a login that failed with `failure`, and these words from ssh, should be tried again with prompts.
    pub fn can_ask(&self, failure: &Diagnosis, stderr: &str) -> bool {
        self.settings.may_prompt
            // A jump host's refusal belongs to an earlier step, and its ssh never prompts.
            && failure.step() == Step::Login
            && Offer::of(stderr).is_some_and(|offer| offer.answer().is_some())
            && std::io::stdin().is_terminal()
    }

    /// The diagnosis for a refusal that no other key would fix.
    pub(super) fn wants_typing(&self, stderr: &str) -> Option<Diagnosis> {
        let offer = Offer::of(stderr)?;
        let answer = offer.answer()?;
        let demand = if stderr.contains("with partial success") {
            format!("accepted the key, and then wants a second factor, {answer}")
        } else if !offer.has("publickey") {
            format!("takes no key, and wants {answer}")
        } else {
            return None;
        };
        let advice = if self.settings.may_prompt {
            "run `up` in a terminal, where it can ask"
        } else {
            "only `pi-env-relay up` can ask for that, on its terminal; for a relay that serves others, let a key be \
             enough from its address, with AuthenticationMethods in a Match block of the host's sshd_config"
        };
        let message = format!("target {:?} {demand} ({}); {advice}", self.target.name(), last_words(stderr));
        Some(Diagnosis::new(Code::LoginFailed, message).costing(Penalty::Refusal))
    }

    /// The diagnosis for a login with prompts that ssh or the server gave up.
    pub fn typed_login_failure(&self, stderr: &str) -> Diagnosis {
        let message = format!(
            "cannot log in to target {:?} ({}); the password or code was wrong, or was not typed in time on the \
             terminal where `up` runs; try again",
            self.target.name(),
            last_words(stderr)
        );
        Diagnosis::new(Code::LoginFailed, message).costing(Penalty::Refusal)
    }
}
