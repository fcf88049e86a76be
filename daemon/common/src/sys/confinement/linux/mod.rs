//! Confinement on Linux: Landlock's `rules`, a seccomp filter for `sockets` on older kernels, and checks of `paths` for
//! the calls that Landlock does not govern. `terminals` and `programs` leave the user less than our own processes have.

mod paths;
mod programs;
mod rules;
mod sockets;
mod terminals;

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, io};

use pi_env_protocol::confinement::{MIN_LANDLOCK_ABI, SOCKETS_LANDLOCK_ABI};

use self::paths::Located;
pub use self::paths::{is_outside, metadata, realpath};
pub use self::programs::{restrict_program, start_program};
pub use self::sockets::{close_sockets, connect};
pub use self::terminals::{close_terminals, with_terminals};
use super::{Confinement, Plan};
use crate::sys::unix::checked;

/// Set in every confined process, where `HOME` is the root.
const PRIVATE_FOLDER_VARIABLE: &str = "PI_ENV_PRIVATE_FOLDER";
/// Makes the daemon use no more of Landlock than an older kernel has.
const ABI_VARIABLE: &str = "PI_ENV_LANDLOCK_ABI";
/// With `PATH`, `SHELL` and `LC_*`. Any other variable of the account or the relay may hold a secret.
const KEPT_VARIABLES: [&str; 7] = ["USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TERM", "PI_ENV_FEATURES"];

/// Whether the kernel has what [`enter`] needs.
pub fn is_available() -> bool {
    landlock_abi().is_some_and(|abi| abi >= MIN_LANDLOCK_ABI)
}

/// The version of Landlock that the daemon can use, if the kernel has it.
fn landlock_abi() -> Option<u32> {
    // Android kills an app for a system call that it does not expect.
    if cfg!(feature = "android") {
        return None;
    }
    const ASK_FOR_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_FOR_VERSION) };
    let limit = env::var(ABI_VARIABLE).ok().and_then(|limit| limit.parse().ok()).unwrap_or(u32::MAX);
    u32::try_from(version).ok().map(|version| version.min(limit)).filter(|version| *version > 0)
}

/// Confines this process, which must still have one thread, and starts it again with the same arguments. Nothing short
/// of a new start removes the old environment from its memory and from `/proc`. Returns only if it fails.
pub fn enter(plan: &Plan) -> io::Result<Infallible> {
    let abi = landlock_abi().filter(|abi| *abi >= MIN_LANDLOCK_ABI).ok_or_else(|| {
        io::Error::other(format!(
            "the kernel lacks Landlock ABI {MIN_LANDLOCK_ABI}; use Linux 6.2 or later, with landlock in its `lsm=` list"
        ))
    })?;
    if abi < SOCKETS_LANDLOCK_ABI {
        sockets::filter()?;
    }
    let root = open_root(plan)?;
    DirBuilder::new().recursive(true).mode(0o700).create(&plan.private_folder).map_err(|error| {
        io::Error::other(format!("cannot make {:?}: {error}; make the install folder writable", plan.private_folder))
    })?;
    let private_folder = Located::open(&plan.private_folder, true)?;
    if crate::sys::belongs_to_another_account(&private_folder.path) {
        return Err(io::Error::other("its private folder belongs to another account; set another `install_dir`"));
    }
    let binary = env::current_exe()?;

    rules::enforce(abi, &root, &private_folder, &plan.hidden)?;
    drop_capabilities()?;

    // An earlier session may have left anything in the private folder, so it is only touched from here on.
    let temporary = private_folder.path.join("tmp");
    let _ = fs::create_dir(&temporary);
    crate::sys::flavour::seal_inherited_descriptors();
    Err(Command::new(binary)
        .args(env::args_os().skip(1))
        .current_dir(&root.path)
        .env_clear()
        .envs(
            env::vars_os()
                .filter_map(|(name, value)| kept_value(name.to_str()?, value, &root.path).map(|value| (name, value))),
        )
        .env("HOME", &root.path)
        .env("TMPDIR", temporary)
        .env(PRIVATE_FOLDER_VARIABLE, &private_folder.path)
        .env(ABI_VARIABLE, abi.to_string())
        .exec())
}

/// What is left of one of the account's variables. Call it once the rules are in force.
fn kept_value(name: &str, value: OsString, root: &Path) -> Option<OsString> {
    // A shell takes the first program of a name on `PATH`, even if it then cannot run it.
    let is_usable = |path: &Path| path.starts_with(root) || (path.is_absolute() && File::open(path).is_ok());
    match name {
        "PATH" => env::join_paths(env::split_paths(&value).filter(|folder| is_usable(folder))).ok(),
        "SHELL" => is_usable(Path::new(&value)).then_some(value),
        _ => (KEPT_VARIABLES.contains(&name) || name.starts_with("LC_")).then_some(value),
    }
}

/// A link on the way is refused, because a session that is confined to a folder above could point it anywhere.
fn open_root(plan: &Plan) -> io::Result<Located> {
    let root = Located::open(&plan.root, true)
        .map_err(|error| io::Error::other(format!("{error}; the root must be a folder that exists on the host")))?;
    if !root.file.metadata()?.is_dir() {
        return Err(io::Error::other("it is not a folder"));
    }
    if root.path != plan.root {
        return Err(io::Error::other(format!("it leads through a symbolic link; name it as {:?}", root.path)));
    }
    Ok(root)
}

/// Leaves the superuser only its rights over files, which Landlock bounds. With the others it could load a kernel
/// module, for example. Landlock has set `no_new_privs`, so no program gets them back.
fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    /// `CAP_CHOWN`, `CAP_DAC_OVERRIDE` and `CAP_FOWNER`.
    const KEPT: u32 = 1 << 0 | 1 << 1 | 1 << 3;
    let mut header = [VERSION_3, 0];
    // The effective, permitted and inheritable sets: first their low halves, then their high halves.
    let mut sets = [[0u32; 3]; 2];
    // SAFETY: the arrays have the layout of the kernel's two structures.
    unsafe {
        checked(libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()))?;
        sets = [sets[0].map(|set| set & KEPT), [0; 3]];
        checked(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr())).map(drop)
    }
}

/// What this process is confined to, if it is.
pub fn current() -> Option<&'static Confinement> {
    static CURRENT: LazyLock<Option<Confinement>> = LazyLock::new(|| {
        let private_folder = env::var_os(PRIVATE_FOLDER_VARIABLE)?.into();
        Some(Confinement { root: env::var_os("HOME")?.into(), private_folder })
    });
    CURRENT.as_ref()
}

/// Keeps the user's programs out of this process's memory and descriptors, since it may do more than they may.
pub fn forbid_tracing() {
    if current().is_some() {
        // SAFETY: this only clears a flag of the process.
        unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0usize) };
    }
}
