//! The two start scripts, and how each is got running on a host and fed.

use data_encoding::BASE64;

use super::Binary;
use crate::diagnosis::shell_word;

/// The language of a host's start script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Script {
    Posix,
    PowerShell,
}

/// Runs `sh` from a login shell. The csh family takes no command together with `-l`, so it is told what to read.
/// There is no `!`, backslash or newline in this, which tcsh and fish would read in their own ways.
const THROUGH_LOGIN_SHELL: &str = concat!(
    "exec sh -c 'case $SHELL in *csh) exec \"$SHELL\" -c \"if (-r /etc/csh.login) source /etc/csh.login; ",
    "if (-r ~/.login) source ~/.login; exec sh\";; esac; exec \"${SHELL:-sh}\" -l -c \"exec sh\"'"
);

/// A profile that asks a question takes one of these for its answer, and leaves the script whole.
const SPARE_LINES: &str = "\n\n\n\n\n\n\n\n";

/// A command that every POSIX host's login shell reads alike, and that leaves `sh` reading stdin.
pub(crate) fn shell_command(login_shell: bool) -> &'static str {
    if login_shell { THROUGH_LOGIN_SHELL } else { "exec sh" }
}

/// Input for [`shell_command`] that runs `words` with these variables. It is a single list, so a shell has read all of
/// it before any of it runs. If a profile has replaced the shell with another of the Bourne family, that one runs it.
pub(crate) fn shell_input(variables: &[(&str, String)], words: &[&str]) -> String {
    let exports: String =
        variables.iter().map(|(name, value)| format!("export {name}={}; ", shell_word(value))).collect();
    let quoted: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
    format!("{SPARE_LINES}{exports}exec {}\n", quoted.join(" "))
}

impl Script {
    pub fn other(self) -> Self {
        match self {
            Self::Posix => Self::PowerShell,
            Self::PowerShell => Self::Posix,
        }
    }

    /// Where the script runs, in words.
    pub fn systems(self) -> &'static str {
        match self {
            Self::Posix => "Unix",
            Self::PowerShell => "Windows",
        }
    }

    /// The command for ssh, and the first input for it. Only a POSIX host gets the variables.
    pub fn opening(self, token: &str, login_shell: bool, variables: &[(&str, String)]) -> (String, String) {
        match self {
            Self::Posix => {
                let input = shell_input(variables, &["sh", "-c", &bare(include_str!("start.sh")), "pi-env", token]);
                (shell_command(login_shell).to_owned(), input)
            }
            Self::PowerShell => {
                let script = format!("$token='{token}'\n{}", bare(include_str!("start.ps1")));
                let utf16: Vec<u8> = script.encode_utf16().flat_map(u16::to_le_bytes).collect();
                let command =
                    format!("powershell -NoProfile -NonInteractive -EncodedCommand {}", BASE64.encode(&utf16));
                (command, String::new())
            }
        }
    }

    /// The answer to the probe: which daemon to run, and where to keep it. The script reads it as data.
    pub fn order(self, binary: &Binary, install_dir: &str) -> Vec<u8> {
        let Binary { hash, size, .. } = binary;
        let name = format!("pi-env-{}", &hash[..32]);
        self.encode(match self {
            Self::Posix => format!("{hash} {size} {name}\n{install_dir}\n").into_bytes(),
            Self::PowerShell => format!("{hash}\n{size}\n{name}.exe\n{install_dir}").into_bytes(),
        })
    }

    /// Bytes as the script reads them.
    pub fn encode(self, bytes: Vec<u8>) -> Vec<u8> {
        match self {
            Self::Posix => bytes,
            Self::PowerShell => (BASE64.encode(&bytes) + "\n").into_bytes(),
        }
    }
}

/// A script without its comments and indentation.
fn bare(script: &str) -> String {
    let lines = script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_powershell_command_fits_cmd_exe() {
        const CMD_EXE_LIMIT: usize = 8191;
        let (command, _) = Script::PowerShell.opening(&"0".repeat(32), false, &[]);
        let line = format!(r#""c:\windows\system32\cmd.exe" /c "{command}""#);
        assert!(line.len() <= CMD_EXE_LIMIT, "{}", line.len());
    }
}
