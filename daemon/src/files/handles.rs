//! The table of open files and directories.
//!
//! A request that opens something first takes a [`Reservation`] from [`Handles`], and then fills it with the
//! [`Resource`] that it opened. That gives the handle by which later requests look the resource up.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pi_env_protocol::reply::Done;
use pi_env_protocol::request::Handle;
use pi_env_protocol::{WireError, code};

use super::directory::Directory;
use super::read::Reader;
use super::write::Writer;
use crate::failure::{Outcome, refusal};
use crate::threads::lock;

const MAX_HANDLES: usize = 4096;

/// What a handle stands for. Calls under way keep it open after its handle is closed.
#[derive(Clone)]
pub enum Resource {
    Reader(Arc<Reader>),
    Writer(Arc<Writer>),
    Directory(Arc<Directory>),
}

impl Resource {
    /// Reports the error of closing a written file, unless a call that is under way still holds that file.
    pub fn close(self) -> Outcome<Done> {
        match self {
            Self::Writer(writer) => Arc::into_inner(writer).map_or(Ok(Done {}), Writer::close),
            _ => Ok(Done {}),
        }
    }
}

/// The open resources of a session. No method blocks, and no handle is ever used twice. A lookup fails with `EBADF` if
/// the handle is closed or is of another kind.
#[derive(Default)]
pub struct Handles(Mutex<Table>);

#[derive(Default)]
struct Table {
    open: HashMap<Handle, Resource>,
    reserved: usize,
    last_handle: u64,
}

impl Handles {
    /// Fails with `EMFILE` if the table is full. Call it before opening the file, so that a refusal has truncated
    /// nothing.
    pub(super) fn reserve(&self, path: &str) -> Outcome<Reservation<'_>> {
        let mut table = lock(&self.0);
        if table.open.len() + table.reserved >= MAX_HANDLES {
            return Err(refusal(code::EMFILE, "open", path));
        }
        table.reserved += 1;
        Ok(Reservation(Some(self)))
    }

    pub fn reader(&self, handle: Handle) -> Outcome<Arc<Reader>> {
        let Some(Resource::Reader(reader)) = self.get(handle) else {
            return Err(bad_handle(handle, "a file open for reading"));
        };
        Ok(reader)
    }

    pub fn writer(&self, handle: Handle) -> Outcome<Arc<Writer>> {
        let Some(Resource::Writer(writer)) = self.get(handle) else {
            return Err(bad_handle(handle, "a file open for writing"));
        };
        Ok(writer)
    }

    pub fn directory(&self, handle: Handle) -> Outcome<Arc<Directory>> {
        let Some(Resource::Directory(directory)) = self.get(handle) else {
            return Err(bad_handle(handle, "an open directory"));
        };
        Ok(directory)
    }

    /// Frees the handle of a kept `write` or `save`.
    pub fn take_writer(&self, handle: Handle) -> Outcome<Arc<Writer>> {
        self.writer(handle).inspect(|_| drop(self.take(handle)))
    }

    pub fn take(&self, handle: Handle) -> Option<Resource> {
        lock(&self.0).open.remove(&handle)
    }

    fn get(&self, handle: Handle) -> Option<Resource> {
        lock(&self.0).open.get(&handle).cloned()
    }
}

fn bad_handle(handle: Handle, expected: &str) -> WireError {
    WireError::new(code::EBADF, format!("EBADF: handle {} is not {expected}", handle.0))
}

/// Room for one more handle. Dropping it unfilled gives the room back.
pub struct Reservation<'a>(Option<&'a Handles>);

impl Reservation<'_> {
    pub fn fill(mut self, resource: Resource) -> Handle {
        let mut table = lock(&self.0.take().expect("a reservation is filled once").0);
        table.reserved -= 1;
        table.last_handle += 1;
        let handle = Handle(table.last_handle);
        table.open.insert(handle, resource);
        handle
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if let Some(handles) = self.0 {
            lock(&handles.0).reserved -= 1;
        }
    }
}
