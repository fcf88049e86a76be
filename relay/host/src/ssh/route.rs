//! The machines on the way to a target, as the ssh config lays them out.

use std::path::PathBuf;

use super::trust::lines_for;
use super::{Ssh, program, run, unavailable};
use crate::target::Address;
use crate::{Code, Diagnosis};

const MAX_JUMPS: usize = 8;

/// One ssh server: the target itself or a jump host.
#[derive(Clone, Debug)]
pub(crate) struct Stop {
    pub address: Address,
    /// The jump hosts before this one, when the list that named it named them too.
    pub via: Option<String>,
    /// The name that ssh by itself would store this host's key under.
    pub usual_name: String,
    /// The name that a host certificate must be made out to.
    pub principal: String,
    /// The host's real name and port, which tell whether two targets are on one ssh server.
    pub server: String,
    /// The name in the relay's known_hosts.
    pub name: String,
    pub is_jump: bool,
    /// Whether ssh is told of an agent for this host, which may or may not be running.
    pub has_agent: bool,
}

impl Stop {
    /// The name in the relay's known_hosts, unless this is the target.
    pub fn jump_host(&self) -> Option<&str> {
        self.is_jump.then_some(&self.name)
    }
}

impl Ssh<'_> {
    /// The jump hosts in the order in which they are dialled, and then the target. Connects to nothing.
    pub async fn route(&self) -> Result<Vec<Stop>, Diagnosis> {
        if self.settings.enrolment.is_some() {
            return Ok(vec![self.direct_stop()]);
        }
        let invalid = |cause: &str| {
            let message = format!("the ProxyJump of target {:?} {cause}; correct the ssh config", self.target.name());
            Diagnosis::new(Code::InvalidTarget, message)
        };
        let mut stops = Vec::new();
        let mut next = Some((self.settings.address.clone(), None));
        while let Some((address, via)) = next.take() {
            if stops.len() > MAX_JUMPS {
                return Err(invalid(&format!("loops, or has more than {MAX_JUMPS} hosts")));
            }
            let mut command = self.command();
            command.arg("-G");
            super::add_destination(&mut command, &address, via.as_deref());
            let output = run(command).await.map_err(unavailable)?;
            if !output.succeeded {
                return Err(Diagnosis::new(Code::InvalidTarget, self.diagnose(&output.stderr, None).message));
            }
            let get = |option| setting(&output.stdout, option);
            if let Some(jumps) = get("proxyjump") {
                let (before, last) = jumps.rsplit_once(',').map_or((None, jumps), |(rest, last)| (Some(rest), last));
                next = Some((Address::parse(last).map_err(|cause| invalid(&cause))?, before.map(str::to_owned)));
            }
            let host = get("hostname").unwrap_or(&address.host);
            let usual_name = match (get("hostkeyalias"), get("port")) {
                (Some(alias), _) => alias.to_owned(),
                (None, None | Some("22")) => host.to_owned(),
                (None, Some(port)) => format!("[{host}]:{port}"),
            };
            let is_jump = !stops.is_empty();
            let name = if is_jump { usual_name.clone() } else { self.settings.alias.clone() };
            let principal = get("hostkeyalias").unwrap_or(host).to_lowercase();
            let server = format!("{host} port {}", get("port").unwrap_or("22"));
            let has_agent = match get("identityagent") {
                None | Some("SSH_AUTH_SOCK") => std::env::var_os("SSH_AUTH_SOCK").is_some_and(|path| !path.is_empty()),
                Some(agent) => agent != "none",
            };
            stops.push(Stop { address, via, usual_name, principal, server, name, is_jump, has_agent });
        }
        stops.reverse();
        Ok(stops)
    }

    /// The whole route of a target that has no ssh config.
    fn direct_stop(&self) -> Stop {
        let (address, name) = (self.settings.address.clone(), self.settings.alias.clone());
        let (host, port) = (address.host.clone(), address.port.unwrap_or(22));
        let usual_name = if port == 22 { host.clone() } else { format!("[{host}]:{port}") };
        let server = format!("{host} port {port}");
        Stop { address, via: None, usual_name, principal: host, server, name, is_jump: false, has_agent: false }
    }

    /// The lines for `stop` in the known_hosts files that the user's own ssh reads.
    pub async fn users_known_hosts(&self, stop: &Stop) -> String {
        if self.settings.enrolment.is_some() {
            return String::new();
        }
        let mut command = program("ssh");
        command.arg("-G").args(self.settings.ssh_config.iter().flat_map(|path| ["-F".as_ref(), path.as_os_str()]));
        super::add_destination(&mut command, &stop.address, None);
        let resolved = run(command).await.map(|output| output.stdout).unwrap_or_default();
        let files = setting(&resolved, "userknownhostsfile").unwrap_or_default().split(' ').map(PathBuf::from);
        // That list cannot spell a home with a space in it, and ignores $HOME.
        let usual = std::env::home_dir().map(|home| home.join(".ssh/known_hosts"));
        let mut lines = String::new();
        for file in files.chain(usual).filter(|file| file.is_file()) {
            lines += &lines_for(&stop.usual_name, &file).await.unwrap_or_default();
        }
        lines
    }
}

/// One value from the output of `ssh -G`.
fn setting<'a>(resolved: &'a str, option: &str) -> Option<&'a str> {
    resolved.lines().find_map(|line| line.strip_prefix(option)?.strip_prefix(' '))
}
