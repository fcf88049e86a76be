//! Which shell runs a command, and which one a terminal.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::host::variable;
use crate::failure::quoted;

/// The argv that runs `command`, and the text for its stdin if the shell takes the command there. Fails with the
/// message for `shell_unavailable`.
pub fn shell_command(shell_path: Option<String>, command: String) -> Result<(Vec<String>, Option<String>), String> {
    let shell = match shell_path {
        Some(path) if Path::new(&path).exists() => path,
        Some(path) => return Err(format!("Custom shell path not found: {}", quoted(&path))),
        None if Path::new("/bin/bash").exists() => "/bin/bash".into(),
        None => on_path("bash").unwrap_or_else(|| "sh".into()),
    };
    Ok((vec![shell, "-c".into(), command], None))
}

/// The program and argv of a terminal that names none. `env` is that of the request.
pub fn login_shell(env: &[(String, String)]) -> (String, Vec<String>) {
    let named =
        env.iter().rfind(|(name, _)| name == "SHELL").map(|(_, value)| value.clone()).or_else(|| variable("SHELL"));
    // Termux has no /bin/sh.
    let usual = || Some("/bin/sh".to_owned()).filter(|shell| Path::new(shell).exists()).or_else(|| on_path("sh"));
    let shell = named.filter(|shell| Path::new(shell).is_file()).or_else(usual).unwrap_or_else(|| "/bin/sh".into());
    let login_name = format!("-{}", shell.rsplit('/').next().unwrap_or_default());
    (shell, vec![login_name])
}

/// What `which` would print, on hosts without it too.
fn on_path(name: &str) -> Option<String> {
    let is_program =
        |path: &Path| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let found =
        std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| is_program(path));
    found?.into_os_string().into_string().ok()
}
