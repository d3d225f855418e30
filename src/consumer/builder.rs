//! Making a consumer.

use std::fmt;
use std::time::Duration;

use super::dispatcher::Dispatcher;
use super::handler::{Handler, WorkerHandler, erase, erase_in_tx};
use super::settings::ConsumerSettings;
use super::store::Store;
use super::subscription::Subscription;
use super::{Failure, Kind, Retry, Running, Start, Step, TxHandler};
use crate::database::Engine;
use crate::error::Result;
use crate::graph::{Graph, GraphTx};
use crate::log::{Message, Topic};
use crate::telemetry::Operation;

/// A worker or a projection that is ready to [`start`](Self::start). Making it does no I/O.
///
/// Any number of them, in any processes, may run under one name. They share its partitions.
#[derive(Clone)]
#[must_use = "a consumer does nothing until it is started"]
pub struct Consumer {
    engine: Engine,
    subscription: Subscription,
    handler: Handler,
    settings: ConsumerSettings,
}

impl Graph {
    /// A worker of the subscription `name`, which gives each message to `handler` at least once.
    ///
    /// Partitions are handled at the same time, and each one's messages in order. A message that
    /// keeps failing becomes a dead letter. The handler is cloned for each call.
    ///
    /// ```
    /// # use graph_once::{consumer::Start, log::Topic};
    /// # async fn example(graph: graph_once::Graph, signups: Topic) -> graph_once::Result<()> {
    /// let mailer = graph.worker("mailer", &signups, Start::Oldest, async |message| {
    ///     println!("welcome, {}", message.payload::<String>()?);
    ///     Ok(())
    /// });
    /// let running = mailer.start().await?;
    /// running.shutdown().await?;
    /// # Ok(()) }
    /// ```
    pub fn worker<F, R>(&self, name: &str, topic: &Topic, start: Start, handler: F) -> Consumer
    where
        F: FnOnce(Message) -> R + Clone + Send + Sync + 'static,
        R: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.consumer(name, topic, start, Handler::Worker(WorkerHandler::Messages(erase(handler))))
    }

    /// Like [`worker`](Self::worker), where each payload is a list of steps. Any other payload is one step.
    ///
    /// Each finished step is recorded, so a retry, a restart or a retried dead letter goes on after it.
    pub fn step_worker<F, R>(&self, name: &str, topic: &Topic, start: Start, handler: F) -> Consumer
    where
        F: FnOnce(Step) -> R + Clone + Send + Sync + 'static,
        R: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.consumer(name, topic, start, Handler::Worker(WorkerHandler::Steps(erase(handler))))
    }

    /// A projection of the subscription `name`, whose writes through the transaction apply exactly once.
    ///
    /// The handler gets a batch, and runs again on parts of it after a failure. A message that
    /// keeps failing halts the subscription, once those before it are committed.
    ///
    /// ```
    /// # use graph_once::{Batch, consumer::Start, log::Topic};
    /// # async fn example(graph: graph_once::Graph, signups: Topic) -> graph_once::Result<()> {
    /// let people = graph.vertex_label("Person", ["email"]).await?;
    /// let projection = graph.projection("people", &signups, Start::Beginning, async move |tx, messages| {
    ///     let mut batch = Batch::new();
    ///     for message in messages {
    ///         batch.upsert_vertex(people.key(message.partition_key()), message.payload::<serde_json::Value>()?);
    ///     }
    ///     tx.write(&batch).await?;
    ///     Ok(())
    /// });
    /// let running = projection.start().await?;
    /// # Ok(()) }
    /// ```
    pub fn projection<F>(&self, name: &str, topic: &Topic, start: Start, handler: F) -> Consumer
    where
        F: for<'a, 't> AsyncFnOnce(&'a mut GraphTx<'t>, &'a [Message]) -> Result<(), Failure>,
        F: for<'a, 't> TxHandler<&'a mut GraphTx<'t>, &'a [Message]> + Clone + Send + Sync + 'static,
    {
        self.consumer(name, topic, start, Handler::Projection(self.clone(), erase_in_tx(handler))).dead_letters(false)
    }

    fn consumer(&self, name: &str, topic: &Topic, start: Start, handler: Handler) -> Consumer {
        let (kind, graph) = match handler {
            Handler::Worker(_) => (Kind::Worker, None),
            Handler::Projection(..) => (Kind::Projection, Some(self.id.id)),
        };
        let subscription =
            Subscription { name: name.into(), kind, topics: vec![topic.name().into()], graph, start: Some(start) };
        Consumer { engine: self.engine().clone(), subscription, handler, settings: ConsumerSettings::default() }
    }
}

impl Consumer {
    /// How a failing message is retried. Default: [`Retry::default`].
    pub fn retry(mut self, retry: Retry) -> Self {
        self.settings.retry = retry;
        self
    }

    /// How long one call of the handler may take before it is dropped and counts as failed. Default: 1 minute.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.settings.time_limit = limit;
        self
    }

    /// The most messages that are read from a partition at once, or given to a projection. Default: 1,000.
    pub fn batch_size(mut self, size: u16) -> Self {
        self.settings.batch_size = size;
        self
    }

    /// Whether a message that runs out of tries becomes a dead letter. If not, it halts the subscription.
    ///
    /// Default: on for a worker, off for a projection.
    pub fn dead_letters(mut self, is_on: bool) -> Self {
        self.settings.keeps_dead_letters = is_on;
        self
    }

    /// How long after this consumer dies the others take its partitions. Default: 15 seconds.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// The longest time between looks at the database, whatever NOTIFY says. Default: 1 second.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.settings.poll_interval = interval;
        self
    }

    /// Whether to be woken by NOTIFY, on one more connection for the process. Default: on.
    ///
    /// Turn it off behind a pooler in transaction mode. A graph on your own pool never listens.
    pub fn listen(mut self, is_on: bool) -> Self {
        self.settings.listens = is_on;
        self
    }

    /// Makes the subscription if it is missing, so that messages are kept for it, and starts nothing.
    pub async fn subscribe(&self) -> Result<()> {
        Operation::start("subscribe", "").run(Store::open(&self.engine, &self.subscription)).await.map(drop)
    }

    /// Makes the subscription if it is missing, and consumes it in the background.
    pub async fn start(&self) -> Result<Running> {
        Operation::start("subscribe", "").run(self.join()).await.map(Dispatcher::spawn)
    }

    /// Subscribes and takes a first share of the partitions.
    pub(crate) async fn join(&self) -> Result<Dispatcher> {
        Dispatcher::join(&self.engine, &self.subscription, self.handler.clone(), self.settings).await
    }

    /// Starts a worker of ours on a subscription that exists, and never makes one.
    #[cfg(feature = "webhook")]
    pub(crate) async fn start_built_in<R: Future<Output = Result<(), Failure>> + Send + 'static>(
        engine: Engine,
        subscription: Subscription,
        settings: ConsumerSettings,
        handler: impl FnOnce(Message) -> R + Clone + Send + Sync + 'static,
    ) -> Result<Running> {
        Self { engine, subscription, handler: Handler::Worker(WorkerHandler::Messages(erase(handler))), settings }
            .start()
            .await
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("name", &self.subscription.name)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
