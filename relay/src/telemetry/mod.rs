//! Logs, metrics and traces. Events of `tracing` become log lines and its spans leave by OTLP, and never the other
//! way round: a log line may name a subject, which a trace may not. `docs/telemetry.md` lists spans and metrics.

mod metrics;
mod traces;

use std::io::IsTerminal;

pub use tracing::field::Empty;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

pub use self::metrics::{Metrics, serve_metrics, target_label};
pub use self::traces::{Traces, mark_failed, open_span, traced};
use crate::config::{Config, LogFormat};

/// Call it once. Events below `level` are dropped.
pub fn start(config: &Config, level: Level) -> anyhow::Result<Option<Traces>> {
    let is_ours = |about: &Metadata<'_>| about.target().starts_with("pi_env");
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let lines = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let lines = match config.log_format {
        LogFormat::Text => lines.with_ansi(colour).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
    };
    let lines =
        lines.with_filter(filter_fn(move |about| is_ours(about) && about.is_event() && *about.level() <= level));
    let traces = Traces::start(&config.telemetry)?;
    let spans = traces
        .as_ref()
        .map(|traces| traces.layer().with_filter(filter_fn(move |about| is_ours(about) && about.is_span())));
    tracing_subscriber::registry().with(lines).with(spans).try_init()?;
    Ok(traces)
}
