//! The JSON of frames. The relay and the daemon both read a request, and must agree on it.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pi_env_protocol::request::Request;
use pi_env_protocol::{WireError, event, pack_entry, reply, unpack_entry};

/// The client's own reader, which its crate does not export.
#[path = "../../client-wasm/core/src/json"]
mod client {
    mod reader;
    pub mod scanner;
}

fn read<T: serde::de::DeserializeOwned + PartialEq + std::fmt::Debug>(json: &[u8]) {
    let ours = T::deserialize(&mut client::scanner::Scanner::new(json));
    if let (Ok(ours), Ok(reference)) = (ours, serde_json::from_slice::<T>(json)) {
        assert_eq!(ours, reference);
    }
}

fuzz_target!(|json: &[u8]| {
    match Request::parse(json) {
        Ok(Request::Unknown) => {}
        Ok(request) => {
            let plain = serde_json::from_slice::<serde_json::Value>(json).expect("a request is JSON");
            let written = serde_json::to_value(&request).unwrap();
            assert_eq!(written["op"], plain["op"]);
            let again = Request::parse(written.to_string().as_bytes()).unwrap();
            assert_eq!(again.meaning(), request.meaning());
        }
        Err(error) => assert!(error.code == "EINVAL" && error.message.len() < 1000),
    }
    let mut rest = json;
    if let Some(entry) = unpack_entry(&mut rest) {
        let mut record = Vec::new();
        assert!(pack_entry(&entry, &mut record));
        assert_eq!([&record, rest].concat(), json);
    }
    read::<WireError>(json);
    read::<event::Event>(json);
    read::<reply::Hello>(json);
    read::<reply::Opened>(json);
    read::<reply::OpenedDir>(json);
    read::<reply::WithPrefetched>(json);
});
