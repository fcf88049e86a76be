//! Targets that an application's users add while the relay runs, and that are therefore not trusted.
//!
//! Such a target has a folder with its own ssh key and its own known_hosts, and ssh reads none of the relay user's
//! config for it. Its host is resolved here, checked against the [`AddressRules`], and given to ssh as an address, so
//! that a second lookup cannot lead elsewhere. The relay decides where the folder is and how long it stays.

mod addresses;

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

pub use self::addresses::AddressRules;
use crate::diagnosis::last_words;
use crate::target::{Address, SSH_CONFIG_ADVICE};
use crate::{Code, Diagnosis, Target, TargetSettings, parse_fingerprint, state};

const KEY_FILE: &str = "id_ed25519";
const MAX_HOST_BYTES: usize = 253;
const LOOKUP_LIMIT: Duration = Duration::from_secs(15);
/// How many of a name's addresses are tried, each of which may take ssh's whole `ConnectTimeout`.
const MAX_ADDRESSES: usize = 4;

/// A user's machine, in values that are checked and spelled in one way.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Machine {
    /// A DNS name in lower case, or an IP address without brackets.
    pub host: String,
    /// The ssh port.
    pub port: u16,
    /// The account.
    pub user: String,
    /// The only host key to trust. Without it, a key has to be accepted as for any other target.
    pub fingerprint: Option<String>,
}

/// What sets an enrolled target apart from a configured one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Enrolment {
    pub folder: PathBuf,
    pub fingerprint: Option<String>,
    pub rules: AddressRules,
}

impl Machine {
    /// Checks values as a user has typed or pasted them. The error names the value and what is wrong with it.
    pub fn new(host: &str, port: u16, user: &str, fingerprint: Option<&str>) -> Result<Self, String> {
        let (host, user) = (parse_host(host.trim())?, user.trim().to_owned());
        let address = Address { host: host.clone(), port: Some(port), user: Some(user.clone()) };
        address.checked().map_err(|cause| cause.trim_end_matches(SSH_CONFIG_ADVICE).to_owned())?;
        Ok(Self { host, port, user, fingerprint: fingerprint.map(parse_fingerprint).transpose()? })
    }

    /// Fails unless the host has an address at this moment that `rules` allow. Connects to nothing.
    pub async fn check_address(&self, rules: &AddressRules) -> Result<(), Diagnosis> {
        resolve(&self.host, rules).await.map(drop)
    }
}

impl Target {
    /// The target for `machine`, whose `folder` has been filled by [`generate_key`]. No two enrolments may ever have the
    /// same folder, since it is what keeps their logins apart. Does no I/O.
    pub fn enrolled(name: &str, machine: Machine, folder: &Path, rules: AddressRules) -> Result<Self, Diagnosis> {
        let Machine { host, port, user, fingerprint } = machine;
        let settings = TargetSettings {
            host: Some(host),
            port: Some(port),
            user: Some(user),
            identity_file: Some(KEY_FILE.into()),
            ..Default::default()
        };
        let mut target = Self::new(name, settings, folder)?;
        if let Some(ssh) = &mut target.ssh {
            ssh.enrolment = Some(Enrolment { folder: folder.to_owned(), fingerprint, rules });
        }
        Ok(target)
    }

    /// The private folder of an enrolled target, which is removed with it. `None` for any other target.
    pub fn enrolled_folder(&self) -> Option<&Path> {
        Some(&self.ssh.as_ref()?.enrolment.as_ref()?.folder)
    }
}

/// Creates `folder` with a new ssh key in it, and gives the line for `authorized_keys`. Blocks.
pub fn generate_key(folder: &Path, comment: &str) -> io::Result<String> {
    state::create_dir(folder)?;
    let key = folder.join(KEY_FILE);
    let mut command = Command::new("ssh-keygen");
    command.args(["-q", "-t", "ed25519", "-N", "", "-C", comment, "-f"]).arg(&key).stdin(Stdio::null());
    let output = command.output().map_err(|error| io::Error::other(format!("cannot run ssh-keygen: {error}")))?;
    if !output.status.success() {
        let said = last_words(&String::from_utf8_lossy(&output.stderr));
        return Err(io::Error::other(format!("ssh-keygen made no key ({said})")));
    }
    // ssh can derive the public key, so only the private one has to survive a crash.
    let public_key = std::fs::read_to_string(key.with_extension("pub"))?;
    std::fs::remove_file(key.with_extension("pub"))?;
    File::open(&key)?.sync_all()?;
    File::open(folder)?.sync_all()?;
    Ok(public_key.trim().to_owned())
}

/// The addresses of `host` that may be dialled, of which there is at least one, in the system's order of preference.
/// No message shows a refused address, since that would tell a stranger what the relay's own DNS knows.
pub(crate) async fn resolve(host: &str, rules: &AddressRules) -> Result<VecDeque<IpAddr>, Diagnosis> {
    let lookup = tokio::time::timeout(LOOKUP_LIMIT, tokio::net::lookup_host((host, 0))).await;
    let found = lookup.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())).map_err(|error| {
        Diagnosis::new(Code::HostUnreachable, format!("cannot resolve the host {host:?} ({error}); check its spelling"))
    })?;
    let allowed = choose(found.map(|found| found.ip()), rules);
    if allowed.is_empty() {
        let message = format!(
            "the host {host:?} has no address on the public internet; give one that has, or have the relay's operator \
             list its network in `enrolment.private_networks`"
        );
        return Err(Diagnosis::new(Code::AddressRefused, message));
    }
    Ok(allowed)
}

fn choose(found: impl Iterator<Item = IpAddr>, rules: &AddressRules) -> VecDeque<IpAddr> {
    found.filter(|address| rules.allows(*address)).map(|address| address.to_canonical()).take(MAX_ADDRESSES).collect()
}

fn parse_host(text: &str) -> Result<String, String> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    if let Ok(address) = bare.parse::<IpAddr>() {
        return Ok(address.to_string());
    }
    let is_label = |label: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        (1..=63).contains(&label.len()) && !label.starts_with('-') && label.bytes().all(is_allowed)
    };
    if text.len() <= MAX_HOST_BYTES && text.strip_suffix('.').unwrap_or(text).split('.').all(is_label) {
        return Ok(text.to_ascii_lowercase());
    }
    Err(format!(
        "host {text:?} is not an IP address, or a DNS name in ASCII of at most {MAX_HOST_BYTES} characters; the port \
         and the user have fields of their own"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_spelled_in_one_way() {
        for (given, stored) in [(" Box.Example\n", "box.example"), ("[2600:0::1]", "2600::1"), ("a.b.", "a.b.")] {
            assert_eq!(Machine::new(given, 22, "me", None).unwrap().host, stored);
        }
    }

    #[test]
    fn a_host_that_ssh_would_read_as_something_else_is_refused() {
        let long = "a.".repeat(127);
        for host in ["", ".", "a..b", "-oProxyCommand=x", "me@box", "box:22", "ssh://box", "fe80::1%eth0", "bü", &long]
        {
            assert!(Machine::new(host, 22, "me", None).is_err(), "{host}");
        }
    }

    #[test]
    fn of_a_name_with_several_addresses_only_allowed_ones_are_dialled() {
        let parse = |list: &'static str| list.split(' ').map(|address| address.parse::<IpAddr>().unwrap());
        let found = parse("10.0.0.1 2600::1 ::1 ::ffff:11.0.0.1 11.0.0.2 11.0.0.3 11.0.0.4");
        assert!(choose(found, &AddressRules::default()).into_iter().eq(parse("2600::1 11.0.0.1 11.0.0.2 11.0.0.3")));
    }
}
