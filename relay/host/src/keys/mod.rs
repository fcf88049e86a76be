//! Scanning, accepting and forgetting host keys.
//!
//! A target's key is stored under an alias made from its name, and a jump host's under the name that ssh gives it.
//! A jump host must be trusted before anything behind it can be seen, so a scan stops at the first one that is not.

mod fingerprint;
mod store;

pub use self::fingerprint::parse_fingerprint;
use self::store::Entry;
use crate::diagnosis::shell_word;
use crate::ssh::{Ssh, Stop};
use crate::target::SshTarget;
use crate::{Code, Diagnosis, Hosts, Target, blocking, state};

const MAX_ACCEPTED_LINES: usize = 16;
/// One choice for each type of key that a host may have.
const KEY_ALGORITHMS: [&str; 3] =
    ["ssh-ed25519", "ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521", "rsa-sha2-512,rsa-sha2-256"];

/// How a host's key compares with what the relay has stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Nothing is stored for this host.
    Unknown,
    /// The host has a stored key, or a certificate from a listed authority.
    Trusted,
    /// Keys are stored for this host, and it has none of them.
    Changed,
}

/// The key that a host showed. It proves nothing until its fingerprint is compared by another channel.
#[derive(Clone, Debug)]
pub struct HostKeyScan {
    /// For [`Hosts::accept_host_key`].
    pub lines: Vec<String>,
    /// `SHA256:…`, one for each line.
    pub fingerprints: Vec<String>,
    /// Whether the relay knows this key.
    pub standing: Standing,
    stop: Stop,
}

impl HostKeyScan {
    /// The jump host that this key belongs to, if it is not the target's own.
    pub fn jump_host(&self) -> Option<&str> {
        self.stop.jump_host()
    }

    /// The key's owner, in words.
    pub fn owner(&self, target: &Target) -> String {
        owner(self.jump_host(), target)
    }

    fn new(stop: &Stop, entries: &[Entry], standing: Standing) -> Self {
        let (lines, fingerprints) = entries.iter().map(|entry| (entry.line(), entry.fingerprint())).unzip();
        Self { lines, fingerprints, standing, stop: stop.clone() }
    }
}

impl Hosts {
    /// Fetches the key of the first jump host that is not trusted, or else of the target. Stores nothing, and never
    /// logs in to the host that it scans.
    pub async fn scan_host_key(&self, target: &Target) -> Result<HostKeyScan, Diagnosis> {
        let ssh = self.ssh_for_keys(target).await?;
        for stop in ssh.route().await? {
            let scan = self.scan(&ssh, &stop).await?;
            if !stop.is_jump || scan.standing != Standing::Trusted {
                return Ok(scan);
            }
        }
        unreachable!("a route ends with its target")
    }

    /// The key with one of `fingerprints`, from the host of `scan`. A host has a key of each type, and the one whose
    /// fingerprint its owner noted need not be the one that ssh prefers.
    pub async fn find_host_key(
        &self,
        target: &Target,
        scan: &HostKeyScan,
        fingerprints: &[String],
    ) -> Result<Option<HostKeyScan>, Diagnosis> {
        let is_wanted = |scan: &HostKeyScan| scan.fingerprints.iter().any(|found| fingerprints.contains(found));
        if is_wanted(scan) {
            return Ok(Some(scan.clone()));
        }
        let ssh = self.ssh_for_keys(target).await?;
        for algorithms in KEY_ALGORITHMS {
            let entries = fetch(&ssh, &scan.stop, Some(algorithms)).await.unwrap_or_default();
            let other = HostKeyScan::new(&scan.stop, &entries, scan.standing);
            if is_wanted(&other) {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    /// Whether the user's own known_hosts has the key of `scan`, for the same host.
    pub async fn user_knows_host_key(&self, target: &Target, scan: &HostKeyScan) -> bool {
        let Ok(ssh) = self.ssh_for_keys(target).await else { return false };
        let known = store::entries(&ssh.users_known_hosts(&scan.stop).await);
        store::entries(&scan.lines.join("\n")).iter().any(|shown| known.iter().any(|key| key.has_same_key(shown)))
    }

    /// Trusts the `lines` of a scan, all or none. A key that differs from a stored one needs a forget first.
    pub async fn accept_host_key(&self, target: &Target, lines: &[String]) -> Result<(), Diagnosis> {
        let ssh = self.ssh_for_keys(target).await?;
        let route = ssh.route().await?;
        let parse = |line: &String| {
            let entry = Entry::parse(line)?;
            Some((route.iter().find(|stop| stop.name == entry.name)?.clone(), entry))
        };
        let offered: Option<Vec<_>> = lines.iter().map(parse).collect();
        let Some(mut offered) = offered.filter(|offered| (1..=MAX_ACCEPTED_LINES).contains(&offered.len())) else {
            let message = format!(
                "these are not host keys of target {:?}; pass the lines of a scan unchanged, 1 to {MAX_ACCEPTED_LINES} \
                 of the form `<name> <type> <base64 key>`",
                target.name()
            );
            return Err(Diagnosis::new(Code::HostKeyInvalid, message));
        };

        offered.iter().try_for_each(|(_, entry)| fingerprint::check_expected(target, ssh.settings(), entry))?;

        // Someone in the middle could otherwise avoid the forget by showing a key of another type.
        let stored = self.stored_keys(&ssh).await?;
        for stop in &route {
            let adds = offered.iter().any(|(_, entry)| entry.name == stop.name && !stored.contains(entry));
            if adds && stored.iter().any(|key| key.name == stop.name) && shows_changed_key(&ssh, stop).await? {
                return Err(self.key_changed(target, stop.jump_host()));
            }
        }
        // That the host has the stored key says nothing for a second one, which it does not need.
        offered.retain(|(_, entry)| {
            let mut known = stored.iter().filter(|key| key.name == entry.name).peekable();
            known.peek().is_none() || known.any(|key| key.kind == entry.kind)
        });

        let (hosts, target) = (self.clone(), target.clone());
        let add = move |lines: &mut Vec<String>| {
            for (stop, entry) in offered {
                let mut rivals = store::entries(&lines.join("\n"));
                rivals.retain(|key| key.name == entry.name && key.kind == entry.kind);
                if rivals.is_empty() {
                    lines.push(entry.line());
                } else if !rivals.contains(&entry) {
                    return Err(hosts.key_changed(&target, stop.jump_host()));
                }
            }
            Ok(())
        };
        let path = self.known_hosts_of(ssh.settings());
        blocking(move || store::edit(&path, add)).await
    }

    /// Forgets the target's keys. If a jump host's key has changed, it forgets that one instead: it is what stands
    /// in the way, and the target's key is then the best defence.
    pub async fn forget_host_key(&self, target: &Target) -> Result<(), Diagnosis> {
        let ssh = self.ssh_for_keys(target).await?;
        let mut name = String::new();
        for stop in ssh.route().await? {
            if !stop.is_jump || shows_changed_key(&ssh, &stop).await.unwrap_or(false) {
                name = stop.name;
                break;
            }
        }
        let remove = move |lines: &mut Vec<String>| {
            lines.retain(|line| line.split_ascii_whitespace().next() != Some(&name));
            Ok(())
        };
        let path = self.known_hosts_of(ssh.settings());
        blocking(move || store::edit(&path, remove)).await
    }

    /// The diagnosis for a key that is not the stored one: that of `jump_host`, or else the target's own.
    pub fn key_changed(&self, target: &Target, jump_host: Option<&str>) -> Diagnosis {
        if let Some(expected) = target.ssh.as_ref().and_then(SshTarget::fingerprint) {
            return fingerprint::mismatch(Code::HostKeyChanged, target, "another", expected);
        }
        let forget = match &target.ssh {
            Some(ssh) if !ssh.is_configured => "the --forget flag of `pi-env-relay up`".to_owned(),
            _ => format!("`pi-env-relay trust --config FILE --forget {}`", shell_word(target.name())),
        };
        let message = format!(
            "the host key of {} is not the one that was accepted: the host was reinstalled, or someone is intercepting \
             the connection; once you know which, forget the old key with {forget} or forgetHostKey, and accept the \
             new one",
            owner(jump_host, target)
        );
        Diagnosis::new(Code::HostKeyChanged, message)
    }

    async fn scan(&self, ssh: &Ssh<'_>, stop: &Stop) -> Result<HostKeyScan, Diagnosis> {
        let shown = fetch(ssh, stop, None).await?;
        let stored = self.stored_keys(ssh).await?;
        // A certificate that an authority vouches for needs no stored key, and outranks one.
        let standing = if shown.iter().any(|key| stored.contains(key))
            || ssh.has_authorities().await? && ssh.handshake(stop, None, None).await.is_ok()
        {
            Standing::Trusted
        } else if !stored.iter().any(|key| key.name == stop.name) {
            Standing::Unknown
        } else if shown.iter().any(|key| stored.iter().any(|old| old.name == key.name && old.kind == key.kind))
            || shows_changed_key(ssh, stop).await?
        {
            Standing::Changed
        } else {
            // The stored key is of another type, and the host has that one too.
            Standing::Trusted
        };
        Ok(HostKeyScan::new(stop, &shown, standing))
    }

    async fn stored_keys(&self, ssh: &Ssh<'_>) -> Result<Vec<Entry>, Diagnosis> {
        Ok(store::entries(&self.known_hosts(ssh.settings()).await?))
    }

    /// The text of the target's known_hosts.
    pub(crate) async fn known_hosts(&self, settings: &SshTarget) -> Result<String, Diagnosis> {
        let path = self.known_hosts_of(settings);
        blocking(move || store::read(&path)).await
    }

    async fn ssh_for_keys<'a>(&'a self, target: &'a Target) -> Result<Ssh<'a>, Diagnosis> {
        let Some(settings) = &target.ssh else {
            let message = format!("target {:?} is local, so it has no host key and needs none", target.name());
            return Err(Diagnosis::new(Code::InvalidTarget, message));
        };
        self.drop_other_keys(settings).await?;
        Ssh::new(self, target, settings).await
    }
}

/// ssh records a key before it authenticates, so what goes wrong after that does not matter.
async fn fetch(ssh: &Ssh<'_>, stop: &Stop, algorithms: Option<&str>) -> Result<Vec<Entry>, Diagnosis> {
    let record = tempfile::NamedTempFile::new_in(ssh.folder()).map_err(|error| state::unusable(ssh.folder(), error))?;
    let outcome = ssh.handshake(stop, Some(record.path()), algorithms).await;
    let entries = store::entries(&store::read(record.path())?);
    if !entries.is_empty() {
        return Ok(entries);
    }
    outcome?;
    Err(state::unusable(record.path(), std::io::Error::other("ssh recorded no host key there")))
}

/// Fails if the host cannot be asked.
async fn shows_changed_key(ssh: &Ssh<'_>, stop: &Stop) -> Result<bool, Diagnosis> {
    match ssh.handshake(stop, None, None).await {
        Err(diagnosis) if diagnosis.code == Code::HostKeyChanged => Ok(true),
        outcome => outcome.map(|()| false),
    }
}

/// A key's owner, in words.
pub(crate) fn owner(jump_host: Option<&str>, target: &Target) -> String {
    let target = format!("target {:?}", target.name());
    jump_host.map(|name| format!("the jump host {name} of ")).unwrap_or_default() + &target
}
