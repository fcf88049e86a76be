//! The WebAssembly binding: it carries values between JavaScript and the core, and decides nothing.
//!
//! [`Core`] is one connection. `runtime` declares what JavaScript lends it, `operations` maps each call's name and
//! arguments to the core, `arguments` has their types, and `values` converts. No imported function may throw, or the
//! core would stop mid-step.

mod arguments;
mod jobs;
mod launch;
#[cfg(target_arch = "wasm32")]
mod memory;
mod operations;
mod ports;
mod runtime;
mod typed;
mod values;

use std::cell::Cell;
use std::rc::Rc;

use pi_env_client::{CallId, Client, Effect, Failure, Options, Signal, SocketId, Status};
use wasm_bindgen::prelude::*;

use crate::runtime::{Caller, Runtime};
use crate::values::{Args, Record};

/// One connection.
#[wasm_bindgen]
pub struct Core {
    client: Client,
    runtime: Rc<Runtime>,
    running: Cell<bool>,
}

#[wasm_bindgen]
impl Core {
    /// Dials nothing yet.
    #[wasm_bindgen(constructor)]
    pub fn new(runtime: Runtime, target: String, ticket: Option<String>, can_renew: bool) -> Self {
        let runtime = Rc::new(runtime);
        Self {
            client: Client::new(runtime.clone(), Options { target, ticket, can_renew }),
            runtime,
            running: Cell::new(false),
        }
    }

    /// Starts the operation `name`. `caller` gets its output and its result.
    pub fn call(&self, id: u32, name: String, args: JsValue, caller: Caller, aborted: bool) {
        #[cfg(target_arch = "wasm32")]
        memory::grow_ahead();
        self.client.start(CallId(id), |call| async move {
            let outcome = operations::run(&call, &name, &Args(args), &caller).await;
            caller.report_cost(&call);
            match outcome.map_err(|failure| call.explain(failure)) {
                Ok(value) => caller.succeed(value),
                Err(failure) => {
                    let code = if name.ends_with("exec") { failure.exec_code() } else { failure.file_code() };
                    caller.fail(code, values::failure(&failure));
                }
            }
        });
        if aborted { self.abort(id, false) } else { self.run() }
    }

    /// Aborts a call, at its caller's wish or because its callback threw.
    pub fn abort(&self, id: u32, callback_failed: bool) {
        self.signal(id, if callback_failed { Signal::CallbackFailed } else { Signal::Abort });
    }

    /// Holds back a call's output, or lets it flow again.
    pub fn hold(&self, id: u32, held: bool) {
        self.signal(id, if held { Signal::Hold } else { Signal::Release });
    }

    /// Ends the session and every call.
    pub fn close(&self) {
        self.client.close(self.runtime.now());
        self.run();
    }

    /// Answers `askToken` with `{token, trace}` or `{code, message}`.
    #[wasm_bindgen(js_name = tokenArrived)]
    pub fn token_arrived(&self, socket: u32, answer: JsValue) {
        let answer = Args(answer);
        let token = answer.get("token").string().map_err(|_| answer.failure());
        let trace = answer.field("trace").unwrap_or_default();
        self.client.handle_token(self.runtime.now(), SocketId(socket), token, trace);
        self.run();
    }

    /// The socket of a `dial` is open.
    #[wasm_bindgen(js_name = socketOpened)]
    pub fn socket_opened(&self, socket: u32) {
        self.client.handle_socket_open(self.runtime.now(), SocketId(socket));
        self.run();
    }

    /// The socket has a message.
    #[wasm_bindgen(js_name = messageArrived)]
    pub fn message_arrived(&self, socket: u32, bytes: &[u8]) {
        self.client.handle_message(self.runtime.now(), SocketId(socket), bytes);
        self.run();
    }

    /// The socket has closed or failed, for the reason `{code, message}`.
    #[wasm_bindgen(js_name = socketEnded)]
    pub fn socket_ended(&self, socket: u32, reason: JsValue) {
        self.client.handle_socket_end(self.runtime.now(), SocketId(socket), Args(reason).failure());
        self.run();
    }

    /// The timer of `wakeAt` has fired.
    #[wasm_bindgen(js_name = timerFired)]
    pub fn timer_fired(&self) {
        self.client.handle_deadline(self.runtime.now());
        self.run();
    }

    /// The runtime is back online, or visible again.
    #[wasm_bindgen(js_name = wokeUp)]
    pub fn woke_up(&self) {
        self.client.handle_wake(self.runtime.now());
        self.run();
    }

    /// The answer to `awaitTaskEnd`.
    #[wasm_bindgen(js_name = taskEnds)]
    pub fn task_ends(&self) {
        self.client.handle_task_end();
    }

    /// The session's ticket.
    pub fn ticket(&self) -> Option<String> {
        self.client.ticket()
    }

    /// The connection's figures.
    #[wasm_bindgen(unchecked_return_type = "unknown")]
    pub fn stats(&self) -> JsValue {
        let stats = self.client.stats();
        Record::new()
            .maybe("roundTripMs", stats.round_trip)
            .with("bytesSent", stats.bytes_sent as f64)
            .with("bytesReceived", stats.bytes_received as f64)
            .with("reconnects", stats.reconnects)
            .with("pendingRequests", stats.pending_requests)
            .with("memoryBytes", Args(wasm_bindgen::memory()).get("buffer").get("byteLength").0)
            .into()
    }
}

impl Core {
    fn signal(&self, id: u32, signal: Signal) {
        self.client.signal(self.runtime.now(), CallId(id), signal);
        self.run();
    }

    /// A callback that calls back in only adds to the work of the run in progress.
    fn run(&self) {
        if self.running.replace(true) {
            return;
        }
        let runtime = &self.runtime;
        while let Some(effect) = self.client.poll_effect(runtime.now()) {
            match effect {
                Effect::AskToken(socket) => runtime.ask_token(socket.0),
                Effect::Dial(socket, route) => runtime.dial(socket.0, &route),
                Effect::Send(message) => runtime.send(&message),
                Effect::HangUp => runtime.hang_up(),
                Effect::Log(text) => runtime.log(&text),
                Effect::State(status, reason) => self.announce(status, reason),
                Effect::AwaitTaskEnd => runtime.await_task_end(),
            }
        }
        runtime.wake_at(self.client.poll_deadline());
        self.running.set(false);
    }

    fn announce(&self, status: Status, reason: Option<Failure>) {
        let status = match status {
            Status::Idle => "idle",
            Status::Connecting => "connecting",
            Status::Connected => "connected",
            Status::Reconnecting => "reconnecting",
            Status::Closed => "closed",
        };
        self.runtime.state_changed(status, reason.as_ref().map_or(JsValue::UNDEFINED, values::failure));
    }
}
