//! Frames and typed messages of pi-env's wire protocol.
