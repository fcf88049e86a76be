//! The relay between WebSocket clients and pi-env daemons.
