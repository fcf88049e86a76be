//! Command lines for the system's ssh. The user's config picks the route; [`config`] pins everything else.

mod chatter;
mod config;
mod dial;
mod failure;
mod prompts;
mod route;
mod trust;

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use data_encoding::HEXLOWER;
use ring::digest::{SHA256, digest};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

pub(crate) use self::chatter::{Chatter, WEAK_KEY_EXCHANGE};
pub(crate) use self::config::{Pins, check_path};
use self::config::{include_value, path_value};
pub(crate) use self::failure::{SSH_FAILED, killed, tells_of_broken_connection, unavailable};
pub(crate) use self::prompts::{TYPED_LOGIN_LIMIT, lock_terminal};
pub(crate) use self::route::Stop;
use self::trust::Trust;
use crate::backoff::Attempt;
use crate::diagnosis::printable;
use crate::logins::LoginKey;
use crate::sys::{Leader, Terminal};
use crate::target::{Address, SshTarget};
use crate::{Code, Diagnosis, Hosts, Step, Target, blocking, state};

/// How long ssh may take to log in, through all jump hosts.
pub(crate) const LOGIN_LIMIT: Duration = Duration::from_secs(60);
/// A `ProxyCommand` may leave a helper running, which keeps ssh's pipes open.
const LAST_OUTPUT_LIMIT: Duration = Duration::from_secs(1);
const MAX_OUTPUT_BYTES: u64 = 256 * 1024;

/// ssh, set up for one target.
pub(crate) struct Ssh<'a> {
    hosts: &'a Hosts,
    target: &'a Target,
    settings: &'a SshTarget,
    pins: &'a Pins,
    config: PathBuf,
    /// The checked addresses of an enrolled target that have not failed yet. The first is the one in use.
    addresses: tokio::sync::Mutex<VecDeque<IpAddr>>,
}

/// What one login to the target goes by.
pub(crate) struct Login {
    trust: Trust,
    address: Address,
}

impl<'a> Ssh<'a> {
    /// Checks the files that the target names, and writes the config if it is not there yet.
    pub async fn new(hosts: &'a Hosts, target: &'a Target, settings: &'a SshTarget) -> Result<Self, Diagnosis> {
        let known_hosts = hosts.known_hosts_of(settings);
        check_path(&known_hosts).map_err(|cause| Diagnosis::new(Code::StateUnusable, format!("state_dir: {cause}")))?;
        // ssh passes over a missing `Include` in silence, and over a missing key with a hint that is easily lost.
        for (setting, path) in [("identity_file", &settings.identity_file), ("ssh_config", &settings.ssh_config)] {
            let Some(path) = path else { continue };
            tokio::fs::File::open(path).await.map_err(|error| {
                let name = target.name();
                let message = format!("cannot read {path:?}, the `{setting}` of target {name:?}: {error}; correct it");
                Diagnosis::new(Code::InvalidTarget, message)
            })?;
        }
        let pins = hosts.0.pins.get_or_try_init(Pins::detect).await?;
        let included = match &settings.ssh_config {
            Some(path) => Some(include_value(hosts, path).await?),
            None => None,
        };
        let text = match settings.enrolment {
            Some(_) => pins.enrolled_config(),
            None => pins.config(&known_hosts, included.as_deref()),
        };
        let config = hosts.store_ssh_file("config", text).await?;
        Ok(Self { hosts, target, settings, pins, config, addresses: Default::default() })
    }

    pub fn target(&self) -> &'a Target {
        self.target
    }

    pub fn settings(&self) -> &'a SshTarget {
        self.settings
    }

    /// Comes before each login, and fails if the target is backing off. The caller finishes the attempt.
    pub async fn prepare_login(&self, key: &LoginKey) -> Result<(Login, Attempt<'a>), Diagnosis> {
        // This also refuses jump hosts that lead to each other, with which ssh would start copies of itself without end.
        let Some(stop) = self.route().await?.pop() else { unreachable!("a route ends with its target") };
        let stop = self.resolve(&stop).await?;
        let login = Login { trust: self.trust(&stop).await?, address: stop.address };
        Ok((login, self.hosts.0.backoff.begin_login(&stop.server, key).await?))
    }

    /// Logs in to the target and runs `remote_command`.
    pub fn session(&self, login: &Login, remote_command: &str) -> Command {
        let mut command = self.login(login, self.running_a_command());
        command.arg(remote_command);
        command
    }

    /// Logs in to the target, runs nothing, and takes requests for sessions on `socket`.
    pub fn master(&self, login: &Login, socket: &Path, terminal: Terminal) -> Command {
        let path = format!("ControlPath {}", path_value(socket));
        let prompts = if terminal == Terminal::Shared { "BatchMode no" } else { "BatchMode yes" };
        self.login(login, ["-N", "-o", "ControlMaster yes", "-o", &path, "-o", prompts])
    }

    fn login<'o>(&self, login: &Login, options: impl IntoIterator<Item = &'o str>) -> Command {
        let mut command = self.connection(&login.trust);
        command.args(options).args(["-o", "LogLevel VERBOSE"]);
        if self.settings.forward_agent {
            // Of `-a` and `-A`, the later one counts.
            command.arg("-A");
        }
        if let Some(path) = &self.settings.identity_file {
            command.args(["-o", &format!("IdentityFile {}", path_value(path)), "-o", "IdentitiesOnly yes"]);
        }
        add_destination(&mut command, &login.address, None);
        command
    }

    /// Goes as far as the key exchange with `stop`, and offers no credential. With `record_in`, any key is accepted
    /// and written there; without, the key must be a trusted one.
    pub async fn handshake(
        &self,
        stop: &Stop,
        record_in: Option<&Path>,
        algorithms: Option<&str>,
    ) -> Result<(), Diagnosis> {
        loop {
            match self.handshake_at(&self.resolve(stop).await?, record_in, algorithms).await {
                Err(failure) if self.try_next_address(&failure).await => {}
                outcome => return outcome,
            }
        }
    }

    async fn handshake_at(
        &self,
        stop: &Stop,
        record_in: Option<&Path>,
        algorithms: Option<&str>,
    ) -> Result<(), Diagnosis> {
        let trust = match record_in {
            Some(path) => Trust { name: stop.name.clone(), file: Some(path.to_owned()) },
            None => self.trust(stop).await?,
        };
        let mut command = self.connection(&trust);
        command.args(self.running_a_command()).args(["-o", "PreferredAuthentications none"]);
        if record_in.is_some() {
            command.args(["-o", "StrictHostKeyChecking accept-new"]);
        }
        if let Some(algorithms) = algorithms {
            command.args(["-o", &format!("HostKeyAlgorithms {algorithms}")]);
        }
        add_destination(&mut command, &stop.address, stop.via.as_deref());
        command.arg("exit 0");
        self.hosts.0.backoff.begin_scan(&stop.server).await?;
        match run(command).await {
            Ok(output) if output.succeeded => Ok(()),
            Ok(output) => match self.diagnose(&output.stderr, (!stop.is_jump).then_some(&trust.name)) {
                // Only a host whose key has passed gets to refuse the login.
                diagnosis if diagnosis.step() == Step::Login => Ok(()),
                diagnosis => Err(diagnosis),
            },
            Err(error) if error.kind() == io::ErrorKind::TimedOut => Err(self.timed_out("")),
            Err(error) => Err(unavailable(error)),
        }
    }

    /// A folder of ours for files that ssh writes.
    pub fn folder(&self) -> &Path {
        self.config.parent().unwrap_or(&self.config)
    }

    /// Options here apply to the last host alone, and not to its jump hosts.
    fn connection(&self, trust: &Trust) -> Command {
        let mut command = self.command();
        command.args(["-T", "-a", "-x"]);
        trust.apply_to(&mut command);
        command
    }

    fn running_a_command(&self) -> impl Iterator<Item = &'static str> {
        self.pins.session_type().into_iter().flat_map(|option| ["-o", option])
    }

    fn command(&self) -> Command {
        let mut command = program("ssh");
        // For a jump host ssh pastes this path into a shell command, unquoted. Our own file name is safe there.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
        if self.config.to_string_lossy().chars().all(is_plain) {
            command.arg("-F").arg(&self.config);
        } else {
            command.current_dir(self.folder()).arg("-F").args(self.config.file_name());
        }
        command
    }
}

fn add_destination(command: &mut Command, address: &Address, via: Option<&str>) {
    let port = address.port.map(|port| port.to_string());
    for (flag, value) in [("-l", address.user.as_deref()), ("-p", port.as_deref()), ("-J", via)] {
        command.args(value.into_iter().flat_map(|value| [flag, value]));
    }
    command.args(["--", &address.host]);
}

fn program(name: &str) -> Command {
    let mut command = Command::new(name);
    // An ssh inside a ProxyCommand does not get our pins, and with no terminal it would open a dialog.
    command.env("SSH_ASKPASS_REQUIRE", "never");
    // ssh starts jump hosts and proxies through $SHELL, which for a service's account refuses to run anything.
    if std::env::var("SHELL").is_ok_and(|shell| shell.ends_with("/nologin") || shell.ends_with("/false")) {
        command.env("SHELL", "/bin/sh");
    }
    command
}

struct Output {
    succeeded: bool,
    stdout: String,
    stderr: String,
}

/// Runs a short command to its end, within [`LOGIN_LIMIT`].
async fn run(mut command: Command) -> io::Result<Output> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = Leader::spawn(command, Terminal::None).await?;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let finished = async {
        let (out, err) = (read_into(child.0.stdout.take(), &mut stdout), read_into(child.0.stderr.take(), &mut stderr));
        let mut reading = std::pin::pin!(async { tokio::join!(out, err) });
        tokio::select! {
            _ = &mut reading => child.0.wait().await,
            status = child.0.wait() => {
                let _ = tokio::time::timeout(LAST_OUTPUT_LIMIT, reading).await;
                status
            }
        }
    };
    let status = tokio::time::timeout(LOGIN_LIMIT, finished).await??;
    Ok(Output { succeeded: status.success(), stdout: text(&stdout), stderr: without_chatter(&text(&stderr)) })
}

async fn read_into(stream: Option<impl AsyncRead + Unpin>, bytes: &mut Vec<u8>) {
    if let Some(stream) = stream {
        let _ = stream.take(MAX_OUTPUT_BYTES).read_to_end(bytes).await;
    }
}

fn text(bytes: &[u8]) -> String {
    bytes.split(|byte| *byte == b'\n').map(|line| printable(line) + "\n").collect()
}

fn without_chatter(stderr: &str) -> String {
    let rest = |line| Chatter::of(line).map_or(line, |chatter| chatter.rest());
    stderr.lines().flat_map(|line| [rest(line), "\n"]).collect()
}

impl Hosts {
    /// Gives the path of a file with this text, for ssh to read. It is named by its content, so that relays that share
    /// a state_dir never change a file under each other.
    async fn store_ssh_file(&self, kind: &str, text: String) -> Result<PathBuf, Diagnosis> {
        let name = format!("{kind}-{}", HEXLOWER.encode(&digest(&SHA256, text.as_bytes()).as_ref()[..16]));
        let path = self.0.state_dir.join("ssh").join(name);
        blocking(move || {
            if !std::fs::read(&path).is_ok_and(|stored| stored == text.as_bytes()) {
                state::replace(&path, text.as_bytes()).map_err(|error| state::unusable(&path, error))?;
            }
            Ok(path)
        })
        .await
    }

    /// Advice, if `target` forwards an agent and there is none. ssh itself passes over that in silence.
    pub async fn agent_warning(&self, target: &Target) -> Option<&'static str> {
        let settings = target.ssh.as_ref().filter(|settings| settings.forward_agent)?;
        let stop = Ssh::new(self, target, settings).await.ok()?.route().await.ok()?.pop()?;
        (!stop.has_agent).then_some(
            "there is no ssh agent to forward; start the relay with SSH_AUTH_SOCK set, or name one with IdentityAgent \
             in the ssh config",
        )
    }

    /// What `ssh -V` says, once ssh is known to be usable.
    pub async fn ssh_version(&self) -> Result<String, Diagnosis> {
        self.0.pins.get_or_try_init(Pins::detect).await?;
        let mut command = program("ssh");
        command.arg("-V");
        Ok(run(command).await.map_err(unavailable)?.stderr.trim().to_owned())
    }
}
