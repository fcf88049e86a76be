//! The binary `pi-env`.

fn main() -> std::process::ExitCode {
    pi_env::main()
}
