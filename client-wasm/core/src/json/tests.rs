use std::fmt::Debug;

use fastrand::Rng;
use pi_env_protocol::event::Event;
use pi_env_protocol::reply::{Hello, InFront, Opened, Page, WithPrefetched};
use pi_env_protocol::request::{Exec, Request};
use serde::de::DeserializeOwned;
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
