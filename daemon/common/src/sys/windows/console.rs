//! Terminals, through ConPTY. It is looked up when first needed, so that all else works before Windows 10 1809.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::sync::LazyLock;

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Console::{COORD, HPCON};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::core::{HRESULT, s, w};

use crate::sys::TerminalSize;

type Found = unsafe extern "system" fn() -> isize;
type Create = unsafe extern "system" fn(COORD, HANDLE, HANDLE, u32, *mut HPCON) -> HRESULT;
type Resize = unsafe extern "system" fn(HPCON, COORD) -> HRESULT;
type Close = unsafe extern "system" fn(HPCON);

struct Calls {
    create: Create,
    resize: Resize,
    close: Close,
}

// SAFETY: kernel32 is always loaded, and these are the documented types of its functions.
static CALLS: LazyLock<Option<Calls>> = LazyLock::new(|| unsafe {
    let find = |name| GetProcAddress(GetModuleHandleW(w!("kernel32.dll")), name);
    Some(Calls {
        create: std::mem::transmute::<Found, Create>(find(s!("CreatePseudoConsole"))?),
        resize: std::mem::transmute::<Found, Resize>(find(s!("ResizePseudoConsole"))?),
        close: std::mem::transmute::<Found, Close>(find(s!("ClosePseudoConsole"))?),
    })
});

/// Dropping it ends its output, and may block until the last of that is read or the pipe is closed.
pub struct Console {
    pub handle: HPCON,
    calls: &'static Calls,
}

impl Console {
    /// The console keeps its own copies of the two pipes.
    pub fn new(size: TerminalSize, input: &File, output: &File) -> io::Result<Self> {
        let too_old = || io::Error::other("terminals need Windows 10 1809, Windows Server 2019 or later");
        let (calls, mut handle) = (CALLS.as_ref().ok_or_else(too_old)?, 0);
        // SAFETY: the pipes are open, and the pointer is valid.
        succeeded(unsafe {
            (calls.create)(coord(size), input.as_raw_handle(), output.as_raw_handle(), 0, &mut handle)
        })?;
        Ok(Self { handle, calls })
    }

    pub fn resize(&self, size: TerminalSize) -> io::Result<()> {
        // SAFETY: the console is open.
        succeeded(unsafe { (self.calls.resize)(self.handle, coord(size)) })
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        // SAFETY: the console is open, and nothing uses it again.
        unsafe { (self.calls.close)(self.handle) };
    }
}

fn coord(size: TerminalSize) -> COORD {
    COORD { X: size.cols as i16, Y: size.rows as i16 }
}

fn succeeded(result: HRESULT) -> io::Result<()> {
    if result < 0 { Err(io::Error::from_raw_os_error(result)) } else { Ok(()) }
}
