//! The relay's side of the start script: from the host's probe until the right daemon is about to run.
//!
//! Shells and `head` read ahead, so the two sides keep in step: the relay sends only what the script has just
//! asked for.

mod binary;
mod script;

use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::{Instant, timeout, timeout_at};

pub(crate) use self::binary::{Binary, Hashes};
pub(crate) use self::script::{Script, shell_command, shell_input};
use crate::diagnosis::last_words;
use crate::dialogue::{Heard, Listener};
use crate::launch::Launch;
use crate::platform::Platform;
use crate::{Code, Diagnosis, Hosts, Progress, Report, Step, blocking};

/// How long the host may take over one step, or an upload may stand still.
const STALL_LIMIT: Duration = Duration::from_secs(60);
const PIECE_BYTES: u64 = 96 * 1024;

/// Sees the daemon installed, and gives the number of bytes that had to be uploaded.
pub(crate) async fn deploy(
    hosts: &Hosts,
    launch: &mut Launch<'_>,
    script: Script,
    probe: &str,
    daemon: &Path,
    install_dir: &str,
) -> Result<u64, Diagnosis> {
    let mut binary = open_daemon(hosts, daemon).await?;
    let on_android = Platform::detect(probe).is_some_and(Platform::is_android);
    if on_android {
        (launch.report)(Progress::Warning("run termux-wake-lock on the device, or Android will suspend sshd".into()));
    }
    // If a write fails the stream is about to end, which says more.
    let _ = launch.stdin.write_all(&script.order(&binary, install_dir)).await;

    let (name, total) = (launch.target.name(), binary.size);
    let mut uploaded = 0;
    loop {
        let mut heard = timeout(STALL_LIMIT, launch.listener.next()).await.ok();
        if heard == Some(Heard::Upload) {
            heard = tokio::select! {
                heard = follow_upload(&mut launch.listener, total, &launch.report) => heard,
                never = send(&mut launch.stdin, &mut binary, script) => never,
            };
            uploaded = total;
        }
        let (cause, advice) = match heard {
            Some(Heard::Start) => return Ok(uploaded),
            Some(Heard::Fail(doing, said)) => explain(&doing, &said),
            Some(Heard::End) => {
                let state = launch.process.final_state().await;
                if state.connection_broke() {
                    return Err(launch.process.loss(&state).at(Step::InstallFolder));
                }
                (format!("the script ended early ({}; {})", state.ending(), last_words(&state.said)), "try again")
            }
            None => (
                format!("nothing moved for {} s", STALL_LIMIT.as_secs()),
                "check the network, and that the folder is not on a file system that hangs",
            ),
            Some(Heard::Warn(name)) if on_android => {
                termux_advice(&name).into_iter().for_each(|text| (launch.report)(Progress::Warning(text.into())));
                continue;
            }
            Some(_) => continue,
        };
        let message = format!("cannot install the daemon in {install_dir:?} on target {name:?}: {cause}; {advice}");
        return Err(Diagnosis::new(Code::InstallFailed, message));
    }
}

async fn open_daemon(hosts: &Hosts, path: &Path) -> Result<Binary, Diagnosis> {
    let (hosts, path) = (hosts.clone(), path.to_owned());
    blocking(move || {
        let cause = match hosts.0.hashes.open(&path) {
            Ok(binary) if binary.size > 0 => return Ok(binary),
            Ok(_) => "it is empty".to_owned(),
            Err(error) => error.to_string(),
        };
        Err(Diagnosis::new(Code::DaemonMissing, format!("cannot read the daemon {path:?}: {cause}; build it again")))
    })
    .await
}

/// Never returns: only the host can say how an upload went.
async fn send(stdin: &mut UnixStream, binary: &mut Binary, script: Script) -> Option<Heard> {
    let mut rest = (&mut binary.file).take(binary.size);
    while rest.limit() > 0 {
        let mut piece = Vec::new();
        let read = (&mut rest).take(PIECE_BYTES).read_to_end(&mut piece).await;
        if !matches!(read, Ok(1..)) || stdin.write_all(&script.encode(piece)).await.is_err() {
            // The script then finds the wrong hash, and cleans up.
            let _ = stdin.shutdown().await;
            break;
        }
    }
    std::future::pending().await
}

/// Reports what the host has received, since ssh swallows megabytes at once. `None` means that it stalled.
async fn follow_upload(listener: &mut Listener, total: u64, report: &Report) -> Option<Heard> {
    let (mut sent, mut deadline) = (0, Instant::now() + STALL_LIMIT);
    report(Progress::Upload { sent, total });
    loop {
        match timeout_at(deadline, listener.next()).await.ok()? {
            Heard::Got(bytes) if bytes <= sent || bytes >= total => continue,
            Heard::Got(bytes) => (sent, deadline) = (bytes, Instant::now() + STALL_LIMIT),
            Heard::Start => {
                report(Progress::Upload { sent: total, total });
                return Some(Heard::Start);
            }
            heard => return Some(heard),
        }
        report(Progress::Upload { sent, total });
    }
}

/// The cause and the fix for a script's `fail`. A shell learns of a system error only as text.
fn explain(doing: &str, said: &str) -> (String, &'static str) {
    const ELSEWHERE: &str = "set the target's `install_dir` to a folder where this account can write and run programs";
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.to_lowercase().contains(phrase));
    let (cause, advice) = match doing {
        "hash" => ("the host cannot compute SHA-256", "install sha256sum, shasum or openssl there"),
        "verify" => return ("the upload arrived with the wrong hash".into(), "try again, and check the host's disk"),
        "noexec" => ("programs cannot run there, as on a file system mounted noexec", ELSEWHERE),
        _ if says(&["read-only"]) => ("the file system is read-only", ELSEWHERE),
        _ if says(&["no space", "quota", "not enough space"]) => {
            ("the disk or the quota is full", "free some space, or set the target's `install_dir` to another disk")
        }
        _ => ("the folder cannot be written to", ELSEWHERE),
    };
    (if said.is_empty() { cause.to_owned() } else { format!("{cause} ({})", last_words(said)) }, advice)
}

fn termux_advice(name: &str) -> Option<&'static str> {
    match name {
        "no-tmpdir" => Some("TMPDIR is not set in ssh sessions, so the relay had to pick one; set it to $PREFIX/tmp"),
        "no-termux-exec" => {
            Some("LD_PRELOAD lacks termux-exec, so #!/usr/bin/env scripts will fail; run pkg install termux-exec")
        }
        _ => None,
    }
}
