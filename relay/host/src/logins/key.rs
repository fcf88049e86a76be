//! What two sessions must have in common to share an ssh login.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ring::digest::{Context, SHA256};

use crate::target::{ALIAS_PREFIX, SshTarget};
use crate::{Diagnosis, Hosts, Root, Target, blocking};

/// Sessions share a login only if their keys are equal. Whatever else has to keep sessions apart is one more field.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LoginKey {
    /// Two targets never share, even with the same host and user: they may be different people's.
    target: String,
    /// They include the folder of an enrolled target, which a later one of the same name does not have.
    settings: SshTarget,
    /// Sessions with different roots are different people's too, except under `up`, whose user would have to type a
    /// password for each.
    root: Option<Root>,
    /// A hash of the lines of known_hosts that may vouch for this target. Any process can forget a key at any time,
    /// and from then on no session may start on a login which that key let through.
    trusted_keys: Vec<u8>,
    /// Of the identity file and the ssh config, so that an edit takes effect with the next session.
    files: [Option<FileVersion>; 2],
}

/// The inode, the size, and the time of the last change in seconds and nanoseconds.
type FileVersion = (u64, u64, i64, i64);

impl LoginKey {
    /// The key of a session that starts now.
    pub async fn new(hosts: &Hosts, target: &Target, settings: &SshTarget) -> Result<Self, Diagnosis> {
        let mut trusted_keys = Context::new(&SHA256);
        for line in hosts.known_hosts(settings).await?.split_inclusive('\n') {
            if !is_for_another_target(line, &settings.alias) {
                trusted_keys.update(line.as_bytes());
            }
        }
        let ssh_config = settings.ssh_config.clone().or_else(|| Some(std::env::home_dir()?.join(".ssh/config")));
        let paths = [settings.identity_file.clone(), ssh_config.filter(|_| settings.enrolment.is_none())];
        Ok(Self {
            target: target.name().to_owned(),
            settings: settings.clone(),
            root: target.root.clone().filter(|_| !settings.may_prompt),
            trusted_keys: trusted_keys.finish().as_ref().to_vec(),
            files: blocking(move || paths.map(|path| version_of(&path?))).await,
        })
    }

    /// The target's name.
    pub fn target(&self) -> &str {
        &self.target
    }
}

fn is_for_another_target(line: &str, alias: &str) -> bool {
    let name = line.split_ascii_whitespace().next().unwrap_or_default();
    name.starts_with(ALIAS_PREFIX) && name != alias && !name.contains([',', '*', '?'])
}

fn version_of(path: &Path) -> Option<FileVersion> {
    let file = std::fs::metadata(path).ok()?;
    Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}
