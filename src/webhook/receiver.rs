//! Applies each verified delivery once.

use std::fmt;
use std::time::Duration;

use super::{Delivery, Rejection, Verifier};
use crate::consumer::{Advice, BoxedTxHandler, Failure, TxHandler, erase_in_tx, guarded};
use crate::error::{Error, ErrorKind};
use crate::graph::{Graph, GraphTx, Scope};
use crate::telemetry::count;
use crate::value::Digest;

const RETENTION: Duration = Duration::from_secs(7 * 86_400);

/// What became of a request, and so what to answer.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "the sender needs its answer"]
pub enum Reply {
    /// The handler ran and committed.
    Applied,
    /// It had been applied before.
    Repeated,
    /// It was not believed. The database was not touched.
    Rejected(Rejection),
    /// Its id had been applied with another body.
    IdReused,
    /// The handler or the database failed, and nothing was kept.
    Failed(Failure),
}

impl Reply {
    /// The HTTP status: 204 for a success or a repeat, 409 for a reused id, 422 where the handler gave up,
    /// 503 where it asked for a pause or the database was down, and 500 for another failure.
    pub fn status(&self) -> u16 {
        match self {
            Self::Applied | Self::Repeated => 204,
            Self::Rejected(rejection) => rejection.status(),
            Self::IdReused => 409,
            Self::Failed(Failure { advice: Advice::GiveUp, .. }) => 422,
            Self::Failed(Failure { advice: Advice::RetryAfter(_) | Advice::Outage, .. }) => 503,
            Self::Failed(_) => 500,
        }
    }

    /// The seconds for a `Retry-After` header, where the handler asked for a pause.
    pub fn retry_after(&self) -> Option<u64> {
        let Self::Failed(Failure { advice: Advice::RetryAfter(pause), .. }) = self else { return None };
        Some(pause.as_secs().saturating_add(u64::from(pause.subsec_nanos() > 0)))
    }

    /// The body to answer with. Of the handler's failures, it shows only the text of [`Failure::give_up`].
    pub fn text(&self) -> String {
        match self {
            Self::Rejected(rejection) => rejection.to_string(),
            Self::IdReused => "this id was delivered before with another body".into(),
            Self::Failed(Failure { advice: Advice::GiveUp, text }) => text.clone(),
            _ => String::new(),
        }
    }

    fn as_str(&self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Repeated => "repeated",
            Self::Rejected(_) => "rejected",
            Self::IdReused => "id_reused",
            Self::Failed(_) => "failed",
        }
    }
}

/// Keeps the handler's `KeyReused` apart from the delivery's own.
impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::KeyReused {
            return Self::IdReused;
        }
        tracing::warn!(target: "graph_once", %error, "a delivery could not be recorded");
        Self::Failed(error.into())
    }
}

/// Runs a handler once for each verified delivery, in a transaction. Cheap to clone.
///
/// ```
/// # use graph_once::{Graph, VertexLabel, webhook::{Receiver, Verifier}};
/// # fn example(graph: Graph, orders: VertexLabel, verifier: Verifier) {
/// let receiver = Receiver::new(&graph, "shop", verifier, async move |tx, delivery| {
///     let event: serde_json::Value = delivery.json()?;
///     tx.upsert_vertex(orders.key(&event["data"]["id"]), &event["data"]).await?;
///     Ok(())
/// });
/// // With the feature `axum`.
/// let app: axum::Router = axum::Router::new().route("/hooks/shop", receiver.into_route());
/// # }
/// ```
#[derive(Clone)]
pub struct Receiver {
    graph: Graph,
    source: String,
    pub(super) verifier: Verifier,
    handler: BoxedTxHandler<Delivery>,
    retention: Duration,
    time_limit: Duration,
}

impl Receiver {
    /// `source` names the sender, so that two senders' ids never collide. It must stay the same across restarts.
    pub fn new<F>(graph: &Graph, source: &str, verifier: Verifier, handler: F) -> Self
    where
        F: for<'a, 't> AsyncFnOnce(&'a mut GraphTx<'t>, &'a Delivery) -> Result<(), Failure>,
        F: for<'a, 't> TxHandler<&'a mut GraphTx<'t>, &'a Delivery> + Clone + Send + Sync + 'static,
    {
        let (graph, handler, time_limit) = (graph.clone(), erase_in_tx(handler), Duration::from_secs(60));
        Self { graph, source: source.into(), verifier, handler, retention: RETENTION, time_limit }
    }

    /// How long a delivery's id is kept at the least. Default: 7 days.
    #[must_use]
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    /// How long the handler may take before it is dropped and counts as failed. Default: 1 minute.
    #[must_use]
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Verifies one request, as [`Verifier::verify`] does, and applies it unless it is a repeat.
    ///
    /// Dropping the future rolls the handler's work back, or leaves it committed with its id.
    pub fn receive<'h>(
        &self,
        header: impl Fn(&str) -> Option<&'h str>,
        body: &[u8],
    ) -> impl Future<Output = Reply> + Send {
        self.reply(self.verifier.verify(header, body))
    }

    pub(super) async fn reply(&self, verified: Result<Delivery, Rejection>) -> Reply {
        let reply = match verified {
            Ok(delivery) => self.apply(&delivery).await,
            Err(rejection) => Reply::Rejected(rejection),
        };
        let (source, outcome, status) = (&*self.source, reply.as_str(), reply.status());
        match status {
            422 | 500.. => tracing::warn!(target: "graph_once", source, outcome, status, "a delivery failed"),
            _ => tracing::debug!(target: "graph_once", source, outcome, status, "a delivery was answered"),
        }
        count!("graph_once_webhook_received_total", 1, "source" => self.source.clone(), "outcome" => outcome);
        reply
    }

    async fn apply(&self, delivery: &Delivery) -> Reply {
        let scope = Scope::new(format!("webhook:{}", self.source)).retention(self.retention);
        let input = Digest::of(&[delivery.body()]).hex();
        let handle = async |tx: &mut GraphTx<'_>| {
            guarded(self.time_limit, async { (self.handler)(tx, delivery).await }).await.map_err(Reply::Failed)
        };
        match self.graph.once(scope, delivery.id(), &input, handle).await {
            Ok(once) if once.replayed => Reply::Repeated,
            Ok(_) => Reply::Applied,
            Err(reply) => reply,
        }
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").field("graph", &self.graph).field("source", &self.source).finish_non_exhaustive()
    }
}
