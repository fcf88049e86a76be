//! The state folder: its version, its permissions, and files that other processes may read at any moment.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use pi_env_host::state::{PRIVATE, create_dir, draft, replace};

const STATE_VERSION: &str = "1";

/// A folder that exists and is of this release's version. Several relays and commands may use it at once.
#[derive(Clone, Debug)]
pub struct StateDir(PathBuf);

impl StateDir {
    /// Where state goes unless the config says otherwise.
    pub fn default_path() -> Option<PathBuf> {
        let given = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        Some(given.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("pi-env-relay"))
    }

    /// Creates the folder if need be.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        // Root's files would be private to root, and the relay could then neither let anybody in nor see a revocation.
        if let Some(owner) = fs::metadata(path).ok().map(|folder| folder.uid()).filter(|owner| *owner != 0)
            && rustix::process::geteuid().is_root()
        {
            bail!("state_dir {path:?} belongs to user {owner}, not to root; run this with `sudo -u '#{owner}'`");
        }
        let state = Self(path.to_owned());
        let (mode, version) = state.prepare().with_context(|| state.unusable())?;
        if mode & 0o002 != 0 {
            bail!(
                "every user can write to state_dir {path:?}, and so could plant a signing key; run `chmod 700` on it"
            );
        }
        if version != STATE_VERSION {
            bail!(
                "state_dir {path:?} is of version {version:?}, and this relay knows {STATE_VERSION}; upgrade the relay"
            );
        }
        Ok(state)
    }

    fn prepare(&self) -> io::Result<(u32, String)> {
        create_dir(&self.0)?;
        // A folder that holds something else may be shared on purpose. Our files are private either way.
        if fs::read_dir(&self.0)?.next().is_none() {
            let _ = fs::set_permissions(&self.0, Permissions::from_mode(PRIVATE));
        }
        let version = self.read_or_create("version", || STATE_VERSION.into())?;
        Ok((fs::metadata(&self.0)?.permissions().mode(), version))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The context for an error of any method here.
    pub fn unusable(&self) -> String {
        format!("cannot use state_dir {:?}, which must be a folder that this user can write to", self.0)
    }

    /// A file's text without the white space around it.
    pub fn read(&self, name: &str) -> io::Result<Option<String>> {
        match fs::read_to_string(self.0.join(name)) {
            Ok(text) => Ok(Some(text.trim().to_owned())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Of several processes that race to create the file, all get the winner's text.
    pub fn read_or_create(&self, name: &str, text: impl FnOnce() -> String) -> io::Result<String> {
        if let Some(text) = self.read(name)? {
            return Ok(text);
        }
        let path = self.0.join(name);
        match draft(&path, format!("{}\n", text()).as_bytes())?.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
            _ => self.read(name)?.ok_or_else(|| io::ErrorKind::NotFound.into()),
        }
    }

    /// Replaces a file in one step.
    pub fn replace(&self, name: &str, text: &str) -> io::Result<()> {
        replace(&self.0.join(name), format!("{text}\n").as_bytes())
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name)).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => Ok(()),
            _ => Err(error),
        })
    }
}
