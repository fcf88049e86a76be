//! Pipes whose one end never blocks. Anonymous pipes always do, so these are named ones with overlapped transfers.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{ERROR_IO_INCOMPLETE, ERROR_IO_PENDING, GENERIC_READ, GENERIC_WRITE, HANDLE};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, FILE_READ_ATTRIBUTES, FILE_WRITE_ATTRIBUTES,
    PIPE_ACCESS_DUPLEX, PIPE_ACCESS_INBOUND, ReadFile, WriteFile,
};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS};

use super::{Event, checked, is_error, owned, wide};
use crate::temporary::uuid;

const PIPE_BYTES: usize = 64 * 1024;

/// Our end, with at most one transfer under way.
struct End {
    pipe: OwnedHandle,
    done: Event,
    /// The system holds pointers to these two while `busy`, so they are on the heap, and not touched meanwhile.
    overlapped: *mut OVERLAPPED,
    buffer: Vec<u8>,
    busy: bool,
}

impl End {
    /// With one instance allowed, a stranger who connected first makes this fail, and gets nothing.
    fn pair(our_access: u32, their_access: u32) -> io::Result<(Self, File)> {
        let name = format!(r"\\.\pipe\pi-env-{}", uuid());
        let (mode, size) = (our_access | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE, PIPE_BYTES as u32);
        let wide_name = wide(&name)?;
        // SAFETY: the name ends in a NUL, and the handle is new.
        let pipe = unsafe {
            owned(CreateNamedPipeW(wide_name.as_ptr(), mode, PIPE_REJECT_REMOTE_CLIENTS, 1, size, size, 0, null()))
        }?;
        let (theirs, done) = (OpenOptions::new().access_mode(their_access).open(name)?, Event::new(true)?);
        let overlapped = Box::into_raw(Box::default());
        Ok((Self { pipe, done, overlapped, buffer: Vec::new(), busy: false }, theirs))
    }

    /// `call` gets the pipe, the buffer with its length, and the structure to pass on.
    fn begin(&mut self, call: impl FnOnce(HANDLE, *mut u8, u32, *mut OVERLAPPED) -> i32) -> io::Result<()> {
        assert!(!self.busy);
        // SAFETY: no transfer is under way, so the structure is ours.
        unsafe { *self.overlapped = OVERLAPPED { hEvent: self.done.handle(), ..Default::default() } };
        let length = self.buffer.len() as u32;
        match checked(call(self.pipe.as_raw_handle(), self.buffer.as_mut_ptr(), length, self.overlapped)) {
            Err(error) if !is_error(&error, &[ERROR_IO_PENDING]) => return Err(error),
            _ => self.busy = true,
        }
        Ok(())
    }

    /// How many bytes the last transfer moved, or `None` while it is under way. Call it only while `busy`.
    fn finish(&mut self, wait: bool) -> Option<io::Result<usize>> {
        let mut count = 0;
        // SAFETY: the structure is that of a transfer on this pipe.
        match checked(unsafe {
            GetOverlappedResult(self.pipe.as_raw_handle(), self.overlapped, &mut count, wait.into())
        }) {
            Err(error) if is_error(&error, &[ERROR_IO_INCOMPLETE]) => None,
            outcome => {
                self.busy = false;
                Some(outcome.map(|()| count as usize))
            }
        }
    }
}

impl Drop for End {
    fn drop(&mut self) {
        if self.busy {
            // SAFETY: the structure is that of a transfer on this pipe.
            unsafe { CancelIoEx(self.pipe.as_raw_handle(), self.overlapped) };
            self.finish(true);
        }
        // SAFETY: it came from a box, and the system has let go of it.
        drop(unsafe { Box::from_raw(self.overlapped) });
    }
}

/// Reads one buffer ahead of its user, since only a read can be waited for.
pub struct Reader {
    end: End,
    /// The part of the buffer that has arrived and is not taken yet.
    unread: std::ops::Range<usize>,
    ended: bool,
}

impl Reader {
    /// The rights of the program's end are those that libuv gives. Git Bash asks a pipe for its attributes.
    pub fn pair() -> io::Result<(Self, File)> {
        let (mut end, theirs) = End::pair(PIPE_ACCESS_INBOUND, GENERIC_WRITE | FILE_READ_ATTRIBUTES)?;
        end.buffer = vec![0; PIPE_BYTES];
        Ok((Self { end, unread: 0..0, ended: false }, theirs))
    }

    /// The event to wait for, or `None` if there is something to read or the end has come.
    pub fn awaited(&mut self) -> Option<HANDLE> {
        // A program's write of no bytes completes a read with none, which is not the end.
        while self.unread.is_empty() && !self.ended {
            // SAFETY: `End` keeps the buffer and the structure until the transfer is over.
            let read =
                |pipe, buffer, length, overlapped| unsafe { ReadFile(pipe, buffer, length, null_mut(), overlapped) };
            let begun = if self.end.busy { Ok(()) } else { self.end.begin(read) };
            match begun.map_or_else(|error| Some(Err(error)), |()| self.end.finish(false)) {
                None => return Some(self.end.done.handle()),
                Some(Ok(count)) => self.unread = 0..count,
                Some(Err(_)) => self.ended = true,
            }
        }
        None
    }

    /// Fills `buffer` with what is there now, and gives its size.
    pub fn read(&mut self, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        while filled < buffer.len() && self.awaited().is_none() && !self.ended {
            let count = self.unread.len().min(buffer.len() - filled);
            buffer[filled..][..count].copy_from_slice(&self.end.buffer[self.unread.start..][..count]);
            self.unread.start += count;
            filled += count;
        }
        filled
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }
}

/// Dropping it loses a write that is still under way.
pub struct Writer {
    end: End,
    broken: bool,
}

impl Writer {
    pub fn pair() -> io::Result<(Self, File)> {
        let (end, theirs) = End::pair(PIPE_ACCESS_DUPLEX, GENERIC_READ | FILE_WRITE_ATTRIBUTES)?;
        Ok((Self { end, broken: false }, theirs))
    }

    /// The event to wait for, or `None` if the last write is over.
    pub fn awaited(&mut self) -> Option<HANDLE> {
        if self.end.busy {
            match self.end.finish(false) {
                None => return Some(self.end.done.handle()),
                Some(outcome) => self.broken = outcome.is_err(),
            }
        }
        None
    }

    /// Takes a pipe's worth of `bytes`, or fails as `WouldBlock`.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = &bytes[..bytes.len().min(PIPE_BYTES)];
        self.write_whole(taken).map(|()| taken.len())
    }

    pub fn write_whole(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.awaited() {
            Some(_) => return Err(io::ErrorKind::WouldBlock.into()),
            None if self.broken => return Err(io::ErrorKind::BrokenPipe.into()),
            // A program would take a read of no bytes for the end of its input.
            None if bytes.is_empty() => return Ok(()),
            None => bytes.clone_into(&mut self.end.buffer),
        }
        // SAFETY: `End` keeps the buffer and the structure until the transfer is over.
        self.end.begin(|pipe, buffer, length, overlapped| unsafe {
            WriteFile(pipe, buffer, length, null_mut(), overlapped)
        })
    }
}
