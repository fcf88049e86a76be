use std::collections::BTreeMap;
use std::fmt::Debug;

use fastrand::Rng;
use pi_env_protocol::event::Event;
use pi_env_protocol::reply::{Hello, InFront, Opened, Page, WithPrefetched};
use pi_env_protocol::request::{Exec, Request};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{read, write};

fn awkward(rng: &mut Rng) -> String {
    let alphabet =
        ['"', '\\', '/', '\n', '\r', '\t', '\0', '\u{8}', '\u{c}', '\u{1f}', '{', ']', ',', ' ', 'u', 'é', '€', '😀'];
    (0..rng.usize(..12)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
}

/// Also damages the text, which may give anything but a panic.
fn reads_as_serde_json_does<T: DeserializeOwned + PartialEq + Debug>(rng: &mut Rng, mut value: Value) {
    value["future"] = json!([{"a": awkward(rng), "b": [-1.5e3, null, {}]}, awkward(rng)]);
    let text = if rng.bool() { value.to_string() } else { format!("{value:#}").replace('😀', r"\ud83d\uDE00") };
    assert_eq!(read::<T>(text.as_bytes()), Some(serde_json::from_str(&text).unwrap()), "{text}");
    let mut damaged = text.into_bytes();
    assert_eq!(read::<T>(&damaged[..rng.usize(..damaged.len())]), None);
    let at = rng.usize(..damaged.len());
    damaged[at] = rng.u8(..);
    read::<T>(&damaged);
}

#[test]
fn replies_read_as_with_serde_json() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let [name, path] = [awkward(rng), awkward(rng)];
        let info = json!({"name": name, "kind": "symlink", "size": rng.u64(..), "mtimeSec": rng.i64(..), "mtimeNsec": rng.u32(..), "ino": u64::MAX});
        let error = json!({"code": "ENOENT", "message": name, "syscall": "lstat", "path": path});
        let entries = json!([{"name": name, "info": info}, {"name": path, "error": error, "raw": [0, 255]}]);
        let prefetched = json!({"info": info, "ranges": [{"offset": 0, "length": 3}]});
        reads_as_serde_json_does::<Page>(rng, json!({"entries": entries, "done": seed % 2 == 0}));
        reads_as_serde_json_does::<Opened>(rng, json!({"handle": 1, "statError": error, "prefetched": prefetched}));
        reads_as_serde_json_does::<WithPrefetched>(rng, json!({"newlines": 2, "prefetched": prefetched}));
        reads_as_serde_json_does::<InFront>(rng, json!({"foreground": {"pid": 1, "name": null}}));
        let kind = ["change", "ready", "unheard"][seed as usize % 3];
        reads_as_serde_json_does::<Event>(rng, json!({"kind": kind, "mode": "polling", "paths": [path, name]}));
        let hello = Hello { drive_cwds: vec![(name, path)], ..Hello::default() };
        reads_as_serde_json_does::<Hello>(rng, serde_json::to_value(hello).unwrap());
    }
}

#[test]
fn requests_come_back_from_the_daemons_parser_unchanged() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let (argv, env) = (Some(vec![awkward(rng).repeat(rng.usize(..500))]), vec![(awkward(rng), awkward(rng))]);
        let request =
            Request::Exec(Exec { argv, env, cwd: awkward(rng), credit: Some(rng.u64(..)), ..Exec::default() });
        assert_eq!(Request::parse(&write(&request, 1 << 20).unwrap()), Ok(request));
    }
    assert_eq!(write(&"x".repeat(1000), 1001), None);
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Unit;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Port(u16);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Pair(i8, char);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Unit,
    Newtype(Port),
    Tuple(i16, bool),
    Struct { inner: Box<Shape> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Exited { code: i32 },
    Lost,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Everything {
    unsigned: (u8, u16, u32, u64, u128, usize),
    signed: (i8, i16, i32, i64, i128, isize),
    floats: (f32, f64),
    units: ((), Unit),
    pairs: [Pair; 2],
    shapes: Vec<Shape>,
    by_port: BTreeMap<Port, Option<String>>,
    tagged: Vec<Tagged>,
    any: Value,
}

#[test]
fn every_type_that_serde_derives_is_read() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let inner = Box::new(Shape::Tuple(rng.i16(..), rng.bool()));
        let value = Everything {
            unsigned: (rng.u8(..), rng.u16(..), rng.u32(..), rng.u64(..), rng.u128(..), rng.usize(..)),
            signed: (rng.i8(..), rng.i16(..), rng.i32(..), rng.i64(..), rng.i128(..), rng.isize(..)),
            floats: (rng.f32(), f64::from(rng.i32(..)) / 1000.0),
            units: ((), Unit),
            pairs: [Pair(rng.i8(..), rng.char(..)), Pair(0, '"')],
            shapes: vec![Shape::Unit, Shape::Newtype(Port(rng.u16(..))), Shape::Struct { inner }],
            by_port: [(Port(rng.u16(1..)), Some(awkward(rng))), (Port(0), None)].into(),
            tagged: vec![Tagged::Exited { code: rng.i32(..) }, Tagged::Lost],
            any: json!({"a": [1, -2, 0.5, null, true, awkward(rng), {}, []]}),
        };
        for text in [serde_json::to_string(&value).unwrap(), serde_json::to_string_pretty(&value).unwrap()] {
            assert_eq!(read::<Everything>(text.as_bytes()).as_ref(), Some(&value), "{text}");
        }
    }
}

#[test]
fn floats_are_read_in_every_spelling() {
    for text in ["0", "-0.5", "1e3", "1.5E+3", "25e-4", "1767225600123.456", "1e-400", "1e308", "0.1e-300"] {
        let (ours, exact) = (read::<f64>(text.as_bytes()).unwrap(), text.parse::<f64>().unwrap());
        assert!((ours - exact).abs() <= exact.abs() * 1e-15, "{text} gave {ours}");
    }
}

#[test]
fn what_does_not_fit_its_type_is_refused() {
    assert_eq!(read::<u16>(b"65536"), None);
    assert_eq!(read::<i32>(b"-2147483649"), None);
    assert_eq!(read::<f64>(b"1e999"), None);
    assert_eq!(read::<(u8, u8)>(b"[1,2,3]"), None);
    assert_eq!(read::<Value>(&[b'['; 100_000]), None);
}
