//! `up`: a relay without a config, for one person and one machine.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, bail};
use pi_env_host::{Target, tasks};
use tracing::Level;

use super::args::Up;
use super::serve::{self, Signals};
use super::{devices, doctor, open_hosts, print, root, trust};
use crate::auth::{Authority, Grant, Grants, Terms, unix_time};
use crate::config::{Config, WebAddress};
use crate::devices::{Access, Served, ide_link};
use crate::http::{self, Ide};
use crate::preview::PreviewUrl;
use crate::relay::Relay;
use crate::state::StateDir;
use crate::telemetry;

/// The key dies with the process, and that is what ends the token.
const TOKEN_LIFE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const SUBJECT: &str = "up";

pub async fn run(mut args: Up) -> anyhow::Result<()> {
    let error_file = args.error_file.take();
    let outcome = serve_until_stopped(args).await;
    if let (Err(error), Some(path)) = (&outcome, error_file) {
        // The error is printed too, so nothing is lost if this fails.
        let _ = std::fs::write(path, format!("{error:#}"));
    }
    outcome
}

async fn serve_until_stopped(args: Up) -> anyhow::Result<()> {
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
    let previews = preview_url(args.preview_url, listener.local_addr()?)?;
    if args.public_url.as_ref().is_some_and(|url| previews.covers(url.origin())) {
        bail!("previews would be served at --public-url, where an app could act as the IDE; use another name");
    }
    (config.preview_url, config.public_url) = (Some(previews), args.public_url);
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

    let grants: Grants = Grant::ALL.into_iter().collect();
    let name = Some(target.name());
    let terms = Terms { subject: SUBJECT, target: name, root: root.as_ref(), grants, ttl: TOKEN_LIFE, device: None };
    let token = relay.authority.mint(&config, &terms)?;
    let own_address = format!("http://{}", listener.local_addr()?);
    let link = ide_link(&own_address, &[("token", Some(&token)), ("target", name), ("cwd", cwd.as_deref())]);
    let root = root.map(|root| root.to_string());
    let served = Served { is_local: target.is_local(), forwards_agent: args.forward_agent, root: root.clone() };
    relay.devices.serve_only(served);
    let ide = Ide::find();
    if ide.is_none() {
        eprintln!("warning: {}; clients can still use the link's address, token and target", Ide::MISSING);
    }
    telemetry::start(&config, Level::WARN)?;
    let mut signals = Signals::new()?;
    serve::start(&relay, listener, ide);
    tasks::spawn(relay.clone().enforce_revocations());
    let place = root.as_ref().map(|root| format!(" in {root}")).unwrap_or_default();
    eprintln!("Open this link. Whoever has it can run commands as you{place}, until you press Ctrl-C.");
    print(&link)?;
    if let Some(url) = &config.public_url {
        let access = Access {
            subject: SUBJECT.into(),
            target: target.name().into(),
            root,
            allow: grants.names(),
            issued_at: unix_time().as_secs(),
            served: None,
        };
        offer_pairing(&relay, url, &own_address, access, cwd.as_deref())?;
    }
    tokio::select! {
        _ = signals.hang_up.recv() => {}
        _ = signals.interrupt.recv() => {}
        _ = signals.terminate.recv() => {}
    }
    serve::stop(&relay).await;
    Ok(())
}

/// Devices that are paired already do not need the link, so the relay goes on without one.
fn offer_pairing(
    relay: &Relay,
    url: &WebAddress,
    own_address: &str,
    access: Access,
    cwd: Option<&str>,
) -> anyhow::Result<()> {
    let link = match devices::new_link(&relay.devices, &url.to_string(), access, None, cwd) {
        Ok(link) => link,
        Err(error) => {
            eprintln!("warning: there is no pairing link: {error}");
            return Ok(());
        }
    };
    if !url.origin().starts_with("https://") {
        eprintln!("warning: {url} is not https, so whoever is on the way there can take over a device's access");
    }
    eprintln!(
        "\nWith your tunnel leading to {own_address}, scan this to pair one other device, within ten minutes.\n\
         It stays paired, also with a later `up`, until `pi-env-relay devices --remove`."
    );
    print(&link)?;
    devices::print_qr_code(&link)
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
