//! The operations on ports: their arguments into the core's types, and their results out.

use js_sys::Array;
use pi_env_client::ops::ports;
use pi_env_client::{Call, Outcome};
use wasm_bindgen::JsValue;

use crate::arguments::OnPort;
use crate::runtime::Caller;
use crate::values::{Args, Record};

pub async fn run(call: &Call, name: &str, args: &Args, caller: &Caller) -> Outcome<JsValue> {
    let OnPort { port, ttl } = args.read()?;
    Ok(match name {
        "exposePort" => {
            let link = ports::expose(call, port, ttl).await?;
            Record::new().with("url", link.url).with("expiresAt", link.expires_at as f64).into()
        }
        "openPort" => {
            ports::open(call, port, caller, &|| caller.notify("ended".into())).await?;
            JsValue::UNDEFINED
        }
        _ => {
            let records = ports::list(call).await?.into_iter().map(|found| {
                let record = Record::new().with("port", u32::from(found.port)).with("address", found.address);
                JsValue::from(record.maybe("pid", found.pid).maybe("name", found.name))
            });
            records.collect::<Array>().into()
        }
    })
}
