//! The pi-env client as a state machine without I/O.
