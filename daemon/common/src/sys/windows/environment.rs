//! A program's variables, as Node and then libuv put them together. Names that differ only in case are one name.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::OsStrExt;

use super::wide;

/// Parts of Windows fail without these, so even a program that inherits nothing gets them.
const REQUIRED: [&str; 11] = [
    "HOMEDRIVE",
    "HOMEPATH",
    "LOGONSERVER",
    "PATH",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "USERDOMAIN",
    "USERNAME",
    "USERPROFILE",
    "WINDIR",
];

/// By the name in capitals, which is the order that the system wants.
pub struct Environment(BTreeMap<Vec<u16>, (OsString, OsString)>);

impl Environment {
    pub fn new(given: &[(String, String)], inherit: bool) -> Self {
        let inherited = inherit.then(std::env::vars_os).into_iter().flatten();
        // Node does not show the drives' working directories.
        let inherited = inherited.filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"="));
        let given = given.iter().map(|(name, value)| (name.into(), value.into()));
        let by_spelling: BTreeMap<Vec<u16>, (OsString, OsString)> =
            inherited.chain(given).map(|variable| (variable.0.encode_wide().collect(), variable)).collect();
        let required = REQUIRED.into_iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));

        let mut variables = BTreeMap::new();
        for variable in by_spelling.into_values().chain(required) {
            variables.entry(in_capitals(&variable.0)).or_insert(variable);
        }
        Self(variables)
    }

    pub fn path(&self) -> &OsStr {
        self.0.get(&in_capitals("PATH".as_ref())).map_or("".as_ref(), |(_, value)| value)
    }

    /// What `CreateProcessW` takes.
    pub fn block(&self) -> io::Result<Vec<u16>> {
        let mut block = Vec::new();
        for (name, value) in self.0.values() {
            block.extend(wide([name.as_os_str(), value].join("=".as_ref()))?);
        }
        // An empty block needs both.
        block.extend([0, 0]);
        Ok(block)
    }
}

fn in_capitals(name: &OsStr) -> Vec<u16> {
    name.to_string_lossy().to_uppercase().encode_utf16().collect()
}
