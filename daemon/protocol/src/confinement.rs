//! How a relay asks a daemon to confine itself to a folder. The daemon confirms it with `root` in its `hello`.
//!
//! The request travels in the environment, which a daemon that cannot confine ignores. It then confirms nothing.

use std::fmt;
use std::str::FromStr;

/// The absolute path of the folder.
pub const ROOT_VARIABLE: &str = "PI_ENV_ROOT";
/// The relay's `state_dir`, which the session must not reach if the host is the relay's own machine.
pub const STATE_DIR_VARIABLE: &str = "PI_ENV_RELAY_STATE";

/// Before this version, Landlock lets a process truncate any file.
pub const MIN_LANDLOCK_ABI: u32 = 3;
/// From this version on, Landlock governs connections to Unix sockets.
pub const SOCKETS_LANDLOCK_ABI: u32 = 9;

const MAX_ROOT_BYTES: usize = 1024;

/// A folder on a host, as an absolute path in which every part is a name. Two spellings of one path are equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Root(String);

impl Root {
    /// The path.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Root {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names: Vec<_> = text.split('/').filter(|name| !["", "."].contains(name)).collect();
        if text.len() > MAX_ROOT_BYTES || text.contains(char::is_control) {
            Err(format!("a root has at most {MAX_ROOT_BYTES} bytes, and no control characters"))
        } else if !text.starts_with('/') || names.is_empty() || names.contains(&"..") {
            Err("a root is an absolute path below /, without \"..\", such as /srv/work/alice".into())
        } else {
            Ok(Self(format!("/{}", names.join("/"))))
        }
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_has_one_spelling() {
        assert_eq!("//srv/./a b/".parse(), Ok(Root("/srv/a b".into())));
        for text in ["", "/", "/.", "srv", "~/a", "/srv/../etc", "/a\nb", "/a\0", &"/a".repeat(513)] {
            assert!(text.parse::<Root>().is_err(), "{text:?}");
        }
    }
}
