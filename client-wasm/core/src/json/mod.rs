//! JSON for serde's derived types, at the least cost in download.
//!
//! `serde_json` words its errors, floats included, and compiles a parser into each type: together a third of the wasm
//! module. `serde-json-core` writes cheaply, and `reader` matches names in one place for all types.
//!
//! The reader takes every owned type that serde can derive. It does not support `#[serde(alias)]`, since it finds a
//! field by its place in the list of names. Untagged, internally tagged and flattened types work, but add much code.

mod reader;
mod scanner;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn read<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    T::deserialize(&mut scanner::Scanner::new(json)).ok()
}

/// `None` if it would take more than `limit` bytes.
pub fn write(value: &impl Serialize, limit: usize) -> Option<Vec<u8>> {
    let mut json = vec![0; 512];
    loop {
        match serde_json_core::to_slice(value, &mut json) {
            Ok(length) => {
                json.truncate(length);
                return Some(json);
            }
            Err(_) if json.len() < limit => json = vec![0; limit.min(4 * json.len())],
            Err(_) => return None,
        }
    }
}

#[cfg(test)]
mod tests;
