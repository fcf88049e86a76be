//! Why a host could not be reached: a [`Code`] for programs, a [`Step`] for the doctor and a sentence for people.

use std::fmt;

use crate::backoff::Penalty;

/// One link of the chain from the relay's config to a working daemon, in the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// The relay's settings and the files that they name.
    Config,
    /// The system's `ssh`.
    Ssh,
    /// The way to the host's ssh server, jump hosts included.
    Route,
    /// The host's identity.
    HostKey,
    /// Authentication, and the login shell's start-up.
    Login,
    /// The host's system and processor, and a daemon built for them.
    Platform,
    /// The folder on the host that holds daemons.
    InstallFolder,
    /// The daemon's start and its `hello`.
    Daemon,
    /// A request after `hello`.
    FirstCall,
}

impl Step {
    /// Every step, in order.
    pub const ALL: [Self; 9] = [
        Self::Config,
        Self::Ssh,
        Self::Route,
        Self::HostKey,
        Self::Login,
        Self::Platform,
        Self::InstallFolder,
        Self::Daemon,
        Self::FirstCall,
    ];

    /// The name that the doctor prints.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::Ssh => "ssh binary",
            Self::Route => "route",
            Self::HostKey => "host key",
            Self::Login => "login",
            Self::Platform => "platform",
            Self::InstallFolder => "install folder",
            Self::Daemon => "daemon",
            Self::FirstCall => "first call",
        }
    }
}

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal at $step:ident,)*) => {
        /// The kind of a [`Diagnosis`]. Unless its description says so, trying again changes nothing.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            $($(#[$doc])* $variant,)*
        }

        impl Code {
            /// The stable name that clients see.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The step that this code breaks.
            pub fn step(self) -> Step {
                match self {
                    $(Self::$variant => Step::$step,)*
                }
            }
        }
    };
}

codes! {
    /// A target's settings, or the ssh config, cannot be used.
    InvalidTarget = "invalid_target" at Config,
    /// The relay cannot use its `state_dir`.
    StateUnusable = "state_unusable" at Config,
    /// The relay cannot run `ssh`.
    SshUnavailable = "ssh_unavailable" at Ssh,
    /// The host of an enrolled target has no address that the relay may dial.
    AddressRefused = "address_refused" at Route,
    /// No ssh server answered. A retry can help.
    HostUnreachable = "host_unreachable" at Route,
    /// The key of the host, or of a jump host, has not been accepted.
    HostKeyUnknown = "host_key_unknown" at HostKey,
    /// The host, or a jump host, shows another key than the accepted one.
    HostKeyChanged = "host_key_changed" at HostKey,
    /// A key offered for acceptance is malformed, or is not the one that was expected.
    HostKeyInvalid = "host_key_invalid" at HostKey,
    /// The server refused every credential, or the account may not log in now.
    LoginFailed = "login_failed" at Login,
    /// The login worked, but the account did not run the relay's command.
    ShellFailed = "shell_failed" at Login,
    /// No daemon exists for this kind of host.
    UnsupportedPlatform = "unsupported_platform" at Platform,
    /// The relay lacks the daemon for this kind of host.
    DaemonMissing = "daemon_missing" at Platform,
    /// The daemon could not be stored or verified on the host.
    InstallFailed = "install_failed" at InstallFolder,
    /// The daemon did not start, or does not speak the protocol.
    DaemonFailed = "daemon_failed" at Daemon,
    /// The session must be confined to a folder, and the daemon cannot or will not do that.
    ConfinementUnavailable = "confinement_unavailable" at Daemon,
    /// A daemon that had started has ended. A retry starts another.
    DaemonExited = "daemon_exited" at FirstCall,
    /// The ssh connection broke after the login, or ssh was killed. A retry can help.
    HostDisconnected = "host_disconnected" at FirstCall,
}

/// A failure to reach a daemon, or the reason that one ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    /// The kind of failure.
    pub code: Code,
    /// What failed, why, and what to try.
    pub message: String,
    /// Set if nothing was tried, because the relay is backing off. It is how long that lasts.
    pub retry_after: Option<std::time::Duration>,
    step: Step,
    pub(crate) penalty: Penalty,
}

impl Diagnosis {
    /// A diagnosis at its code's usual step.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), retry_after: None, step: code.step(), penalty: Penalty::None }
    }

    /// The first step that did not work.
    pub fn step(&self) -> Step {
        self.step
    }

    /// For failures such as a broken connection, which can strike at any step.
    pub(crate) fn at(self, step: Step) -> Self {
        Self { step, ..self }
    }

    /// For a failure that the server holds against the relay's address.
    pub(crate) fn costing(self, penalty: Penalty) -> Self {
        Self { penalty, ..self }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Diagnosis {}

/// Makes a host's output safe to show: a terminal would obey its control characters.
pub(crate) fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().replace(char::is_control, " ")
}

/// `text` as one word of a POSIX shell's command line.
pub(crate) fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+@".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// The end of what a program said, as one line that fits in a message.
pub(crate) fn last_words(said: &str) -> String {
    const MAX_BYTES: usize = 400;
    let line = said.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().find(|(at, _)| line.len() - at <= MAX_BYTES) {
        None => "no message".to_owned(),
        Some((0, _)) => line,
        Some((at, _)) => format!("…{}", &line[at..]),
    }
}
