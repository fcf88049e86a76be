//! Which shell runs a command, and which one a terminal.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::host::variable;
use super::search::find_program;
use super::spawn::spawn;
use crate::failure::quoted;
use crate::sys::{Interest, Launch, Wiring};
use crate::threads::lock;

const MAX_WAIT: Duration = Duration::from_secs(5);
const GIT_ANSWER_BYTES: usize = 64 * 1024;
/// How Git for Windows names its shell, and the launcher that sets that shell's `PATH` up.
const GIT_SHELL: &str = r"\usr\bin\sh.exe";
const GIT_LAUNCHER: &str = r"\bin\bash.exe";

pub fn shell_command(shell_path: Option<String>, command: String) -> Result<(Vec<String>, Option<String>), String> {
    let shell = match shell_path {
        Some(path) if exists(&path) => path,
        Some(path) => return Err(format!("Custom shell path not found: {}", quoted(&path))),
        None => find_bash()?,
    };
    // That launcher expands variables in its arguments before bash sees them.
    Ok(if is_wsl_launcher(&shell) {
        (vec![shell, "-s".into()], Some(command))
    } else {
        (vec![shell, "-c".into(), command], None)
    })
}

/// Windows' sshd sets `SHELL` to its default shell.
pub fn login_shell(env: &[(String, String)]) -> (String, Vec<String>) {
    let asked = env.iter().rfind(|(name, _)| name.eq_ignore_ascii_case("SHELL")).map(|(_, value)| value.clone());
    let mut named = [asked.or_else(|| variable("SHELL")), variable("ComSpec")].into_iter().flatten();
    let shell = named.find(|shell| Path::new(shell).is_file()).unwrap_or_else(|| "cmd.exe".into());
    // cmd.exe takes a slash in its own name for a switch.
    let shell = shell.replace('/', r"\");
    let is_bash = Path::new(&shell).file_stem().is_some_and(|name| name.eq_ignore_ascii_case("bash"));
    (shell.clone(), [shell].into_iter().chain(is_bash.then(|| "--login".into())).collect())
}

fn exists(path: &str) -> bool {
    Path::new(path).exists()
}

fn find_bash() -> Result<String, String> {
    let folders = ["ProgramFiles", "ProgramFiles(x86)"].into_iter().filter_map(variable);
    let usual: Vec<String> = folders.map(|folder| format!(r"{folder}\Git{GIT_LAUNCHER}")).collect();
    // Git comes before PATH, where the first bash.exe is usually WSL's.
    let found = usual.iter().find(|path| exists(path)).cloned().or_else(bash_of_git).or_else(|| on_path("bash.exe"));
    found.ok_or_else(|| {
        format!(
            "No bash shell found. Install Git for Windows (https://git-scm.com/download/win), put a bash.exe on PATH, \
             or set shellPath. Searched {}, the installation of a git.exe on PATH, and PATH",
            usual.join(", ")
        )
    })
}

/// The first line that `where` would print.
fn on_path(name: &str) -> Option<String> {
    let found = find_program(name, &std::env::current_dir().ok()?, &std::env::var_os("PATH").unwrap_or_default());
    found?.into_os_string().into_string().ok()
}

/// Asking git costs as much as a command, so its answer is kept for as long as that file exists.
fn bash_of_git() -> Option<String> {
    static FOUND: Mutex<Option<String>> = Mutex::new(None);
    let known = lock(&FOUND).clone();
    known.filter(|path| exists(path)).or_else(|| {
        let shell = normalised(output_of(on_path("git.exe")?, &["var", "GIT_SHELL_PATH"])?.trim());
        let (root, tail) = shell.split_at_checked(shell.len().checked_sub(GIT_SHELL.len())?)?;
        let bash = tail.eq_ignore_ascii_case(GIT_SHELL).then(|| format!("{root}{GIT_LAUNCHER}"));
        let bash = bash.filter(|path| exists(path));
        lock(&FOUND).clone_from(&bash);
        bash
    })
}

/// The stdout of a program that succeeds in time.
fn output_of(program: String, arguments: &[&str]) -> Option<String> {
    let argv = [program.clone()].into_iter().chain(arguments.iter().map(|word| (*word).into())).collect();
    let cwd = std::env::current_dir().ok()?.to_string_lossy().into_owned();
    let launch =
        Launch { program, argv, cwd, env: Vec::new(), inherit_env: true, wiring: Wiring::Command { input: None } };
    let (child, mut pipes) = spawn(&launch).ok()?;
    let (deadline, mut buffer, mut texts) = (Instant::now() + MAX_WAIT, [0; 1024], [Vec::new(), Vec::new()]);
    while child.exit_code().is_none() || !pipes.output_ended() {
        let left = deadline.checked_duration_since(Instant::now())?;
        for stream in pipes.wait(Interest { output: true, input: false }, Some(left)).into_iter().flatten() {
            let (count, text) = (pipes.read(stream, &mut buffer), &mut texts[stream as usize]);
            text.extend(buffer[..count].iter().take(GIT_ANSWER_BYTES - text.len()));
        }
    }
    (child.exit_code() == Some(0)).then(|| String::from_utf8_lossy(&texts[0]).into_owned())
}

fn normalised(path: &str) -> String {
    std::path::absolute(path).unwrap_or_else(|_| PathBuf::from(path)).to_string_lossy().into_owned()
}

fn is_wsl_launcher(shell: &str) -> bool {
    let shell = normalised(shell).to_lowercase();
    let windows = variable("SystemRoot").unwrap_or_else(|| format!(r"{}\Windows", shell.get(..2).unwrap_or_default()));
    ["System32", "Sysnative"]
        .iter()
        .any(|folder| normalised(&format!(r"{windows}\{folder}\bash.exe")).to_lowercase() == shell)
}
