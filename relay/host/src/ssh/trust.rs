//! How ssh is told which keys vouch for a host.
//!
//! A target's key is stored under an alias, so that it stays valid when the address changes. But ssh also compares a
//! host certificate's principals with that alias. So when the relay's known_hosts has a `@cert-authority` line, ssh is
//! given the host's real name, and a file with just those lines that apply to this host, under the pattern `*`.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::config::path_value;
use super::{Ssh, Stop, program, run};
use crate::target::ALIAS_PREFIX;
use crate::{Code, Diagnosis};

const AUTHORITY: &str = "@cert-authority";

/// The name under which ssh looks a host up, and where.
pub(crate) struct Trust {
    pub name: String,
    /// In place of the relay's known_hosts.
    pub file: Option<PathBuf>,
}

impl Trust {
    /// These options apply to the last host alone, and not to its jump hosts.
    pub fn apply_to(&self, command: &mut Command) {
        command.args(["-o", &format!("HostKeyAlias {}", self.name)]);
        if let Some(path) = &self.file {
            command.args(["-o", &format!("UserKnownHostsFile {}", path_value(path))]);
        }
    }
}

impl Ssh<'_> {
    /// Whether the relay's known_hosts names a certificate authority, for whichever host.
    pub async fn has_authorities(&self) -> Result<bool, Diagnosis> {
        Ok(self.hosts.known_hosts(self.settings).await?.lines().any(|line| line.trim_start().starts_with(AUTHORITY)))
    }

    /// What vouches for `stop` at this moment.
    pub async fn trust(&self, stop: &Stop) -> Result<Trust, Diagnosis> {
        let path = self.hosts.known_hosts_of(self.settings);
        if !self.has_authorities().await? {
            return Ok(Trust { name: stop.name.clone(), file: self.settings.enrolment.is_some().then_some(path) });
        }
        // ssh looks for an authority with the port in the name, and then without.
        let mut names = vec![&stop.name, &stop.usual_name, &stop.principal];
        names.dedup();
        let mut text = String::new();
        for name in names {
            for line in lines_for(name, &path).await?.lines() {
                text.extend(for_any_host(line, name, stop));
            }
        }
        Ok(Trust { name: stop.principal.clone(), file: Some(self.hosts.store_ssh_file("known_hosts", text).await?) })
    }
}

/// The lines of a known_hosts file that match `name`. ssh-keygen knows patterns and hashed names.
pub(super) async fn lines_for(name: &str, file: &Path) -> Result<String, Diagnosis> {
    let mut command = program("ssh-keygen");
    command.args(["-F", name, "-f"]).arg(file);
    let output = run(command).await.map_err(|error| {
        let message = format!("cannot run ssh-keygen, which finds a host's certificate authorities: {error}");
        Diagnosis::new(Code::SshUnavailable, message)
    });
    Ok(output?.stdout)
}

/// Gives a line that matched `name` with `*` as its pattern, if it counts for `stop`.
fn for_any_host(line: &str, name: &str, stop: &Stop) -> Option<String> {
    let fields: Vec<_> = line.split_ascii_whitespace().collect();
    let is_alias = name == stop.name && !stop.is_jump;
    match fields[..] {
        // `*,!db.example` matches any alias, so the alias counts only in a pattern that was written for aliases.
        [AUTHORITY, pattern, ..] if is_alias && !pattern.contains(ALIAS_PREFIX) => None,
        [marker @ (AUTHORITY | "@revoked"), _, kind, key, ..] => Some(format!("{marker} * {kind} {key}\n")),
        [pattern, kind, key, ..] if name == stop.name && !pattern.starts_with('#') => Some(format!("* {kind} {key}\n")),
        _ => None,
    }
}
