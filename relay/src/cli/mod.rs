//! The command line. `args` declares it, and each command has its own module.

mod args;
mod devices;
mod doctor;
mod root;
mod serve;
mod tokens;
mod trust;
mod up;

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;
use pi_env_host::Hosts;

pub use self::args::Cli;
use self::args::{Command, ConfigFile};
use crate::config::{Config, ConfigError};
use crate::state::StateDir;

/// `EX_CONFIG` of sysexits.h, on which a service manager need not try again.
const BAD_CONFIG: u8 = 78;

impl Cli {
    /// Runs the command to its end.
    pub fn run(self) -> anyhow::Result<()> {
        // The HTTP client, which fetches keys and exports spans, has no cryptography of its own for https.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc takes minutes to build")]
        let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
        match self.command {
            Command::Up(args) => block_on(up::run(args)),
            Command::Serve(file) => block_on(serve::run(&file)),
            Command::Token(args) => tokens::mint(&args),
            Command::Pair(args) => devices::pair(args),
            Command::Devices { config, remove } => devices::manage(config.as_deref(), remove.as_deref()),
            Command::Revoke { config, subject } => tokens::revoke(&config.load()?, &subject),
            Command::Rotate { config, retire } => tokens::rotate(&config.load()?, retire),
            Command::Trust { config, target, fingerprint, forget } => {
                let config = config.load()?;
                block_on(trust::run(&open_hosts(&config)?, &config.target(&target)?, &fingerprint, forget))
            }
            Command::Doctor { config, target } => {
                let select = |config| Ok((open_hosts(&config)?, doctor::select(config, target.as_deref())?));
                block_on(doctor::run(config.load().and_then(select)))
            }
            Command::Check(file) => print(&format!("ok: {} target(s)", file.load()?.targets.len())),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), env!("CARGO_PKG_NAME"), &mut script);
                print(String::from_utf8_lossy(&script).trim_end())
            }
        }
    }
}

impl ConfigFile {
    fn load(&self) -> anyhow::Result<Config> {
        Ok(Config::load(&self.path)?)
    }
}

/// What the process exits with after `error`.
pub fn exit_code(error: &anyhow::Error) -> ExitCode {
    if error.is::<ConfigError>() { BAD_CONFIG.into() } else { ExitCode::FAILURE }
}

fn open_hosts(config: &Config) -> anyhow::Result<Hosts> {
    Ok(Hosts::new(StateDir::open(&config.state_dir)?.path()))
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // A read of the terminal, or of a state folder that hangs, must not keep the process.
    runtime.shutdown_background();
    outcome
}

/// Unlike `println!`, it does not panic when the reader has gone, as `head` does.
fn print(line: &str) -> anyhow::Result<()> {
    match writeln!(std::io::stdout(), "{line}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
