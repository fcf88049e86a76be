//! The WebAssembly binding of the pi-env client.
