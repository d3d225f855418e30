//! Keeps one worker running for each endpoint.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{oneshot, watch};

use super::delivery::EndpointWorker;
use super::{Allow, http};
use crate::consumer::{Consumer, ConsumerSettings, ConsumerState, Kind, Retry, Running, Subscription};
use crate::database::{Database, Engine};
use crate::db::Call;
use crate::error::{Cause, Error, Result};

const HOUR: Duration = Duration::from_secs(3600);

/// Delivers to every endpoint of a database, those that are added later included.
///
/// Any number of processes may run one. They share each endpoint's partitions.
#[derive(Clone)]
#[must_use = "a sender does nothing until it is started"]
pub struct Sender {
    database: Database,
    allow: Allow,
    timeout: Duration,
    authorities: Vec<Vec<u8>>,
    settings: ConsumerSettings,
}

impl Sender {
    /// The default for [`retry`](Self::retry): pauses from 5 seconds to an hour, for at least 24 hours.
    pub const RETRY: Retry =
        Retry { min: Duration::from_secs(5), max: HOUR, deadline: Duration::from_secs(86_400), max_tries: u32::MAX };

    pub(super) fn new(database: Database, allow: Allow) -> Self {
        Self {
            database,
            allow,
            timeout: Duration::from_secs(30),
            authorities: Vec::new(),
            settings: ConsumerSettings { retry: Self::RETRY, batch_size: 200, ..ConsumerSettings::default() },
        }
    }

    /// How a delivery is retried after a time-out, a broken connection, 408, 429 or 5xx. Default: [`RETRY`](Self::RETRY).
    pub fn retry(mut self, retry: Retry) -> Self {
        self.settings.retry = retry;
        self
    }

    /// How long one try may take, from connecting to the end of the answer. Default: 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Trusts the certificates in `pem` beside the system's, for receivers under a private authority.
    pub fn trust(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.authorities.push(pem.into());
        self
    }

    /// As [`Consumer::poll_interval`]. New endpoints are found as often. Default: 1 second.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.settings.poll_interval = interval;
        self
    }

    /// As [`Consumer::listen`]. Default: on.
    pub fn listen(mut self, is_on: bool) -> Self {
        self.settings.listens = is_on;
        self
    }

    /// Delivers in the background. The state is `Running`, or `Disconnected` while the endpoints cannot be read.
    ///
    /// It installs the schema if that is missing, so a sender may start before any writer has.
    pub async fn start(&self) -> Result<Running> {
        if !(Duration::from_millis(1)..=HOUR).contains(&self.timeout) {
            return Err(Error::invalid("a sender's timeout must be from 1 millisecond to 1 hour"));
        }
        // The request's own time-out comes first. This one leaves room to read and write the endpoint.
        let settings = ConsumerSettings { time_limit: self.timeout + HOUR, ..self.settings };
        settings.check()?;
        let client = http::client(self.allow, self.timeout, &self.authorities)?;
        let engine = self.database.install().await?.engine.clone();
        let mut workers = EndpointWorkers { engine, allow: self.allow, client, settings, workers: HashMap::new() };
        workers.reconcile().await?;
        let state = watch::Sender::new(ConsumerState::Running);
        Ok(Running::spawn(state.subscribe(), |shutdown| workers.run(state, shutdown)))
    }
}

impl std::fmt::Debug for Sender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sender").field("allow", &self.allow).field("timeout", &self.timeout).finish_non_exhaustive()
    }
}

struct EndpointWorkers {
    engine: Engine,
    allow: Allow,
    client: reqwest::Client,
    settings: ConsumerSettings,
    /// By subscription.
    workers: HashMap<i32, Running>,
}

impl EndpointWorkers {
    async fn run(mut self, state: watch::Sender<ConsumerState>, mut shutdown: oneshot::Receiver<()>) -> Result<()> {
        while tokio::time::timeout(self.settings.poll_interval, &mut shutdown).await.is_err() {
            let reconciled = tokio::select! {
                _ = &mut shutdown => break,
                reconciled = self.reconcile() => reconciled,
            };
            if let Err(error) = &reconciled {
                tracing::warn!(target: "graph_once", %error, "the endpoints could not be read");
            }
            state.send_replace(if reconciled.is_ok() { ConsumerState::Running } else { ConsumerState::Disconnected });
        }
        // A worker whose endpoint was just removed has nothing to save.
        let ended = join_all(self.workers.into_values().map(Running::shutdown)).await;
        ended.into_iter().filter_map(Result::err).find(|error| error.why() != Cause::Misconfigured).map_or(Ok(()), Err)
    }

    /// Starts a worker for each endpoint that has none, and stops those of endpoints that are gone.
    async fn reconcile(&mut self) -> Result<()> {
        let endpoints = Call::new("SELECT id, name, topics FROM graph_once.subscriptions WHERE kind = 'webhook'");
        let rows = self.engine.db.call(&endpoints).await?.0;
        let rows = rows.iter().map(|row| Ok((row.try_get("id")?, row))).collect::<Result<HashMap<i32, _>>>()?;
        self.workers.retain(|id, worker| rows.contains_key(id) && worker.state() != ConsumerState::Stopped);
        for (id, row) in rows {
            if self.workers.contains_key(&id) {
                continue;
            }
            let (name, topics) = (row.try_get::<_, &str>("name")?.into(), row.try_get("topics")?);
            let subscription = Subscription { name, kind: Kind::Webhook, topics, graph: None, start: None };
            let worker = EndpointWorker::new(self.engine.clone(), id, self.client.clone(), self.allow);
            let deliver = |message| worker.deliver(message);
            match Consumer::start_built_in(self.engine.clone(), subscription, self.settings, deliver).await {
                Ok(running) => drop(self.workers.insert(id, running)),
                // It was removed just now.
                Err(error) if error.why() == Cause::Misconfigured => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
