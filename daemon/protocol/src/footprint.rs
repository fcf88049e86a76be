//! Which files a change touches, so that client and daemon agree on which changes must keep their order.

use crate::request::Request;

/// The absolute paths that a change is about. Paths are compared as text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// One path, or two for a rename.
    pub paths: Vec<String>,
    /// The change acts on the names themselves, as a rename or a removal does. It does not follow a final link, and
    /// it affects everything below a folder.
    pub moves_names: bool,
}

impl Footprint {
    /// For a change to the one file or folder behind `path`.
    pub fn of_file(path: &str) -> Self {
        Self { paths: vec![path.into()], moves_names: false }
    }

    /// For a request that names the paths that it changes.
    pub fn of(request: &Request) -> Option<Self> {
        Some(match request {
            Request::Write(write) => Self::of_file(&write.path),
            Request::Save(save) => Self::of_file(&save.path),
            Request::Truncate { path, .. } | Request::Fsync { path } | Request::Mkdir { path, .. } => {
                Self::of_file(path)
            }
            Request::Rm { path, .. } => Self { moves_names: true, ..Self::of_file(path) },
            Request::Rename { path, to } => Self { paths: vec![path.clone(), to.clone()], moves_names: true },
            _ => return None,
        })
    }

    /// Whether the result depends on which of the two changes comes first.
    pub fn overlaps(&self, other: &Self) -> bool {
        let overlap = |ours: &String, theirs: &String| self.covers(ours, theirs) || other.covers(theirs, ours);
        self.paths.iter().any(|ours| other.paths.iter().any(|theirs| overlap(ours, theirs)))
    }

    fn covers(&self, ours: &str, theirs: &str) -> bool {
        match theirs.as_bytes().strip_prefix(ours.as_bytes()) {
            Some([]) => true,
            Some([b'/' | b'\\', ..]) => self.moves_names,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rename_or_a_removal_reaches_below_a_folder() {
        let rename = Footprint::of(&Request::Rename { path: "/a/b".into(), to: "/c".into() }).unwrap();
        for (path, overlaps) in [("/a/b", true), ("/a/b/f", true), ("/c/f", true), ("/a/bc", false), ("/a", false)] {
            assert_eq!(rename.overlaps(&Footprint::of_file(path)), overlaps, "{path}");
            assert_eq!(Footprint::of_file(path).overlaps(&rename), overlaps, "{path}");
        }
        assert!(!Footprint::of_file("/a").overlaps(&Footprint::of_file("/a/f")));
    }
}
