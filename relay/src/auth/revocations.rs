//! When each subject was last revoked: one file for each, so that writers on several machines need no lock.

use std::io;

use data_encoding::HEXLOWER;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::state::StateDir;

#[derive(Serialize, Deserialize)]
struct Record {
    /// For people; the file's name is what counts.
    subject: String,
    /// Tokens issued before this second are refused.
    before: u64,
}

pub fn store(state: &StateDir, subject: &str, before: u64) -> io::Result<()> {
    state.replace(&file_name(subject), &serde_json::to_string(&Record { subject: subject.into(), before })?)
}

pub fn revoked_before(state: &StateDir, subject: &str) -> io::Result<Option<u64>> {
    let Some(text) = state.read(&file_name(subject))? else { return Ok(None) };
    Ok(Some(serde_json::from_str::<Record>(&text)?.before))
}

fn file_name(subject: &str) -> String {
    format!("revoked/{}.json", HEXLOWER.encode(digest(&SHA256, subject.as_bytes()).as_ref()))
}
