//! Short names for the module's imports. Each has a hash in its own, which stands in the glue too and cannot be gzipped.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use walrus::Module;

/// The new name of each import, by its old one.
pub type NewNames = BTreeMap<String, String>;

pub fn rename_in_module(module: &mut Module) -> NewNames {
    let mut new_names = NewNames::new();
    for import in module.imports.iter_mut() {
        let next_name = format!("i{}", new_names.len());
        import.name = new_names.entry(import.name.clone()).or_insert(next_name).clone();
    }
    new_names
}

pub fn rename_in_glue(mut glue: String, new_names: &NewNames) -> Result<String> {
    for (old_name, new_name) in new_names {
        let old_key = format!(" {old_name}: ");
        ensure!(glue.matches(&old_key).count() == 1, "the glue does not define the import {old_name} exactly once");
        glue = glue.replace(&old_key, &format!(" {new_name}: "));
    }
    Ok(glue)
}
