//! Prometheus metrics, on a listener of their own. Their labels are codes and configured targets, so they are few.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::service::service_fn;
use hyper::{Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use pi_env_host::{Target, tasks};
use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TEXT_FORMAT,
    TextEncoder,
};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::http;
use crate::relay::Relay;

const LAUNCH_BUCKETS: [f64; 10] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0];
const MAX_SCRAPES: usize = 16;
const SCRAPE_LIMIT: Duration = Duration::from_secs(10);

/// The relay's counters and gauges.
pub struct Metrics {
    registry: Registry,
    attached: IntGauge,
    detached: IntGauge,
    pub sessions_started: IntCounterVec,
    pub sessions_ended: IntCounterVec,
    pub resumes: IntCounter,
    pub refusals: IntCounterVec,
    pub denied_requests: IntCounter,
    pub bytes_in: IntCounter,
    pub bytes_out: IntCounter,
    pub buffered: IntGauge,
    pub launch_seconds: HistogramVec,
}

impl Metrics {
    pub fn new() -> Self {
        Self::register().expect("the metrics have valid and distinct names")
    }

    fn register() -> prometheus::Result<Self> {
        fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: M) -> prometheus::Result<M> {
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let registry = Registry::new_custom(Some("pi_env_relay".into()), None)?;
        let counter = |name: &str, help: &str| add(&registry, IntCounter::new(name, help)?);
        let counters =
            |name: &str, label, help: &str| add(&registry, IntCounterVec::new(Opts::new(name, help), &[label])?);
        let sessions = Opts::new("sessions", "Sessions, by whether they have a socket.");
        let sessions = add(&registry, IntGaugeVec::new(sessions, &["state"])?)?;
        let bytes = counters("link_bytes_total", "direction", "Bytes of the link's segments, as sent.")?;
        let launches = HistogramOpts::new("launch_seconds", "Time from a login's start to the daemon's hello.");
        Ok(Self {
            attached: sessions.with_label_values(&["attached"]),
            detached: sessions.with_label_values(&["detached"]),
            sessions_started: counters("sessions_started_total", "target", "Sessions that were started.")?,
            sessions_ended: counters("sessions_ended_total", "code", "Sessions that have ended, by how.")?,
            resumes: counter("resumes_total", "Sockets that took up an existing session.")?,
            refusals: counters("refusals_total", "code", "Sockets that were refused.")?,
            denied_requests: counter("denied_requests_total", "Requests that their session's grants did not cover.")?,
            bytes_in: bytes.with_label_values(&["in"]),
            bytes_out: bytes.with_label_values(&["out"]),
            buffered: add(&registry, IntGauge::new("buffered_bytes", "Data that sessions hold, in both directions.")?)?,
            launch_seconds: add(&registry, HistogramVec::new(launches.buckets(LAUNCH_BUCKETS.into()), &["target"])?)?,
            registry,
        })
    }

    pub fn sessions(&self, attached: bool) -> &IntGauge {
        if attached { &self.attached } else { &self.detached }
    }

    /// What `limits.buffer_total` bounds.
    pub fn buffered_bytes(&self) -> usize {
        self.buffered.get().try_into().unwrap_or(0)
    }

    fn answer(&self, path: &str) -> hyper::http::Result<Response<Full<Bytes>>> {
        if path != "/metrics" {
            return Response::builder().status(StatusCode::NOT_FOUND).body("metrics are at /metrics\n".into());
        }
        let text = TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default();
        Response::builder().header(header::CONTENT_TYPE, TEXT_FORMAT).body(text.into())
    }
}

/// The value of the label `target`. Enrolled targets share one, since each value costs memory for good.
pub fn target_label(target: &Target) -> &str {
    if target.enrolled_folder().is_some() { "(enrolled)" } else { target.name() }
}

/// Serves until dropped.
pub async fn serve_metrics(relay: Arc<Relay>, listener: TcpListener) {
    let scrapes = Arc::new(Semaphore::new(MAX_SCRAPES));
    while let Ok(scrape) = scrapes.clone().acquire_owned().await {
        let (relay, (stream, _)) = (relay.clone(), http::accept(&listener).await);
        tasks::spawn(async move {
            let service = service_fn(|request| std::future::ready(relay.metrics.answer(request.uri().path())));
            let serving = http::http1(SCRAPE_LIMIT).keep_alive(false).serve_connection(TokioIo::new(stream), service);
            let _ = tokio::time::timeout(SCRAPE_LIMIT, serving).await;
            drop(scrape);
        });
    }
}
