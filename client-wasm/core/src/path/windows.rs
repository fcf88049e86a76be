//! The rules of Node 22's `path.win32`: drives, UNC shares, device paths and reserved names.

use super::{BACKSLASH, DOT, Text, collapse, text, tidy_tail};

const COLON: u16 = b':' as u16;
const QUESTION_MARK: u16 = b'?' as u16;
/// The length of `\\.\` and `\\?\`.
const DEVICE_PREFIX: usize = 4;

fn is_separator(unit: &u16) -> bool {
    super::is_separator(*unit, BACKSLASH)
}

pub fn has_drive(path: &[u16]) -> bool {
    matches!(path, [letter, COLON, ..] if u8::try_from(*letter).is_ok_and(|letter| letter.is_ascii_alphabetic()))
}

fn upper(unit: &u16) -> u16 {
    u8::try_from(*unit).map_or(*unit, |byte| byte.to_ascii_uppercase().into())
}

fn same_device(one: &[u16], other: &[u16]) -> bool {
    one.iter().map(upper).eq(other.iter().map(upper))
}

fn is_reserved(name: &[u16]) -> bool {
    let is_any = |stem: &[u16], names: &[&str]| names.iter().any(|name| same_device(stem, &text(name)));
    match name {
        [stem @ .., 0x31..=0x39 | 0xB9 | 0xB2 | 0xB3] => is_any(stem, &["COM", "LPT"]),
        _ => is_any(name, &["CON", "PRN", "AUX", "NUL"]),
    }
}

/// `NUL:` or the like, if the path begins so.
fn reserved_prefix(path: &[u16]) -> Option<&[u16]> {
    let colon = path.iter().position(|unit| *unit == COLON)?;
    is_reserved(&path[..colon]).then(|| &path[..=colon])
}

/// How a path begins.
pub struct Root<'a> {
    /// `C:`, `\\server\share`, `\\?`, or empty.
    device: Text,
    pub absolute: bool,
    rest: &'a [u16],
}

impl<'a> Root<'a> {
    pub fn of(path: &'a [u16]) -> Self {
        if has_drive(path) {
            return Self {
                device: path[..2].to_vec(),
                absolute: path.get(2).is_some_and(is_separator),
                rest: &path[2..],
            };
        }
        Self::of_share(path).unwrap_or(Self {
            device: Vec::new(),
            absolute: path.first().is_some_and(is_separator),
            rest: path,
        })
    }

    fn of_share(path: &'a [u16]) -> Option<Self> {
        let after = path.get(2..).filter(|_| path[..2].iter().all(is_separator))?;
        let (server, after) = after.split_at(after.iter().position(is_separator).filter(|length| *length > 0)?);
        let after = &after[after.iter().position(|unit| !is_separator(unit))?..];
        let (share, rest) = after.split_at(after.iter().position(is_separator).unwrap_or(after.len()));
        let lead = &[BACKSLASH, BACKSLASH][..];
        Some(match server {
            [DOT | QUESTION_MARK] => {
                Self { device: [lead, server].concat(), absolute: true, rest: &path[DEVICE_PREFIX..] }
            }
            _ => Self { device: [lead, server, &[BACKSLASH], share].concat(), absolute: true, rest },
        })
    }

    fn is_device_path(&self) -> bool {
        self.device.len() == DEVICE_PREFIX - 1
    }

    fn with(&self, tail: &[u16]) -> Text {
        [&self.device[..], if self.absolute { &[BACKSLASH][..] } else { &[] }, tail].concat()
    }
}

pub fn resolve(parts: &[&[u16]], cwd: &[u16], drive_cwds: &[(Text, Text)]) -> Text {
    let mut found = Root { device: Vec::new(), absolute: false, rest: &[] };
    let mut tail = Text::new();
    let mut take = |found: &mut Root<'_>, part: &[u16]| {
        let root = Root::of(part);
        if found.device.is_empty() {
            found.device = root.device;
        } else if !root.device.is_empty() && !same_device(&root.device, &found.device) {
            return;
        }
        if !found.absolute {
            tail = [root.rest, &[BACKSLASH], &tail].concat();
            found.absolute = root.absolute;
        }
    };
    parts.iter().rev().for_each(|part| take(&mut found, part));

    // Each drive has a working directory of its own.
    let of_drive = drive_cwds.iter().find(|(drive, _)| same_device(drive, &found.device));
    let base = of_drive.map_or(cwd, |(_, cwd)| cwd);
    let is_elsewhere =
        base.get(2) == Some(&BACKSLASH) && !found.device.is_empty() && !same_device(&base[..2], &found.device);
    take(&mut found, if is_elsewhere { &[BACKSLASH] } else { base });

    let resolved = found.with(&collapse(&tail, found.absolute, BACKSLASH));
    if resolved.is_empty() { vec![DOT] } else { resolved }
}

/// `joined` is the parts with separators between them, and `first` the first of them.
pub fn finish_join(first: &[u16], mut joined: Text) -> Text {
    let leading = |path: &[u16]| path.iter().take_while(|unit| is_separator(unit)).count();
    // Only a first part that names a server may make a UNC path.
    if leading(&joined) >= 2 && !(leading(first) == 2 && first.len() > 2) {
        joined = [&[BACKSLASH], &joined[leading(&joined)..]].concat();
    }
    if joined.split(|unit| *unit == BACKSLASH).any(|name| reserved_prefix(name).is_some()) {
        return joined.iter().map(|unit| if is_separator(unit) { BACKSLASH } else { *unit }).collect();
    }
    normalize(&joined)
}

fn normalize(path: &[u16]) -> Text {
    let mut root = Root::of(path);
    if let Some(name) = reserved_prefix(root.rest).filter(|_| root.is_device_path() || root.device.is_empty()) {
        root.device = [&text(if root.absolute { r"\\?\" } else { "" }), name].concat();
        root.rest = &root.rest[name.len()..];
    }
    let normal = root.with(&tidy_tail(path, root.rest, root.absolute, BACKSLASH));

    // A relative path must not come out as one that Windows would read as a drive or a device.
    let ends_name_in_colon = path.split(is_separator).any(|name| name.last() == Some(&COLON));
    let like_drive = !root.absolute && root.device.is_empty() && (has_drive(&normal) || ends_name_in_colon);
    // Without a colon, Node tests all but the last unit.
    let stem = path.iter().position(|unit| *unit == COLON).unwrap_or(path.len() - 1);
    if path.len() > 1 && (like_drive || is_reserved(&path[..stem])) {
        [&[DOT, BACKSLASH][..], &normal].concat()
    } else {
        normal
    }
}
