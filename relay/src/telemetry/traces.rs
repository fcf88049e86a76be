//! The relay's spans, and their export by OTLP over HTTP.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider};
use pi_env_link::control::OpenMode;
use tracing::field::Empty;
use tracing::{Instrument, Span, Subscriber, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::registry::LookupSpan;

use crate::config::Telemetry;
use crate::refusal::Refusal;

const TRACES_PATH: &str = "/v1/traces";
const EXPORT_EVERY: Duration = Duration::from_secs(1);
const EXPORT_LIMIT: Duration = Duration::from_secs(5);

/// Dropping it sends the last spans.
pub struct Traces(SdkTracerProvider);

impl Traces {
    /// `None` unless an endpoint is configured.
    pub fn start(settings: &Telemetry) -> anyhow::Result<Option<Self>> {
        let Some(endpoint) = &settings.otlp_endpoint else { return Ok(None) };
        let agent = ureq::Agent::config_builder().timeout_global(Some(EXPORT_LIMIT)).build().into();
        let exporter = SpanExporter::builder()
            .with_http()
            .with_http_client(BlockingClient { agent, failing: AtomicBool::new(false) })
            .with_endpoint(format!(
                "{}{}{TRACES_PATH}",
                endpoint.origin(),
                endpoint.path().trim_end_matches(TRACES_PATH)
            ))
            .with_headers(settings.otlp_headers.clone().into_iter().collect())
            .build()
            .context("cannot export to `telemetry.otlp_endpoint`")?;
        let batches = BatchConfigBuilder::default().with_scheduled_delay(EXPORT_EVERY).build();
        let provider = SdkTracerProvider::builder()
            .with_span_processor(BatchSpanProcessor::builder(exporter).with_batch_config(batches).build())
            .with_resource(Resource::builder().with_service_name(settings.service_name.clone()).build());
        Ok(Some(Self(provider.build())))
    }

    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer(env!("CARGO_PKG_NAME")))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false)
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        let _ = self.0.shutdown_with_timeout(EXPORT_LIMIT);
    }
}

/// The SDK exports from a thread of its own, which may block.
#[derive(Debug)]
struct BlockingClient {
    agent: ureq::Agent,
    failing: AtomicBool,
}

#[async_trait::async_trait]
impl HttpClient for BlockingClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let outcome = self.agent.run(request.map(Vec::from));
        let was_failing = self.failing.swap(outcome.is_err(), Ordering::Relaxed);
        if let (Err(error), false) = (&outcome, was_failing) {
            tracing::warn!(%error, "cannot export spans; check `telemetry.otlp_endpoint`");
        }
        let (head, mut body) = outcome?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}

/// The span of one opening message, under the client's. `target` is recorded once a token has vouched for it.
pub fn open_span(carrier: &[(String, String)], mode: OpenMode) -> Span {
    let mode = match mode {
        OpenMode::New => "new",
        OpenMode::Resume => "resume",
        OpenMode::Ticket => "ticket",
    };
    let span = info_span!(parent: None, "link.open", otel.kind = "server", mode, target = Empty, error.code = Empty, otel.status_code = Empty);
    if !span.is_disabled() {
        let carrier: HashMap<_, _> = carrier.iter().map(|(name, value)| (name.to_lowercase(), value.clone())).collect();
        let _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
    }
    span
}

/// Runs `work` in a span that has the fields of [`mark_failed`].
pub async fn traced<T>(span: Span, work: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    work.instrument(span.clone()).await.inspect_err(|refusal| mark_failed(&span, refusal.code))
}

/// Only the code: a message may hold paths and a host's words.
pub fn mark_failed(span: &Span, code: &str) {
    span.record("error.code", code).record("otel.status_code", "ERROR");
}
