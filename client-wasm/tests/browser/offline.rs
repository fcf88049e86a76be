//! What the binding does before any relay answers.

use wasm_bindgen_test::wasm_bindgen_test;

use crate::connection::Connection;

const READ: &str = "{ onPath: true, path: 'a' }";

#[wasm_bindgen_test]
async fn each_call_to_an_unreachable_relay_dials_and_fails() {
    let connection = Connection::new(None, "token");
    assert_eq!(connection.0.dials(), 0);
    for _ in 0..2 {
        let before = connection.0.dials();
        assert_eq!(connection.call("readTextFile", READ).await.codes(), ["unknown", "unreachable"]);
        assert!(connection.0.dials() > before);
        assert_eq!(connection.0.status(), "idle");
    }
}

#[wasm_bindgen_test]
async fn a_call_that_is_already_aborted_dials_nothing() {
    let connection = Connection::new(None, "token");
    assert_eq!(connection.start("readTextFile", READ, true).await.codes(), ["aborted", "aborted"]);
    assert_eq!(connection.0.dials(), 0);
}

#[wasm_bindgen_test]
async fn closing_fails_waiting_and_later_calls() {
    let connection = Connection::new(None, "token");
    let waiting = connection.call("readTextFile", READ);
    connection.0.close();
    assert_eq!(waiting.await.codes()[1], "closed");
    assert_eq!(connection.call("readTextFile", READ).await.codes()[1], "closed");
    assert_eq!(connection.0.status(), "closed");
}

#[wasm_bindgen_test]
async fn arguments_that_make_no_sense_are_errors_and_no_trap() {
    let connection = Connection::new(None, "token");
    for (name, args) in [("readTextFile", "{ onPath: true, path: 7 }"), ("joinPath", "{ parts: 'a' }"), ("fly", "{}")] {
        assert_eq!(connection.call(name, args).await.codes()[0], "invalid", "{name}");
    }
    let endless = "{ onPath: true, path: 'a'.repeat(2 ** 21) }";
    assert_eq!(connection.call("exists", endless).await.codes()[1], "too_large");
}
