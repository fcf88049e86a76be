//! The command line of `pi-env`.

use std::process::ExitCode;

use crate::confine::confine_if_asked;
use crate::serve::serve;
use crate::{VERSION, sys};

/// Does what the process's arguments say. Call it before the process has a second thread.
pub fn main() -> ExitCode {
    sys::confinement::forbid_tracing();
    let arguments: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    if let Some(status) = arguments.first().and_then(|first| pi_env_tools::main(first)) {
        return status;
    }
    let token = arguments.iter().skip_while(|word| *word != "--token").nth(1);
    match (arguments.first().map(String::as_str), token) {
        (Some("serve"), Some(token)) => {
            let Err(error) = confine_if_asked().and_then(|()| serve(token));
            eprintln!("pi-env: cannot start: {error}");
            ExitCode::FAILURE
        }
        (Some("--version"), _) => {
            println!("pi-env {VERSION}");
            ExitCode::SUCCESS
        }
        _ => {
            eprintln!("usage: pi-env serve --token <hex>");
            ExitCode::from(2)
        }
    }
}
