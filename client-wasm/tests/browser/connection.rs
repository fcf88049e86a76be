//! A [`Core`] joined to the host in `host.js`.

use js_sys::{Promise, Reflect, Uint8Array};
use pi_env_client::Codec;
use pi_env_wasm::Core;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen(module = "/tests/browser/host.js")]
extern "C" {
    #[derive(Clone)]
    pub type Host;
    #[wasm_bindgen(constructor)]
    fn new(url: Option<&str>, token: &str, inflate: JsValue) -> Host;
    #[wasm_bindgen(method)]
    fn attach(this: &Host, core: Core);
    #[wasm_bindgen(method)]
    fn call(this: &Host, name: &str, args: &JsValue, aborted: bool) -> Promise;
    #[wasm_bindgen(method)]
    pub fn close(this: &Host);
    #[wasm_bindgen(method, getter)]
    pub fn dials(this: &Host) -> u32;
    #[wasm_bindgen(method, getter)]
    pub fn status(this: &Host) -> String;
}

#[wasm_bindgen]
extern "C" {
    fn eval(source: &str) -> JsValue;
}

/// The package inflates with a JavaScript library, which these tests cannot import.
struct DefaultCodec;

impl Codec for DefaultCodec {}

type Inflate = dyn Fn(Vec<u8>, usize) -> Option<Vec<u8>>;

/// Closed when dropped.
pub struct Connection(pub Host);

impl Connection {
    pub fn new(url: Option<&str>, token: &str) -> Self {
        let inflate = Closure::<Inflate>::new(|data: Vec<u8>, max_bytes| DefaultCodec.inflate(&data, max_bytes));
        let host = Host::new(url, token, inflate.into_js_value());
        host.attach(Core::new(JsValue::from(host.clone()).unchecked_into(), "ssh".into(), None, false));
        Self(host)
    }

    /// Starts at once. `args` is a JavaScript object literal; its `cwd` is the remote home.
    pub fn call(&self, name: &str, args: &str) -> impl Future<Output = Outcome> + use<> {
        self.start(name, args, false)
    }

    pub fn start(&self, name: &str, args: &str, aborted: bool) -> impl Future<Output = Outcome> + use<> {
        let args = evaluate(&format!("{{ cwd: '~', owner: 1, env: [], shellEnv: [], ...{args} }}"));
        let settled = JsFuture::from(self.0.call(name, &args, aborted));
        async { Outcome(settled.await.unwrap()) }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// For values that Rust cannot spell, such as a lone surrogate.
pub fn evaluate(expression: &str) -> JsValue {
    eval(&format!("({expression})"))
}

pub fn field(object: &JsValue, key: &str) -> JsValue {
    Reflect::get(object, &key.into()).unwrap()
}

pub struct Outcome(JsValue);

impl Outcome {
    #[track_caller]
    pub fn value(&self) -> JsValue {
        let failure = field(&self.0, "failure");
        assert!(failure.is_undefined(), "the call failed: {failure:?}");
        field(&self.0, "value")
    }

    /// What a call that succeeded has read or printed.
    #[track_caller]
    pub fn bytes(&self) -> Vec<u8> {
        self.value();
        Uint8Array::new(&field(&self.0, "bytes")).to_vec()
    }

    /// Durable's code, and ours.
    #[track_caller]
    pub fn codes(&self) -> [String; 2] {
        let durable = field(&self.0, "code").as_string().expect("the call succeeded");
        [durable, field(&field(&self.0, "failure"), "code").as_string().unwrap()]
    }
}
