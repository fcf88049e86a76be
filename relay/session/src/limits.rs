//! The bounds that the relay's config sets on one session.

/// The part of the config's `[limits]` that a session enforces; `docs/config.md` describes the settings.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The bytes held for a client that has not acknowledged them.
    pub buffer_per_session: usize,
    /// The requests that may be live at once.
    pub requests_per_session: usize,
    /// The terminals that may outlive their owner.
    pub kept_terminals: usize,
    /// The bytes of recent output held for each of those.
    pub replay_per_terminal: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            buffer_per_session: 16 * 1024 * 1024,
            requests_per_session: 100_000,
            kept_terminals: 64,
            replay_per_terminal: 256 * 1024,
        }
    }
}
