//! Commands, flags and their help.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueHint};
use clap_complete::Shell;
use pi_env_host::Root;

use crate::auth::{Grant, MAX_SUBJECT_BYTES};
use crate::config::{WebAddress, parse_duration};
use crate::preview::PreviewUrl;

/// Gives browsers and workers the files, commands and terminals of machines that ssh reaches
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  pi-env-relay up                  An IDE for this machine
  pi-env-relay up me@gpu-box       An IDE for a host
  pi-env-relay serve --config relay.toml

Exit codes: 0 done, 1 failed, 2 wrong arguments, 78 wrong config"
)]
pub struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve the IDE on loopback for this machine or one host, and print the link to open
    #[command(after_help = "Example:\n  pi-env-relay up me@gpu-box:2222 --cwd projects/app")]
    Up(Up),

    /// Serve the targets of a config. SIGHUP reloads it, SIGTERM drains, SIGINT stops at once
    #[command(after_help = "Example:\n  pi-env-relay serve --config relay.toml")]
    Serve(ConfigFile),

    /// Print a token for one target, or for the routes that enrol targets
    #[command(
        after_help = "Example:\n  pi-env-relay token --config relay.toml --target gpu --allow read,write,exec --ttl 1h"
    )]
    Token(Token),

    /// Print a link that pairs one device, which then needs no token
    #[command(after_help = "Example:\n  pi-env-relay pair --config relay.toml --target gpu --name phone")]
    Pair(Pair),

    /// List the paired devices, or remove one
    #[command(
        after_help = "Examples:\n  pi-env-relay devices\n  pi-env-relay devices --config relay.toml --remove phone"
    )]
    Devices {
        /// The relay's TOML file [default: the devices of `up`]
        #[arg(long, short = 'c', value_name = "FILE", value_hint = ValueHint::FilePath)]
        config: Option<PathBuf>,
        /// Remove the device with this name or id, which ends its sessions
        #[arg(long, value_name = "NAME")]
        remove: Option<String>,
    },

    /// End a subject's sessions, and refuse the tokens that it got until now
    #[command(after_help = "Example:\n  pi-env-relay revoke --config relay.toml user-42")]
    Revoke {
        #[command(flatten)]
        config: ConfigFile,
        /// The `sub` of the tokens
        #[arg(value_parser = subject)]
        subject: String,
    },

    /// Sign with a new key from now on; the one before stays good until it is retired
    #[command(
        after_help = "Examples:\n  pi-env-relay rotate --config relay.toml\n  pi-env-relay rotate --config relay.toml --retire"
    )]
    Rotate {
        #[command(flatten)]
        config: ConfigFile,
        /// Make no new key, but stop accepting the previous one
        #[arg(long)]
        retire: bool,
    },

    /// Accept a target's host key
    #[command(after_help = "Example:\n  pi-env-relay trust --config relay.toml gpu --fingerprint SHA256:...")]
    Trust {
        #[command(flatten)]
        config: ConfigFile,
        /// A configured or enrolled target
        target: String,
        /// Accept the key if it has this fingerprint, without asking; repeat it for jump hosts
        #[arg(long, value_name = "SHA256:...")]
        fingerprint: Vec<String>,
        /// Forget the stored key, as after the host was reinstalled
        #[arg(long)]
        forget: bool,
    },

    /// Walk the chain to each target, and name the first broken step and its fix
    #[command(after_help = "Example:\n  pi-env-relay doctor --config relay.toml gpu")]
    Doctor {
        #[command(flatten)]
        config: ConfigFile,
        /// Only this target, which may be an enrolled one [default: all configured ones]
        target: Option<String>,
    },

    /// Check a config and the keys and certificates that it names, without changing or contacting anything
    #[command(after_help = "Example:\n  pi-env-relay check --config relay.toml")]
    Check(ConfigFile),

    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(pi-env-relay completions bash)")]
    Completions {
        /// The shell
        shell: Shell,
    },
}

#[derive(Args)]
pub struct ConfigFile {
    /// The relay's TOML file
    #[arg(long = "config", short = 'c', value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub path: PathBuf,
}

#[derive(Args)]
pub struct Up {
    /// The host, as for ssh; without it, this machine
    #[arg(value_name = "[USER@]HOST[:PORT]", value_hint = ValueHint::Hostname)]
    pub destination: Option<String>,
    /// The port on 127.0.0.1 [default: 7420, or any if that is taken]
    #[arg(long)]
    pub port: Option<u16>,
    /// The folder that the IDE opens [default: the current one, or the home on a host]
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    pub cwd: Option<String>,
    /// Confine the IDE and its agent to this folder, which it then opens (Linux)
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    pub root: Option<String>,
    /// Accept the host's key if it has this fingerprint, without asking; repeat it for jump hosts
    #[arg(long, value_name = "SHA256:...", requires = "destination")]
    pub fingerprint: Vec<String>,
    /// Forget the host's stored key first, as after the host was reinstalled
    #[arg(long, requires = "destination")]
    pub forget: bool,
    /// Also answer at this address, to which a tunnel leads, and print a link that pairs a phone
    #[arg(long, value_name = "URL", value_parser = public_url)]
    pub public_url: Option<WebAddress>,
    /// Where previews of the host's ports are served, if a tunnel leads here [default: http://*.localhost:PORT]
    #[arg(long, value_name = "URL", value_parser = |text: &str| PreviewUrl::try_from(text.to_owned()))]
    pub preview_url: Option<PreviewUrl>,
    /// Let programs on the host use your ssh agent, as for `git push`
    #[arg(long, requires = "destination", conflicts_with = "root")]
    pub forward_agent: bool,
    /// Also write the cause of a failure to this file, from which `npm start` learns of a missing daemon
    #[arg(long, hide = true)]
    pub error_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Token {
    #[command(flatten)]
    pub config: ConfigFile,
    /// A configured or enrolled target; only the grant `admin` needs none
    #[arg(long, required_if_eq_any = Grant::ALL.map(|grant| ("allow", grant.name())))]
    pub target: Option<String>,
    /// What the token allows, separated by commas
    #[arg(long, required = true, value_delimiter = ',', value_name = "GRANTS")]
    pub allow: Vec<Grant>,
    /// Confine its sessions to this folder, given as an absolute path on the host
    #[arg(long, value_name = "FOLDER")]
    pub root: Option<Root>,
    /// How long it lasts, such as 15m, 1h or 30d
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = parse_duration)]
    pub ttl: Duration,
    /// Whose it is, for limits, the log and `revoke`
    #[arg(long, default_value = "operator", value_parser = subject)]
    pub subject: String,
}

#[derive(Args)]
pub struct Pair {
    #[command(flatten)]
    pub config: ConfigFile,
    /// A configured or enrolled target
    #[arg(long)]
    pub target: String,
    /// What the device may do, separated by commas
    #[arg(long, default_value = "read,write,exec,preview", value_delimiter = ',', value_name = "GRANTS")]
    pub allow: Vec<Grant>,
    /// Its name in `devices` [default: its browser and system]
    #[arg(long, value_parser = crate::devices::parse_name)]
    pub name: Option<String>,
    /// The folder that the IDE opens [default: the home]
    #[arg(long, value_name = "FOLDER")]
    pub cwd: Option<String>,
    /// Confine the device to this folder, given as an absolute path on the host
    #[arg(long, value_name = "FOLDER")]
    pub root: Option<Root>,
    /// Whose it is, for limits, the log and `revoke`
    #[arg(long, default_value = "operator", value_parser = subject)]
    pub subject: String,
}

fn public_url(text: &str) -> Result<WebAddress, String> {
    let url = WebAddress::try_from(text.to_owned())?;
    if url.is_http() { Ok(url) } else { Err("it must start with http:// or https://".into()) }
}

fn subject(text: &str) -> Result<String, String> {
    let fits = (1..=MAX_SUBJECT_BYTES).contains(&text.len());
    fits.then(|| text.to_owned()).ok_or_else(|| format!("a subject has 1 to {MAX_SUBJECT_BYTES} bytes"))
}
