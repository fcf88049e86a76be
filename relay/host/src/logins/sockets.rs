//! The private folder for the control sockets of shared logins, and the watchdog that cleans up after a killed relay.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use crate::ssh::check_path;
use crate::state::PRIVATE;

/// As long as the name under which ssh first binds a socket: ours, a dot and 16 random characters.
const LONGEST_NAME: &str = "ffffffff.0123456789abcdef";

/// Waits for a line. If its input ends without one, the relay was killed, and it ends the logins and removes the
/// folder. A login reads no input, so nothing else would end it on a system without Linux's parent-death signal. A
/// background job's stdin would be /dev/null, hence the detour through descriptor 3.
const WATCHDOG: &str = r#"exec 3<&0
{
    read -r _ <&3 && exit
    for socket in "$1"/*; do (cd "$1" && ssh -F /dev/null -S "${socket##*/}" -O exit host); done
    rm -rf "$1"
} &"#;

/// Exists for as long as any login does. Whoever can connect to a socket in it has a shell on that host.
#[derive(Debug)]
pub(super) struct SocketFolder {
    folder: TempDir,
    named: AtomicU32,
    watchdog: ChildStdin,
}

impl SocketFolder {
    /// Makes it in the first of `parents` that can hold a socket, whose path is limited to about 100 bytes. Blocks.
    pub fn create(parents: &[PathBuf]) -> io::Result<Self> {
        let mut found = Err(io::ErrorKind::NotFound.into());
        for parent in parents {
            found = found.or_else(|_: io::Error| folder_in(parent));
        }
        let folder = found?;
        let mut command = Command::new("sh");
        command.args(["-c", WATCHDOG, "pi-env-watchdog"]).arg(folder.path()).current_dir("/");
        // In a group of its own, it survives the Ctrl-C that ends the relay.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut shell = command.spawn()?;
        let watchdog = shell.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        shell.wait()?;
        Ok(Self { folder, named: AtomicU32::new(0), watchdog })
    }

    /// False once a cleaner of temporary files has removed the folder. Another user could then make one of that name.
    pub fn is_intact(&self) -> bool {
        std::fs::symlink_metadata(self.folder.path()).is_ok_and(|found| crate::sys::is_private_folder(&found))
    }

    /// A path that no other login has had.
    pub fn new_socket(&self) -> PathBuf {
        self.folder.path().join(format!("{:x}", self.named.fetch_add(1, Ordering::Relaxed)))
    }
}

impl Drop for SocketFolder {
    fn drop(&mut self) {
        // The relay may exit while another thread runs this, so the watchdog is dismissed only once the folder is gone.
        self.folder.disable_cleanup(true);
        let _ = std::fs::remove_dir_all(self.folder.path());
        let _ = self.watchdog.write_all(b"\n");
    }
}

fn folder_in(parent: &Path) -> io::Result<TempDir> {
    check_path(parent).map_err(io::Error::other)?;
    let permissions = std::fs::Permissions::from_mode(PRIVATE);
    let folder = tempfile::Builder::new().prefix("pi-env-ssh-").permissions(permissions).tempdir_in(parent)?;
    let probe = folder.path().join(LONGEST_NAME);
    UnixListener::bind(&probe)?;
    std::fs::remove_file(probe)?;
    Ok(folder)
}
