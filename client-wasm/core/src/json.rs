//! Reads JSON. `serde_json` words its errors, floats included, which would add a third to the wasm module.

use serde::de::DeserializeOwned;

pub fn read<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    let mut unescaped = vec![0; json.len()];
    serde_json_core::from_slice_escaped(json, &mut unescaped).ok().map(|(value, _)| value)
}
