//! A job holds one program and all that it starts, so that one call kills them.
//!
//! Node runs `taskkill /T`, which follows parents and so misses a process whose parent has ended. Under Git Bash,
//! where every `exec` is a new process, that is most of them. For the same reason nothing may break away: Git Bash
//! does that wherever it is allowed.

use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, Weak};

use pi_env_protocol::reply::Foreground;
use windows_sys::Win32::Foundation::{FILETIME, HANDLE};
use windows_sys::Win32::System::JobObjects::{
    CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, QueryFullProcessImageNameW,
};

use super::{checked, owned};
use crate::threads::lock;

/// What `taskkill /F` leaves.
const KILLED_EXIT_CODE: u32 = 1;
/// How many processes of a terminal are looked at for the one in front.
const LISTED_PROCESSES: usize = 1024;

/// `None` once the daemon is ending.
static RUNNING: Mutex<Option<Vec<Weak<Job>>>> = Mutex::new(Some(Vec::new()));

/// Unless it is released, its processes die when it is dropped, and when the daemon ends in any way.
pub struct Job(OwnedHandle);

impl Job {
    pub fn new() -> io::Result<Arc<Self>> {
        // SAFETY: both pointers may be null, and the handle is new.
        let job = Arc::new(Self(unsafe { owned(CreateJobObjectW(null(), null())) }?));
        job.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?;
        let mut running = lock(&RUNNING);
        let running = running.as_mut().ok_or_else(|| io::Error::other("the daemon is ending"))?;
        if running.len() == running.capacity() {
            running.retain(|job| job.strong_count() > 0);
        }
        running.push(Arc::downgrade(&job));
        Ok(job)
    }

    pub fn handle(&self) -> HANDLE {
        self.0.as_raw_handle()
    }

    pub fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.handle(), KILLED_EXIT_CODE) };
    }

    /// Lets what still runs outlive the job's handle.
    pub fn release(&self) {
        let _ = self.set_limits(0);
    }

    fn set_limits(&self, flags: u32) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let (pointer, size) = ((&raw const limits).cast(), size_of_val(&limits) as u32);
        // SAFETY: the handle is open, and the pointer and size describe `limits`.
        checked(unsafe { SetInformationJobObject(self.handle(), JobObjectExtendedLimitInformation, pointer, size) })
    }

    /// A console has no group in front, so this is the newest process that is not another copy of the program.
    /// Copies do not count because Git Bash is a launcher that starts the real shell.
    pub fn foreground(&self, program: u32) -> Option<Foreground> {
        let own_name = describe(program)?.1;
        let is_other = |name: &str| [own_name.as_str(), "conhost"].iter().all(|own| !own.eq_ignore_ascii_case(name));
        let processes = self.processes().into_iter().filter_map(|pid| Some((describe(pid)?, pid)));
        let ((_, name), pid) = processes.filter(|((_, name), _)| is_other(name)).max()?;
        Some(Foreground { pid, name: Some(name) })
    }

    fn processes(&self) -> Vec<u32> {
        /// `JOBOBJECT_BASIC_PROCESS_ID_LIST` with room for more than one.
        #[repr(C)]
        struct List {
            assigned: u32,
            listed: u32,
            ids: [usize; LISTED_PROCESSES],
        }
        let mut list = List { assigned: 0, listed: 0, ids: [0; LISTED_PROCESSES] };
        let (pointer, size) = ((&raw mut list).cast(), size_of::<List>() as u32);
        // SAFETY: the handle is open, and the pointer and size describe `list`. If more run, it gets those that fit.
        unsafe { QueryInformationJobObject(self.handle(), JobObjectBasicProcessIdList, pointer, size, null_mut()) };
        list.ids.iter().take(list.listed as usize).map(|id| *id as u32).collect()
    }
}

/// When a process started, and its name without folder and extension.
fn describe(pid: u32) -> Option<(u64, String)> {
    let [mut started, mut ended, mut in_kernel, mut in_user] = [FILETIME::default(); 4];
    let mut path = vec![0; 32_768];
    let mut length = path.len() as u32;
    // SAFETY: the handle is new, all pointers are valid, and `length` is that of `path`.
    unsafe {
        let process = owned(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, pid)).ok()?;
        checked(GetProcessTimes(process.as_raw_handle(), &mut started, &mut ended, &mut in_kernel, &mut in_user))
            .ok()?;
        checked(QueryFullProcessImageNameW(process.as_raw_handle(), 0, path.as_mut_ptr(), &mut length)).ok()?;
    }
    let name = PathBuf::from(OsString::from_wide(&path[..length as usize])).file_stem()?.to_string_lossy().into_owned();
    Some((u64::from(started.dwHighDateTime) << 32 | u64::from(started.dwLowDateTime), name))
}

/// No job can be made afterwards.
pub fn kill_running() {
    lock(&RUNNING).take().iter().flatten().filter_map(Weak::upgrade).for_each(|job| job.kill());
}
