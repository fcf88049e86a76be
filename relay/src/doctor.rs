//! Starts a real daemon on a target and reports how far that got, for the `doctor` command and the route `check`.
//!
//! It takes the same path as a session, so what it names is what a client's call would fail with.

use pi_env_host::{Diagnosis, Hosts, Progress, Step, Target};
use pi_env_protocol::feature;
use pi_env_protocol::reply::Hello;

const LOCAL_STEPS: [Step; 3] = [Step::Platform, Step::Daemon, Step::FirstCall];

/// Something that the doctor has learnt.
pub enum Finding {
    /// A step works. The text has what is worth knowing about it, and may be empty.
    Works(Step, String),
    /// Advice about the host, which breaks no step.
    Warning(&'static str),
    /// Whether the host can confine a session to a folder. One that cannot still serves tokens without a root.
    CanConfine(bool),
}

/// Passes each finding to `note`, in order, and fails with the first broken step. `progress` is as for a launch.
pub async fn examine(
    hosts: &Hosts,
    target: &Target,
    progress: fn(Progress),
    mut note: impl FnMut(Finding),
) -> Result<(), Diagnosis> {
    let steps = if target.is_local() {
        LOCAL_STEPS.to_vec()
    } else {
        let version = hosts.ssh_version().await?;
        note(Finding::Works(Step::Ssh, version));
        Step::ALL.into_iter().filter(|step| *step > Step::Ssh).collect()
    };
    let mut launched = hosts.launch(target, progress).await;
    // Whoever asks has probably just fixed the last failure, and must not be shown that one again.
    if let Some(wait) = launched.as_ref().err().and_then(|diagnosis| diagnosis.retry_after) {
        tokio::time::sleep(wait).await;
        launched = hosts.launch(target, progress).await;
    }
    let mut daemon = launched.inspect_err(|diagnosis| {
        let passed = steps.iter().take_while(|step| **step < diagnosis.step());
        passed.for_each(|step| note(Finding::Works(*step, String::new())));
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
        note(Finding::Works(step, detail.replace(char::is_control, " ")));
    }
    let called = daemon.first_call().await;
    if called.is_ok()
        && !target.is_local()
        && let Some(text) = daemon.logout_warning().await
    {
        note(Finding::Warning(text));
    }
    if let Some(text) = hosts.agent_warning(target).await {
        note(Finding::Warning(text));
    }
    daemon.shutdown().await;
    called?;
    note(Finding::Works(Step::FirstCall, String::new()));
    note(Finding::CanConfine(hello.is_some_and(|hello| hello.has(feature::CONFINE))));
    Ok(())
}
