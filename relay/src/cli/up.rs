//! `up`: a relay without a config, for one person and one machine.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pi_env_host::Target;
use tracing::Level;

use super::args::Up;
use super::serve::{self, Signals};
use super::{doctor, open_hosts, print, root, trust};
use crate::auth::{Authority, Grant};
use crate::config::Config;
use crate::http::{self, Ide};
use crate::preview::PreviewUrl;
use crate::relay::Relay;
use crate::state::StateDir;
use crate::telemetry;

/// The key dies with the process, and that is what ends the token.
const TOKEN_LIFE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/').remove(b'~');

pub async fn run(args: Up) -> anyhow::Result<()> {
    let is_cwd_given = args.cwd.is_some();
    let (target, cwd) = match &args.destination {
        Some(destination) => {
            (Target::from_destination(destination, destination)?.attended(args.forward_agent), args.cwd)
        }
        None => (Target::local("local"), local_folder(args.cwd)?),
    };
    let state_dir = StateDir::default_path().context("there is no home folder to keep host keys in; set HOME")?;
    let mut config = Config::for_target(target.clone(), state_dir);
    let bind = |port| http::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)), "--port");
    // The browser keeps the IDE's settings by origin, so the same port is worth trying first.
    let listener = args.port.map_or_else(|| bind(config.listen.port()).or_else(|_| bind(0)), bind)?;
    config.preview_url = Some(preview_url(args.preview_url, listener.local_addr()?)?);
    let relay = Relay::new(config, Authority::ephemeral());
    let config = relay.config();
    if !target.is_local() {
        trust::ask_if_unknown(&open_hosts(&config)?, &target, &args.fingerprint, args.forget).await?;
    }
    let home = doctor::prepare(&relay.hosts, &target).await?.home;
    let (root, cwd) = match &args.root {
        Some(folder) => {
            let cwd = cwd.filter(|_| is_cwd_given);
            let root = root::check(&relay, &target, &home, folder, cwd.as_deref()).await?;
            (Some(root.clone()), cwd.or(Some(root.to_string())))
        }
        None => (None, cwd),
    };

    let token = relay.authority.mint(
        &config,
        "up",
        Some(target.name()),
        root.as_ref(),
        Grant::ALL.into_iter().collect(),
        TOKEN_LIFE,
    )?;
    let mut link = format!("http://{}/#token={token}", listener.local_addr()?);
    for (name, value) in [("target", Some(target.name())), ("cwd", cwd.as_deref())] {
        link.extend(value.map(|value| format!("&{name}={}", utf8_percent_encode(value, ESCAPED))));
    }
    let ide = Ide::find();
    if ide.is_none() {
        eprintln!("warning: {}; clients can still use the link's address, token and target", Ide::MISSING);
    }
    telemetry::start(&config, Level::WARN)?;
    let mut signals = Signals::new()?;
    serve::start(&relay, listener, ide);
    let place = root.map(|root| format!(" in {root}")).unwrap_or_default();
    eprintln!("Open this link. Whoever has it can run commands as you{place}, until you press Ctrl-C.");
    print(&link)?;
    tokio::select! {
        _ = signals.hang_up.recv() => {}
        _ = signals.interrupt.recv() => {}
        _ = signals.terminate.recv() => {}
    }
    serve::stop(&relay).await;
    Ok(())
}

/// Browsers take every name under `localhost` for this machine, so the default needs no DNS.
fn preview_url(given: Option<PreviewUrl>, own: SocketAddr) -> anyhow::Result<PreviewUrl> {
    match given {
        Some(url) if url.covers(&own.to_string()) => bail!("--preview-url is the IDE's own address; use another name"),
        Some(url) => Ok(url),
        None => PreviewUrl::try_from(format!("http://*.localhost:{}", own.port())).map_err(anyhow::Error::msg),
    }
}

/// The page would resolve a relative path against the home, but the user means the current folder.
fn local_folder(given: Option<String>) -> anyhow::Result<Option<String>> {
    match given {
        None => Ok(std::env::current_dir().ok().and_then(|folder| folder.into_os_string().into_string().ok())),
        Some(folder) if folder.starts_with('~') => Ok(Some(folder)),
        Some(folder) => {
            let found = std::fs::canonicalize(&folder).ok().filter(|path| path.is_dir());
            Ok(Some(found.with_context(|| format!("--cwd {folder:?} is not a folder"))?.to_string_lossy().into_owned()))
        }
    }
}
