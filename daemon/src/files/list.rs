//! `listFiles`: a sorted walk under git's ignore rules.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use ignore::{DirEntry, Walk, WalkBuilder};
use pi_env_protocol::reply::{FileKind, Listed};
use pi_env_protocol::request::ListFiles;
use pi_env_protocol::{MAX_PAYLOAD_BYTES, code};

use crate::failure::{During, Outcome, refusal};
use crate::reply::Reply;
use crate::running::Abort;
use crate::sys;

const DEFAULT_ENTRIES: u64 = 50_000;
const DEFAULT_BYTES: u64 = 4 * 1024 * 1024;
const DEFAULT_TIMEOUT_MS: u64 = 10_000;

pub fn list_files(request: &ListFiles, abort: &Abort) -> Outcome<Reply> {
    let started = Instant::now();
    let root = Path::new(&request.path);
    if sys::stat(root).during("scandir", root)?.kind != FileKind::Directory {
        return Err(refusal(code::ENOTDIR, "scandir", root));
    }
    let max_entries = request.max_entries.unwrap_or(DEFAULT_ENTRIES);
    let max_bytes = request.max_bytes.unwrap_or(DEFAULT_BYTES).min(MAX_PAYLOAD_BYTES as u64) as usize;
    let timeout = Duration::from_millis(request.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS));

    let (mut listed, mut records) = (Listed::default(), Vec::new());
    // The relative path of the last entry, and where each of its components ends.
    let (mut path, mut ends) = (String::new(), Vec::new());
    abort.check()?;
    for entry in walk(request).flatten().filter(|entry| entry.depth() > 0) {
        abort.check()?;
        ends.truncate(entry.depth() - 1);
        path.truncate(ends.last().copied().unwrap_or(0));
        path.extend((entry.depth() > 1).then_some('/'));
        path.push_str(&entry.file_name().to_string_lossy());
        ends.push(path.len());

        let Some(tag) = entry.file_type().and_then(|kind| sys::kind_of(kind).record_tag()) else { continue };
        if listed.count >= max_entries || records.len() + path.len() + 2 > max_bytes || started.elapsed() >= timeout {
            listed.truncated = true;
            break;
        }
        records.push(tag);
        records.extend_from_slice(path.as_bytes());
        records.push(0);
        listed.count += 1;
    }
    Ok(Reply::with_payload(&listed, records))
}

fn walk(request: &ListFiles) -> Walk {
    let pruned: HashSet<OsString> = request.exclude.iter().map(Into::into).chain([".git".into()]).collect();
    let with_hidden = request.hidden;
    // The crate's own filter for hidden names yields to a `!name` in an ignore file.
    let is_hidden = |entry: &DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(b".") || sys::has_hidden_attribute(entry.path())
    };
    WalkBuilder::new(&request.path)
        .standard_filters(false)
        .parents(request.gitignore)
        .git_ignore(request.gitignore)
        .git_exclude(request.gitignore)
        .git_global(request.gitignore)
        .current_dir(work_tree(Path::new(&request.path)))
        // Siblings differ only in their names, and whole paths compare without being taken apart.
        .sort_by_file_path(|a, b| a.as_os_str().as_encoded_bytes().cmp(b.as_os_str().as_encoded_bytes()))
        .filter_entry(move |entry| !pruned.contains(entry.file_name()) && (with_hidden || !is_hidden(entry)))
        .build()
}

/// Where git anchors the global excludes.
fn work_tree(root: &Path) -> &Path {
    root.ancestors().find(|directory| directory.join(".git").exists()).unwrap_or(root)
}
