//! Spans, events and metrics. guides/telemetry.md lists them, and a test holds it to this code.

use std::time::Instant;

use tracing::field::Empty;
use tracing::{Instrument, Span};

use crate::error::{Error, Result};

/// Adds to a counter when the `metrics` feature is on.
macro_rules! count {
    ($name:literal, $by:expr $(, $label:literal => $value:expr)*) => {{
        #[cfg(feature = "metrics")]
        metrics::counter!($name $(, $label => $value)*).increment($by);
        #[cfg(not(feature = "metrics"))]
        let _ = || { let _ = ($by, $($value),*); };
    }};
}

/// Adds to a histogram when the `metrics` feature is on.
macro_rules! measure {
    ($name:literal, $sample:expr $(, $label:literal => $value:expr)*) => {{
        #[cfg(feature = "metrics")]
        metrics::histogram!($name $(, $label => $value)*).record($sample);
        #[cfg(not(feature = "metrics"))]
        let _ = || { let _ = ($sample, $($value),*); };
    }};
}

pub(crate) use {count, measure};

/// One public call, from its start to its end.
pub(crate) struct Operation {
    name: &'static str,
    span: Span,
    started: Instant,
}

impl Operation {
    pub fn start(name: &'static str, graph: &str) -> Self {
        let span = tracing::info_span!(
            target: "graph_once", "graph_once",
            operation = name, graph, label = Empty, writes = Empty,
            outcome = Empty, replayed = Empty, retries = 0, error = Empty,
        );
        tracing::trace!(target: "graph_once", parent: &span, "started");
        Self { name, span, started: Instant::now() }
    }

    pub fn record(&self, field: &str, value: impl tracing::Value) {
        self.span.record(field, value);
    }

    /// Runs part of the operation inside its span.
    pub fn within<F: Future>(&self, work: F) -> tracing::instrument::Instrumented<F> {
        work.instrument(self.span.clone())
    }

    /// Runs the whole operation, and reports how it ended.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let result = self.within(work).await;
        self.end(result.as_ref().err().map(|error| error.kind().as_str()), result.as_ref().err());
        result
    }

    /// `failure` is an error kind, or `aborted` where the user's closure gave up.
    pub fn end(&self, failure: Option<&'static str>, error: Option<&Error>) {
        let seconds = self.started.elapsed().as_secs_f64();
        if let Some(failure) = failure {
            self.record("error", failure);
            let sqlstate = error.and_then(Error::sqlstate);
            tracing::debug!(target: "graph_once", parent: &self.span, seconds, error = failure, sqlstate, "failed");
        } else {
            tracing::debug!(target: "graph_once", parent: &self.span, seconds, "finished");
        }
        count!("graph_once_operations_total", 1, "operation" => self.name, "result" => failure.unwrap_or("ok"));
        measure!("graph_once_operation_seconds", seconds, "operation" => self.name);
    }
}

/// Reports that the operation of `span` is about to be tried again.
pub(crate) fn retrying(span: &Span, retries: u32, cause: &Error) {
    let error = cause.kind().as_str();
    span.record("retries", retries);
    tracing::debug!(target: "graph_once", parent: span, retries, error, sqlstate = cause.sqlstate(), "retrying");
    count!("graph_once_retries_total", 1, "error" => error);
}
