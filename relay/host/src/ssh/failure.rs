//! Reads ssh's stderr. Its exit status is 255 whatever went wrong, and it is never translated, so the words are
//! all there is to go by.

use std::io;

use super::{LOGIN_LIMIT, Login, Ssh};
use crate::backoff::Penalty;
use crate::diagnosis::{last_words, shell_word};
use crate::keys::owner;
use crate::process::State;
use crate::{Code, Diagnosis, Step};

/// The exit status with which ssh reports a failure of its own.
pub(crate) const SSH_FAILED: i32 = 255;

const REFUSED: &[&str] = &["Permission denied (", "Too many authentication failures", "Authentication failed"];
/// What sshd sends in place of its version when it will not even talk.
const TURNED_AWAY: &[&str] = &["Not allowed at this time", "Exceeded MaxStartups"];
/// Tailscale's ssh server decides by the tailnet's policy. It gives its reason as a banner, and then hangs up or waits.
const TAILSCALE_REFUSED: &[&str] = &["tailscale: ", "tailnet policy", "Permission denied (tailscale)"];
const TAILSCALE_CHECK: &str = "Tailscale SSH requires an additional check";

/// Whether ssh says that a connection broke, as opposed to the server refusing a session on it.
pub(crate) fn tells_of_broken_connection(stderr: &str) -> bool {
    ["closed by remote host", "Read from remote host", "not responding"].iter().any(|text| stderr.contains(text))
}

pub(crate) fn unavailable(error: io::Error) -> Diagnosis {
    let message = format!("cannot run ssh: {error}; the relay needs OpenSSH's client, 7.8 or later, on its PATH");
    Diagnosis::new(Code::SshUnavailable, message)
}

/// For an ssh that a signal has ended, which says nothing about the host or the network.
pub(crate) fn killed(target: &str, signal: i32) -> Diagnosis {
    let suspect = match signal {
        libc::SIGKILL => "look for the out-of-memory killer in that machine's log",
        _ => "a service manager must signal only the relay, as systemd does with KillMode=mixed",
    };
    let message = format!(
        "the ssh for target {target:?} was killed by signal {signal} on the relay's machine; {suspect}; try again"
    );
    Diagnosis::new(Code::HostDisconnected, message)
}

impl Ssh<'_> {
    /// Why the ssh of `login` ended before it had logged in.
    pub fn login_failure(&self, login: &Login, state: &State) -> Diagnosis {
        match state.killed_by() {
            Some(signal) => killed(self.target.name(), signal).at(Step::Route),
            None => self.diagnose(&state.said, Some(&login.trust.name)),
        }
    }

    /// A diagnosis if `said` shows that the server let the key in, and then ran no command until a new password is set.
    pub fn expired_password(&self, said: &str) -> Option<Diagnosis> {
        said.contains("Password change required").then(|| {
            let message = format!(
                "the password of the account on target {:?} has expired, and sshd runs no command until it is changed \
                 ({said}); log in once by hand with ssh, and set a new one",
                self.target.name()
            );
            Diagnosis::new(Code::LoginFailed, message)
        })
    }

    /// Why ssh gave up before it had logged in. `own_name` is what ssh called the target, if not by its alias.
    pub(super) fn diagnose(&self, stderr: &str, own_name: Option<&str>) -> Diagnosis {
        let (name, said) = (self.target.name(), last_words(stderr));
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| stderr.contains(phrase));
        let is_jump_host = |host: &&str| *host != self.settings.alias && Some(*host) != own_name;
        let jump_host_after = |words: &str| stderr.rsplit_once(words)?.1.split(' ').next().filter(is_jump_host);
        if says(&["REMOTE HOST IDENTIFICATION HAS CHANGED", "has changed and you have requested strict checking"]) {
            return self.hosts.key_changed(self.target, jump_host_after("ost key for ")).costing(Penalty::NoLogin);
        }
        if let Some(diagnosis) = self.refusal_by_policy(stderr) {
            return diagnosis;
        }
        // When the ssh for a jump host fails, ours adds that it never heard the target's greeting.
        if says(REFUSED) && says(&["_exchange_identification: ", "Connection closed by UNKNOWN"]) {
            let message = format!(
                "cannot log in to a jump host of target {name:?} ({said}); the target's `user` and `identity_file` do \
                 not apply to it, so give it a User and an IdentityFile in the ssh config, or use an ssh agent"
            );
            return Diagnosis::new(Code::LoginFailed, message).at(Step::Route).costing(Penalty::Refusal);
        }
        if let Some(diagnosis) = self.wants_typing(stderr) {
            return diagnosis;
        }
        let (code, message) = if says(&["REVOKED HOST KEY", "revoked by file"]) {
            (
                Code::HostKeyChanged,
                format!("target {name:?} shows a revoked host key ({said}); give the host a new key"),
            )
        } else if says(&["host key is known for ", "Host key verification failed"]) {
            let flaw = stderr.lines().find(|line| line.starts_with("Certificate "));
            let flaw = flaw.map(|flaw| format!(", and its certificate does not count ({flaw})")).unwrap_or_default();
            let message = format!(
                "the host key of {} is not trusted yet{flaw}; compare its fingerprint and accept it with \
                 `pi-env-relay trust --config FILE {}`, or with scanHostKey and acceptHostKey",
                owner(jump_host_after("host key is known for "), self.target),
                shell_word(name)
            );
            (Code::HostKeyUnknown, message)
        } else if says(REFUSED) && self.settings.enrolment.is_some() {
            let message = format!(
                "cannot log in to target {name:?} ({said}); check `user`, and add the target's `publicKey` as a line \
                 of that account's ~/.ssh/authorized_keys"
            );
            (Code::LoginFailed, message)
        } else if says(REFUSED) {
            let message = format!(
                "cannot log in to target {name:?} ({said}); the relay cannot type a password or a passphrase, so check \
                 `user`, and give it a key that the account accepts, in `identity_file` or an ssh agent"
            );
            (Code::LoginFailed, message)
        } else if says(&["bad configuration options", "Bad owner or permissions", "percent_expand", "invalid char"]) {
            (Code::InvalidTarget, format!("ssh refuses the config of target {name:?} ({said}); correct that file"))
        } else {
            let advice = if says(&["Could not resolve hostname"]) {
                "check the spelling of `host`, and the relay's DNS"
            } else if says(&["Connection refused"]) {
                "check that sshd is running, and that `port` is right"
            } else if says(&["Unable to negotiate"]) {
                "allow an algorithm that both sides have, in the ssh config"
            } else if says(&["administratively prohibited"]) {
                "the jump host must allow TCP forwarding"
            } else {
                "check `host` and `port`, that the host is up, and any firewall, jump host or ProxyCommand on the way"
            };
            (Code::HostUnreachable, format!("cannot reach target {name:?} ({said}); {advice}"))
        };
        let penalty = match code {
            Code::LoginFailed => Penalty::Refusal,
            Code::HostKeyChanged | Code::HostKeyUnknown => Penalty::NoLogin,
            _ if says(&["Unable to negotiate"]) => Penalty::NoLogin,
            _ => Penalty::None,
        };
        Diagnosis::new(code, message).costing(penalty)
    }

    /// The refusals that have nothing to do with the relay's keys or with the network.
    fn refusal_by_policy(&self, stderr: &str) -> Option<Diagnosis> {
        let (name, said) = (self.target.name(), last_words(stderr));
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| stderr.contains(phrase));
        if says(TURNED_AWAY) {
            let message = format!(
                "the ssh server of target {name:?}, or of a jump host, turns the relay's address away ({said}); sshd \
                 does that for a while after failed logins or scans from that address (PerSourcePenalties), and when \
                 too many logins are in progress (MaxStartups); wait, or list the address in PerSourcePenaltyExemptList"
            );
            return Some(Diagnosis::new(Code::HostUnreachable, message).costing(Penalty::LockedOut));
        }
        let (advice, penalty) = if says(&[TAILSCALE_CHECK]) {
            (
                "Tailscale SSH waits for a person; open that link, or give the tailnet's ssh rule the action \"accept\"",
                Penalty::None,
            )
        } else if says(TAILSCALE_REFUSED) {
            (
                "Tailscale SSH ignores keys; the tailnet's ssh rules must let the relay's machine in as this `user`",
                Penalty::None,
            )
        } else if says(&["Your account has expired"]) {
            ("the account has expired; ask the host's administrator to renew it", Penalty::Refusal)
        } else {
            return None;
        };
        let message = format!("cannot log in to target {name:?} ({said}); {advice}");
        Some(Diagnosis::new(Code::LoginFailed, message).costing(penalty))
    }

    /// ssh neither logged in nor gave up.
    pub fn timed_out(&self, stderr: &str) -> Diagnosis {
        if let Some(diagnosis) = self.refusal_by_policy(stderr) {
            return diagnosis;
        }
        let message = format!(
            "ssh did not log in to target {:?} within {} s ({}); check any ProxyCommand, and whether an agent or a \
             security key is waiting for a person",
            self.target.name(),
            LOGIN_LIMIT.as_secs(),
            last_words(stderr)
        );
        Diagnosis::new(Code::HostUnreachable, message)
    }
}
