//! The table of open files and directories.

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
    pub fn close(self) -> Outcome<Done> {
        match self {
            Self::Writer(writer) => Arc::into_inner(writer).map_or(Ok(Done {}), Writer::close),
            _ => Ok(Done {}),
        }
    }
}

#[derive(Default)]
pub struct Handles(Mutex<Table>);

#[derive(Default)]
struct Table {
    open: HashMap<Handle, Resource>,
    promised: usize,
    last: u64,
}

impl Handles {
    /// Comes before the open, so that a refusal has truncated nothing.
    pub(super) fn promise(&self, path: &str) -> Outcome<Promise<'_>> {
        let mut table = lock(&self.0);
        if table.open.len() + table.promised >= MAX_HANDLES {
            return Err(refusal(code::EMFILE, "open", path));
        }
        table.promised += 1;
        Ok(Promise(Some(self)))
    }

    pub fn reader(&self, handle: Handle) -> Outcome<Arc<Reader>> {
        let Some(Resource::Reader(reader)) = self.get(handle) else {
            return Err(bad(handle, "a file open for reading"));
        };
        Ok(reader)
    }

    pub fn writer(&self, handle: Handle) -> Outcome<Arc<Writer>> {
        let Some(Resource::Writer(writer)) = self.get(handle) else {
            return Err(bad(handle, "a file open for writing"));
        };
        Ok(writer)
    }

    pub fn directory(&self, handle: Handle) -> Outcome<Arc<Directory>> {
        let Some(Resource::Directory(directory)) = self.get(handle) else {
            return Err(bad(handle, "an open directory"));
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

fn bad(handle: Handle, expected: &str) -> WireError {
    WireError::new(code::EBADF, format!("EBADF: handle {} is not {expected}", handle.0))
}

/// A place in the table.
pub struct Promise<'a>(Option<&'a Handles>);

impl Promise<'_> {
    pub fn keep(mut self, resource: Resource) -> Handle {
        let mut table = lock(&self.0.take().expect("a promise is kept once").0);
        table.promised -= 1;
        table.last += 1;
        let handle = Handle(table.last);
        table.open.insert(handle, resource);
        handle
    }
}

impl Drop for Promise<'_> {
    fn drop(&mut self) {
        if let Some(handles) = self.0 {
            lock(&handles.0).promised -= 1;
        }
    }
}
