//! The tool `storage`: a named set of text files on the host, which one owner writes and any number of viewers follow.
//!
//! The tool first sends every file as [`StorageEvent`]s, and then `Current`. A viewer gets each later change in the same
//! way. An owner writes commits to the tool's stdin, each a JSON array of [`FileChange`] on one line, and gets `Stored`
//! for each.

use serde::{Deserialize, Serialize};

/// The longest name, in bytes. It has room for any path.
pub const MAX_NAME_BYTES: usize = 8192;

/// The error's code when someone else has become the owner.
pub const TAKEN_OVER: &str = "taken_over";

/// Opens a storage, as its owner if one of the three conditions holds, and otherwise as a viewer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenStorage {
    /// Any text. It is never used as a path.
    pub name: String,
    /// Claims it even from an owner that is there.
    pub claims_always: bool,
    /// Claims it if no owner is there.
    pub claims_if_free: bool,
    /// Claims it if nobody has done so since the claim that got this generation.
    pub generation: Option<u64>,
}

/// What the tool tells its client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum StorageEvent {
    /// The payload is the file's next bytes.
    Content {
        /// The file's name.
        file: String,
        /// Whether what was sent of this file before is void.
        is_start: bool,
    },
    /// A file is gone.
    Removed {
        /// The file's name.
        file: String,
    },
    /// The files are now as they were after one commit.
    Current {
        /// Only for the owner. It rises with each claim.
        #[serde(skip_serializing_if = "Option::is_none")]
        generation: Option<u64>,
        /// Whether an owner's session is open.
        has_owner: bool,
    },
    /// The oldest commit that was not confirmed yet is on the disk.
    Stored,
}

/// One step of a commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    /// Letters, digits, `-` and `.`.
    pub file: String,
    /// What happens to it.
    pub action: FileAction,
    /// What is appended, or the new content.
    #[serde(default)]
    pub text: String,
}

/// What a [`FileChange`] does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FileAction {
    /// Adds to the file's end, and creates it if it is missing.
    Append,
    /// Swaps the whole content in one step.
    Replace,
    /// Removes the file, if it is there.
    Remove,
}
