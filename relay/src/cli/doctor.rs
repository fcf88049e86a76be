//! The `doctor` command: it starts a real daemon on each target and prints how far that got.
//!
//! It takes the same path as a session, with one login, so what it names is what a client's call would fail with.

use anyhow::{Result, bail, ensure};
use pi_env_host::{Diagnosis, Hosts, Progress, Step, Target};
use pi_env_protocol::feature;
use pi_env_protocol::reply::Hello;

use super::print;

const LOCAL_STEPS: [Step; 3] = [Step::Platform, Step::Daemon, Step::FirstCall];

/// Examines the target named `only`, or else all. `loaded` is the outcome of reading the config. Fails if a step did.
pub async fn run(loaded: Result<(Hosts, Vec<Target>)>, only: Option<&str>) -> Result<()> {
    let (hosts, targets) = match loaded.and_then(|(hosts, targets)| Ok((hosts, select(targets, only)?))) {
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
        if let Err(diagnosis) = examine(&hosts, target).await {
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
    warn_of_missing_agent(hosts, target).await;
    let daemon = hosts.launch(target, show_progress).await?;
    let hello = serde_json::from_str(&daemon.hello);
    daemon.shutdown().await;
    Ok(hello?)
}

fn select(mut targets: Vec<Target>, only: Option<&str>) -> Result<Vec<Target>> {
    let names: Vec<_> = targets.iter().map(|target| format!("{:?}", target.name())).collect();
    if let Some(name) = only {
        targets.retain(|target| target.name() == name);
        ensure!(!targets.is_empty(), "it has no target {name:?}, only {}", names.join(", "));
    }
    Ok(targets)
}

/// Prints the steps that work.
async fn examine(hosts: &Hosts, target: &Target) -> Result<(), Diagnosis> {
    let steps = if target.is_local() {
        LOCAL_STEPS.to_vec()
    } else {
        print_step("ok", Step::Ssh, &hosts.ssh_version().await?);
        Step::ALL.into_iter().filter(|step| *step > Step::Ssh).collect()
    };
    let mut daemon = hosts.launch(target, show_progress).await.inspect_err(|diagnosis| {
        steps.iter().take_while(|step| **step < diagnosis.step()).for_each(|step| print_step("ok", *step, ""));
    })?;
    let hello = serde_json::from_str::<Hello>(&daemon.hello).ok();
    for step in steps.into_iter().filter(|step| *step < Step::FirstCall) {
        let detail = match (step, &hello) {
            (Step::Platform, Some(hello)) => format!("{} {}", hello.os, hello.arch),
            (Step::InstallFolder, _) if daemon.uploaded => "uploaded the daemon".to_owned(),
            (Step::InstallFolder, _) => "has the daemon".to_owned(),
            (Step::Daemon, Some(hello)) => format!("pi-env {}", hello.version),
            _ => String::new(),
        };
        // These are the host's words, and a terminal would obey control characters in them.
        print_step("ok", step, &detail.replace(char::is_control, " "));
    }
    let called = daemon.first_call().await;
    if called.is_ok()
        && !target.is_local()
        && let Some(text) = daemon.logout_warning().await
    {
        show_progress(Progress::Warning(text.to_owned()));
    }
    warn_of_missing_agent(hosts, target).await;
    daemon.shutdown().await;
    called?;
    print_step("ok", Step::FirstCall, "");
    // A host that cannot confine still serves tokens without a root, so this is no broken step.
    if hello.is_some_and(|hello| hello.has(feature::CONFINE)) {
        print_line("ok", "confinement", "can confine a session to a folder");
    } else {
        print_line("no", "confinement", "tokens with a root are refused; it needs Landlock, as in Linux 6.2 or later");
    }
    Ok(())
}

async fn warn_of_missing_agent(hosts: &Hosts, target: &Target) {
    if let Some(text) = hosts.agent_warning(target).await {
        show_progress(Progress::Warning(text.to_owned()));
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
