//! What JavaScript lends the core: `js/runtime.ts` for a connection, and `js/caller.ts` for each call.
//!
//! A `&[u8]` reaches JavaScript as a view of wasm memory, which it must copy before it returns.

use std::cell::RefCell;

use pi_env_client::ops::write::Source;
use pi_env_client::ops::{Listener, Sink};
use pi_env_client::{Call, Codec, Failure, Host, Outcome, code};
use pi_env_protocol::event::{Event, OutputStream, Skipped};
use wasm_bindgen::prelude::*;

use crate::values::{self, Args, Record};

#[wasm_bindgen]
extern "C" {
    /// A clock, randomness, deflate, a socket and a timer.
    #[wasm_bindgen(typescript_type = "object")]
    pub type Runtime;
    #[wasm_bindgen(method)]
    pub(crate) fn now(this: &Runtime) -> f64;
    #[wasm_bindgen(method, js_name = fillRandom)]
    fn fill_random(this: &Runtime, bytes: &mut [u8]);
    #[wasm_bindgen(method, js_name = parseUrl)]
    fn url_parts(this: &Runtime, url: &str) -> JsValue;
    #[wasm_bindgen(method, js_name = deflate)]
    fn deflated(this: &Runtime, data: &[u8], level: u8) -> Option<Vec<u8>>;
    #[wasm_bindgen(method, js_name = inflate)]
    fn inflated(this: &Runtime, data: &[u8], max_bytes: usize) -> Option<Vec<u8>>;
    #[wasm_bindgen(method, js_name = askToken)]
    pub(crate) fn ask_token(this: &Runtime, socket: u32);
    #[wasm_bindgen(method)]
    pub(crate) fn dial(this: &Runtime, socket: u32, route: &str);
    #[wasm_bindgen(method)]
    pub(crate) fn send(this: &Runtime, message: &[u8]);
    #[wasm_bindgen(method, js_name = hangUp)]
    pub(crate) fn hang_up(this: &Runtime);
    #[wasm_bindgen(method)]
    pub(crate) fn log(this: &Runtime, text: &str);
    #[wasm_bindgen(method, js_name = stateChanged)]
    pub(crate) fn state_changed(this: &Runtime, status: &str, reason: JsValue);
    #[wasm_bindgen(method, js_name = awaitTaskEnd)]
    pub(crate) fn await_task_end(this: &Runtime);
    #[wasm_bindgen(method, js_name = wakeAt)]
    pub(crate) fn wake_at(this: &Runtime, time: Option<f64>);

    /// Where one call's output and result go.
    #[wasm_bindgen(typescript_type = "object")]
    pub type Caller;
    #[wasm_bindgen(method)]
    fn measured(this: &Caller, bytes_sent: f64, bytes_received: f64, round_trips: u32);
    #[wasm_bindgen(method)]
    pub(crate) fn succeed(this: &Caller, value: JsValue);
    #[wasm_bindgen(method)]
    pub(crate) fn fail(this: &Caller, code: &str, failure: JsValue);
    /// Like `bytes`, it is false when memory has run out.
    #[wasm_bindgen(method, js_name = expect)]
    fn expect_bytes(this: &Caller, bytes: f64) -> bool;
    #[wasm_bindgen(method)]
    pub(crate) fn bytes(this: &Caller, bytes: &[u8], about: JsValue) -> bool;
    #[wasm_bindgen(method)]
    pub(crate) fn entry(this: &Caller, name: &str, kind: &JsValue, size: f64, mtime_ms: f64);
    #[wasm_bindgen(method)]
    fn copy(this: &Caller, content: &js_sys::Uint8Array) -> Option<js_sys::Uint8Array>;
    #[wasm_bindgen(method)]
    pub(crate) fn notify(this: &Caller, news: JsValue);
}

impl Codec for Runtime {
    fn deflate(&self, data: &[u8], level: u8) -> Vec<u8> {
        // A result that is no smaller is never sent.
        self.deflated(data, level).unwrap_or_else(|| data.to_vec())
    }

    /// A client sends without history, and this keeps the default's library out of the module.
    fn deflate_after(&self, _: &[u8], data: &[u8], level: u8) -> Vec<u8> {
        self.deflate(data, level)
    }

    fn inflate(&self, data: &[u8], max_bytes: usize) -> Option<Vec<u8>> {
        self.inflated(data, max_bytes)
    }
}

impl Host for Runtime {
    fn random(&self) -> u128 {
        let mut bytes = [0; 16];
        self.fill_random(&mut bytes);
        u128::from_le_bytes(bytes)
    }

    fn parse_url(&self, url: &str) -> Option<(String, String)> {
        let url = Args(self.url_parts(url));
        Some((url.get("hostname").string().ok()?, url.get("pathname").string().ok()?))
    }
}

impl Caller {
    pub(crate) fn report_cost(&self, call: &Call) {
        let cost = call.cost();
        self.measured(cost.bytes_sent as f64, cost.bytes_received as f64, cost.round_trips);
    }
}

pub fn fitted(fitted: bool) -> Outcome<()> {
    let message = "the result does not fit in this runtime's memory; read it in parts through `openBinaryReader`";
    if fitted { Ok(()) } else { Err(Failure::new(code::TOO_LARGE, message)) }
}

impl Sink for &Caller {
    fn expect(&mut self, bytes: u64) -> Outcome<()> {
        fitted(self.expect_bytes(bytes as f64))
    }

    fn push(&mut self, bytes: &[u8]) -> Outcome<()> {
        fitted(self.bytes(bytes, JsValue::UNDEFINED))
    }
}

impl Listener for Caller {
    fn started(&self, pid: u32) {
        self.notify(pid.into());
    }

    fn output(&self, bytes: &[u8], event: &Event) {
        let about = describe_output(event.stream, event.skipped).maybe("replay", event.replay.then_some(true));
        self.bytes(bytes, about.into());
    }
}

/// Pi Durable's `ShellOutputInfo`.
pub fn describe_output(stream: Option<OutputStream>, skipped: Option<Skipped>) -> Record {
    let skipped = skipped.map(|skipped| {
        Record::new()
            .with("bytes", skipped.bytes as f64)
            .with("newlines", skipped.newlines as f64)
            .with("endsWithNewline", skipped.ends_with_newline)
    });
    let stream = if stream == Some(OutputStream::Stderr) { "stderr" } else { "stdout" };
    Record::new().with("stream", stream).maybe("skipped", skipped)
}

/// The caller's own array, of which only a piece at a time is copied in.
pub struct Content<'a> {
    array: RefCell<js_sys::Uint8Array>,
    size: usize,
    /// Who hears of the progress.
    caller: Option<&'a Caller>,
}

impl<'a> Content<'a> {
    pub fn new(content: Args, caller: Option<&'a Caller>) -> Outcome<Self> {
        let array = content.0.dyn_into::<js_sys::Uint8Array>();
        let array = array.map_err(|_| Failure::invalid("the content is neither a string nor a Uint8Array"))?;
        Ok(Self { size: array.length() as usize, array: array.into(), caller })
    }
}

impl Source for Content<'_> {
    fn size(&self) -> usize {
        self.size
    }

    fn read(&self, offset: usize, length: usize) -> Outcome<Vec<u8>> {
        let array = self.array.borrow();
        match length {
            0 => Ok(Vec::new()),
            _ if (array.length() as usize) < self.size => {
                Err(Failure::invalid("the content's buffer was transferred or shrunk while it was being sent"))
            }
            _ => Ok(array.subarray(offset as u32, (offset + length) as u32).to_vec()),
        }
    }

    fn report(&self, bytes: usize) {
        if let Some(caller) = self.caller {
            caller.notify(bytes.into());
        }
    }

    fn release_caller(&self, failure: Failure) {
        // Without the memory for a copy, the caller has to wait.
        if let Some(caller) = self.caller
            && let Some(copy) = caller.copy(&self.array.clone().into_inner())
        {
            self.array.replace(copy);
            caller.fail(failure.file_code(), values::failure(&failure));
        }
    }
}
