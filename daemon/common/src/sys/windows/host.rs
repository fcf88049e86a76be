//! The daemon's own process, and what `hello` tells of the host.

use std::fs::File;
use std::io;
use std::os::windows::io::AsHandle;
use std::sync::OnceLock;

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT, SetConsoleCtrlHandler};
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SEM_NOOPENFILEERRORBOX, SetErrorMode,
};

use super::job;

pub const OS: &str = "windows";

static EXIT: OnceLock<fn(i32)> = OnceLock::new();

pub fn start(exit: fn(i32)) -> io::Result<(File, File)> {
    let _ = EXIT.set(exit);
    // SAFETY: the handler is a function of the right type.
    unsafe {
        // Nobody is there to dismiss a dialog about an empty drive or a crash. Programs inherit this.
        SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
        // They would also inherit that Ctrl-C is ignored, as it may be under sshd.
        SetConsoleCtrlHandler(None, 0);
        SetConsoleCtrlHandler(Some(on_console_event), 1);
    }
    Ok((io::stdin().as_handle().try_clone_to_owned()?.into(), io::stdout().as_handle().try_clone_to_owned()?.into()))
}

/// Ends with the status that SIGINT or SIGHUP would give.
extern "system" fn on_console_event(event: u32) -> i32 {
    let signal = match event {
        CTRL_C_EVENT | CTRL_BREAK_EVENT => 2,
        CTRL_CLOSE_EVENT => 1,
        _ => return 0,
    };
    EXIT.get().inspect(|exit| exit(128 + signal));
    1
}

pub fn stop() {
    job::kill_running();
}

/// A variable of the daemon's, in any letter case, unless it is empty.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

pub fn home() -> String {
    std::env::home_dir().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn tmpdir() -> String {
    let mut directory = variable("TEMP").or_else(|| variable("TMP")).unwrap_or_else(|| {
        format!(r"{}\temp", variable("SystemRoot").or_else(|| variable("windir")).unwrap_or_default())
    });
    if directory.len() > 1 && directory.ends_with('\\') && !directory.ends_with(r":\") {
        directory.pop();
    }
    directory
}

/// cmd.exe keeps them in variables named like `=C:`.
pub fn drive_cwds() -> Vec<(String, String)> {
    let drives = std::env::vars_os().filter_map(|(name, value)| match *name.as_encoded_bytes() {
        [b'=', letter, b':'] if letter.is_ascii_alphabetic() => {
            Some((format!("{}:", char::from(letter.to_ascii_uppercase())), value.to_string_lossy().into_owned()))
        }
        _ => None,
    });
    drives.collect()
}

/// Only a write tells that here.
pub fn is_client_gone() -> bool {
    false
}
