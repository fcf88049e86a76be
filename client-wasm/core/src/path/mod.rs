//! Node's path rules, for the system that the daemon runs on.
//!
//! A path is UTF-16, because those handed back to the caller keep their lone surrogates. Only the wire gets U+FFFD.

mod file_url;
mod windows;

use pi_env_protocol::reply::Hello;

use crate::Host;

/// A JavaScript string.
pub type Text = Vec<u16>;

const SLASH: u16 = b'/' as u16;
const BACKSLASH: u16 = b'\\' as u16;
const DOT: u16 = b'.' as u16;
const TILDE: u16 = b'~' as u16;

/// A Rust string as a JavaScript one.
pub fn text(string: &str) -> Text {
    string.encode_utf16().collect()
}

/// A JavaScript string as the daemon gets it.
pub fn wire(text: &[u16]) -> String {
    String::from_utf16_lossy(text)
}

/// The rules and the well-known folders of one host.
#[derive(Debug)]
pub struct Paths {
    windows: bool,
    home: Text,
    cwd: Text,
    drive_cwds: Vec<(Text, Text)>,
}

impl Paths {
    /// Those of this daemon.
    pub fn new(hello: &Hello) -> Self {
        let drive_cwds = hello.drive_cwds.iter().map(|(drive, cwd)| (text(drive), text(cwd))).collect();
        Self { windows: hello.is_windows(), home: text(&hello.home), cwd: text(&hello.cwd), drive_cwds }
    }

    /// The absolute form of a path that may begin with `~` or `file://`, or be relative to `cwd`.
    pub fn absolute(&self, host: &dyn Host, cwd: &[u16], path: &[u16]) -> Text {
        let path = self.expand(host, path);
        if self.is_absolute(&path) { self.resolve(&[&path]) } else { self.resolve(&[&self.folder(host, cwd), &path]) }
    }

    /// A working directory, which may be relative to the home. An absolute one stays as written, as it does in Node.
    pub fn folder(&self, host: &dyn Host, cwd: &[u16]) -> Text {
        if self.is_absolute(cwd) { cwd.to_vec() } else { self.resolve(&[&self.home, &self.expand(host, cwd)]) }
    }

    /// `path.join`.
    pub fn join(&self, parts: &[&[u16]]) -> Text {
        let parts: Vec<&[u16]> = parts.iter().copied().filter(|part| !part.is_empty()).collect();
        let joined = parts.join(&self.separator());
        match parts.first() {
            None => vec![DOT],
            Some(first) if self.windows => windows::finish_join(first, joined),
            Some(first) => {
                let absolute = first[0] == SLASH;
                [if absolute { &[SLASH][..] } else { &[] }, &tidy_tail(&joined, &joined, absolute, SLASH)].concat()
            }
        }
    }

    /// `path.basename`.
    pub fn basename<'a>(&self, path: &'a [u16]) -> &'a [u16] {
        let path = if self.windows && windows::has_drive(path) { &path[2..] } else { path };
        path.rsplit(|unit| is_separator(*unit, self.separator())).find(|name| !name.is_empty()).unwrap_or(&[])
    }

    /// What stands before a name in the path of an entry of this absolute folder.
    pub fn entry_prefix(&self, folder: &[u16]) -> Text {
        [folder.strip_suffix(&[self.separator()]).unwrap_or(folder), &[self.separator()]].concat()
    }

    fn separator(&self) -> u16 {
        if self.windows { BACKSLASH } else { SLASH }
    }

    fn is_absolute(&self, path: &[u16]) -> bool {
        if self.windows { windows::Root::of(path).absolute } else { path.first() == Some(&SLASH) }
    }

    fn expand(&self, host: &dyn Host, path: &[u16]) -> Text {
        match path {
            [TILDE] => self.home.clone(),
            [TILDE, next, rest @ ..] if is_separator(*next, self.separator()) => self.join(&[&self.home, rest]),
            _ => file_url::to_path(host, path, self.windows).unwrap_or_else(|| path.to_vec()),
        }
    }

    /// `path.resolve`.
    fn resolve(&self, parts: &[&[u16]]) -> Text {
        if self.windows {
            return windows::resolve(parts, &self.cwd, &self.drive_cwds);
        }
        let parts = [&[&self.cwd[..]], parts].concat();
        let from = parts.iter().rposition(|part| self.is_absolute(part)).unwrap_or(0);
        [&[SLASH][..], &collapse(&parts[from..].join(&SLASH), true, SLASH)].concat()
    }
}

/// A slash separates names on Windows too.
fn is_separator(unit: u16, separator: u16) -> bool {
    unit == SLASH || unit == separator
}

/// The names of a path, without the empty ones and with `.` and `..` worked out.
fn collapse(path: &[u16], absolute: bool, separator: u16) -> Text {
    let mut names: Vec<&[u16]> = Vec::new();
    for name in path.split(|unit| is_separator(*unit, separator)) {
        match name {
            [] | [DOT] => {}
            [DOT, DOT] if names.last().is_some_and(|last| *last != [DOT, DOT]) => drop(names.pop()),
            [DOT, DOT] if absolute => {}
            _ => names.push(name),
        }
    }
    names.join(&separator)
}

/// What `path.normalize` makes of `tail`, the part of `whole` after its root.
fn tidy_tail(whole: &[u16], tail: &[u16], absolute: bool, separator: u16) -> Text {
    let mut tidy = collapse(tail, absolute, separator);
    if tidy.is_empty() && !absolute {
        tidy.push(DOT);
    }
    if !tidy.is_empty() && whole.last().is_some_and(|last| is_separator(*last, separator)) {
        tidy.push(separator);
    }
    tidy
}
