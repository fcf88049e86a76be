//! From a target to a running daemon: log in, deploy, wait for the sync line, say `hello`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use data_encoding::HEXLOWER;
use ring::rand::{SecureRandom, SystemRandom};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::time::{sleep, timeout};
use tracing::field::Empty;
use tracing::{Instrument, Span, info_span};

use crate::daemon::{CallError, greet};
use crate::deploy::{self, Script};
use crate::diagnosis::last_words;
use crate::dialogue::{Heard, Listener};
use crate::logins::LoginKey;
use crate::platform::{Platform, find_daemon, is_posix_on_windows};
use crate::process::Spawned;
use crate::ssh::{self, LOGIN_LIMIT, Login, Ssh, WEAK_KEY_EXCHANGE};
use crate::target::SshTarget;
use crate::{Code, Daemon, Diagnosis, Hosts, Process, Progress, Report, Step, Target, lock};

/// How long start-up files may take, and again how long the daemon may.
const START_LIMIT: Duration = Duration::from_secs(30);

impl Hosts {
    /// Starts a daemon on `target`, installing it first if the host lacks it. Daemons of one target share ssh logins.
    ///
    /// Each step has its own time limit, and none runs out while an upload moves. Dropping the future ends what it
    /// started. `report` must not block. The spans `ssh.login` and `deploy` open under the current one.
    pub async fn launch(
        &self,
        target: &Target,
        report: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<Daemon, Diagnosis> {
        // Boxed, so that a session's task does not carry a launch's state for the rest of its life.
        match &target.ssh {
            Some(settings) => Box::pin(self.launch_over_ssh(target, settings, Arc::new(report))).await,
            None => Box::pin(launch_locally(target, &self.0.state_dir, Arc::new(report))).await,
        }
    }

    async fn launch_over_ssh(
        &self,
        target: &Target,
        settings: &SshTarget,
        report: Report,
    ) -> Result<Daemon, Diagnosis> {
        let ssh = Ssh::new(self, target, settings).await?;
        self.trust_enrolled_key(target, settings).await?;
        let key = LoginKey::new(self, target, settings).await?;
        let report = self.warning_once(target, report);
        loop {
            // What the host decided at the login may be the cause, such as an expired password, and would then outlast
            // its fix.
            match self.start_daemon(&ssh, &key, &report).await.inspect_err(|_| self.0.logins.retire(&key)) {
                Err(failure) if ssh.try_next_address(&failure).await => {}
                outcome => return outcome,
            }
        }
    }

    /// Passes on a warning that ssh repeats at every login only the first time.
    fn warning_once(&self, target: &Target, report: Report) -> Report {
        let (hosts, name) = (self.clone(), target.name().to_owned());
        Arc::new(move |progress| {
            let is_repeated = matches!(&progress, Progress::Warning(text) if text == WEAK_KEY_EXCHANGE);
            if !is_repeated || lock(&hosts.0.warned).insert(name.clone()) {
                report(progress);
            }
        })
    }

    async fn start_daemon(&self, ssh: &Ssh<'_>, key: &LoginKey, report: &Report) -> Result<Daemon, Diagnosis> {
        let (target, settings) = (ssh.target(), ssh.settings());
        report(Progress::Login);
        let span = info_span!("ssh.login", error.code = Empty, otel.status_code = Empty);
        let (mut launch, script, probe) = traced(span, self.log_in_to_any_system(ssh, key, report)).await?;

        let platform = Platform::detect(&probe).map(tracing::field::display);
        let span = info_span!("deploy", platform, bytes.sent = Empty, error.code = Empty, otel.status_code = Empty);
        let (uploaded, daemon) = traced(span, async {
            let daemon = find_daemon(target, &probe)?;
            let bytes = deploy::deploy(self, &mut launch, script, &probe, &daemon.path, &settings.install_dir).await?;
            Span::current().record("bytes.sent", bytes as i64);
            Ok((bytes > 0, daemon))
        })
        .await?;
        launch.await_daemon(uploaded, &daemon.advice).await
    }

    /// No command means the same to `sh` and to Windows' shells, so Windows is what is tried when `sh` is not there.
    async fn log_in_to_any_system<'a>(
        &self,
        ssh: &Ssh<'a>,
        key: &LoginKey,
        report: &Report,
    ) -> Result<(Launch<'a>, Script, String), Diagnosis> {
        let target = ssh.target();
        let first = lock(&self.0.scripts).get(target.name()).copied().unwrap_or(Script::Posix);
        let mut failure: Option<(Diagnosis, String)> = None;
        for script in [first, first.other()] {
            let (launch, probe) = self.start_script(ssh, key, script, report).await?;
            match (probe, &mut failure) {
                (Ok(probe), _) if script == Script::Posix && is_posix_on_windows(&probe) => {}
                (Ok(probe), _) => {
                    lock(&self.0.scripts).insert(target.name().to_owned(), script);
                    return Ok((launch, script, probe));
                }
                (Err(NoProbe::Final(diagnosis)), _) => return Err(diagnosis),
                (Err(NoProbe::CommandEnded(diagnosis, said)), None) => failure = Some((diagnosis, said)),
                (Err(NoProbe::CommandEnded(_, said)), Some((diagnosis, before))) => {
                    if said != *before && !said.contains("not found") {
                        diagnosis.message += &format!("; the command for {} failed too ({said})", script.systems());
                    }
                }
            }
        }
        Err(failure.map_or_else(|| unreachable!("PowerShell's turn returns or fails"), |(diagnosis, _)| diagnosis))
    }

    /// Runs the start script on a shared login, or else in an ssh of its own, and waits for its first line.
    async fn start_script<'a>(
        &self,
        ssh: &Ssh<'a>,
        key: &LoginKey,
        script: Script,
        report: &Report,
    ) -> Result<(Launch<'a>, Result<String, NoProbe>), Diagnosis> {
        let (target, token) = (ssh.target(), new_token());
        let variables = target.confinement_variables(&self.0.state_dir);
        let (command, input) = script.opening(&token, target.login_shell, &variables);
        if ssh.settings().sessions_per_login > 1
            && let Some(spawned) = self.0.logins.run(ssh, key, &command, report).await?
        {
            let mut launch = Launch::new(spawned, &input, target, &token, report).await;
            let probe = launch.await_probe(ssh, None).await;
            return Ok((launch, probe));
        }
        let (login, attempt) = ssh.prepare_login(key).await?;
        let spawned = Process::spawn(ssh.session(&login, &command), target, report.clone(), None).await;
        let mut launch = Launch::new(spawned.map_err(ssh::unavailable)?, &input, target, &token, report).await;
        let probe = launch.await_probe(ssh, Some(&login)).await;
        attempt.finish(match &probe {
            Err(NoProbe::Final(diagnosis)) => Some(diagnosis),
            _ => None,
        });
        Ok((launch, probe))
    }
}

async fn launch_locally(target: &Target, state_dir: &Path, report: Report) -> Result<Daemon, Diagnosis> {
    let daemon = find_daemon(target, &format!("{} {}", std::env::consts::OS, std::env::consts::ARCH))?.path;
    let (token, variables) = (new_token(), target.confinement_variables(state_dir));
    let (mut command, input) = if target.login_shell {
        let mut command = Command::new("sh");
        command.args(["-c", deploy::shell_command(true)]);
        (command, deploy::shell_input(&variables, &[&daemon.to_string_lossy(), "serve", "--token", &token]))
    } else {
        let mut command = Command::new(&daemon);
        command.args(["serve", "--token", &token]).envs(variables);
        (command, String::new())
    };
    // As after an ssh login.
    if let Some(home) = std::env::home_dir().filter(|home| home.is_dir()) {
        command.current_dir(home);
    }
    let spawned = Process::spawn(command, target, report.clone(), None).await.map_err(|error| {
        let message = format!("cannot run the daemon {daemon:?}: {error}; it must be a program for this machine");
        Diagnosis::new(Code::DaemonFailed, message)
    })?;
    let launch = Launch::new(spawned, &input, target, &token, &report).await;
    launch.await_daemon(false, "it must be a pi-env built for this machine").await
}

/// A child on its way to being a daemon.
pub(crate) struct Launch<'a> {
    pub target: &'a Target,
    pub process: Process,
    pub stdin: UnixStream,
    pub listener: Listener,
    pub report: Report,
}

enum NoProbe {
    /// The login worked and the command ended, so another command might do better. Has the host's words.
    CommandEnded(Diagnosis, String),
    Final(Diagnosis),
}

impl<'a> Launch<'a> {
    async fn new(spawned: Spawned, input: &str, target: &'a Target, token: &str, report: &Report) -> Self {
        let Spawned { process, mut stdin, stdout } = spawned;
        // A child that is gone already is explained by its status and its stderr.
        let _ = stdin.write_all(input.as_bytes()).await;
        let listener = Listener::new(stdout, token, report.clone());
        Self { target, process, stdin, listener, report: report.clone() }
    }

    /// `login` is there if this launch has an ssh of its own, which has yet to log in.
    async fn await_probe(&mut self, ssh: &Ssh<'_>, login: Option<&Login>) -> Result<String, NoProbe> {
        let limit = async {
            if timeout(LOGIN_LIMIT, self.process.until(|state| state.logged_in)).await.is_ok() {
                sleep(START_LIMIT).await;
            }
        };
        let ended = tokio::select! {
            heard = self.listener.next() => match heard {
                Heard::Probe(probe) => return Ok(probe),
                _ => true,
            },
            () = limit => false,
        };
        let state = if ended { self.process.final_state().await } else { self.process.state() };
        let said = last_words(&format!("{} {}", self.listener.noise(), state.said));
        let shell_failed = |cause: String, advice: &str| {
            let message = format!("target {:?} accepted the login, but {cause} ({said}); {advice}", self.target.name());
            Diagnosis::new(Code::ShellFailed, message)
        };
        const PROFILE: &str = "its start-up files must not read stdin or start another shell unless the session is \
                               interactive";
        if let Some(login) = login.filter(|_| !state.logged_in && state.ssh_failed()) {
            return Err(NoProbe::Final(ssh.login_failure(login, &state)));
        }
        if let Some(diagnosis) = ssh.expired_password(&said) {
            return Err(NoProbe::Final(diagnosis));
        }
        Err(match (state.logged_in, ended) {
            (false, false) => NoProbe::Final(ssh.timed_out(&state.said)),
            (true, false) => {
                let cause = format!("its shell ran no command within {} s", START_LIMIT.as_secs());
                NoProbe::Final(shell_failed(cause, PROFILE))
            }
            (true, true) if state.connection_broke() => NoProbe::Final(self.process.loss(&state).at(Step::Login)),
            (_, true) => {
                let advice = format!("the account must be allowed to run commands without a terminal, and {PROFILE}");
                let diagnosis = shell_failed("did not run the relay's command".into(), &advice);
                if state.ssh_failed() { NoProbe::Final(diagnosis) } else { NoProbe::CommandEnded(diagnosis, said) }
            }
        })
    }

    async fn await_daemon(mut self, uploaded: bool, advice: &str) -> Result<Daemon, Diagnosis> {
        self.process.mark_daemon_started();
        (self.report)(Progress::Starting);
        let greeting = match timeout(START_LIMIT, self.listener.next()).await {
            Ok(Heard::Sync) => {
                self.process.forget_start_up();
                greet(&mut self.stdin, self.listener.frames()).await
            }
            Ok(Heard::Fail(_, said)) => Err(CallError::Bad(said)),
            Ok(_) => Err(CallError::Ended),
            Err(_) => Err(CallError::Bad(format!("it printed no sync line within {} s", START_LIMIT.as_secs()))),
        };
        let cause = match greeting {
            Ok(hello) => {
                self.target.check_confirmation(&hello)?;
                let Self { stdin, listener, process, .. } = self;
                return Ok(Daemon { stdin, stdout: listener.into_stdout(), hello, uploaded, process });
            }
            Err(CallError::Bad(cause)) => cause,
            Err(CallError::Ended) => {
                let state = self.process.final_state().await;
                if state.connection_broke() {
                    return Err(self.process.loss(&state).at(Step::Daemon));
                }
                if let Some(root) = &self.target.root {
                    let said = last_words(&state.said);
                    return Err(self.target.cannot_confine(root, &format!("the daemon refused ({said})")));
                }
                format!("it ended ({}; {})", state.ending(), last_words(&state.said))
            }
        };
        let message = format!("the daemon did not start on target {:?}: {cause}; {advice}", self.target.name());
        Err(Diagnosis::new(Code::DaemonFailed, message))
    }
}

/// Runs `work` in `span`. Only a failure's code is recorded, since its message holds paths and a host's words.
async fn traced<T>(span: Span, work: impl Future<Output = Result<T, Diagnosis>>) -> Result<T, Diagnosis> {
    work.instrument(span.clone()).await.inspect_err(|diagnosis| {
        span.record("error.code", diagnosis.code.as_str()).record("otel.status_code", "ERROR");
    })
}

fn new_token() -> String {
    let mut bytes = [0; 16];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    HEXLOWER.encode(&bytes)
}
