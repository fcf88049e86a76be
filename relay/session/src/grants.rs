//! What a token allows: the kinds of operation, and the [`Pass`] that a checked token becomes.

use std::fmt;
use std::time::Duration;

use pi_env_protocol::confinement::Root;
use pi_env_protocol::request::Access;

use crate::refusal::{Refusal, code};

/// What a good token says.
#[derive(Clone, Debug)]
pub struct Pass {
    /// Whom the token was issued to.
    pub subject: String,
    /// The folder on the host that its sessions are confined to.
    pub root: Option<Root>,
    /// What it allows.
    pub grants: Grants,
    /// The id of the paired device that the token was minted for.
    pub device: Option<String>,
    /// Seconds since 1970; never in the future.
    pub issued_at: u64,
    /// From the moment of the check.
    pub valid_for: Duration,
}

impl Pass {
    /// Refuses a resume or a renewal that has another root than the session, whose daemon is confined for good.
    pub fn check_root(&self, root: Option<&Root>) -> Result<(), Refusal> {
        let message = "the token's `root` is not that of the session; open a new connection for another root";
        if self.root.as_ref() == root { Ok(()) } else { Err(Refusal::new(code::FORBIDDEN, message)) }
    }

    /// Refuses a renewal that is for another subject than the session.
    pub fn of_subject(self, subject: &str) -> Result<Self, Refusal> {
        let message = "the renewed token is for another subject; open a new connection for another user";
        Some(self).filter(|pass| pass.subject == subject).ok_or_else(|| Refusal::new(code::FORBIDDEN, message))
    }
}

/// One kind of operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum Grant {
    /// Operations that change nothing, watching included
    Read,
    /// Operations that change files
    Write,
    /// Commands, terminals and processes, which in effect gives everything
    Exec,
    /// Scanning, accepting and forgetting the target's host key
    Trust,
    /// Making links that show a port of the target in a browser
    Preview,
    /// Making pairing links, with which another device gets these grants for good
    Pair,
    /// The routes that enrol and delete targets. It needs no target, and opens no session
    Admin,
}

impl Grant {
    /// Every grant that a session can have, which `Admin` is not.
    pub const ALL: [Self; 6] = [Self::Read, Self::Write, Self::Exec, Self::Trust, Self::Preview, Self::Pair];

    /// Its name in a token.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Exec => "exec",
            Self::Trust => "trust",
            Self::Preview => "preview",
            Self::Pair => "pair",
            Self::Admin => "admin",
        }
    }

    /// `None` if any grant will do.
    pub fn needed_for(access: Access) -> Option<Self> {
        match access {
            Access::Any => None,
            Access::Read => Some(Self::Read),
            Access::Write => Some(Self::Write),
            Access::Exec => Some(Self::Exec),
            Access::Preview => Some(Self::Preview),
        }
    }
}

/// A set of grants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grants(u8);

impl Grants {
    /// A session's grants. A name that this release does not know grants nothing, and neither does `admin`.
    pub fn from_names(names: &[String]) -> Self {
        Grant::ALL.into_iter().filter(|grant| names.iter().any(|name| name == grant.name())).collect()
    }

    /// The names for a token.
    pub fn names(self) -> Vec<String> {
        Grant::ALL
            .into_iter()
            .chain([Grant::Admin])
            .filter(|grant| self.has(*grant))
            .map(|grant| grant.name().to_owned())
            .collect()
    }

    /// Whether `grant` is in the set.
    pub fn has(self, grant: Grant) -> bool {
        self.0 & (1 << grant as u8) != 0
    }

    /// Whether it allows nothing.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The grants that both sets have.
    pub fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl FromIterator<Grant> for Grants {
    fn from_iter<I: IntoIterator<Item = Grant>>(grants: I) -> Self {
        Self(grants.into_iter().fold(0, |bits, grant| bits | (1 << grant as u8)))
    }
}

impl fmt::Display for Grants {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.names().join(","))
    }
}
