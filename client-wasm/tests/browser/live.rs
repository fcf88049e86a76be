//! The binding against a real relay, ssh and daemon, which `tests/runtimes/wasm-pack.test.mjs` starts.

use js_sys::JsString;
use wasm_bindgen_test::wasm_bindgen_test;

use crate::connection::{Connection, evaluate, field};

const URL: Option<&str> = option_env!("PI_ENV_TEST_URL");
const TOKEN: Option<&str> = option_env!("PI_ENV_TEST_TOKEN");

fn connect() -> Connection {
    Connection::new(URL, TOKEN.unwrap_or_default())
}

#[wasm_bindgen_test]
#[ignore = "needs a relay"]
async fn megabytes_come_back_as_they_were_written() {
    let connection = connect();
    let content = "Uint8Array.from({ length: 3_000_001 }, (_, index) => Math.imul(index, index) >>> 13)";
    connection.call("writeFile", &format!("{{ onPath: true, path: 'bytes', content: {content} }}")).await.value();
    let expected: Vec<u8> = (0..3_000_001_u32).map(|index| (index.wrapping_mul(index) >> 13) as u8).collect();
    assert!(connection.call("readBinaryFile", "{ onPath: true, path: 'bytes' }").await.bytes() == expected);
}

#[wasm_bindgen_test]
#[ignore = "needs a relay"]
async fn a_missing_file_has_durables_code_and_the_systems() {
    let connection = connect();
    let outcome = connection.call("fileInfo", "{ onPath: true, path: 'missing' }").await;
    assert_eq!(outcome.codes(), ["not_found", "ENOENT"]);
}

#[wasm_bindgen_test]
#[ignore = "needs a relay"]
async fn a_path_keeps_its_lone_surrogate() {
    let connection = connect();
    let path = connection.call("absolutePath", r"{ onPath: true, path: '/a/../\ud800' }").await.value();
    assert_eq!(path, evaluate(r"'/\ud800'"));
    assert!(!JsString::from(path).is_valid_utf16());
}

#[wasm_bindgen_test]
#[ignore = "needs a relay"]
async fn a_command_outlives_its_socket_and_its_output_arrives_once() {
    let connection = connect();
    let args = "{ command: 'echo first; sleep 1; seq 3; exit 7', options: { onOutput: true }, cutOnOutput: true }";
    let outcome = connection.call("exec", args).await;
    assert_eq!(outcome.bytes(), b"first\n1\n2\n3\n");
    assert_eq!(field(&outcome.value(), "exitCode"), 7);
    connection.call("exists", "{ onPath: true, path: '.' }").await.value();
    assert_eq!(connection.0.dials(), 2);
}

#[wasm_bindgen_test]
#[ignore = "needs a relay"]
async fn a_wrong_token_is_refused_and_not_tried_again() {
    let connection = Connection::new(URL, "wrong");
    assert_eq!(connection.call("info", "{}").await.codes()[1], "unauthorized");
    assert_eq!(connection.0.dials(), 1);
}
