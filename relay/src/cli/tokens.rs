//! `token`, `revoke` and `rotate`. They work on the state folder, whether or not a relay runs.

use super::args::Token;
use super::print;
use crate::auth::{Authority, Terms};
use crate::config::Config;
use crate::state::StateDir;

pub fn mint(args: &Token) -> anyhow::Result<()> {
    let config = args.config.load()?;
    let target = args.target.as_deref();
    target.map(|name| config.target(name)).transpose()?;
    let grants = args.allow.iter().copied().collect();
    let terms = Terms { subject: &args.subject, target, root: args.root.as_ref(), grants, ttl: args.ttl, device: None };
    print(&Authority::open(&config)?.mint(&config, &terms)?)
}

pub fn revoke(config: &Config, subject: &str) -> anyhow::Result<()> {
    Authority::revoke(&StateDir::open(&config.state_dir)?, subject)?;
    print(&format!("revoked {subject:?}: its sessions end, and only tokens issued from now on are good"))
}

pub fn rotate(config: &Config, retire: bool) -> anyhow::Result<()> {
    let state = StateDir::open(&config.state_dir)?;
    if retire {
        Authority::retire(&state)?;
        return print("only the current key is accepted now");
    }
    Authority::rotate(&state)?;
    print("made a new signing key; once the old one's tokens have expired, run this again with --retire")
}
