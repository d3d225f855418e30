//! What workers and projections share: calling a handler, and recording its failure.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::Instant;
use tracing::Instrument;

use super::Failure;
use super::failure::Advice;
use super::handler::guarded;
use super::settings::ConsumerSettings;
use super::store::{HandledRange, Lease, Progress, Settlement, Store};
use crate::db::Call;
use crate::error::Result;
use crate::log::{Message, millis};
use crate::telemetry::{count, measure};

/// The longest pause after a failure that was the database's.
const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

/// What is the same for all of a consumer's jobs.
pub(super) struct Context {
    pub name: Arc<str>,
    pub store: Store,
    pub settings: ConsumerSettings,
}

/// Asks a job to end after the call of the handler that is under way.
#[derive(Clone, Default)]
pub(super) struct StopSignal(Arc<AtomicBool>);

impl StopSignal {
    pub fn ask(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_asked(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// What a job leaves to the dispatcher.
#[derive(Default)]
pub(super) struct Report {
    /// How many messages it handled.
    pub handled: u64,
    /// Those that the cursor has yet to pass.
    pub unsaved: Option<HandledRange>,
    /// When a failed message is due again.
    pub retry_at: Vec<Instant>,
    /// A lease was lost or the subscription stopped.
    pub needs_renewal: bool,
    /// Set where the database kept it from going on.
    pub outage: Option<Failure>,
}

/// The handling of some pages, in a task of its own.
pub(super) struct Job {
    pub context: Arc<Context>,
    pub stop: StopSignal,
    pub report: Report,
}

impl Job {
    /// Calls the handler once. `unit` is `message`, `step` or `batch`.
    pub async fn attempt<T>(
        &self,
        unit: &'static str,
        messages: &[Message],
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, (Failure, Duration)> {
        let (name, first) = (&self.context.name, messages.first());
        let span = tracing::info_span!(
            target: "graph_once", "graph_once.handler",
            subscription = &**name, unit, messages = messages.len(), topic = first.map(Message::topic),
            partition = first.map(Message::partition), position = first.map(Message::position),
        );
        let started = Instant::now();
        let result = guarded(self.context.settings.time_limit, work).instrument(span.clone()).await;
        let (took, outcome) = (started.elapsed(), if result.is_ok() { "ok" } else { "failed" });
        tracing::debug!(target: "graph_once", parent: &span, seconds = took.as_secs_f64(), outcome, "handled");
        measure!(
            "graph_once_handler_seconds", took.as_secs_f64(),
            "subscription" => name.clone(), "unit" => unit, "result" => outcome
        );
        result.map_err(|failure| (failure, took))
    }

    /// Commits a call that answers whether the lease held. The job must end unless it did.
    pub async fn record(&mut self, call: &Call) -> bool {
        let held: Result<bool> = self.context.store.commit(&[], call).await.and_then(|rows| rows.value());
        match held {
            Ok(true) => return true,
            Ok(false) => self.report.needs_renewal = true,
            Err(error) => self.report.outage = Some(error.into()),
        }
        false
    }

    /// Records a failed try. Says whether the partition's next message may follow.
    ///
    /// Tries are counted only in the database, so one that fails while that is down is not counted.
    pub async fn fail(
        &mut self,
        lease: Lease,
        message: &Message,
        mut at: Progress,
        tried: (Failure, Duration),
    ) -> bool {
        let (context, (failure, took)) = (self.context.clone(), tried);
        (at.tries, at.spent) = (at.tries.saturating_add(1), at.spent + took);
        let pause = context.settings.retry.pause(failure.advice, at.tries.unsigned_abs(), at.spent);
        let outcome = match (failure.advice, pause) {
            (Advice::Outage, _) => {
                self.report.outage = Some(failure);
                return false;
            }
            (Advice::Halt, _) => Settlement::Halted,
            (Advice::Pause, _) => Settlement::Paused,
            // A dead letter gets one try, so that it holds up nothing newer.
            _ if at.letter.is_some() => Settlement::Dead,
            (_, Some(pause)) => Settlement::Retry(Duration::from_millis(millis(pause).unsigned_abs())),
            (_, None) if context.settings.keeps_dead_letters => Settlement::Dead,
            (_, None) => Settlement::Halted,
        };
        at.spent += outcome.pause().unwrap_or_default();
        if !self.record(&context.store.settle(lease, message, at, outcome, Some(&failure.text))).await {
            return false;
        }
        tracing::warn!(
            target: "graph_once",
            subscription = &*context.name, topic = message.topic(), partition = message.partition(),
            position = message.position(), tries = at.tries, outcome = outcome.as_str(), "a message failed",
        );
        count!("graph_once_messages_total", 1, "subscription" => context.name.clone(), "outcome" => outcome.as_str());
        self.report.retry_at.extend(outcome.pause().map(|pause| Instant::now() + pause));
        self.report.needs_renewal |= matches!(outcome, Settlement::Halted | Settlement::Paused);
        matches!(outcome, Settlement::Dead)
    }

    /// Whether nothing has told it to end.
    pub fn may_go_on(&self) -> bool {
        !self.stop.is_asked() && !self.report.needs_renewal && self.report.outage.is_none()
    }

    pub async fn finish(self) -> Report {
        let name = &self.context.name;
        count!("graph_once_messages_total", self.report.handled, "subscription" => name.clone(), "outcome" => "handled");
        if self.report.outage.is_some() && !self.stop.is_asked() {
            tracing::warn!(target: "graph_once", subscription = &**name, "the database failed a handler; no try is used");
            tokio::time::sleep(self.context.settings.retry.min.min(OUTAGE_PAUSE)).await;
        }
        self.report
    }
}
