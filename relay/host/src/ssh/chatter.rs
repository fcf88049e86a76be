//! The lines of ssh's stderr that are no news to a user and never the cause of a failure.
//!
//! Most of them are there only because the relay asks ssh to be verbose, which is how it learns what ssh is doing.

/// Has ssh log the lines that a server sends in place of its version, which it otherwise shows only when debugging.
pub(super) const LOG_GREETING: &str = "LogVerbose kex.c:kex_exchange_identification():*";

/// What the relay says, once for each target, in place of OpenSSH 10's three lines at every login.
pub(crate) const WEAK_KEY_EXCHANGE: &str = "the host's ssh server has no post-quantum key exchange, so traffic that is \
    recorded today might be decrypted one day; OpenSSH 9.0 and later have one";

/// What a line of ssh's means to the relay.
pub(crate) enum Chatter<'a> {
    /// The server has accepted the login.
    LoggedIn,
    /// The session's statistics, which ssh prints last unless it fails or is killed. They follow this text of the
    /// host's, whose last line may have had no newline.
    Summary(&'a str),
    /// A line that the server sent before its version, usually to say why it turns the connection away.
    Greeting(&'a str),
    /// The first line of the warning that the key exchange is not post-quantum.
    WeakKeyExchange,
    /// Nothing of use.
    Noise,
}

impl<'a> Chatter<'a> {
    /// `None` for a line that is worth showing as it is.
    pub fn of(line: &'a str) -> Option<Self> {
        // The server's banner comes just before, and need not end its last line.
        let after = line.rsplit_once("Authenticated to ").map_or("", |(_, after)| after);
        if after.contains(" ([") || after.contains(" (via proxy)") {
            return Some(Self::LoggedIn);
        }
        if line.starts_with("debug") && line.contains("kex_exchange_identification():") {
            let greeting = line.split_once("banner line ").and_then(|(_, numbered)| numbered.split_once(": "));
            return Some(greeting.map_or(Self::Noise, |(_, text)| Self::Greeting(text)));
        }
        if line.starts_with("** WARNING: connection is not using a post-quantum") {
            return Some(Self::WeakKeyExchange);
        }
        if line.starts_with("** This session may be vulnerable to") || line.starts_with("** The server may need to be")
        {
            return Some(Self::Noise);
        }
        let summary = ["Transferred: sent ", "Bytes per second: sent "];
        summary.iter().find_map(|text| line.find(text)).map(|at| Self::Summary(&line[..at]))
    }

    /// The part of the line that is worth showing, which is mostly none.
    pub fn rest(&self) -> &'a str {
        match self {
            Self::Summary(text) | Self::Greeting(text) => text,
            Self::LoggedIn | Self::WeakKeyExchange | Self::Noise => "",
        }
    }
}
