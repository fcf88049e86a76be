//! The command line of `pi-env`.

use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let token = arguments.iter().skip_while(|word| *word != "--token").nth(1);
    match (arguments.first().map(String::as_str), token) {
        (Some("serve"), Some(token)) => {
            let Err(error) = pi_env::serve(token);
            eprintln!("pi-env: cannot start: {error}");
            ExitCode::FAILURE
        }
        (Some("--version"), _) => {
            println!("pi-env {}", pi_env::VERSION);
            ExitCode::SUCCESS
        }
        _ => {
            eprintln!("usage: pi-env serve --token <hex>");
            ExitCode::from(2)
        }
    }
}
