//! The resumable protocol between a client and the relay.
