//! Listing folders and trees.

use std::cell::Cell;
use std::rc::Rc;

use pi_env_protocol::reply::{Entry, FileKind, Info, Listed, OpenedDir, Page};
use pi_env_protocol::request::{ListFiles, Request};
use pi_env_protocol::{code as wire_code, feature, unpack_entry};

use super::{Place, clamped, exact};
use crate::exchange::{Lease, parse};
use crate::path::{Text, text, wire};
use crate::pipeline::{Pipeline, Step};
use crate::requests::Role;
use crate::{Call, CallId, Failure, Outcome, code};

/// Even with the longest names, this many fit a frame of the stock daemon.
const PAGE_ENTRIES: u64 = 1000;
const TYPICAL_PAGE_BYTES: usize = 50 * PAGE_ENTRIES as usize;
/// Pages that are asked for ahead, for each one received. Those past the end cost a few bytes.
const LEAD_PER_PAGE: usize = 12;

/// Entries of one folder.
#[derive(Debug, Default, PartialEq)]
pub struct Listing {
    /// An entry's path is this and its name.
    pub prefix: Text,
    /// Names, and what they are.
    pub entries: Vec<(String, Info)>,
    /// Names that are not UTF-8, with U+FFFD for their invalid bytes. No path reaches them, so Node leaves them out.
    pub invalid_names: Vec<String>,
}

impl Listing {
    /// Leaves out what has vanished, and what is no file, folder or link.
    fn add(&mut self, entries: Vec<Entry>) -> Outcome<()> {
        for Entry { name, info, error, raw } in entries {
            if let Some(error) = error.filter(|error| error.code != wire_code::ENOENT) {
                return Err(Failure::from(error).at(text(&(wire(&self.prefix) + &name))));
            }
            if info.is_none() && raw.is_some() {
                self.invalid_names.push(name);
                continue;
            }
            self.entries.extend(info.filter(|info| info.kind != FileKind::Other).map(|info| (name, info)));
        }
        Ok(())
    }
}

struct OpenDir {
    lease: Lease,
    prefix: Text,
    done: Cell<bool>,
}

async fn open(call: &Call, path: &[u16], wants_all: bool) -> Outcome<(OpenDir, Page)> {
    let remote = call.ready(Role::Read).await?;
    let prefetch = (wants_all && remote.hello.has(feature::PREFETCH)).then_some(PAGE_ENTRIES);
    // Packing changes the order, which is Windows' to choose.
    let packed = prefetch.map(|_| !remote.hello.is_windows());
    let mut retries = 0;
    let frame = loop {
        call.take_slot().await?;
        let reply = call.request(Request::Opendir { path: wire(path), prefetch, packed }).await;
        if !wants_all || !call.should_reopen(reply.as_ref().err(), &mut retries) {
            break reply?;
        }
    };
    let OpenedDir { handle, page } = parse(&frame)?;
    let (lease, prefix) = (call.lease(handle, Role::Read), remote.paths.entry_prefix(path));
    let mut page = page.unwrap_or_default();
    unpack(frame.payload(), &mut page.entries)?;
    Ok((OpenDir { lease, prefix, done: Cell::new(false) }, page))
}

fn unpack(mut payload: &[u8], entries: &mut Vec<Entry>) -> Outcome<()> {
    while !payload.is_empty() {
        entries.push(unpack_entry(&mut payload).ok_or_else(Failure::bad_reply)?);
    }
    Ok(())
}

/// `listDir`.
pub async fn list_dir(call: &Call, place: &Place) -> Outcome<Listing> {
    let (dir, Page { mut entries, mut done }) = open(call, &call.resolve(place).await?, true).await?;
    // A stock daemon may fill pages in any order, and only POSIX sorts them afterwards.
    let hello = &call.remote().await?.hello;
    let (is_sorted, keeps_order) = (!hello.is_windows(), hello.has(feature::PREFETCH));
    let mut pipeline = Pipeline::down(call);
    let mut in_flight = 0;
    while !(done && keeps_order) {
        let lead = if is_sorted { entries.len() / PAGE_ENTRIES as usize * LEAD_PER_PAGE } else { 0 };
        match pipeline.step(!done && in_flight < lead.clamp(1, 4 * LEAD_PER_PAGE)).await? {
            Step::Turn => {
                let request = Request::Readdir { handle: dir.lease.handle, max: PAGE_ENTRIES };
                pipeline.ask(&request, TYPICAL_PAGE_BYTES, TYPICAL_PAGE_BYTES)?;
                in_flight += 1;
            }
            Step::Reply(frame, _) => {
                let page: Page = parse(&frame)?;
                entries.extend(page.entries);
                unpack(frame.payload(), &mut entries)?;
                done |= page.done;
                in_flight -= 1;
            }
            Step::Drained => break,
        }
    }
    if is_sorted {
        entries.sort_unstable_by(|one, other| name_bytes(one).cmp(name_bytes(other)));
    }
    let mut listing = Listing { prefix: dir.prefix, ..Listing::default() };
    listing.add(entries)?;
    Ok(listing)
}

fn name_bytes(entry: &Entry) -> &[u8] {
    entry.raw.as_deref().unwrap_or(entry.name.as_bytes())
}

/// `openDirReader`. The reader goes by this call's id. Gives its path.
pub async fn open_reader(call: &Call, place: &Place) -> Outcome<Text> {
    let path = call.resolve(place).await?;
    call.register(Rc::new(open(call, &path, false).await?.0));
    Ok(path)
}

/// `DirReader.next`. Gives the entries, and whether they are the last.
pub async fn next_page(call: &Call, opener: CallId, max_entries: f64) -> Outcome<(Listing, bool)> {
    let dir = call.reader::<OpenDir>(opener)?;
    let wanted = exact(max_entries).filter(|wanted| *wanted > 0);
    let wanted = wanted.ok_or_else(|| Failure::invalid("`maxEntries` must be a whole number above 0"))?;
    let mut listing = Listing { prefix: dir.prefix.clone(), ..Listing::default() };
    while !dir.done.get() && (listing.entries.len() as u64) < wanted {
        call.check_generation(dir.lease.generation)?;
        let request =
            Request::Readdir { handle: dir.lease.handle, max: PAGE_ENTRIES.min(wanted - listing.entries.len() as u64) };
        let page: Page = parse(&call.request(request).await?)?;
        dir.done.set(dir.done.get() || page.done);
        listing.add(page.entries)?;
    }
    Ok((listing, dir.done.get()))
}

/// The options of `listFiles`.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "as in Pi Durable")]
pub struct TreeOptions {
    pub hidden: bool,
    pub gitignore: bool,
    pub exclude: Vec<String>,
    pub max_entries: Option<f64>,
    pub max_bytes: Option<f64>,
    pub timeout_ms: Option<f64>,
}

/// `listFiles`. Shows each relative path to `visit`, and gives whether a limit cut the list short.
pub async fn list_files(
    call: &Call,
    place: &Place,
    options: TreeOptions,
    visit: &mut dyn FnMut(&[u8], FileKind) -> Outcome<()>,
) -> Outcome<bool> {
    let path = wire(&call.resolve(place).await?);
    if !call.ready(Role::Read).await?.hello.has(feature::LIST_FILES) {
        return Err(Failure::new(code::NOT_SUPPORTED, "this daemon is too old for `listFiles`; upgrade it"));
    }
    let TreeOptions { hidden, gitignore, exclude, max_entries, max_bytes, timeout_ms } = options;
    let limits = [max_entries, max_bytes, timeout_ms];
    if limits.iter().flatten().any(|limit| exact(*limit).is_none()) {
        return Err(Failure::invalid("the limits of `listFiles` must be whole numbers from 0"));
    }
    let [max_entries, max_bytes, timeout_ms] = limits.map(|limit| limit.map(clamped));
    let request = ListFiles { path, hidden, gitignore, exclude, max_entries, max_bytes, timeout_ms };
    call.take_slot().await?;
    let frame = call.request(Request::ListFiles(request)).await?;
    for (tag, path) in frame.payload().split(|byte| *byte == 0).filter_map(<[u8]>::split_first) {
        visit(path, FileKind::from_record_tag(*tag).ok_or_else(Failure::bad_reply)?)?;
    }
    Ok(parse::<Listed>(&frame)?.truncated)
}
