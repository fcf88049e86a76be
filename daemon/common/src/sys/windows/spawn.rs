//! Starts a program in a job of its own, with its command line quoted as libuv does it.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::iter::repeat_n;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use windows_sys::Win32::Foundation::{
    ERROR_FILE_NOT_FOUND, ERROR_INVALID_PARAMETER, HANDLE_FLAG_INHERIT, MAX_PATH, SetHandleInformation,
};
use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_UNICODE_ENVIRONMENT, CreateProcessW, DeleteProcThreadAttributeList,
    EXTENDED_STARTUPINFO_PRESENT, InitializeProcThreadAttributeList, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
    PROC_THREAD_ATTRIBUTE_JOB_LIST, PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE, PROCESS_INFORMATION, STARTF_USESHOWWINDOW,
    STARTF_USESTDHANDLES, STARTUPINFOEXW, UpdateProcThreadAttribute,
};

use super::child::Child;
use super::console::Console;
use super::ends::{Reader, Writer};
use super::environment::Environment;
use super::job::Job;
use super::paths::{with_prefix, without_prefix};
use super::pipes::Pipes;
use super::search::{find_program, is_batch_file};
use super::{checked, owned, system_error, wide};
use crate::sys::{Launch, Wiring};

pub const HAS_TERMINALS: bool = true;

pub fn spawn(launch: &Launch) -> io::Result<(Arc<Child>, Pipes)> {
    let image = Image::new(launch)?;
    let job = Job::new()?;
    // Declared before our ends so as to be dropped after them: a console may not close while its output is unread.
    let theirs;
    let (input, output);
    (theirs, input, output) = wire(&launch.wiring)?;
    let process = image.start(&job, &theirs)?;
    let console = match theirs {
        Theirs::Console(console) => Some(console),
        Theirs::Streams(_) => None,
    };
    let child = Child::adopt(process, job, console)?;
    Ok((child.clone(), Pipes { child, input, output, closing: matches!(launch.wiring, Wiring::Command { .. }) }))
}

enum Theirs {
    Streams([File; 3]),
    Console(Console),
}

fn wire(wiring: &Wiring) -> io::Result<(Theirs, Option<Writer>, [Option<Reader>; 2])> {
    let (stdin, their_stdin) = match wiring {
        Wiring::Command { input: None } => (None, File::open(r"\\.\NUL")?),
        _ => Writer::pair().map(|(ours, theirs)| (Some(ours), theirs))?,
    };
    let (mut stdin, (stdout, their_stdout)) = (stdin, Reader::pair()?);
    if let (Wiring::Command { input: Some(text) }, Some(stdin)) = (wiring, &mut stdin) {
        stdin.write_whole(text.as_bytes())?;
    }
    if let Wiring::Terminal(size) = wiring {
        return Ok((Theirs::Console(Console::new(*size, &their_stdin, &their_stdout)?), stdin, [Some(stdout), None]));
    }
    let (stderr, their_stderr) = Reader::pair()?;
    Ok((Theirs::Streams([their_stdin, their_stdout, their_stderr]), stdin, [Some(stdout), Some(stderr)]))
}

/// The strings that `CreateProcessW` takes.
struct Image {
    program: Vec<u16>,
    command_line: Vec<u16>,
    environment: Vec<u16>,
    cwd: Vec<u16>,
}

impl Image {
    fn new(launch: &Launch) -> io::Result<Self> {
        let environment = Environment::new(&launch.env, launch.inherit_env);
        let program = find_program(&launch.program, Path::new(&launch.cwd), environment.path())
            .ok_or_else(|| system_error(ERROR_FILE_NOT_FOUND))?;
        if is_batch_file(&program) {
            return Err(system_error(ERROR_INVALID_PARAMETER));
        }
        Ok(Self {
            program: wide(program)?,
            command_line: wide(launch.argv.iter().map(|argument| quote(argument)).collect::<Vec<_>>().join(" "))?,
            environment: environment.block()?,
            cwd: working_directory(Path::new(&launch.cwd))?,
        })
    }

    fn start(mut self, job: &Job, theirs: &Theirs) -> io::Result<OwnedHandle> {
        // The program is born in its job, so there is no moment at which it could outlive the daemon.
        let (jobs, streams) = ([job.handle()], &mut [null_mut(); 3]);
        let mut attributes = Attributes::new()?;
        let mut startup = STARTUPINFOEXW::default();
        let mut flags = CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
        // A program with a console names no streams, but without this flag it would get the daemon's.
        startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
        let mut started = PROCESS_INFORMATION::default();
        // SAFETY: all that the attributes and the call point to outlives them, and each string ends in a NUL.
        unsafe {
            attributes.set(PROC_THREAD_ATTRIBUTE_JOB_LIST, jobs.as_ptr().cast(), size_of_val(&jobs))?;
            match theirs {
                Theirs::Console(Console { handle, .. }) => {
                    attributes.set(PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE, *handle as _, size_of_val(handle))?;
                }
                Theirs::Streams(files) => {
                    *streams = files.each_ref().map(File::as_raw_handle);
                    for stream in *streams {
                        checked(SetHandleInformation(stream, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))?;
                    }
                    // Only these: it would otherwise hold the pipes of programs that start at the same time.
                    attributes.set(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, streams.as_ptr().cast(), size_of_val(streams))?;
                    flags |= CREATE_NO_WINDOW;
                    // With a `wShowWindow` of zero, which hides the window.
                    startup.StartupInfo.dwFlags |= STARTF_USESHOWWINDOW;
                }
            }
            let info = &mut startup.StartupInfo;
            (info.cb, [info.hStdInput, info.hStdOutput, info.hStdError]) =
                (size_of::<STARTUPINFOEXW>() as u32, *streams);
            startup.lpAttributeList = attributes.list();
            checked(CreateProcessW(
                self.program.as_ptr(),
                self.command_line.as_mut_ptr(),
                null(),
                null(),
                matches!(theirs, Theirs::Streams(_)).into(),
                flags,
                self.environment.as_ptr().cast(),
                self.cwd.as_ptr(),
                (&raw const startup).cast(),
                &mut started,
            ))?;
            drop(owned(started.hThread));
            owned(started.hProcess)
        }
    }
}

/// One argument, as the C runtime's parser takes it back.
fn quote(argument: &str) -> String {
    if !argument.is_empty() && !argument.contains([' ', '\t', '"']) {
        return argument.into();
    }
    let (mut quoted, mut backslashes) = (String::from('"'), 0);
    for character in argument.chars() {
        if character == '"' {
            quoted.extend(repeat_n('\\', backslashes + 1));
        }
        backslashes = if character == '\\' { backslashes + 1 } else { 0 };
        quoted.push(character);
    }
    quoted.extend(repeat_n('\\', backslashes).chain(['"']));
    quoted
}

/// The system refuses a long one, whose 8.3 name may still fit.
fn working_directory(cwd: &Path) -> io::Result<Vec<u16>> {
    let given = wide(cwd)?;
    if given.len() < MAX_PATH as usize {
        return Ok(given);
    }
    let long = wide(with_prefix(cwd))?;
    let mut short = vec![0; long.len()];
    // SAFETY: the path ends in a NUL, and the pointer and length describe `short`.
    let length = unsafe { GetShortPathNameW(long.as_ptr(), short.as_mut_ptr(), short.len() as u32) } as usize;
    match short.get(..length) {
        Some(short @ [_, ..]) => wide(without_prefix(Path::new(&String::from_utf16_lossy(short)))),
        _ => Ok(given),
    }
}

/// Room for two attributes of a new process, aligned for pointers.
struct Attributes(Vec<usize>);

impl Attributes {
    fn new() -> io::Result<Self> {
        let mut size = 0;
        // SAFETY: the first call only tells the size, and the second gets that much memory.
        unsafe {
            InitializeProcThreadAttributeList(null_mut(), 2, 0, &mut size);
            let mut memory = vec![0; size.div_ceil(size_of::<usize>())];
            checked(InitializeProcThreadAttributeList(memory.as_mut_ptr().cast(), 2, 0, &mut size))?;
            Ok(Self(memory))
        }
    }

    fn list(&mut self) -> *mut c_void {
        self.0.as_mut_ptr().cast()
    }

    /// # Safety
    /// `value` is what `attribute` asks for, and stays valid for as long as the list is used.
    unsafe fn set(&mut self, attribute: u32, value: *const c_void, size: usize) -> io::Result<()> {
        // SAFETY: the list is initialised, and the caller vouches for the rest.
        checked(unsafe { UpdateProcThreadAttribute(self.list(), 0, attribute as _, value, size, null_mut(), null()) })
    }
}

impl Drop for Attributes {
    fn drop(&mut self) {
        // SAFETY: the list is initialised, and nothing uses it again.
        unsafe { DeleteProcThreadAttributeList(self.list()) };
    }
}
