//! The config file as text, and errors that point into it.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::de::DeTable;

const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// A fault in the config, as `file:line: key: cause; advice`.
#[derive(Debug)]
pub struct ConfigError(String);

impl Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ConfigError {}

/// The text of a config file, with its path for errors and its folder for relative paths.
pub struct Source {
    path: PathBuf,
    folder: PathBuf,
    text: String,
}

/// The text of a key or a certificate, which Windows' tools may have saved with a BOM or as UTF-16.
pub fn read_pem(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let unreadable = |cause: &dyn Display| {
            ConfigError(format!("cannot read the config {path:?}: {cause}; give --config the path of a TOML file"))
        };
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|error| unreadable(&error))? as u64 > MAX_FILE_BYTES {
            return Err(unreadable(&"it is larger than 16 MiB"));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let mut folder = std::path::absolute(path).map_err(|error| unreadable(&error))?;
        folder.pop();
        let source = Self { path: path.to_owned(), folder, text: text.into_owned() };
        match source.text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
            Some(offset) => Err(source.error_at(Some(offset), "", "this is not UTF-8; save the file as UTF-8")),
            None => Ok(source),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// `~` is the home folder, and a relative path starts beside the config.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        pi_env_host::config_path(path, &self.folder)
    }

    /// Read apart from the rest, whose keys a later version may have changed.
    pub fn version(&self) -> Option<u32> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        toml::from_str(&self.text).ok().map(|Versioned { version }| version)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        let table = toml::Deserializer::parse(&self.text).map_err(|error| self.syntax_error(&error))?;
        deserialize(table).map_err(|error| {
            let (key, error) = (error.path().to_string(), error.into_inner());
            self.error_at(error.span().map(|span| span.start), &key, with_hint::<T>(error.message()))
        })
    }

    /// An error at the key `path`, or at as much of that path as the file has.
    pub fn error(&self, path: &[&str], cause: impl Display) -> ConfigError {
        let root = DeTable::parse(&self.text).ok();
        let mut table = root.as_ref().map(|root| root.get_ref());
        let mut offset = None;
        for name in path {
            let Some((key, value)) = table.and_then(|table| table.iter().find(|(key, _)| key.get_ref() == name)) else {
                break;
            };
            (offset, table) = (Some(key.span().start), value.get_ref().as_table());
        }
        self.error_at(offset, &path.join("."), cause)
    }

    /// Names the line's key but never shows its value, which may be a secret.
    fn syntax_error(&self, error: &toml::de::Error) -> ConfigError {
        let offset = error.span().map_or(0, |span| span.start);
        let line = self.text.split('\n').nth(self.line_at(offset) - 1).unwrap_or_default();
        let key = line
            .split_once('=')
            .map(|(key, _)| key.trim())
            .filter(|key| !key.contains(['#', '\r']))
            .unwrap_or_default();
        let advice = if line.contains(['“', '”', '‘', '’']) {
            "replace the curly quotes with straight ones"
        } else if line.contains(|c: char| !c.is_ascii() && (c.is_whitespace() || c == '\u{200b}')) {
            "replace the no-break or invisible space with a plain one"
        } else if line.trim_end_matches('\r').contains('\r') {
            "save the file with LF or CRLF line ends"
        } else {
            "the file must be TOML: lines such as `key = \"text\"` and `[table]`, each key once"
        };
        self.error_at(Some(offset), key, format!("{}; {advice}", error.message()))
    }

    fn error_at(&self, offset: Option<usize>, key: &str, cause: impl Display) -> ConfigError {
        let line = offset.map(|offset| format!(":{}", self.line_at(offset))).unwrap_or_default();
        let key = if key.is_empty() { String::new() } else { format!(" {}:", key.escape_debug()) };
        ConfigError(format!("{}{line}:{key} {cause}", self.path.display()))
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
    }
}

/// Every reading of `T` goes through here, since another deserializer would compile all of its fields a second time.
fn deserialize<T: DeserializeOwned>(
    table: toml::Deserializer<'_>,
) -> Result<T, serde_path_to_error::Error<toml::de::Error>> {
    serde_path_to_error::deserialize(table)
}

/// Rewords the message for an unknown key, where `T` is the whole file.
fn with_hint<T: DeserializeOwned>(message: &str) -> String {
    let Some((written, known)) = unknown_key(message) else { return message.to_owned() };
    let probe = toml::Deserializer::parse("'?' = 0").ok().and_then(|table| deserialize::<T>(table).err());
    let probe = probe.map(serde_path_to_error::Error::into_inner);
    if probe.is_some_and(|error| unknown_key(error.message()).is_some_and(|(_, at_top)| at_top.contains(&written))) {
        return "this key belongs above the first [table]; move it up".into();
    }
    let likeness = |name: &str| strsim::jaro_winkler(&written.to_lowercase(), name);
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|name| likeness(name) > 0.8) {
        Some(name) => format!("unknown key; did you mean `{name}`?"),
        None => format!("unknown key; the keys here are {}", known.join(", ")),
    }
}

/// The key and the known ones beside it, which serde reports only as text, each in backticks.
fn unknown_key(message: &str) -> Option<(&str, Vec<&str>)> {
    let mut names = message.strip_prefix("unknown field ")?.split('`').skip(1).step_by(2);
    Some((names.next()?, names.collect()))
}
