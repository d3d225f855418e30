//! The built-in worker: one endpoint's messages, as signed deliveries.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use postgres_types::Type;
use serde::Serialize;
use serde_json::value::RawValue;

use super::endpoint::Filter;
use super::http::{Answer, post};
use super::{Allow, Secret};
use crate::consumer::{Advice, Failure};
use crate::database::Engine;
use crate::db::{Call, Step};
use crate::error::{Error, Result};
use crate::log::{Change, Message, serialize_time};
use crate::telemetry::count;

/// While deliveries succeed, how often the endpoint is read again and its last status written.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// The body of a delivery.
#[derive(Serialize)]
struct OutgoingEvent<'a> {
    r#type: String,
    #[serde(serialize_with = "serialize_time")]
    timestamp: SystemTime,
    topic: &'a str,
    partition: u16,
    position: i64,
    partition_key: &'a str,
    id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Box<RawValue>>,
    data: Data,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Data {
    Change(Box<Change>),
    /// As it was published, since SQL's numbers may have more digits than a float.
    Payload(Box<RawValue>),
}

/// `None` for a message that the filter keeps back.
fn body(message: &Message, filter: &Filter) -> Result<Option<Vec<u8>>> {
    let (r#type, data) = match message.is_change().then(|| message.change()).transpose()? {
        Some(change) if !filter.admits(&change) => return Ok(None),
        Some(change) => {
            let shape = if change.endpoints.is_some() { "edge" } else { "vertex" };
            (format!("{shape}.{}", change.kind.as_str()), Data::Change(Box::new(change)))
        }
        None => ("message.published".into(), Data::Payload(message.payload()?)),
    };
    let event = OutgoingEvent {
        r#type,
        timestamp: message.published_at(),
        topic: message.topic(),
        partition: message.partition(),
        position: message.position(),
        partition_key: message.partition_key(),
        id: message.id(),
        metadata: message.metadata()?,
        data,
    };
    serde_json::to_vec(&event).map(Some).map_err(|error| Error::decode(error.to_string()))
}

struct Destination {
    url: String,
    filter: Filter,
    secrets: Vec<Secret>,
    read_at: Instant,
}

impl Destination {
    fn is_same(&self, other: &Self) -> bool {
        self.url == other.url && self.secrets.iter().map(Secret::bytes).eq(other.secrets.iter().map(Secret::bytes))
    }
}

#[derive(Default)]
struct Memory {
    destination: Option<Arc<Destination>>,
    /// The success that was last written, if no failure followed it.
    success: Option<(Option<u16>, Instant)>,
}

pub(super) struct EndpointWorker {
    engine: Engine,
    subscription: i32,
    client: reqwest::Client,
    allow: Allow,
    memory: Mutex<Memory>,
}

impl EndpointWorker {
    pub fn new(engine: Engine, subscription: i32, client: reqwest::Client, allow: Allow) -> Arc<Self> {
        Arc::new(Self { engine, subscription, client, allow, memory: Mutex::default() })
    }

    pub async fn deliver(self: Arc<Self>, message: Message) -> Result<(), Failure> {
        let destination = self.destination().await?;
        let Some(body) = body(&message, &destination.filter).map_err(Failure::give_up)? else { return Ok(()) };
        let answer = match self.allow.check_url(&destination.url) {
            Ok(url) => {
                post(&self.client, url, &destination.secrets, &format!("msg_{}", message.key().hex()), body).await
            }
            Err(error) => Answer { status: None, result: Err(Failure::halt(error)) },
        };
        self.record(&answer).await;
        let Err(mut failure) = answer.result else { return Ok(()) };
        // The URL or the secrets may have changed since they were read. If so, this answer is not final.
        self.memory().destination = None;
        if !self.destination().await?.is_same(&destination) {
            failure.advice = Advice::Outage;
        }
        Err(failure)
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn destination(&self) -> Result<Arc<Destination>, Failure> {
        if let Some(destination) =
            self.memory().destination.clone().filter(|it| it.read_at.elapsed() < REFRESH_INTERVAL)
        {
            return Ok(destination);
        }
        let call = Call::new(
            "SELECT url, labels, kinds, ARRAY(SELECT secret FROM graph_once.endpoint_secrets \
               WHERE subscription = $1 AND (expires_at <= now()) IS NOT TRUE ORDER BY expires_at DESC, secret) AS secrets \
             FROM graph_once.endpoints WHERE subscription = $1",
        );
        let rows = self.engine.db.call(&call.bind(Type::INT4, self.subscription)).await?;
        let row = rows.0.first().ok_or_else(|| Failure::new(Advice::Outage, "the endpoint was removed"))?;
        let secrets = row.try_get::<_, Vec<Vec<u8>>>("secrets")?.into_iter().map(Secret::from_bytes);
        let destination = Arc::new(Destination {
            url: row.try_get("url")?,
            filter: Filter::from_row(row)?,
            secrets: secrets.collect::<Result<_>>()?,
            read_at: Instant::now(),
        });
        self.memory().destination = Some(destination.clone());
        Ok(destination)
    }

    /// Keeps the last status for the operator. The delivery stands whether or not that works.
    async fn record(&self, &Answer { status, ref result }: &Answer) {
        let class =
            status.map_or("none", |code| ["1xx", "2xx", "3xx", "4xx", "5xx"][usize::from(code / 100).clamp(1, 5) - 1]);
        count!("graph_once_webhook_deliveries_total", 1, "status" => class);
        {
            let mut memory = self.memory();
            let is_known = |(last, at): (_, Instant)| last == status && at.elapsed() < REFRESH_INTERVAL;
            if result.is_ok() && memory.success.is_some_and(is_known) {
                return;
            }
            memory.success = result.is_ok().then(|| (status, Instant::now()));
        }
        let sql = "UPDATE graph_once.endpoints SET last_status = $2, last_error = $3, last_tried_at = now() WHERE subscription = $1";
        let call = Call::new(sql)
            .bind(Type::INT4, self.subscription)
            .bind(Type::INT4, status.map(i32::from))
            .bind(Type::TEXT, result.as_ref().err().map(|failure| &failure.text));
        if let Err(error) = self.engine.commit(&[Step::Call(&call)]).await {
            tracing::warn!(target: "graph_once", %error, "an endpoint's last status was not stored");
        }
    }
}
