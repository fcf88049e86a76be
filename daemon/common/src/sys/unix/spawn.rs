//! Starts a program in a session of its own, found and run as libuv with glibc does it.

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::child::{Child, set_size};
use super::environment::Environment;
use super::host::{IS_ANDROID, ORIGINAL_DESCRIPTORS, signal_set};
use super::pipes::Pipes;
use super::{checked, watchdog};
use crate::sys::{Launch, Wiring, confinement, flavour};
use crate::threads::lock;

/// Whether [`Wiring::Terminal`] works.
pub const HAS_TERMINALS: bool = true;

const BUSY_RETRIES: usize = 10;
const BUSY_PAUSE: Duration = Duration::from_millis(10);
const MAX_NAME_BYTES: usize = 255;
/// Linux passes no longer variable to a program.
const MAX_SEARCH_PATH_BYTES: usize = 128 * 1024;
const DEFAULT_PATH: &str = "/bin:/usr/bin";
const SCRIPT_SHELL: &CStr = if IS_ANDROID { c"/system/bin/sh" } else { c"/bin/sh" };

/// Returns once the program runs. Unless it ends first, it does not outlive the daemon or its [`Pipes`].
pub fn spawn(launch: &Launch) -> io::Result<(Arc<Child>, Pipes)> {
    confinement::start_program(launch, spawn_from_this_thread)
}

fn spawn_from_this_thread(launch: &Launch) -> io::Result<(Arc<Child>, Pipes)> {
    // macOS marks a new pipe close-on-exec in a second step, and a fork in between would keep it open.
    static SPAWNING: Mutex<()> = Mutex::new(());
    let _only_spawner = cfg!(target_os = "macos").then(|| lock(&SPAWNING));
    // The standard library forks, wires, changes directory and carries an error back. `Image` does the rest.
    let mut command = Command::new("-");
    command.current_dir(&launch.cwd);
    let (input, output, terminal) = wire(&mut command, &launch.wiring)?;
    let (terminal, terminal_path) = terminal.unzip();
    confinement::restrict_program(&mut command, launch, terminal_path.as_deref())?;
    let environment = Environment::of(launch, terminal_path.as_deref());
    if let Some(terminal) = terminal.as_ref().filter(|_| environment.is_utf8()) {
        // A terminal without this mode is better than none.
        let _ = erase_whole_characters(terminal);
    }
    let mut image = Image::new(launch, &environment)?;
    let has_terminal = terminal.is_some();
    // SAFETY: `become_program` neither allocates nor locks.
    unsafe { command.pre_exec(move || image.become_program(has_terminal).map(|never| match never {})) };

    let (wakeups, waker) = io::pipe()?;
    let pid = command.spawn()?.id();
    let child = Child::adopt(pid, waker, terminal, matches!(launch.wiring, Wiring::Command { .. }))?;
    Ok((child.clone(), Pipes::new(child, wakeups, input, output)?))
}

/// Our ends: the input, the two outputs, and the terminal with the path of its other side.
type Ends = (Option<File>, [Option<File>; 2], Option<(File, PathBuf)>);

fn wire(command: &mut Command, wiring: &Wiring) -> io::Result<Ends> {
    fn ours(end: impl Into<OwnedFd>) -> Option<File> {
        Some(end.into().into())
    }
    Ok(match wiring {
        // Node's "pipes" are sockets, and a command can tell.
        Wiring::Command { input } => {
            debug_assert!(input.is_none(), "every POSIX shell takes its command as an argument");
            let ((stdout, their_stdout), (stderr, their_stderr)) = (UnixStream::pair()?, UnixStream::pair()?);
            command.stdin(Stdio::null()).stdout(OwnedFd::from(their_stdout)).stderr(OwnedFd::from(their_stderr));
            (None, [ours(stdout), ours(stderr)], None)
        }
        Wiring::Process => {
            let ((their_stdin, stdin), (stdout, their_stdout), (stderr, their_stderr)) =
                (io::pipe()?, io::pipe()?, io::pipe()?);
            command.stdin(their_stdin).stdout(their_stdout).stderr(their_stderr);
            (ours(stdin), [ours(stdout), ours(stderr)], None)
        }
        Wiring::Terminal(size) => {
            let (terminal, theirs, path) = flavour::open_terminal()?;
            set_size(terminal.as_raw_fd(), *size)?;
            command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
            (Some(terminal.try_clone()?), [Some(terminal.try_clone()?), None], Some((terminal, path)))
        }
    })
}

/// Makes Backspace in the terminal's own line editing remove all the bytes of a UTF-8 character.
fn erase_whole_characters(terminal: &File) -> io::Result<()> {
    let mut modes = MaybeUninit::<libc::termios>::zeroed();
    // SAFETY: the descriptor is open, and `tcgetattr` fills in the modes.
    unsafe {
        checked(libc::tcgetattr(terminal.as_raw_fd(), modes.as_mut_ptr()))?;
        modes.assume_init_mut().c_iflag |= libc::IUTF8;
        checked(libc::tcsetattr(terminal.as_raw_fd(), libc::TCSANOW, modes.as_ptr())).map(drop)
    }
}

/// All that `execve` needs, made before the fork because the child may not allocate.
struct Image {
    candidates: Vec<CString>,
    argv: Pointers,
    /// The argv for a script without `#!`, with a place for its path at index 1.
    script_argv: Pointers,
    env: Pointers,
}

/// A null-terminated array of C strings.
struct Pointers {
    array: Vec<*const c_char>,
    _strings: Vec<CString>,
}

// SAFETY: the pointers lead only into the strings beside them, which never change.
unsafe impl Send for Pointers {}
// SAFETY: as above.
unsafe impl Sync for Pointers {}

impl Pointers {
    fn new<T: Into<Vec<u8>>>(items: impl IntoIterator<Item = T>) -> io::Result<Self> {
        let strings = items.into_iter().map(c_string).collect::<io::Result<Vec<_>>>()?;
        Ok(Self {
            array: strings.iter().map(|item| item.as_ptr()).chain([std::ptr::null()]).collect(),
            _strings: strings,
        })
    }
}

fn c_string(bytes: impl Into<Vec<u8>>) -> io::Result<CString> {
    CString::new(bytes).map_err(|_| io::Error::other("an argument or a variable holds a NUL"))
}

impl Image {
    fn new(launch: &Launch, env: &Environment) -> io::Result<Self> {
        let program = launch.program.as_str();
        let candidates = if program.is_empty() || program.contains('/') {
            vec![c_string(program)?]
        } else if program.len() > MAX_NAME_BYTES {
            return Err(io::Error::from_raw_os_error(libc::ENAMETOOLONG));
        } else {
            let path = env.get("PATH").unwrap_or(DEFAULT_PATH.as_bytes());
            if path.len() > MAX_SEARCH_PATH_BYTES {
                return Err(io::Error::from_raw_os_error(libc::E2BIG));
            }
            let within =
                |folder: &[u8]| [folder, if folder.is_empty() { b"" } else { b"/" }, program.as_bytes()].concat();
            path.split(|byte| *byte == b':').map(|folder| c_string(within(folder))).collect::<io::Result<_>>()?
        };
        let arguments = launch.argv.iter().map(String::as_bytes);
        Ok(Self {
            candidates,
            argv: Pointers::new(arguments.clone())?,
            script_argv: Pointers::new([SCRIPT_SHELL.to_bytes(), b""].into_iter().chain(arguments.skip(1)))?,
            env: Pointers::new(env.entries())?,
        })
    }

    /// Runs in the child, between fork and exec.
    fn become_program(&mut self, has_terminal: bool) -> io::Result<Infallible> {
        // SAFETY: these calls are async-signal-safe, and their pointers are valid.
        unsafe {
            let pid = checked(libc::setsid())?;
            if has_terminal {
                checked(libc::ioctl(0, libc::TIOCSCTTY as _, 0))?;
            }
            if let Some(limit) = ORIGINAL_DESCRIPTORS.get() {
                libc::setrlimit(libc::RLIMIT_NOFILE, limit);
            }
            // The child registers itself, so there is no moment at which it runs unknown to the watchdog.
            libc::signal(libc::SIGPIPE, libc::SIG_IGN);
            watchdog::register(pid)?;
            flavour::reset_signal_actions();
            libc::sigprocmask(libc::SIG_SETMASK, &signal_set(&[]), std::ptr::null_mut());
            let mut error = self.execute();
            // Another child that has not reached its exec may still hold a file that the client has written and closed.
            for _ in 0..BUSY_RETRIES {
                if error.raw_os_error() == Some(libc::ETXTBSY) {
                    std::thread::sleep(BUSY_PAUSE);
                    error = self.execute();
                }
            }
            libc::signal(libc::SIGPIPE, libc::SIG_IGN);
            watchdog::unregister(pid);
            Err(error)
        }
    }

    /// glibc's `execvp`. That of musl does not run a script without `#!`.
    fn execute(&mut self) -> io::Error {
        let mut failure = libc::ENOENT;
        for path in &self.candidates {
            // SAFETY: the arrays are null-terminated, and their strings are alive.
            let error = unsafe {
                libc::execve(path.as_ptr(), self.argv.array.as_ptr(), self.env.array.as_ptr());
                if io::Error::last_os_error().raw_os_error() == Some(libc::ENOEXEC) {
                    self.script_argv.array[1] = path.as_ptr();
                    libc::execve(SCRIPT_SHELL.as_ptr(), self.script_argv.array.as_ptr(), self.env.array.as_ptr());
                }
                io::Error::last_os_error()
            };
            match error.raw_os_error() {
                Some(libc::EACCES) => failure = libc::EACCES,
                Some(libc::ENOENT | libc::ENOTDIR | libc::ESTALE | libc::ENODEV | libc::ETIMEDOUT) => {}
                _ => return error,
            }
        }
        io::Error::from_raw_os_error(failure)
    }
}
