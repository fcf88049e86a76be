//! A target's settings as written ([`TargetSettings`]) and as checked ([`Target`]).

use std::fmt::Write;
use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::enrolled::Enrolment;
use crate::{Code, Diagnosis, Root};

const MAX_NAME_BYTES: usize = 255;
const MAX_INSTALL_DIR_BYTES: usize = 1024;
const DEFAULT_INSTALL_DIR: &str = pi_env_protocol::DEFAULT_INSTALL_FOLDER;
/// sshd's default for `MaxSessions`.
const DEFAULT_SESSIONS_PER_LOGIN: usize = 10;
/// ssh has four descriptors for each session, and looks at all of them for every packet.
const MAX_SESSIONS_PER_LOGIN: usize = 100;
/// The start of the name that a target's host key is stored under.
pub(crate) const ALIAS_PREFIX: &str = "pi-env-";
/// The end of a message about `host` or `user`, which does not apply to an enrolled target.
pub(crate) const SSH_CONFIG_ADVICE: &str = "; put anything else in an ssh config";

/// One `[targets.NAME]` table of the relay's config.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TargetSettings {
    /// Run the daemon as a child of the relay, without ssh.
    pub local: bool,
    /// A host name, an address or an alias from the ssh config.
    pub host: Option<String>,
    /// The ssh port.
    pub port: Option<u16>,
    /// The account on the host.
    pub user: Option<String>,
    /// The private key to log in with.
    pub identity_file: Option<PathBuf>,
    /// The ssh config to read in place of the user's and the system's.
    pub ssh_config: Option<PathBuf>,
    /// The daemon binary to run, on the relay's machine.
    pub daemon: Option<PathBuf>,
    /// Where daemons are kept on the host: absolute, or relative to the home folder there.
    pub install_dir: Option<String>,
    /// Start the daemon from a login shell, so that programs inherit what the profile sets.
    pub login_shell: bool,
    /// How many sessions may share one ssh login. With 1, each has an ssh of its own, which ends with it.
    pub sessions_per_login: Option<usize>,
    /// Let programs on the host use the relay's ssh agent.
    pub forward_agent: bool,
}

/// A place where a daemon can run, with settings that are safe to hand to ssh.
#[derive(Clone, Debug)]
pub struct Target {
    name: String,
    pub(crate) ssh: Option<SshTarget>,
    pub(crate) daemon: Option<PathBuf>,
    pub(crate) login_shell: bool,
    pub(crate) root: Option<Root>,
}

/// All that decides how to log in to a host and where its daemon is installed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SshTarget {
    pub address: Address,
    /// The name that the host's key is stored under.
    pub alias: String,
    /// Whether a config file names the target, so that the `trust` command can.
    pub is_configured: bool,
    pub identity_file: Option<PathBuf>,
    pub ssh_config: Option<PathBuf>,
    pub install_dir: String,
    pub sessions_per_login: usize,
    pub forward_agent: bool,
    /// Whether ssh may ask for a password or a code on the relay's terminal.
    pub may_prompt: bool,
    pub enrolment: Option<Enrolment>,
}

impl SshTarget {
    /// The fingerprint that the target was enrolled with.
    pub fn fingerprint(&self) -> Option<&String> {
        self.enrolment.as_ref()?.fingerprint.as_ref()
    }
}

/// What ssh is asked to connect to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub host: String,
    pub port: Option<u16>,
    pub user: Option<String>,
}

impl Target {
    /// Checks `settings`. Relative paths on the relay's machine start at `base`. Does no I/O.
    pub fn new(name: &str, settings: TargetSettings, base: &Path) -> Result<Self, Diagnosis> {
        Self::check(name, settings, base)
            .map_err(|cause| Diagnosis::new(Code::InvalidTarget, format!("target {name:?}: {cause}")))
    }

    /// The relay's own machine.
    pub fn local(name: &str) -> Self {
        Self { name: name.to_owned(), ssh: None, daemon: None, login_shell: false, root: None }
    }

    /// The host `[user@]host[:port]`. Its key is stored under that host and port, whatever `name` is.
    pub fn from_destination(name: &str, destination: &str) -> Result<Self, Diagnosis> {
        let Address { host, port, user } = Address::parse(destination)
            .map_err(|cause| Diagnosis::new(Code::InvalidTarget, format!("cannot use {destination:?}: {cause}")))?;
        let alias = format!("{}@{}", alias_for(&host.to_lowercase()), port.unwrap_or(22));
        let settings = TargetSettings { host: Some(host), port, user, ..Default::default() };
        let mut target = Self::new(name, settings, Path::new("."))?;
        if let Some(ssh) = &mut target.ssh {
            (ssh.alias, ssh.is_configured) = (alias, false);
        }
        Ok(target)
    }

    /// This target for the person who has started the relay: ssh may prompt on their terminal, and with `forward_agent`
    /// the host gets their agent.
    pub fn attended(mut self, forward_agent: bool) -> Self {
        if let Some(ssh) = &mut self.ssh {
            (ssh.may_prompt, ssh.forward_agent) = (true, forward_agent);
        }
        self
    }

    /// The name that clients ask for.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the daemon is a child of the relay.
    pub fn is_local(&self) -> bool {
        self.ssh.is_none()
    }

    fn check(name: &str, settings: TargetSettings, base: &Path) -> Result<Self, String> {
        let TargetSettings {
            local,
            host,
            port,
            user,
            identity_file,
            ssh_config,
            daemon,
            install_dir,
            login_shell,
            sessions_per_login,
            forward_agent,
        } = settings;
        let path = |setting, path: Option<PathBuf>| path.map(|path| resolve(setting, &path, base)).transpose();
        let ssh = match (local, host) {
            (true, _) if install_dir.is_some() => {
                return Err("`local = true` installs nothing; remove install_dir".into());
            }
            (true, _) if sessions_per_login.is_some() => {
                return Err("`local = true` has no login; remove sessions_per_login".into());
            }
            (true, _) if forward_agent => {
                return Err("with `local = true`, programs have the relay's agent already; remove forward_agent".into());
            }
            (true, None) if port.is_none() && user.is_none() && identity_file.is_none() && ssh_config.is_none() => None,
            (true, _) => {
                return Err("`local = true` uses no ssh; remove host, port, user, identity_file and ssh_config".into());
            }
            (false, None) => return Err("it needs `host = \"...\"` or `local = true`".into()),
            (false, Some(host)) => Some(SshTarget {
                address: Address { host, port, user }.checked()?,
                alias: alias_for(name),
                is_configured: true,
                forward_agent,
                may_prompt: false,
                enrolment: None,
                identity_file: path("identity_file", identity_file)?,
                ssh_config: path("ssh_config", ssh_config)?,
                install_dir: check_install_dir(install_dir.as_deref().unwrap_or(DEFAULT_INSTALL_DIR))?,
                sessions_per_login: match sessions_per_login.unwrap_or(DEFAULT_SESSIONS_PER_LOGIN) {
                    count @ 1..=MAX_SESSIONS_PER_LOGIN => count,
                    _ => return Err(format!("sessions_per_login must be from 1 to {MAX_SESSIONS_PER_LOGIN}")),
                },
            }),
        };
        Ok(Self { name: name.to_owned(), ssh, daemon: path("daemon", daemon)?, login_shell, root: None })
    }
}

impl Address {
    /// Reads `[ssh://][user@]host[:port]`, where an IPv6 address needs brackets only before a port.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.strip_prefix("ssh://").unwrap_or(text);
        let (user, rest) = text.rsplit_once('@').map_or((None, text), |(user, rest)| (Some(user.to_owned()), rest));
        let (host, port) = match rest.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                (host, Some(port.parse().map_err(|_| format!("{port:?} is not a port from 1 to 65535"))?))
            }
            _ => (rest, None),
        };
        Self { host: host.trim_matches(['[', ']']).to_owned(), port, user }.checked()
    }

    /// ssh puts the host and the user into a `ProxyCommand` unquoted, so neither may hold what a shell would run.
    /// Windows' accounts need `\` and `#`, which at worst break such a command.
    pub fn checked(self) -> Result<Self, String> {
        let plain = |setting: &str, text: &str, also: &str| {
            let allowed = |c: char| c.is_alphanumeric() || "._-+@".contains(c) || also.contains(c);
            if text.is_empty() || text.len() > MAX_NAME_BYTES || text.starts_with('-') || !text.chars().all(allowed) {
                return Err(format!(
                    "{setting} {text:?} must have 1 to {MAX_NAME_BYTES} letters, digits or any of ._-+@{also} and not \
                     start with \"-\"{SSH_CONFIG_ADVICE}"
                ));
            }
            Ok(())
        };
        plain("host", &self.host, ":%/=")?;
        if let Some(user) = &self.user {
            plain("user", user, ":%/=#\\")?;
        }
        let address = self.host.rsplit('@').next().and_then(|host| host.split('%').next()).unwrap_or_default();
        if address.contains(':') && address.parse::<Ipv6Addr>().is_err() {
            return Err(format!("host {:?} is not a name or an address; a port goes in `port`", self.host));
        }
        if self.port == Some(0) {
            return Err("port must be from 1 to 65535".into());
        }
        Ok(self)
    }
}

/// ssh folds an alias to lower case and known_hosts reads patterns in it, so all else is escaped.
fn alias_for(name: &str) -> String {
    name.bytes().fold(ALIAS_PREFIX.to_owned(), |mut alias, byte| {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-' => alias.push(byte.into()),
            _ => drop(write!(alias, "+{byte:02x}")),
        }
        alias
    })
}

/// A path as a config gives it: `~` is the home folder, and a relative path starts at `base`.
pub fn config_path(path: &Path, base: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}

fn resolve(setting: &str, path: &Path, base: &Path) -> Result<PathBuf, String> {
    if path.as_os_str().is_empty() {
        return Err(format!("{setting} is empty; give a path or remove it"));
    }
    let path = config_path(path, base);
    let path = std::path::absolute(&path).map_err(|error| format!("{setting} {path:?}: {error}"))?;
    if setting != "daemon" {
        crate::ssh::check_path(&path).map_err(|cause| format!("{setting} {cause}"))?;
    }
    Ok(path)
}

/// Gives the folder as absolute, or as relative to the home on the host.
fn check_install_dir(dir: &str) -> Result<String, String> {
    if dir.is_empty() || dir.len() > MAX_INSTALL_DIR_BYTES || dir.contains(char::is_control) {
        return Err(format!("install_dir must be a path of 1 to {MAX_INSTALL_DIR_BYTES} bytes on one line"));
    }
    match dir.strip_prefix('~') {
        None => Ok(dir.to_owned()),
        Some(rest) if rest.is_empty() || rest.starts_with(['/', '\\']) => Ok(format!(".{rest}")),
        Some(_) => Err(format!("install_dir {dir:?} names another user's home; write the path out")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_host(host: &str) -> Result<Target, Diagnosis> {
        Target::new("t", TargetSettings { host: Some(host.into()), ..Default::default() }, Path::new("/"))
    }

    #[test]
    fn destinations_are_split_as_ssh_splits_them() {
        for (text, user, host, port) in [
            ("box", None, "box", None),
            ("me@corp@box:2222", Some("me@corp"), "box", Some(2222)),
            ("ssh://me@[::1]:22", Some("me"), "::1", Some(22)),
            ("[::1]", None, "::1", None),
            ("fe80::1%eth0", None, "fe80::1%eth0", None),
        ] {
            assert_eq!(Address::parse(text), Ok(Address { host: host.into(), port, user: user.map(Into::into) }));
        }
        for text in ["", "box:0", "box:65536", "box:/srv", "@box", "-l@box"] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_host_cannot_be_an_option_or_a_command() {
        for host in ["", "-oProxyCommand=x", "a b", "a\nb", "$(x)", "`x`", "a;b", "a'b", "box:22"] {
            assert_eq!(with_host(host).unwrap_err().code, Code::InvalidTarget, "{host}");
        }
        assert!(with_host("me@gpu-1.example").is_ok());
    }

    #[test]
    fn different_names_never_share_a_host_key() {
        assert_eq!(alias_for("gpu"), "pi-env-gpu");
        assert_eq!(alias_for("Gpu *"), "pi-env-+47pu+20+2a");
        let alias = |destination| Target::from_destination("up", destination).unwrap().ssh.unwrap().alias;
        assert_eq!(alias("me@box"), alias("you@BOX:22"));
        assert_ne!(alias("box"), alias("box:2222"));
    }
}
