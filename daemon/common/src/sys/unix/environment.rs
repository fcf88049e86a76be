//! A program's variables: those of the request over the daemon's, corrected where the daemon's would mislead it.
//!
//! The daemon runs as a command of sshd, without a terminal. A command should see what it would if a user had started it
//! from a shell, and a terminal what it would after `ssh -t`.

use std::collections::HashMap;
use std::path::Path;

use crate::sys::{Launch, Wiring};

/// In the order in which they decide the character set.
const LOCALE_VARIABLES: [&str; 3] = ["LC_ALL", "LC_CTYPE", "LANG"];

/// Names and values in the order in which the program gets them.
#[derive(Default)]
pub struct Environment {
    variables: Vec<(Vec<u8>, Vec<u8>)>,
    places: HashMap<Vec<u8>, usize>,
}

impl Environment {
    /// `terminal` is the path of the program's terminal, if it has one.
    pub fn of(launch: &Launch, terminal: Option<&Path>) -> Self {
        let mut environment = Self::default();
        if launch.inherit_env {
            for (name, value) in std::env::vars_os() {
                environment.set(name.into_encoded_bytes(), value.into_encoded_bytes());
            }
            environment.correct_for_ssh(launch, terminal);
        }
        for (name, value) in &launch.env {
            environment.set(name.as_str(), value.as_str());
        }
        if launch.inherit_env && matches!(launch.wiring, Wiring::Terminal(_)) && environment.locale().is_none() {
            // `LANG` has the lowest rank, so a profile that chooses a locale in any way still wins.
            environment.set("LANG", default_locale());
        }
        environment
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.places.get(name.as_bytes()).map(|place| &self.variables[*place].1[..])
    }

    /// Each as `name=value`.
    pub fn entries(&self) -> impl Iterator<Item = Vec<u8>> {
        self.variables.iter().map(|(name, value)| [&name[..], b"=", value].concat())
    }

    /// True unless the locale has another character set.
    pub fn is_utf8(&self) -> bool {
        self.locale()
            .is_none_or(|locale| String::from_utf8_lossy(locale).to_lowercase().replace('-', "").contains("utf8"))
    }

    fn locale(&self) -> Option<&[u8]> {
        LOCALE_VARIABLES.into_iter().filter_map(|name| self.get(name)).find(|value| !value.is_empty())
    }

    /// A variable that is set again keeps its place, as in a JavaScript object.
    fn set(&mut self, name: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) {
        let (name, value) = (name.into(), value.into());
        match *self.places.entry(name.clone()).or_insert(self.variables.len()) {
            place if place < self.variables.len() => self.variables[place].1 = value,
            _ => self.variables.push((name, value)),
        }
    }

    fn correct_for_ssh(&mut self, launch: &Launch, terminal: Option<&Path>) {
        if self.get("SSH_CLIENT").or(self.get("SSH2_CLIENT")).is_none() {
            return;
        }
        if let Some(terminal) = terminal {
            self.set("SSH_TTY", terminal.as_os_str().as_encoded_bytes());
        }
        // `bash -c` reads ~/.bashrc if it sees SSH_CLIENT and no shell above it, since it then takes itself for the
        // command of an ssh login. A login shell is the first of its session, which scripts such as ~/.bash_logout test.
        let level = self.get("SHLVL").and_then(|level| str::from_utf8(level).ok()?.parse::<u32>().ok());
        if terminal.is_some() && launch.argv.first().is_some_and(|name| name.starts_with('-')) {
            self.set("SHLVL", "0");
        } else if level.is_none_or(|level| level == 0) {
            self.set("SHLVL", "1");
        }
    }
}

/// The locale for a terminal on a host whose logins get none.
fn default_locale() -> String {
    // The profiles of some systems read this file only if `LANG` is not set yet.
    let configured = std::fs::read_to_string("/etc/locale.conf").unwrap_or_default();
    let chosen = configured.lines().find_map(|line| line.strip_prefix("LANG="));
    if let Some(chosen) = chosen.map(|name| name.trim().trim_matches(['"', '\''])).filter(|name| !name.is_empty()) {
        return chosen.into();
    }
    // macOS and glibc without a distribution's patches had no C.UTF-8 until lately. musl takes any name.
    let exists = |name: &str| Path::new("/usr/lib/locale").join(name).exists();
    let lacks_neutral =
        cfg!(target_os = "macos") || (exists("locale-archive") && !exists("C.utf8") && !exists("C.UTF-8"));
    if lacks_neutral { "en_US.UTF-8" } else { "C.UTF-8" }.into()
}
