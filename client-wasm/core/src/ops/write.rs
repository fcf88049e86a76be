//! Writing, appending and saving.

use std::future::poll_fn;
use std::pin::pin;

use pi_env_link::Millis;
use pi_env_protocol::reply::{Info, Opened, Saved, Written};
use pi_env_protocol::request::{FileVersion, Handle, Open, Request, Save, Write};
use pi_env_protocol::{Footprint, Frame, code as wire_code, feature};

use super::{FileInfo, Place};
use crate::exchange::{Exchange, Lease, MUTATION_PATIENCE_MS, parse};
use crate::path::{Text, wire};
use crate::pieces::{Extent, Parts, Piece};
use crate::pipeline::{Pipeline, Step};
use crate::requests::Role;
use crate::schedule::Direction;
use crate::{Call, Failure, Outcome};

/// Node appends this much in one system call, so that other writers cannot come between.
const WHOLE_APPEND_BYTES: usize = 512 * 1024;
/// Content up to this size is always one request, so that it is written in one round trip and never by half.
const ALWAYS_WHOLE_BYTES: usize = 8 * 1024;
/// The most content that goes ahead of its request as parts, in bytes and in windows. An error, such as a missing
/// permission, shows only after all of it is sent.
const MAX_PARTS_BYTES: usize = 1024 * 1024;
const MAX_PARTS_WINDOWS: usize = 16;

/// Content that stays with the caller, and is fetched piece by piece.
pub trait Source {
    /// In bytes.
    fn size(&self) -> usize;

    /// A part of it.
    fn read(&self, offset: usize, length: usize) -> Outcome<Vec<u8>>;

    /// The host has taken this many bytes so far.
    fn report(&self, _bytes: usize) {}

    /// The call goes on without its caller, who is to get `failure` now and may then change the content. So later
    /// reads must come from a copy.
    fn release_caller(&self, _failure: Failure) {}
}

/// When `saveFile` may replace the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    /// Whatever is there.
    Always,
    /// Only if nothing is there.
    Absent,
    /// Only if it is still this.
    Version(FileVersion),
}

/// `writeFile`.
pub async fn write_file(call: &Call, place: &Place, source: &dyn Source) -> Outcome<()> {
    write(call, wire(&announce(call, place).await?), false, source).await
}

/// `appendFile`. Once it has begun, an abort does not stop it. If the link is down then, the caller gets `aborted` at
/// once, and the rest is appended when the link is back.
pub async fn append_file(call: &Call, place: &Place, source: &dyn Source) -> Outcome<()> {
    let mut appending = pin!(write(call, wire(&announce(call, place).await?), true, source));
    let mut has_caller = true;
    poll_fn(|context| {
        let outcome = appending.as_mut().poll(context);
        if outcome.is_pending() && has_caller && call.is_aborted() && !call.state().link.is_open() {
            has_caller = false;
            source.release_caller(call.explain(Failure::aborted()));
        }
        outcome
    })
    .await
}

/// Resolves the path, and takes the call's place among the changes to it.
async fn announce(call: &Call, place: &Place) -> Outcome<Text> {
    let path = call.resolve(place).await?;
    call.announce_change(Footprint::of_file(&wire(&path))).await?;
    Ok(path)
}

async fn write(call: &Call, path: String, append: bool, source: &dyn Source) -> Outcome<()> {
    let mut upload = Upload { call, source, sent: 0, is_append: append };
    let reply = upload.begin(|keep| Request::Write(Write { path, append, parents: true, keep })).await?;
    if let Some(handle) = parse::<Written>(&reply)?.handle {
        upload.finish(handle).await?;
    }
    call.check_abort()
}

/// What became of a `saveFile`.
#[derive(Clone, Debug, PartialEq)]
pub struct SaveResult {
    /// False if the condition failed.
    pub saved: bool,
    /// The file that is there now.
    pub info: Option<FileInfo>,
    /// False if the file was written in place, and otherwise `None`.
    pub atomic: Option<bool>,
}

/// `saveFile`.
pub async fn save_file(call: &Call, place: &Place, source: &dyn Source, condition: Condition) -> Outcome<SaveResult> {
    let path = announce(call, place).await?;
    let Saved { saved, info, atomic, .. } = if call.ready(Role::Mutation).await?.hello.has(feature::SAVE) {
        save_atomically(call, wire(&path), source, condition).await?
    } else {
        save_in_place(call, wire(&path), source, condition).await?
    };
    Ok(SaveResult { saved, info: info.and_then(|info| call.describe(&path, info).ok()), atomic })
}

async fn save_atomically(call: &Call, path: String, source: &dyn Source, condition: Condition) -> Outcome<Saved> {
    let if_version = if let Condition::Version(version) = condition { Some(version) } else { None };
    let if_absent = condition == Condition::Absent;
    let mut upload = Upload { call, source, sent: 0, is_append: false };
    let begun: Saved = parse(&upload.begin(|keep| Request::Save(Save { path, if_absent, if_version, keep })).await?)?;
    let Some(handle) = begun.handle else { return Ok(begun) };
    parse(&upload.finish(handle).await?)
}

/// A stock daemon cannot set a mode, so a copy could not stand in for the file.
async fn save_in_place(call: &Call, path: String, source: &dyn Source, condition: Condition) -> Outcome<Saved> {
    if condition != Condition::Always {
        let info = behind_links(call, &path).await?;
        let found = info.as_ref().map(|info| FileVersion::new(info.size, info.mtime_ms()));
        if condition != found.map_or(Condition::Absent, Condition::Version) {
            return Ok(Saved { info, ..Saved::default() });
        }
    }
    write(call, path.clone(), false, source).await?;
    Ok(Saved { saved: true, info: behind_links(call, &path).await.unwrap_or(None), handle: None, atomic: Some(false) })
}

async fn behind_links(call: &Call, path: &str) -> Outcome<Option<Info>> {
    match call.request(Request::Open(Open { path: path.into(), ..Open::default() })).await {
        Err(failure) if failure.code == wire_code::ENOENT => Ok(None),
        reply => {
            let Opened { handle, info, .. } = parse(&reply?)?;
            drop(call.lease(handle, Role::Read));
            Ok(info)
        }
    }
}

struct Upload<'a> {
    call: &'a Call,
    source: &'a dyn Source,
    sent: usize,
    /// Node never stops an append half way.
    is_append: bool,
}

impl<'a> Upload<'a> {
    /// Sends the start of the content in the request that `opening` makes, which keeps a handle if more is to follow.
    async fn begin(&mut self, opening: impl FnOnce(bool) -> Request) -> Outcome<Frame> {
        let (call, size) = (self.call, self.source.size());
        let (piece, mut parts) = self.lead_up_to_request().await?;
        self.sent += piece.bytes.len();
        call.check_abort()?;
        let keep = self.sent < size;
        call.set_patience(MUTATION_PATIENCE_MS);
        if self.is_append && keep {
            call.set_patience(Millis::INFINITY);
            call.insist_on_change();
        }
        let exchange = call.send_piece(&opening(keep), &piece, parts.as_mut())?;
        drop((piece, parts));
        if !keep {
            call.finish_sending();
        }
        let reply = exchange.next(call).await?;
        self.source.report(self.sent);
        Ok(reply)
    }

    /// Waits for the turn of the first request, and gives its payload. Content of a moderate size goes into that one
    /// request, most of it ahead as parts, which saves the round trip that a handle costs.
    async fn lead_up_to_request(&mut self) -> Outcome<(Piece, Option<Parts<'a>>)> {
        let (call, source, size) = (self.call, self.source, self.source.size());
        let mut pipeline = Pipeline::up(call, Role::Mutation, size);
        pipeline.step(true).await?;
        let (is_paced, window_bytes, is_alone) = {
            let scheduler = &mut call.state().session.scheduler;
            let (is_paced, lane) = (scheduler.is_paced, scheduler.lane(Direction::Up));
            let is_alone =
                lane.window.in_flight().plain < lane.window.limit().plain / 6.0 && lane.turns.head().is_none();
            (is_paced, lane.window.limit().plain as usize, is_alone)
        };
        let is_indivisible = size <= ALWAYS_WHOLE_BYTES || (self.is_append && size <= WHOLE_APPEND_BYTES);
        let is_moderate = size <= MAX_PARTS_BYTES.min(MAX_PARTS_WINDOWS * window_bytes);
        let Some(parts) = (is_indivisible || is_moderate).then(|| Parts::begin(call)).flatten() else {
            let extent = match (is_indivisible, is_alone && !is_paced) {
                (true, _) => Extent::Rest,
                (false, true) => Extent::Window,
                (false, false) => Extent::Piece,
            };
            return Ok((call.cut_piece(source, 0, extent)?, None));
        };
        let mut reported = 0;
        loop {
            let piece = call.cut_piece(source, self.sent, Extent::Piece)?;
            if self.sent + piece.bytes.len() == size {
                return Ok((piece, Some(parts)));
            }
            parts.send(&piece)?;
            self.sent += piece.bytes.len();
            let in_flight = call.state().session.scheduler.lane(Direction::Up).window.in_flight().plain as usize;
            if self.sent > reported + in_flight {
                reported = self.sent - in_flight;
                source.report(reported);
            }
            pipeline.step(true).await?;
        }
    }

    /// Sends the rest, and gives the reply that ends the handle: a network disk may say only then that it is full.
    async fn finish(&mut self, handle: Handle) -> Outcome<Frame> {
        let (call, mut lease) = (self.call, self.call.lease(handle, Role::Mutation));
        let outcome = self.send_rest(&mut lease).await;
        if let Ok(Some(commit)) = outcome {
            return commit.next(call).await;
        }
        // After a failure it is waited for too, so that the caller finds an unfinished copy gone.
        let closed = async {
            call.ready(Role::Read).await?;
            lease.end(call, &Request::Close { handle })?.next(call).await
        };
        let closed = closed.await;
        outcome.and(closed)
    }

    /// Gives the commit, if the daemon takes one behind the last piece, which saves a round trip.
    async fn send_rest(&mut self, lease: &mut Lease) -> Outcome<Option<Exchange>> {
        let can_commit = self.call.remote().await?.hello.has(feature::SAVE);
        let mut pipeline = Pipeline::up(self.call, Role::Mutation, self.source.size());
        let (size, mut written, mut commit) = (self.source.size(), self.sent, None);
        while written < size {
            let stops = || self.call.is_aborted() && !self.is_append;
            match pipeline.step(self.sent < size && !stops()).await? {
                // The abort came during the wait for this turn.
                Step::Turn if stops() => {}
                Step::Turn => {
                    let piece = self.call.cut_piece(self.source, self.sent, Extent::Piece)?;
                    let (request, length) = (Request::WriteChunk { handle: lease.handle }, piece.bytes.len());
                    pipeline.push(self.call.send_piece(&request, &piece, None)?, length);
                    self.sent += length;
                    if can_commit && self.sent == size {
                        commit = Some(lease.end(self.call, &Request::SaveCommit { handle: lease.handle })?);
                    }
                }
                Step::Reply(_, length) => {
                    written += length;
                    self.source.report(written);
                }
                Step::Drained => return Err(Failure::aborted()),
            }
        }
        Ok(commit)
    }
}
