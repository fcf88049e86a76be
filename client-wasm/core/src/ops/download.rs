//! Opening a file and fetching its bytes: from the prefetched snapshot if that still holds, else in pipelined pieces.

use std::rc::Rc;

use pi_env_protocol::reply::{FileKind, Opened, Prefetched};
use pi_env_protocol::request::{Open, OpenMode, Request};
use pi_env_protocol::{Frame, feature};

use super::Place;
use crate::exchange::{Lease, parse};
use crate::path::{Text, wire};
use crate::pipeline::{Pipeline, Step};
use crate::requests::Role;
use crate::snapshot::Snapshot;
use crate::{Call, Effect, Outcome};

/// What Node reads at a time from a file of unknown size, and what Pi Durable's `read` tool asks for.
pub const CHUNK_BYTES: u64 = 64 * 1024;
/// Covers most source files, and wastes little on a reader that wants only a part.
const READER_PREFETCH_BYTES: u64 = 128 * 1024;
const MAX_PREFETCH_BYTES: u64 = 1024 * 1024;
/// A read up to this size is one request, and is asked for at once.
const SMALL_READ_BYTES: u64 = 8 * 1024;

/// Where content goes, piece by piece, so that it never piles up in the client.
pub trait Sink {
    /// About this many bytes will come.
    fn expect(&mut self, _bytes: u64) -> Outcome<()> {
        Ok(())
    }

    /// Takes the next bytes.
    fn push(&mut self, bytes: &[u8]) -> Outcome<()>;

    /// Whether it needs no more.
    fn is_satisfied(&self) -> bool {
        false
    }
}

/// A file that is open in the daemon. Dropping it closes the handle.
pub struct OpenFile {
    pub lease: Lease,
    pub path: Text,
    /// At the time of opening, for a regular file; otherwise 0.
    pub size: u64,
}

/// A request that may bring a snapshot. Many at once each ask for less, which bounds what the host reads ahead.
pub struct Prefetch<'a> {
    call: &'a Call,
    pub bytes: Option<u64>,
    changes: u64,
    is_for_reader: bool,
}

impl<'a> Prefetch<'a> {
    pub async fn begin(call: &'a Call, most: u64, is_for_reader: bool) -> Outcome<Self> {
        let offered = call.ready(Role::Read).await?.hello.has(feature::PREFETCH);
        let session = &mut call.state().session;
        session.prefetches += 1;
        let room = MAX_PREFETCH_BYTES
            .min(session.scheduler.ahead_bytes() as u64 * (1 + u64::from(session.scheduler.is_paced)));
        let share = room.max(CHUNK_BYTES) / session.prefetches.div_ceil(2) as u64;
        let bytes = offered.then_some(share.max(SMALL_READ_BYTES).min(most));
        Ok(Self { call, bytes, changes: session.snapshots.changes, is_for_reader })
    }

    /// Gives the snapshot for this call, during which it was taken, and keeps it for later ones if nothing has changed.
    pub fn finish(self, lease: &Lease, prefetched: Option<Prefetched>, frame: Frame) -> Option<Rc<Snapshot>> {
        let snapshot = Rc::new(Snapshot::new(prefetched?, frame));
        let state = &mut *self.call.state();
        if self.is_for_reader && (state.generation, state.session.snapshots.changes) == (lease.generation, self.changes)
        {
            if state.session.snapshots.is_empty() {
                state.link.effects.push_back(Effect::AwaitTaskEnd);
            }
            state.session.snapshots.keep(lease.handle, snapshot.clone());
        }
        Some(snapshot)
    }
}

impl Drop for Prefetch<'_> {
    fn drop(&mut self) {
        let mut state = self.call.state();
        if state.generation == self.call.generation.get() {
            state.session.prefetches -= 1;
        }
    }
}

/// What a file is opened for. All but the binary reader take anything, and wait for a FIFO's writer.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// For this call alone, which wants all of it.
    Whole,
    /// For this call alone, which wants its start.
    Head,
    LineReader,
    BinaryReader {
        no_follow: bool,
    },
}

impl OpenFile {
    pub async fn open(call: &Call, place: &Place, purpose: Purpose) -> Outcome<(Self, Option<Rc<Snapshot>>)> {
        let path = call.resolve(place).await?;
        let (most, mode) = match purpose {
            Purpose::Whole => (u64::MAX, Some(OpenMode::Read)),
            Purpose::Head | Purpose::LineReader => (CHUNK_BYTES, Some(OpenMode::Read)),
            Purpose::BinaryReader { .. } => (READER_PREFETCH_BYTES, None),
        };
        let is_for_reader = !matches!(purpose, Purpose::Whole | Purpose::Head);
        let no_follow = purpose == Purpose::BinaryReader { no_follow: true };
        let mut retries = 0;
        let (prefetch, frame) = loop {
            call.take_slot().await?;
            let prefetch = Prefetch::begin(call, most, is_for_reader).await?;
            let request = Open { path: wire(&path), no_follow, mode, prefetch: prefetch.bytes };
            let reply = call.request(Request::Open(request)).await;
            // A reader keeps its descriptor, so waiting for other readers to open would not help.
            if is_for_reader || !call.should_reopen(reply.as_ref().err(), &mut retries) {
                break (prefetch, reply?);
            }
        };
        let Opened { handle, info, stat, prefetched, .. } = parse(&frame)?;
        let lease = call.lease(handle, Role::Read);
        let snapshot = prefetch.finish(&lease, prefetched, frame);
        let regular = info.or(stat).filter(|info| info.kind == FileKind::File);
        Ok((Self { lease, path, size: regular.map_or(0, |info| info.size) }, snapshot))
    }

    /// Binds a later call to this file, and gives its snapshot if that still holds.
    pub fn resume(&self, call: &Call) -> Outcome<Option<Rc<Snapshot>>> {
        call.check_generation(self.lease.generation)?;
        Ok(call.state().session.snapshots.newest(self.lease.handle))
    }

    /// Reads up to `length` bytes at `offset`, and fewer only at the end of the file.
    pub async fn read(
        &self,
        call: &Call,
        snapshot: Option<Rc<Snapshot>>,
        mut offset: u64,
        length: u64,
        sink: &mut dyn Sink,
    ) -> Outcome<()> {
        let end = offset.saturating_add(length);
        sink.expect(end.min(self.size).saturating_sub(offset))?;
        if let Some(snapshot) = snapshot {
            let (bytes, at_end) = snapshot.read(offset, length);
            sink.push(bytes)?;
            offset = if at_end { end } else { offset + bytes.len() as u64 };
        }
        let pread = |offset, length| Request::Pread { handle: self.lease.handle, length, offset: Some(offset) };
        if offset < end && end - offset <= SMALL_READ_BYTES {
            return sink.push(call.request(pread(offset, end - offset)).await?.payload());
        }
        let mut pipeline = Pipeline::down(call);
        let (mut reached, mut received) = (offset, 0);
        while !sink.is_satisfied() {
            // One piece reaches past the known size, to find the end. If the file has grown, so does the lead.
            let horizon = self.size.max(reached) + reached.saturating_sub(self.size).min(received);
            match pipeline.step(offset < end && offset <= horizon).await? {
                Step::Turn => {
                    let size = (end - offset).min(pipeline.bytes_to_ask() as u64);
                    let expected = if offset < self.size { size.min(self.size - offset) } else { size };
                    pipeline.ask(&pread(offset, size), size as usize, expected as usize)?;
                    offset += size;
                }
                Step::Reply(frame, size) => {
                    sink.push(frame.payload())?;
                    if frame.payload().len() < size {
                        break;
                    }
                    (reached, received) = (reached + size as u64, received + size as u64);
                }
                Step::Drained => break,
            }
        }
        Ok(())
    }
}
