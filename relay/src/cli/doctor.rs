//! The `doctor` command: it examines each target and prints how far that got.

use anyhow::{Result, bail, ensure};
use pi_env_host::{Hosts, Progress, Step, Target};
use pi_env_protocol::reply::Hello;

use super::print;
use crate::config::Config;
use crate::doctor::{Finding, examine};

/// `loaded` is the outcome of reading the config and choosing its targets. Fails if a step did.
pub async fn run(loaded: Result<(Hosts, Vec<Target>)>) -> Result<()> {
    let (hosts, targets) = match loaded {
        Ok(selected) => selected,
        Err(error) => {
            print_step("FAIL", Step::Config, &format!("{error:#}"));
            bail!("the config cannot be used");
        }
    };
    print_step("ok", Step::Config, "");
    let mut broken = Vec::new();
    for target in &targets {
        print(&format!("\ntarget {:?}", target.name()))?;
        if let Err(diagnosis) = examine(&hosts, target, show_progress, print_finding).await {
            print_step("FAIL", diagnosis.step(), &format!("{}: {diagnosis}", diagnosis.code.as_str()));
            broken.push(format!("{:?}", target.name()));
        }
    }
    hosts.close_logins().await;
    ensure!(broken.is_empty(), "{} of {} targets do not work: {}", broken.len(), targets.len(), broken.join(", "));
    Ok(())
}

/// Starts a daemon and ends it again, so that a first upload, or a broken host, shows in the terminal.
pub async fn prepare(hosts: &Hosts, target: &Target) -> Result<Hello> {
    if let Some(text) = hosts.agent_warning(target).await {
        show_progress(Progress::Warning(text.to_owned()));
    }
    let daemon = hosts.launch(target, show_progress).await?;
    let hello = serde_json::from_str(&daemon.hello);
    daemon.shutdown().await;
    Ok(hello?)
}

/// The target named `only`, or else all that are configured.
pub fn select(config: Config, only: Option<&str>) -> Result<Vec<Target>> {
    let Some(name) = only else { return Ok(config.targets.into_values().collect()) };
    let names: Vec<_> = config.targets.keys().map(|name| format!("{name:?}")).collect();
    let may_exist = config.enrolment.is_some() || config.targets.contains_key(name);
    ensure!(may_exist, "it has no target {name:?}, only {}", names.join(", "));
    Ok(vec![config.target(name)?])
}

fn print_finding(finding: Finding) {
    match finding {
        Finding::Works(step, detail) => print_step("ok", step, &detail),
        Finding::Warning(text) => show_progress(Progress::Warning(text.to_owned())),
        Finding::CanConfine(true) => print_line("ok", "confinement", "can confine a session to a folder"),
        Finding::CanConfine(false) => {
            print_line(
                "no",
                "confinement",
                "tokens with a root are refused; it needs Landlock, as in Linux 6.2 or later",
            );
        }
    }
}

fn print_step(verdict: &str, step: Step, detail: &str) {
    print_line(verdict, step.as_str(), detail);
}

fn print_line(verdict: &str, subject: &str, detail: &str) {
    // The exit code tells the outcome too.
    let _ = print(format!("{verdict:<4}  {subject:<14}  {detail}").trim_end());
}

fn show_progress(progress: Progress) {
    if !matches!(progress, Progress::Login | Progress::Starting) {
        eprintln!("      {progress}");
    }
}
