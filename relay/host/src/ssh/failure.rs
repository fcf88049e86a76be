//! Reads ssh's stderr. Its exit status is 255 whatever went wrong, and it is never translated, so the words are
//! all there is to go by.

use std::io;

use super::{LOGIN_LIMIT, Ssh};
use crate::diagnosis::{last_words, shell_word};
use crate::keys::owner;
use crate::{Code, Diagnosis, Step};

/// The exit status with which ssh reports a failure of its own.
pub(crate) const SSH_FAILED: i32 = 255;

const REFUSED: &[&str] = &["Permission denied (", "Too many authentication failures", "Authentication failed"];

/// Text that ssh prints only because we ask it to be verbose, which is how we learn that the login worked.
pub(crate) enum Chatter {
    LoggedIn,
    /// The session's statistics, from this offset on. The host's last line may have had no newline.
    Summary(usize),
}

impl Chatter {
    pub fn of(line: &str) -> Option<Self> {
        // The server's banner comes just before, and need not end its last line.
        let after = line.rsplit_once("Authenticated to ").map_or("", |(_, after)| after);
        if after.contains(" ([") || after.contains(" (via proxy)") {
            return Some(Self::LoggedIn);
        }
        let summary = ["Transferred: sent ", "Bytes per second: sent "];
        summary.iter().find_map(|text| line.find(text)).map(Self::Summary)
    }
}

/// Whether ssh says that a connection broke, as opposed to the server refusing a session on it.
pub(crate) fn tells_of_broken_connection(stderr: &str) -> bool {
    ["closed by remote host", "Read from remote host", "not responding"].iter().any(|text| stderr.contains(text))
}

pub(crate) fn unavailable(error: io::Error) -> Diagnosis {
    let message = format!("cannot run ssh: {error}; the relay needs OpenSSH's client, 7.8 or later, on its PATH");
    Diagnosis::new(Code::SshUnavailable, message)
}

impl Ssh<'_> {
    /// Why ssh gave up before it had logged in.
    pub fn diagnose(&self, stderr: &str) -> Diagnosis {
        let (name, said) = (self.target.name(), last_words(stderr));
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| stderr.contains(phrase));
        let jump_host_after =
            |words: &str| stderr.rsplit_once(words)?.1.split(' ').next().filter(|host| *host != self.settings.alias);
        if says(&["REMOTE HOST IDENTIFICATION HAS CHANGED", "has changed and you have requested strict checking"]) {
            return self.hosts.key_changed(self.target, jump_host_after("ost key for "));
        }
        // When the ssh for a jump host fails, ours adds that it never heard the target's greeting.
        if says(REFUSED) && says(&["_exchange_identification: ", "Connection closed by UNKNOWN"]) {
            let message = format!(
                "cannot log in to a jump host of target {name:?} ({said}); the target's `user` and `identity_file` do \
                 not apply to it, so give it a User and an IdentityFile in the ssh config, or use an ssh agent"
            );
            return Diagnosis::new(Code::LoginFailed, message).at(Step::Route);
        }
        let (code, message) = if says(&["REVOKED HOST KEY", "revoked by file"]) {
            (
                Code::HostKeyChanged,
                format!("target {name:?} shows a revoked host key ({said}); give the host a new key"),
            )
        } else if says(&["host key is known for ", "Host key verification failed"]) {
            let message = format!(
                "the host key of {} is not trusted yet; compare its fingerprint and accept it with `pi-env-relay trust \
                 --config FILE {}`, or with scanHostKey and acceptHostKey",
                owner(jump_host_after("host key is known for "), self.target),
                shell_word(name)
            );
            (Code::HostKeyUnknown, message)
        } else if says(REFUSED) {
            let message = format!(
                "cannot log in to target {name:?} ({said}); the relay cannot type a password or a passphrase, so check \
                 `user`, and give it a key that the account accepts, in `identity_file` or an ssh agent"
            );
            (Code::LoginFailed, message)
        } else if says(&["bad configuration options", "Bad owner or permissions", "percent_expand", "invalid char"]) {
            (Code::InvalidTarget, format!("ssh refuses the config of target {name:?} ({said}); correct that file"))
        } else {
            let mend = if says(&["Could not resolve hostname"]) {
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
            (Code::HostUnreachable, format!("cannot reach target {name:?} ({said}); {mend}"))
        };
        Diagnosis::new(code, message)
    }

    /// ssh neither logged in nor gave up.
    pub fn timed_out(&self, stderr: &str) -> Diagnosis {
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
