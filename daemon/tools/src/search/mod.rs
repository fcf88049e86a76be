//! The tool `search`: finds the lines that match a pattern in a folder's files.
//!
//! It needs only the grant `read`, so it starts no program, git included, and writes nothing. Threads take the `files`
//! of the folder, `scan` each for the `pattern`, and pass what they find to the main thread, which sends it on. The
//! queue between them is short, so a client that reads slowly stops the search and memory stays flat.

mod files;
mod git_index;
mod pattern;
mod scan;

use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};
use std::{iter, thread};

use ignore::WalkState;
use pi_env_common::failure::{During, Outcome, invalid, refusal};
use pi_env_common::sys;
use pi_env_protocol::reply::{Done, FileKind};
use pi_env_protocol::tools::search::{Match, Search, Searched};
use pi_env_protocol::{WireError, code};

use self::files::Files;
use self::pattern::Pattern;
use self::scan::Scanner;
use crate::frames::Stdio;

/// Matches that may wait for the main thread.
const QUEUED_MATCHES: usize = 256;
/// An event is sent at once when it has this size.
const EVENT_BYTES: usize = 32 * 1024;
/// Smaller events are at least this far apart, since each one wakes every process on the way to the client.
const EVENT_INTERVAL: Duration = Duration::from_millis(20);

/// Runs the tool. Its threads are not joined: they end with the process, which follows the result.
pub fn search(request: &Search, client: &mut Stdio) -> Outcome<Searched> {
    let pattern = Pattern::new(request)?;
    let root = Path::new(&request.cwd);
    if sys::stat(root).during("scandir", root)?.kind != FileKind::Directory {
        return Err(refusal(code::ENOTDIR, "scandir", root));
    }
    // The walk passes over what it cannot read. For the folder itself, that would look like a search without a match.
    root.read_dir().during("scandir", root)?;
    let files = Files::new(root.canonicalize().during("realpath", root)?, &request.include, &request.exclude)?;

    let (found, queue) = mpsc::sync_channel(QUEUED_MATCHES);
    let searching = thread::spawn(move || search_all(&files, &pattern, &found));
    let searched = send_matches(&queue, request.max_matches.unwrap_or(u64::MAX), client)?;
    if !searched.truncated && searching.join().is_err() {
        return Err(WireError::new(code::UNKNOWN, "the search crashed before it had read every file"));
    }
    Ok(searched)
}

fn search_all(files: &Files, pattern: &Pattern, found: &SyncSender<Match>) {
    files.visit(|| {
        let mut scanner = Scanner::new(pattern.clone());
        move |path: &Path, relative: &Path| {
            let mut state = WalkState::Continue;
            // A file that has vanished or cannot be read is passed over.
            let _ = std::fs::File::open(path).and_then(|file| {
                scanner.scan(file, &mut |line| {
                    if found.send(Match { path: with_slashes(relative), ..line }).is_err() {
                        state = WalkState::Quit;
                    }
                    state == WalkState::Continue
                })
            });
            state
        }
    });
}

fn with_slashes(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

fn send_matches(queue: &Receiver<Match>, most: u64, client: &mut Stdio) -> Outcome<Searched> {
    let mut searched = Searched::default();
    let mut due = Instant::now();
    while !searched.truncated
        && let Ok(first) = queue.recv()
    {
        let mut array = Vec::new();
        let until_due = iter::from_fn(|| queue.recv_timeout(due.saturating_duration_since(Instant::now())).ok());
        for found in iter::once(first).chain(until_due) {
            if searched.matches == most {
                searched.truncated = true;
                break;
            }
            searched.matches += 1;
            array.push(if array.is_empty() { b'[' } else { b',' });
            serde_json::to_writer(&mut array, &found).map_err(|error| invalid(&error.to_string()))?;
            if array.len() >= EVENT_BYTES {
                break;
            }
        }
        if !array.is_empty() {
            array.push(b']');
            client.event(&Done {}, &array)?;
            due = Instant::now() + EVENT_INTERVAL;
        }
    }
    Ok(searched)
}
