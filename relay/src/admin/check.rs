//! The route that runs the doctor on one target, for an "add your machine" screen.

use hyper::StatusCode;
use pi_env_host::Step;
use serde_json::json;

use super::Call;
use crate::doctor::{self, Finding};
use crate::http::api::{self, Failure, Response};
use crate::targets::Name;

impl Call {
    /// A broken step is an answer like any other, so its status is 200 too.
    pub(super) async fn check(&self, name: Name) -> Result<Response, Failure> {
        let acquire = move |call: &Self, _| Ok(call.relay.targets.acquire(&call.config, name.as_str(), u64::MAX));
        let target = self.with_store(acquire).await??;
        let mut steps = vec![json!({ "step": Step::Config.as_str(), "ok": true, "detail": "" })];
        let (mut warnings, mut can_confine) = (Vec::new(), None);
        let examine = async {
            let _turn = self.relay.logins.wait_for_turn(&target, &self.config.limits).await?;
            let note = |finding| match finding {
                Finding::Works(step, detail) => {
                    steps.push(json!({ "step": step.as_str(), "ok": true, "detail": detail }))
                }
                Finding::Warning(text) => warnings.push(text),
                Finding::CanConfine(can) => can_confine = Some(can),
            };
            Ok::<_, Failure>(doctor::examine(&self.relay.hosts, &target, |_| {}, note).await)
        };
        let outcome = tokio::select! {
            outcome = examine => outcome?,
            refusal = target.removed() => return Err(refusal.into()),
        };
        if let Err(diagnosis) = &outcome {
            let (step, code) = (diagnosis.step().as_str(), diagnosis.code.as_str());
            steps.push(json!({ "step": step, "ok": false, "code": code, "message": diagnosis.message }));
        }
        let body = json!({ "ok": outcome.is_ok(), "steps": steps, "warnings": warnings, "canConfine": can_confine });
        Ok(api::json(StatusCode::OK, &body))
    }
}
