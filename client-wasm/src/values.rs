//! JavaScript values in and out. Reflection keeps this far smaller than serde would.

use js_sys::{Array, JsString, Object, Reflect};
use pi_env_client::ops::FileInfo;
use pi_env_client::path::{Text, text};
use pi_env_client::{Failure, Outcome, code};
use pi_env_protocol::MAX_FRAME_BYTES;
use pi_env_protocol::reply::FileKind;
use wasm_bindgen::prelude::*;

/// Far above any system's limit. Wasm memory never shrinks, so a longer path is refused before it is copied in.
const MAX_PATH_UNITS: usize = 1024 * 1024;

/// An argument, which may be anything.
pub struct Args(pub JsValue);

impl Args {
    pub fn get(&self, key: &str) -> Self {
        Self(if self.0.is_object() {
            Reflect::get(&self.0, &key.into()).unwrap_or_default()
        } else {
            JsValue::UNDEFINED
        })
    }

    /// Lone surrogates become U+FFFD.
    pub fn string(&self) -> Outcome<String> {
        self.bounded(MAX_FRAME_BYTES, "a string is longer than 16 MiB; pass large data in a file")
    }

    /// Lone surrogates stay.
    pub fn text(&self) -> Outcome<Text> {
        let lossy = self.bounded(MAX_PATH_UNITS, "a path is longer than 1 MiB")?;
        let units = text(&lossy);
        let is_exact = units.iter().all(|unit| *unit != char::REPLACEMENT_CHARACTER as u16);
        Ok(if is_exact { units } else { self.0.unchecked_ref::<JsString>().iter().collect() })
    }

    fn bounded(&self, most_units: usize, refusal: &str) -> Outcome<String> {
        if self.0.is_string() && self.0.unchecked_ref::<JsString>().length() as usize > most_units {
            return Err(Failure::new(code::TOO_LARGE, refusal));
        }
        self.0.as_string().ok_or_else(|| Failure::invalid("a path, a name or a command is not a string"))
    }

    pub fn items(&self) -> Outcome<Vec<Self>> {
        if !Array::is_array(&self.0) {
            return Err(Failure::invalid("a list of paths, names or arguments is not an array"));
        }
        Ok(self.0.unchecked_ref::<Array>().iter().map(Self).collect())
    }

    pub fn failure(&self) -> Failure {
        let [code, message] = ["code", "message"].map(|key| self.get(key).string().unwrap_or_default());
        Failure::new(&code, &message)
    }
}

/// A plain object.
pub struct Record(Object);

impl Record {
    pub fn new() -> Self {
        Self(Object::new())
    }

    pub fn with(self, key: &str, value: impl Into<JsValue>) -> Self {
        self.set(key, &value.into())
    }

    /// Leaves the key out, and not merely undefined.
    pub fn maybe(self, key: &str, value: Option<impl Into<JsValue>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    fn set(self, key: &str, value: &JsValue) -> Self {
        Reflect::set(&self.0, &key.into(), value).ok();
        self
    }
}

impl From<Record> for JsValue {
    fn from(record: Record) -> Self {
        record.0.into()
    }
}

pub fn string(text: &[u16]) -> JsValue {
    // Each unit is an argument, and engines limit those.
    let parts = text.chunks(4096).map(JsString::from_char_code);
    parts.reduce(|whole, part| whole.concat(&part)).map_or_else(|| "".into(), Into::into)
}

pub fn strings(strings: &[String]) -> Array {
    strings.iter().map(|string| JsValue::from_str(string)).collect()
}

/// The names of the kinds, made once for a whole listing and found by `kind as usize`.
pub fn kinds() -> [JsValue; 4] {
    [FileKind::File, FileKind::Directory, FileKind::Symlink, FileKind::Other].map(|kind| kind_name(kind).into())
}

fn kind_name(kind: FileKind) -> &'static str {
    match kind {
        FileKind::Directory => "directory",
        FileKind::Symlink => "symlink",
        FileKind::File | FileKind::Other => "file",
    }
}

pub fn file_info(file: FileInfo) -> JsValue {
    Record::new()
        .with("name", string(&file.name))
        .with("path", string(&file.path))
        .with("kind", kind_name(file.info.kind))
        .with("size", file.info.size as f64)
        .with("mtimeMs", file.info.mtime_ms())
        .into()
}

pub fn failure(failure: &Failure) -> JsValue {
    Record::new()
        .with("code", &failure.code)
        .with("message", &failure.message)
        .maybe("path", failure.path.as_deref().map(string))
        .maybe("spillPath", failure.spill_path.as_ref())
        .maybe("lost", failure.lost.then_some(true))
        .into()
}
