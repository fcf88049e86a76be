//! The operations, as `async fn`s over a [`Call`]. Each gives what `NodeExecutionEnv` would on the host, and checks for
//! an abort where that does. Numbers come as JavaScript's, and are judged here.

pub mod dirs;
mod download;
pub mod exec;
pub mod files;
pub mod input;
pub mod jobs;
pub mod lines;
mod output;
pub mod ports;
pub mod programs;
pub mod read;
pub mod search;
pub mod session;
pub mod storage;
mod tool;
pub mod watch;
pub mod write;

use pi_env_protocol::reply::{FileKind, Info};

pub use self::download::Sink;
pub use self::output::Listener;
use crate::path::Text;
use crate::{Call, CallId, Failure, Outcome};

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// A path as the caller wrote it, with the working directory of its env.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// May itself be `~` or relative to the home.
    pub cwd: Text,
    /// May be relative, or begin with `~` or `file://`.
    pub path: Text,
}

/// Pi Durable's `FileInfo`.
#[derive(Clone, Debug, PartialEq)]
pub struct FileInfo {
    /// The last name of the path.
    pub name: Text,
    /// Absolute.
    pub path: Text,
    /// Its kind is never `Other`.
    pub info: Info,
}

impl Call {
    /// Makes a path absolute, and the subject of this call's failures.
    async fn resolve(&self, place: &Place) -> Outcome<Text> {
        self.set_subject(&place.path);
        let remote = self.remote().await?;
        let host = self.state().host.clone();
        let path = remote.paths.absolute(&*host, &place.cwd, &place.path);
        self.set_subject(&path);
        Ok(path)
    }

    fn describe(&self, path: &[u16], info: Info) -> Outcome<FileInfo> {
        if info.kind == FileKind::Other {
            return Err(Failure::invalid("not a file, a directory or a symbolic link"));
        }
        let name = self.state().remote.as_ref().map_or(&[][..], |remote| remote.paths.basename(path)).to_vec();
        Ok(FileInfo { name, path: path.to_vec(), info })
    }

    /// The reader that `opener` opened, for a call that has not been aborted.
    fn reader<T: 'static>(&self, opener: CallId) -> Outcome<std::rc::Rc<T>> {
        self.check_abort()?;
        self.resource(opener).ok_or_else(|| Failure::invalid("the reader is closed"))
    }
}

/// Closes a reader of any kind. Closing it again does nothing.
pub fn close_reader(call: &Call, opener: CallId) {
    call.unregister(opener);
}

/// `Number.isSafeInteger`, and not negative.
fn exact(number: f64) -> Option<u64> {
    Some(number as u64).filter(|whole| *whole as f64 == number && *whole <= MAX_SAFE_INTEGER)
}

/// For a threshold, where any number has a meaning.
fn clamped(number: f64) -> u64 {
    (number as u64).min(MAX_SAFE_INTEGER)
}
