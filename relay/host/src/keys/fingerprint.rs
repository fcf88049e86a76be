//! Fingerprints of host keys, and enrolled targets that trust the one key with a given fingerprint.

use std::slice;

use super::store::{self, Entry};
use crate::target::SshTarget;
use crate::{Code, Diagnosis, Hosts, Target, blocking};

/// SHA-256 in base64 without padding.
const FINGERPRINT_DIGITS: usize = 43;

/// Gives a fingerprint as `ssh-keygen -l` prints it. Other tools add base64's padding.
pub fn parse_fingerprint(given: &str) -> Result<String, String> {
    let fingerprint = given.trim().trim_end_matches('=');
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || b"+/".contains(&byte);
    let digits = fingerprint.strip_prefix("SHA256:").unwrap_or_default();
    if digits.len() == FINGERPRINT_DIGITS && digits.bytes().all(is_digit) {
        return Ok(fingerprint.to_owned());
    }
    Err(format!(
        "{given:?} is not a fingerprint; give SHA256: and {FINGERPRINT_DIGITS} characters, as `ssh-keygen -l` prints"
    ))
}

impl Hosts {
    /// Stores the host key that the target was enrolled with, if it has a fingerprint and that key is not stored yet.
    /// This waits for the first login, so that a machine can be enrolled while it is off.
    pub(crate) async fn trust_enrolled_key(&self, target: &Target, settings: &SshTarget) -> Result<(), Diagnosis> {
        let Some(expected) = settings.fingerprint() else { return Ok(()) };
        if self.drop_other_keys(settings).await? {
            return Ok(());
        }
        let scan = self.scan_host_key(target).await?;
        match self.find_host_key(target, &scan, slice::from_ref(expected)).await? {
            Some(key) => self.accept_host_key(target, &key.lines).await,
            None => Err(mismatch(Code::HostKeyChanged, target, &scan.fingerprints.join(", "), expected)),
        }
    }

    /// Forgets a key that was stored before the target got its present fingerprint. Says whether the right one is there.
    pub(super) async fn drop_other_keys(&self, settings: &SshTarget) -> Result<bool, Diagnosis> {
        let Some(expected) = settings.fingerprint().cloned() else { return Ok(false) };
        let is_expected = move |line: &str| Entry::parse(line).is_some_and(|key| key.fingerprint() == expected);
        let path = self.known_hosts_of(settings);
        blocking(move || {
            let stored = store::read(&path)?;
            if !stored.lines().all(&is_expected) {
                store::edit(&path, |lines| {
                    lines.retain(|line| is_expected(line));
                    Ok(())
                })?;
            }
            Ok(stored.lines().any(&is_expected))
        })
        .await
    }
}

/// Refuses to accept `key` for a target that was enrolled with the fingerprint of another.
pub(super) fn check_expected(target: &Target, settings: &SshTarget, key: &Entry) -> Result<(), Diagnosis> {
    match settings.fingerprint().filter(|expected| **expected != key.fingerprint()) {
        Some(expected) => Err(mismatch(Code::HostKeyInvalid, target, &key.fingerprint(), expected)),
        None => Ok(()),
    }
}

pub(super) fn mismatch(code: Code, target: &Target, shown: &str, expected: &str) -> Diagnosis {
    let message = format!(
        "target {:?} was enrolled with the host key {expected}, but its host shows {shown}; compare them on the \
         machine, for someone may be intercepting the connection, and enrol it again with the right `fingerprint`",
        target.name()
    );
    Diagnosis::new(code, message)
}
