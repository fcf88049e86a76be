//! The arguments and records of the tool `search`.
//!
//! The payload of each event is a JSON array of [`Match`], and the result is a [`Searched`].

use serde::{Deserialize, Serialize};

/// What to search for, and where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Search {
    /// The absolute path of a folder.
    pub cwd: String,
    /// It matches within one line.
    pub pattern: String,
    /// Whether the pattern is a regular expression, in the syntax of Rust's `regex` crate.
    pub regex: bool,
    /// Without it, case is ignored.
    pub case_sensitive: bool,
    /// Whether a match must have no word character on either side.
    pub whole_word: bool,
    /// Globs as in `.gitignore`. If there are any, only files that one of them covers are searched.
    pub include: Vec<String>,
    /// Globs as in `.gitignore`, for files that are not searched.
    pub exclude: Vec<String>,
    /// The most lines to report.
    pub max_matches: Option<u64>,
    /// Asks for [`Match::replacements`]. With `regex`, `$1` and `${name}` in it stand for groups.
    pub replacement: Option<String>,
}

/// One line that matches. Positions count UTF-16 code units, as JavaScript does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Match {
    /// Relative to the folder, with `/` between its parts.
    pub path: String,
    /// From 1.
    pub line: u64,
    /// The line without its end or a BOM. Bytes that are not UTF-8 become U+FFFD.
    pub text: String,
    /// The start and end of each match in `text`.
    pub ranges: Vec<[usize; 2]>,
    /// Present if `text` is only a part of a long line: where in the line it starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<usize>,
    /// What [`Search::replacement`] expands to for each of `ranges`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacements: Option<Vec<String>>,
}

/// The result of a search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Searched {
    /// How many lines were reported.
    pub matches: u64,
    /// Whether more lines match than [`Search::max_matches`].
    pub truncated: bool,
}
