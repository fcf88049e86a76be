//! `pair` and `devices`. They work on the state folder, whether or not a relay runs.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};

use super::args::Pair;
use super::print;
use crate::auth::{Authority, Grant, Grants, unix_time};
use crate::config::Config;
use crate::devices::{Access, Device, Devices, ide_link};
use crate::state::StateDir;

/// How much of a device's id is shown, and is enough to name it.
const SHORT_ID: usize = 8;

pub fn pair(args: Pair) -> Result<()> {
    let config = args.config.load()?;
    config.target(&args.target)?;
    let grants: Grants = args.allow.iter().copied().collect();
    ensure!(!grants.has(Grant::Admin), "a device cannot have the grant `admin`; leave it out of --allow");
    let access = Access {
        subject: args.subject,
        target: args.target.clone(),
        root: args.root.map(|root| root.to_string()),
        allow: grants.names(),
        issued_at: unix_time().as_secs(),
        served: None,
    };
    let base = address_of(&config)?;
    let devices = Devices::new(&config.state_dir, Authority::open(&config)?);
    let link = new_link(&devices, &base, access, args.name, args.cwd.as_deref())?;
    print(&link)?;
    if std::io::stdout().is_terminal() {
        print_qr_code(&link)?;
    }
    eprintln!("This link pairs one device, within ten minutes.");
    Ok(())
}

/// Where a browser finds the relay's IDE.
fn address_of(config: &Config) -> Result<String> {
    if let Some(url) = &config.public_url {
        return Ok(url.to_string());
    }
    let listen = config.listen;
    ensure!(
        !listen.ip().is_unspecified(),
        "the link needs the address at which devices reach the relay; set `public_url`"
    );
    if listen.ip().is_loopback() {
        eprintln!("warning: the config has no `public_url`, so the link opens only on this machine");
    }
    Ok(format!("{}://{listen}", if config.tls.is_some() { "https" } else { "http" }))
}

/// A pairing link to the IDE at `base`, which opens the folder `cwd`.
pub fn new_link(
    devices: &Devices,
    base: &str,
    access: Access,
    name: Option<String>,
    cwd: Option<&str>,
) -> Result<String> {
    let target = access.target.clone();
    let code = devices.make_link(access, name, None).map_err(|refusal| anyhow!(refusal.message))?;
    Ok(ide_link(base, &[("pair", Some(&code)), ("target", Some(&target)), ("cwd", cwd)]))
}

pub fn print_qr_code(link: &str) -> Result<()> {
    let Ok(code) = QrCode::with_error_correction_level(link, EcLevel::L) else {
        eprintln!("warning: the link is too long for a QR code");
        return Ok(());
    };
    // Not every camera reads a light code on a dark ground, so the terminal's own colours are overridden.
    let (black_on_white, reset) = if std::io::stdout().is_terminal() { ("\x1b[30;107m", "\x1b[0m") } else { ("", "") };
    code.render::<Dense1x2>().build().lines().try_for_each(|row| print(&format!("{black_on_white}{row}{reset}")))
}

/// Lists the devices of `config`, or else those of `up`. With `remove`, it removes that one instead.
pub fn manage(config: Option<&Path>, remove: Option<&str>) -> Result<()> {
    let devices = match config {
        Some(path) => {
            let config = Config::load(path)?;
            Devices::new(&config.state_dir, Authority::open(&config)?)
        }
        None => {
            let path = StateDir::default_path().context("there is no home folder, where `up` keeps them; set HOME")?;
            Devices::new(StateDir::open(&path)?.path(), Authority::ephemeral())
        }
    };
    let all = devices.list()?;
    let Some(name) = remove else { return print_table(&all) };
    let named: Vec<_> = all.iter().filter(|device| device.name == name || short_id(device) == name).collect();
    match named[..] {
        [device] => devices.remove(&device.access.target, &device.id)?,
        [] => bail!("no device is named {name:?}; run this without --remove for the list"),
        _ => {
            let ids: Vec<_> =
                named.iter().map(|one| format!("{} for {:?}", short_id(one), one.access.target)).collect();
            bail!("several devices are named {name:?}; give the id of one: {}", ids.join(", "));
        }
    }
    print(&format!("removed {name:?}: it is disconnected, and needs a new pairing link"))
}

fn short_id(device: &Device) -> &str {
    device.id.get(..SHORT_ID).unwrap_or(&device.id)
}

fn print_table(devices: &[Device]) -> Result<()> {
    if devices.is_empty() {
        return print("no device is paired");
    }
    let describe = |device: &Device| {
        let Access { subject, target, root, allow, .. } = &device.access;
        let last_used = humantime::format_rfc3339_seconds(device.last_used).to_string();
        let root = root.as_deref().unwrap_or("-");
        // A subject comes from a token, and a terminal would obey control characters in it.
        [&device.name, short_id(device), target, subject, &allow.join(","), root, &last_used]
            .map(|cell| cell.replace(char::is_control, " "))
    };
    let heading = ["NAME", "ID", "TARGET", "SUBJECT", "GRANTS", "ROOT", "LAST USED"].map(String::from);
    let rows: Vec<_> = [heading].into_iter().chain(devices.iter().map(describe)).collect();
    let width_of = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths: Vec<_> = (0..rows[0].len()).map(width_of).collect();
    rows.iter().try_for_each(|row| {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:<width$}")).collect();
        print(cells.join("  ").trim_end())
    })
}
