//! `up --root`: finding the folder that the user means, and trying it before a link is printed.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use pi_env_host::{Root, Target};

use super::doctor;
use crate::relay::Relay;

/// Gives the root once a daemon has confined itself to it. `home` is the account's on the host. A relative path starts
/// at the current folder on this machine, and at `home` on another.
pub async fn check(relay: &Relay, target: &Target, home: &str, given: &str, cwd: Option<&str>) -> Result<Root> {
    let path = match Path::new(given).strip_prefix("~") {
        Ok(rest) => Path::new(home).join(rest),
        Err(_) if target.is_local() => std::fs::canonicalize(given).with_context(|| format!("--root {given:?}"))?,
        Err(_) => Path::new(home).join(given),
    };
    let root: Root = path.to_string_lossy().parse().map_err(|cause| anyhow!("--root {given:?}: {cause}"))?;
    // The page resolves any other form of `cwd` against the session's home, which is the root.
    if let Some(cwd) = cwd.map(Path::new).filter(|cwd| cwd.is_absolute()) {
        ensure!(cwd.starts_with(&path), "--cwd {cwd:?} is outside --root {path:?}; leave it out to open the root");
    }
    // The daemon checks this too, but only if that folder exists already.
    let state_dir = relay.config().state_dir.clone();
    ensure!(
        !(target.is_local() && state_dir.starts_with(&path)),
        "--root {path:?} contains the relay's state, {state_dir:?}; choose a folder that holds only the project"
    );
    doctor::prepare(&relay.hosts, &target.clone().confined_to(Some(root.clone()))).await?;
    Ok(root)
}
