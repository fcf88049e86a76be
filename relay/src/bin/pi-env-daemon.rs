//! The daemon as a binary of this package, so that `cargo install` gives the relay one to deploy.

fn main() -> std::process::ExitCode {
    pi_env::main()
}
