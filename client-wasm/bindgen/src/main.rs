//! `pi-env-bindgen MODULE FOLDER` does what `wasm-bindgen --target web` does. That program also holds a test runner and
//! a web server, and takes over a minute longer to compile. This one also makes the download smaller; see `panics` and
//! `imports`.

mod imports;
mod panics;

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [module, folder] = &arguments[..] else { bail!("usage: pi-env-bindgen MODULE FOLDER") };
    let mut output = Bindgen::new()
        .input_path(module)
        .out_name("core")
        .web(true)?
        .typescript(true)
        // Bundlers would follow the default path, and warn or copy a file that nothing loads.
        .omit_default_module_path(true)
        .generate_output()?;
    panics::trap_at_once(output.wasm_mut());
    panics::drop_unused_formatting(output.wasm_mut());
    panics::erase_locations(output.wasm_mut());
    let new_names = imports::rename_in_module(output.wasm_mut());
    output.emit(folder)?;

    // The library lets the module be changed before it is written, but not the glue.
    let glue_file = Path::new(folder).join("core.js");
    let glue = imports::rename_in_glue(fs::read_to_string(&glue_file)?, &new_names)?;
    Ok(fs::write(glue_file, glue)?)
}
