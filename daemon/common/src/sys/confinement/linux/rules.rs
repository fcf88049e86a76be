//! What Landlock lets a confined process read and write.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope,
};
use pi_env_protocol::confinement::SOCKETS_LANDLOCK_ABI;

use super::Confinement;
use super::paths::{Located, hold};

/// The system's programs and libraries, and what they read in order to run. One that is missing is left out.
const SYSTEM: [&str; 17] = [
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/usr",
    "/opt",
    "/nix/store",
    "/gnu/store",
    "/etc",
    // This is often a link to a file under /run.
    "/etc/resolv.conf",
    "/run/systemd/resolve",
    // Landlock itself closes the files, folders and memory of processes outside the session.
    "/proc",
    "/sys/devices/system",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
    "/var/cache/fontconfig",
];

/// These can be read and written.
pub const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"];
/// The folder of all terminals. A rule cannot name a terminal that is yet to be made, so at first all are open.
const TERMINALS: &str = "/dev/pts";
const OWN_BINARY: &str = "/proc/self/exe";

/// Restricts this thread, and all that it starts, for good. Fails unless the kernel enforces every rule.
pub fn enforce(abi: u32, root: &Located, private_folder: &Located, hidden: &[PathBuf]) -> io::Result<()> {
    // A later version may add rights that programs need, and which these rules would then deny.
    let abi = ABI::from(abi.min(SOCKETS_LANDLOCK_ABI) as i32);
    let all = AccessFs::from_all(abi);
    // The superuser could otherwise make a node for a disk, and read all of it.
    let writing = all & !(AccessFs::MakeBlock | AccessFs::MakeChar | AccessFs::IoctlDev);
    let using_devices = all & (AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev);

    let restrict = || {
        let mut ruleset = strict_ruleset().handle_access(all)?;
        if !Scope::from_all(abi).is_empty() {
            ruleset = ruleset.scope(Scope::from_all(abi))?;
        }
        ruleset
            .create()?
            .add_rule(PathBeneath::new(&root.file, writing))?
            .add_rule(PathBeneath::new(&private_folder.file, writing))?
            .add_rules(allow(readable_paths(&root.path, hidden), AccessFs::from_read(abi)))?
            .add_rules(allow([OWN_BINARY], AccessFs::from_read(abi)))?
            .add_rules(allow(DEVICES.into_iter().chain([TERMINALS]), using_devices))?
            .restrict_self()
    };
    restrict().map(drop).map_err(refused)
}

/// Adds a second set of rules for this thread, which allows all that the first does but the terminals other than `kept`.
pub fn close_terminals(confinement: &Confinement, kept: Option<&Path>) -> io::Result<()> {
    let using = AccessFs::ReadFile | AccessFs::WriteFile;
    // A set of rules denies moving a file to another folder unless it grants that.
    let handled = using | AccessFs::Refer;
    let restrict = || {
        strict_ruleset()
            .handle_access(handled)?
            .create()?
            .add_rules(allow([&confinement.root, &confinement.private_folder], handled))?
            .add_rules(allow(SYSTEM.into_iter().chain(DEVICES).chain([OWN_BINARY]), using))?
            .add_rules(allow(kept, using))?
            .restrict_self()
    };
    restrict().map(drop).map_err(refused)
}

fn strict_ruleset() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

/// A rule for each of the paths that exists. The crate's `path_beneath_rules` would, with musl, open each for reading,
/// and so leave out a device such as `/dev/tty`.
fn allow(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    rights: BitFlags<AccessFs>,
) -> impl Iterator<Item = Result<PathBeneath<File>, RulesetError>> {
    paths.into_iter().filter_map(move |path| {
        let file = hold(path.as_ref(), true).ok()?;
        let rights = if file.metadata().ok()?.is_dir() { rights } else { rights & !AccessFs::ReadDir };
        Some(Ok(PathBeneath::new(file, rights)))
    })
}

fn refused(error: RulesetError) -> io::Error {
    io::Error::other(format!("Landlock refused the rules: {error}"))
}

fn readable_paths(root: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    let mut hidden: Vec<PathBuf> = hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
    // The folders beside a root such as /opt/work/alice are likely to be other people's roots.
    let holds_the_system = |folder: &Path| ["/", "/usr", "/usr/local"].iter().any(|system| folder == Path::new(system));
    hidden.extend(root.parent().filter(|parent| !holds_the_system(parent)).map(Path::to_owned));
    find_secrets(Path::new("/etc"), &mut hidden);

    let mut readable = Vec::new();
    for path in SYSTEM.iter().filter_map(|path| Path::new(path).canonicalize().ok()) {
        add_all_but_hidden(path, &hidden, &mut readable);
    }
    readable
}

/// Finds what this account can read although not everyone can, such as a host key or the relay's TLS key.
fn find_secrets(folder: &Path, secrets: &mut Vec<PathBuf>) {
    const READABLE_BY_ALL: u32 = 0o004;
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Some(file) = entry.metadata().ok().filter(|file| file.is_dir() || file.is_file()) else { continue };
        if file.mode() & READABLE_BY_ALL == 0 {
            // A folder that cannot be listed may still be entered.
            if File::open(entry.path()).is_ok() || entry.path().join(".").metadata().is_ok() {
                secrets.push(entry.path());
            }
        } else if file.is_dir() {
            find_secrets(&entry.path(), secrets);
        }
    }
}

/// Landlock has no rule that denies. So a folder with something hidden in it is replaced by its other entries.
fn add_all_but_hidden(path: PathBuf, hidden: &[PathBuf], readable: &mut Vec<PathBuf>) {
    if !hidden.iter().any(|hidden| hidden.starts_with(&path)) {
        readable.push(path);
    } else if !hidden.contains(&path) {
        for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
            // A rule for a link would be one for what it points to.
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                add_all_but_hidden(entry.path(), hidden, readable);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_in_a_readable_folder_is_left_out_and_so_is_a_link_to_it() {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let top = PathBuf::from(crate::temporary::make_directory(&format!("{}/rules-", crate::sys::tmpdir())).unwrap());
        for (name, mode) in [("app/key", 0o600), ("app/settings", 0o644), ("public/a", 0o644), ("state/b", 0o644)] {
            let path = top.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::set_permissions(path.parent().unwrap(), fs::Permissions::from_mode(0o755)).unwrap();
            fs::write(&path, "").unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        }
        symlink("app/key", top.join("link")).unwrap();

        let (mut hidden, mut readable) = (vec![top.join("state")], Vec::new());
        find_secrets(&top, &mut hidden);
        add_all_but_hidden(top.clone(), &hidden, &mut readable);
        fs::remove_dir_all(&top).unwrap();
        readable.sort();
        assert_eq!(readable, [top.join("app/settings"), top.join("public")]);
    }
}
