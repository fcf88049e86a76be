//! The `trust` command, and the same question as `up user@host` asks it.
//!
//! A key is accepted because it has a fingerprint from the command line, or because the user says so. Jump hosts
//! come first, one at a time, since nothing behind one can be seen until it is trusted.

use std::io::{self, BufRead, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use pi_env_host::{HostKeyScan, Hosts, Standing, Target, parse_fingerprint};

use super::print;

const MAX_ANSWER_BYTES: u64 = 1024;

/// Trusts the keys on the way to `target`: those with one of `fingerprints` or, with none given, those that the user
/// confirms. With `forget` it first drops the stored key, and goes on only if there are fingerprints.
pub async fn run(hosts: &Hosts, target: &Target, fingerprints: &[String], forget: bool) -> Result<()> {
    // Checked first, so that a typing error does not cost the stored key.
    let fingerprints = normalised(fingerprints)?;
    if forget {
        forget_key(hosts, target).await?;
        if fingerprints.is_empty() {
            return Ok(());
        }
    }
    if let Outcome::AlreadyTrusted(scan) = walk(hosts, target, &fingerprints, print).await? {
        print(&format!("Already trusted: {} has the host key {}", scan.owner(target), scan.fingerprints.join(", ")))?;
    }
    Ok(())
}

/// As [`run`], but silent about a target that is trusted, and on stderr, since the stdout of `up` is its link alone.
pub async fn ask_if_unknown(hosts: &Hosts, target: &Target, fingerprints: &[String], forget: bool) -> Result<()> {
    let fingerprints = normalised(fingerprints)?;
    if forget {
        forget_key(hosts, target).await?;
    }
    match walk(hosts, target, &fingerprints, |line| Ok(writeln!(io::stderr(), "{line}")?)).await? {
        Outcome::JumpHostsOnly => bail!("give one --fingerprint for each jump host, and one for the host itself"),
        Outcome::Accepted | Outcome::AlreadyTrusted(_) => Ok(()),
    }
}

async fn forget_key(hosts: &Hosts, target: &Target) -> Result<()> {
    hosts.forget_host_key(target).await?;
    eprintln!("Forgot the stored host key on the way to target {:?}.", target.name());
    Ok(())
}

enum Outcome {
    Accepted,
    AlreadyTrusted(Box<HostKeyScan>),
    /// Every fingerprint belonged to a jump host, and the next key on the way is still unknown.
    JumpHostsOnly,
}

async fn walk(hosts: &Hosts, target: &Target, fingerprints: &[String], say: fn(&str) -> Result<()>) -> Result<Outcome> {
    let mut unused = fingerprints.to_vec();
    let mut accepted = Vec::new();
    loop {
        let scan = hosts.scan_host_key(target).await?;
        let (owner, shown) = (scan.owner(target), scan.fingerprints.join(", "));
        ensure!(!accepted.contains(&owner), "the host key of {owner} was accepted, and is gone again; try once more");
        let key = if scan.standing == Standing::Changed {
            return Err(hosts.key_changed(target, scan.jump_host())).context(format!("{owner} shows {shown}"));
        } else if fingerprints.is_empty() {
            if scan.standing == Standing::Unknown { confirm(hosts, target, &scan).await? } else { scan }
        } else if let Some(key) = hosts.find_host_key(target, &scan, fingerprints).await? {
            key
        } else if unused.is_empty() && scan.standing == Standing::Unknown {
            say(&format!("Not trusted yet: {owner} shows {shown}; compare that, and run this again with it"))?;
            return Ok(Outcome::JumpHostsOnly);
        } else if unused.is_empty() {
            scan
        } else {
            return Err(mismatch(target, &scan, fingerprints));
        };
        if key.standing == Standing::Trusted {
            return Ok(Outcome::AlreadyTrusted(key.into()));
        }
        hosts.accept_host_key(target, &key.lines).await?;
        say(&format!("Trusted: {owner} has the host key {}", key.fingerprints.join(", ")))?;
        if key.jump_host().is_none() {
            return Ok(Outcome::Accepted);
        }
        unused.retain(|fingerprint| !key.fingerprints.contains(fingerprint));
        accepted.push(owner);
    }
}

/// Asks about the key of `scan`, and gives the one to accept. As with ssh, the answer may be a fingerprint.
async fn confirm(hosts: &Hosts, target: &Target, scan: &HostKeyScan) -> Result<HostKeyScan> {
    let owner = scan.owner(target);
    eprintln!("The host key of {owner} is not trusted yet. It shows:");
    for (line, fingerprint) in scan.lines.iter().zip(&scan.fingerprints) {
        eprintln!("  {fingerprint} ({})", line.split(' ').nth(1).unwrap_or_default());
    }
    if hosts.user_knows_host_key(target, scan).await {
        eprintln!("Your own known_hosts already has this key for this host.");
    } else {
        eprintln!("To compare, run this on that host: for key in /etc/ssh/*.pub; do ssh-keygen -lf $key; done");
    }
    eprint!("Trust it? [yes/no/fingerprint] ");
    let mut answer = String::new();
    io::stdin().lock().take(MAX_ANSWER_BYTES).read_line(&mut answer).context("cannot read the answer")?;
    if answer.is_empty() {
        eprintln!();
        bail!("the host key of {owner} was not accepted, as nobody answered; compare it and pass it as --fingerprint");
    }
    match answer.trim() {
        yes if ["y", "yes"].contains(&yes.to_lowercase().as_str()) => Ok(scan.clone()),
        typed if typed.starts_with("SHA256:") => {
            let typed = normalised(&[typed.to_owned()])?;
            hosts.find_host_key(target, scan, &typed).await?.ok_or_else(|| mismatch(target, scan, &typed))
        }
        _ => bail!("the host key of {owner} was not accepted"),
    }
}

fn mismatch(target: &Target, scan: &HostKeyScan, expected: &[String]) -> anyhow::Error {
    let advice = match scan.jump_host() {
        Some(_) => "a jump host needs a --fingerprint of its own",
        None => "check the fingerprint and the host's address, for someone may be intercepting the connection",
    };
    let (owner, shown, expected) = (scan.owner(target), scan.fingerprints.join(", "), expected.join(" or "));
    anyhow::anyhow!("{owner} shows the host key {shown}, not {expected}, so that key was not accepted; {advice}")
}

fn normalised(fingerprints: &[String]) -> Result<Vec<String>> {
    fingerprints.iter().map(|given| parse_fingerprint(given).map_err(anyhow::Error::msg)).collect()
}
