//! The kinds of host that have a daemon, and where the relay keeps each one's binary.

use std::fmt;
use std::path::PathBuf;

use crate::{Code, Diagnosis, Target};

/// What `npm run build` and `cargo install` call the daemon that they put beside the relay.
const OWN_DAEMONS: [&str; 2] = ["pi-env", "pi-env-daemon"];

/// A system and a processor, as they are spelt in a daemon's file name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Platform {
    os: &'static str,
    arch: &'static str,
}

impl Platform {
    /// From the words of `uname -s`, `-m` and `-o`, or of PowerShell's probe.
    pub fn detect(probe: &str) -> Option<Self> {
        let probe = probe.to_lowercase();
        let mut words = probe.split_whitespace();
        let (system, machine, flavour) = (words.next()?, words.next()?, words.next());
        let os = match system {
            "linux" if flavour == Some("android") => "android",
            "linux" => "linux",
            "android" => "android",
            "darwin" | "macos" => "darwin",
            "windows" => "windows",
            _ => return None,
        };
        let arch = match machine {
            "x86_64" | "amd64" | "x64" => "x64",
            "aarch64" | "arm64" => "arm64",
            _ => return None,
        };
        Some(Self { os, arch })
    }

    /// The relay's own.
    pub fn own() -> Option<Self> {
        Self::detect(&format!("{} {}", std::env::consts::OS, std::env::consts::ARCH))
    }

    pub fn is_windows(self) -> bool {
        self.os == "windows"
    }

    pub fn is_android(self) -> bool {
        self.os == "android"
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.os, self.arch)
    }
}

/// Whether a probe came from a POSIX layer on Windows, such as Git Bash.
pub(crate) fn is_posix_on_windows(probe: &str) -> bool {
    ["MINGW", "MSYS", "CYGWIN", "Windows"].iter().any(|name| probe.starts_with(name))
}

/// A daemon's binary on the relay's machine.
pub(crate) struct Found {
    pub path: PathBuf,
    /// What to try if it does not start.
    pub advice: String,
}

/// The binary to run on `target`, which described itself as `probe`.
pub(crate) fn find_daemon(target: &Target, probe: &str) -> Result<Found, Diagnosis> {
    let name = target.name();
    if let Some(path) = &target.daemon {
        return if path.is_file() {
            Ok(Found {
                path: path.clone(),
                advice: "the target's `daemon` must be a pi-env built for that machine".into(),
            })
        } else {
            let message = format!("the `daemon` of target {name:?} is {path:?}, which is not a file; correct the path");
            Err(Diagnosis::new(Code::DaemonMissing, message))
        };
    }
    let Some(platform) = Platform::detect(probe) else {
        let message = format!(
            "target {name:?} is {probe:?}, and daemons exist only for Linux, macOS, Android and Windows on x86-64 and \
             arm64; build one yourself and name it in the target's `daemon` setting"
        );
        return Err(Diagnosis::new(Code::UnsupportedPlatform, message));
    };
    // A package manager links the relay into a bin folder, and its daemons stay beside the real file.
    let relay = std::env::current_exe().map(|path| path.canonicalize().unwrap_or(path)).unwrap_or_default();
    let suffix = if platform.is_windows() { ".exe" } else { "" };
    let packaged = relay.with_file_name("daemons").join(format!("pi-env-{platform}{suffix}"));
    if packaged.is_file() {
        let advice = format!("check that the host can run a program for {platform} from the target's `install_dir`");
        return Ok(Found { path: packaged, advice });
    }
    // `npm start` looks for this command in a failure, and runs it.
    let build = format!("`npm run build:daemons -- {platform}`");
    let siblings = OWN_DAEMONS.iter().filter(|_| Some(platform) == Platform::own());
    if let Some(path) = siblings.map(|name| relay.with_file_name(name)).find(|path| path.is_file()) {
        let advice =
            format!("this one needs the system libraries of the relay's machine, so make a portable one with {build}");
        return Ok(Found { path, advice });
    }
    let message = format!(
        "target {name:?} needs the daemon for {platform}, and {packaged:?} does not exist; build it with {build}, or \
         name a binary in the target's `daemon` setting"
    );
    Err(Diagnosis::new(Code::DaemonMissing, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_name_their_daemon() {
        for (probe, expected) in [
            ("Linux x86_64 GNU/Linux", Some("linux-x64")),
            ("Linux aarch64 Android", Some("android-arm64")),
            ("Darwin arm64", Some("darwin-arm64")),
            ("windows AMD64", Some("windows-x64")),
            ("Linux armv7l GNU/Linux", None),
            ("FreeBSD amd64 FreeBSD", None),
            ("", None),
        ] {
            assert_eq!(Platform::detect(probe).map(|platform| platform.to_string()).as_deref(), expected);
        }
    }
}
