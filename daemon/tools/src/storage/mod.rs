//! The tool `storage`, which keeps an agent's conversation on the host and lets only one session write it.
//!
//! Pi's JSONL storage has no lock, and a link that comes back delivers every write that was queued on it. So each claim
//! gets the next generation number, and a commit of an older generation is refused. The former owner may also have
//! queued tool calls, so its tool ends its whole session, and the new owner waits for that before it reads.
//!
//! The tools meet only through files and locks in a [`Folder`]. That also works between confined sessions, which
//! cannot signal each other, and between hosts that share a home. A [`Feed`] sends the files to the client.

mod feed;
mod folder;

use std::thread::sleep;
use std::time::{Duration, Instant};

use pi_env_common::failure::{Outcome, invalid};
use pi_env_common::{sys, threads};
use pi_env_protocol::WireError;
use pi_env_protocol::tools::storage::{FileChange, OpenStorage, StorageEvent, TAKEN_OVER};

use self::feed::Feed;
use self::folder::{Folder, MAX_FILE_BYTES, OwnerLock};
use crate::frames::{Stdio, broken};

/// How often a viewer looks for changes, and an owner for a later claim.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A former owner that takes longer than this to leave is frozen. Its commits are refused all the same.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(10);
const HANDOVER_CHECK_INTERVAL: Duration = Duration::from_millis(5);

/// Serves an owner until its input ends, or a viewer until it is gone.
pub fn open(request: &OpenStorage, client: &mut Stdio) -> Outcome<()> {
    let daemon = std::os::unix::process::parent_id();
    let folder = Folder::create(&request.name)?;
    let owner_lock = folder.owner_lock()?;
    match claim(&folder, &owner_lock, request)? {
        Some(generation) => serve_owner(&folder, owner_lock, generation, daemon, client),
        None => serve_viewer(&folder, &owner_lock, client),
    }
}

/// Gives the new generation, or `None` if the request leaves the storage to others.
fn claim(folder: &Folder, owner_lock: &OwnerLock, request: &OpenStorage) -> Outcome<Option<u64>> {
    let _turn = folder.take_turn()?;
    let current = folder.generation()?;
    let wins = request.claims_always
        || request.generation == Some(current)
        || (request.claims_if_free && owner_lock.try_take());
    if !wins {
        return Ok(None);
    }
    folder.set_generation(current + 1)?;
    Ok(Some(current + 1))
}

fn serve_owner(
    folder: &Folder,
    owner_lock: OwnerLock,
    generation: u64,
    daemon: u32,
    client: &mut Stdio,
) -> Outcome<()> {
    let began = Instant::now();
    while !owner_lock.try_take() && began.elapsed() < HANDOVER_PATIENCE && !folder.was_claimed_after(generation) {
        sleep(HANDOVER_CHECK_INTERVAL);
    }
    let watched = folder.clone();
    let watch_for_claims = move || {
        while !watched.was_claimed_after(generation) {
            // The lock may still have been with a frozen owner.
            owner_lock.try_take();
            sleep(POLL_INTERVAL);
        }
        // The lock is held until the daemon is dead, which is what the next owner waits for.
        sys::kill_parent(daemon);
    };
    threads::spawn("claims", watch_for_claims).map_err(broken)?;

    let outcome = take_commits(folder, generation, client);
    if outcome.as_ref().is_err_and(|error| error.code == TAKEN_OVER) {
        sys::kill_parent(daemon);
    }
    outcome
}

fn take_commits(folder: &Folder, generation: u64, client: &mut Stdio) -> Outcome<()> {
    let files = folder.take_turn().and_then(|_turn| folder.open_files())?;
    Feed::default().send(files, client)?;
    client.event(&StorageEvent::Current { generation: Some(generation), has_owner: true }, &[])?;

    // Escaping can double the size of a file's text.
    while let Some(line) = client.receive_line(2 * MAX_FILE_BYTES)? {
        let changes: Vec<FileChange> =
            serde_json::from_slice(&line).map_err(|error| invalid(&format!("a commit is malformed: {error}")))?;
        let turn = folder.take_turn()?;
        if folder.generation()? != generation {
            return Err(WireError::new(TAKEN_OVER, "another client has taken this storage over; open it again"));
        }
        changes.iter().try_for_each(|change| folder.apply(change))?;
        drop(turn);
        client.event(&StorageEvent::Stored, &[])?;
    }
    Ok(())
}

fn serve_viewer(folder: &Folder, owner_lock: &OwnerLock, client: &mut Stdio) -> Outcome<()> {
    let mut feed = Feed::default();
    let mut had_owner = None;
    loop {
        let turn = folder.take_turn()?;
        let (files, has_owner) = (folder.open_files()?, owner_lock.is_taken());
        // A slow viewer must not hold up the owner.
        drop(turn);
        if feed.send(files, client)? || had_owner != Some(has_owner) {
            client.event(&StorageEvent::Current { generation: None, has_owner }, &[])?;
        }
        had_owner = Some(has_owner);
        sleep(POLL_INTERVAL);
    }
}
