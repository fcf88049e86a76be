//! The kinds of operation that a token can allow.

use std::fmt;

use clap::ValueEnum;
use pi_env_protocol::request::Access;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Grant {
    /// Operations that change nothing, watching included
    Read,
    /// Operations that change files
    Write,
    /// Commands, terminals and processes, which in effect gives everything
    Exec,
    /// Scanning, accepting and forgetting the target's host key
    Trust,
}

impl Grant {
    pub const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Exec, Self::Trust];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Exec => "exec",
            Self::Trust => "trust",
        }
    }

    /// `None` if any grant will do.
    pub fn needed_for(access: Access) -> Option<Self> {
        match access {
            Access::Any => None,
            Access::Read => Some(Self::Read),
            Access::Write => Some(Self::Write),
            Access::Exec => Some(Self::Exec),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grants(u8);

impl Grants {
    /// A name that this release does not know grants nothing.
    pub fn from_names(names: &[String]) -> Self {
        Grant::ALL.into_iter().filter(|grant| names.iter().any(|name| name == grant.name())).collect()
    }

    pub fn names(self) -> Vec<String> {
        Grant::ALL.into_iter().filter(|grant| self.has(*grant)).map(|grant| grant.name().to_owned()).collect()
    }

    pub fn has(self, grant: Grant) -> bool {
        self.0 & (1 << grant as u8) != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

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
