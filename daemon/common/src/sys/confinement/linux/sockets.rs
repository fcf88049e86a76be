//! Unix sockets on kernels whose Landlock leaves them open. One such as tmux's would run code outside the root.
//!
//! A seccomp filter denies them to the user's programs. Host tools and job holders need them, and so run without it.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use pi_env_protocol::confinement::SOCKETS_LANDLOCK_ABI;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::paths::{Located, denied, descriptor_path};
use super::{current, landlock_abi};

/// Whether [`close_sockets`] has put this process's threads under the filter.
static THREADS_HAVE_FILTER: AtomicBool = AtomicBool::new(false);

fn needs_filter() -> bool {
    landlock_abi().is_none_or(|abi| abi < SOCKETS_LANDLOCK_ABI)
}

/// Puts this thread, and the threads and programs that it starts from now on, under the filter. The kernel compiles a
/// filter each time that it is applied, so inheriting it makes a program start sooner.
///
/// Call it right after `close_terminals`, so that only the thread that keeps terminals is left without the filter.
pub fn close_sockets() -> io::Result<()> {
    if current().is_some() && needs_filter() {
        seccompiler::apply_filter(&filter()?).map_err(io::Error::other)?;
        THREADS_HAVE_FILTER.store(true, Ordering::Relaxed);
    }
    Ok(())
}

/// Makes the program that `command` starts run under the filter, if this kernel needs one.
pub fn deny_to(command: &mut Command, has_terminal: bool) -> io::Result<()> {
    // A program with a terminal is started by the thread that keeps terminals, which has no filter to pass on.
    let inherits_filter = THREADS_HAVE_FILTER.load(Ordering::Relaxed) && !has_terminal;
    if inherits_filter || !needs_filter() {
        return Ok(());
    }
    let filter = filter()?;
    // SAFETY: `apply_filter` makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())) };
    Ok(())
}

/// Also denies the ways to take over a process that has no filter. A program for another architecture is killed.
pub fn filter() -> io::Result<BpfProgram> {
    build_filter().map_err(|error| io::Error::other(format!("cannot build the filter for Unix sockets: {error}")))
}

fn build_filter() -> Result<BpfProgram, BackendError> {
    const TYPE_WITHOUT_FLAGS: u64 = 0xf;
    let argument = |index, comparison, value: libc::c_int| {
        SeccompRule::new(vec![SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value as u64)?])
    };
    let of_type = |kind| argument(1, SeccompCmpOp::MaskedEq(TYPE_WITHOUT_FLAGS), kind);
    // A call without conditions is always denied.
    let mut denied = BTreeMap::from([
        (libc::SYS_socket, vec![argument(0, SeccompCmpOp::Eq, libc::AF_UNIX)?]),
        // Programs use pairs of stream sockets as pipes. One of a pair of datagram sockets can send to any address.
        (libc::SYS_socketpair, vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?]),
        // io_uring makes sockets without a system call that a filter could see.
        (libc::SYS_io_uring_setup, vec![]),
        (libc::SYS_ptrace, vec![]),
        (libc::SYS_process_vm_writev, vec![]),
        (libc::SYS_pidfd_getfd, vec![]),
    ]);
    if cfg!(target_arch = "x86_64") {
        // The x32 calls pass for the same architecture. They have this bit set, and two have numbers of their own.
        const X32: libc::c_long = 0x4000_0000;
        const X32_PTRACE: libc::c_long = 521;
        const X32_PROCESS_VM_WRITEV: libc::c_long = 540;
        let numbers: Vec<_> = denied.keys().copied().chain([X32_PTRACE, X32_PROCESS_VM_WRITEV]).collect();
        denied.extend(numbers.into_iter().map(|number| (number | X32, vec![])));
    }
    let denied = denied.into_iter().map(|(number, rules)| (number as _, rules)).collect();
    let refusal = SeccompAction::Errno(libc::EACCES as u32);
    SeccompFilter::new(denied, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}

/// Connects to a job's holder. The user's programs could have put a link to a socket outside in its place.
pub fn connect(path: &Path) -> io::Result<UnixStream> {
    let Some(confinement) = current() else { return UnixStream::connect(path) };
    let socket = Located::open(path, true)?;
    if !socket.path.starts_with(&confinement.private_folder) {
        return Err(denied());
    }
    UnixStream::connect(descriptor_path(&socket.file))
}
