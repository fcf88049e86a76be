//! `pi-env-bindgen MODULE FOLDER` does what `wasm-bindgen --target web` does. That program also holds a test runner and
//! a web server, and takes over a minute longer to compile.

use anyhow::{Result, bail};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [module, folder] = &arguments[..] else { bail!("usage: pi-env-bindgen MODULE FOLDER") };
    Bindgen::new()
        .input_path(module)
        .out_name("core")
        .web(true)?
        .typescript(true)
        // Bundlers would follow the default path, and warn or copy a file that nothing loads.
        .omit_default_module_path(true)
        .generate(folder)
}
