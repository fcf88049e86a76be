//! Which files a search reads: the regular files below its folder that git tracks or does not ignore.
//!
//! The walk follows the ignore rules and notes what it has visited. Git tracks some files in spite of those rules, so
//! the index of each repository is read afterwards, for the files that the walk has left out.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{DirEntry, WalkBuilder, WalkState};
use pi_env_common::failure::{Outcome, invalid, quoted};
use pi_env_common::threads::lock;

use super::git_index;

/// The files of one search.
pub struct Files {
    /// Canonical.
    root: PathBuf,
    include: Gitignore,
    exclude: Gitignore,
}

impl Files {
    /// Fails with `EINVAL` for a bad glob.
    pub fn new(root: PathBuf, include: &[String], exclude: &[String]) -> Outcome<Self> {
        Ok(Self { root, include: compile(include)?, exclude: compile(exclude)? })
    }

    /// Passes each file's path, whole and relative to the root, to a visitor. Each thread makes its own visitor.
    pub fn visit<V>(&self, new_visitor: impl Fn() -> V)
    where
        V: FnMut(&Path, &Path) -> WalkState + Send,
    {
        let enclosing = self.root.ancestors().find(|folder| is_work_tree(folder));
        let work_trees = &Mutex::new(Vec::from_iter(enclosing.map(Path::to_path_buf)));
        // Hashes of paths, which take 8 bytes for each file.
        let (visited, hasher) = (&Mutex::new(HashSet::new()), &RandomState::new());

        let mut walk = WalkBuilder::new(&self.root);
        walk.hidden(false).ignore(false).current_dir(enclosing.unwrap_or(&self.root));
        walk.filter_entry(|entry| entry.file_name() != ".git").build_parallel().run(|| {
            let mut visitor = new_visitor();
            Box::new(move |entry: Result<DirEntry, _>| {
                let Some(entry) = entry.ok().filter(|entry| entry.depth() > 0) else { return WalkState::Continue };
                let (path, relative) = (entry.path(), self.relative(entry.path()));
                match entry.file_type() {
                    Some(kind) if kind.is_dir() && self.exclude.matched(relative, true).is_ignore() => WalkState::Skip,
                    Some(kind) if kind.is_dir() && is_work_tree(path) => {
                        lock(work_trees).push(path.into());
                        WalkState::Continue
                    }
                    Some(kind) if kind.is_file() && self.is_wanted(relative) => {
                        let hash = hasher.hash_one(path.as_os_str());
                        lock(visited).insert(hash);
                        visitor(path, relative)
                    }
                    _ => WalkState::Continue,
                }
            })
        });

        let (mut visitor, mut visited) = (new_visitor(), lock(visited));
        for work_tree in lock(work_trees).iter() {
            git_index::for_each_path(work_tree, &mut |tracked| {
                let path = work_tree.join(tracked);
                if visited.insert(hasher.hash_one(path.as_os_str()))
                    && let Ok(relative) = path.strip_prefix(&self.root)
                    && self.is_wanted(relative)
                    && is_plain_file(&path)
                {
                    visitor(&path, relative);
                }
            });
        }
    }

    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    fn is_wanted(&self, relative: &Path) -> bool {
        let covers = |globs: &Gitignore| globs.matched_path_or_any_parents(relative, false).is_ignore();
        (self.include.is_empty() || covers(&self.include)) && !covers(&self.exclude)
    }
}

fn compile(globs: &[String]) -> Outcome<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    builder.allow_unclosed_class(false);
    for glob in globs {
        // A shell's `./src` is `/src` to git, and a glob is never a comment.
        let line = match glob.strip_prefix("./") {
            Some(rest) => format!("/{}", if rest.is_empty() { "*" } else { rest }),
            None if glob.starts_with('#') => format!("\\{glob}"),
            None => glob.clone(),
        };
        builder
            .add_line(None, &line)
            .map_err(|error| invalid(&format!("cannot filter by {}: {error}", quoted(glob))))?;
    }
    builder.build().map_err(|error| invalid(&error.to_string()))
}

fn is_work_tree(folder: &Path) -> bool {
    folder.join(".git").exists()
}

/// Whether this is a regular file whose path has no symbolic link and no `..` in it, as those of the walk are.
fn is_plain_file(path: &Path) -> bool {
    path.is_file() && path.canonicalize().is_ok_and(|canonical| canonical == path)
}
