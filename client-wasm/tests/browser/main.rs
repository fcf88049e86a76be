//! The binding in a real browser, without the TypeScript face: `wasm-pack test --headless --chrome client-wasm`.
//!
//! The tests in `live` need a relay, which `npm test -- runtimes` starts before it runs them in both browsers.
#![cfg(target_arch = "wasm32")]

mod connection;
mod live;
mod offline;

wasm_bindgen_test::wasm_bindgen_test_configure!(run_in_browser);
