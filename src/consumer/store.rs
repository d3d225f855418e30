//! A consumer's statements: what it asks of `sql/functions/consumers.sql`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use postgres_types::Type;

use super::State;
use super::subscription::Subscription;
use crate::database::Engine;
use crate::db::{Call, Rows, Step};
use crate::error::{Cause, Error, Result};
use crate::log::{Message, Partition, millis};
use crate::value::Digest;

/// About the most payload that a consumer holds, beyond one message for each partition.
const MEMORY_BYTES: usize = 32 << 20;

/// The right to move one cursor, until its fence rises.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Lease {
    pub partition: i32,
    pub fence: i64,
}

/// Messages of one partition that were handled. The cursor moves only if it is before the first.
#[derive(Clone, Copy)]
pub(super) struct HandledRange {
    pub lease: Lease,
    pub first: i64,
    pub last: i64,
}

/// How far one message has got.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// Set where the message is a dead letter that is being retried.
    pub letter: Option<i64>,
    pub steps_done: i32,
    pub tries: i32,
    pub spent: Duration,
}

/// The next messages of one partition.
pub(super) struct Page {
    pub lease: Lease,
    /// Of the first message.
    pub progress: Progress,
    pub messages: Vec<Message>,
}

impl Page {
    pub fn progress_of(&self, message: &Message) -> Progress {
        let is_first = self.messages.first().is_some_and(|first| first.position() == message.position());
        if is_first { self.progress } else { Progress::default() }
    }
}

/// What became of one message, as `graph_once.settle` takes it.
#[derive(Clone, Copy)]
pub(super) enum Settlement {
    Step,
    Handled,
    Retry(Duration),
    Dead,
    Paused,
    Halted,
}

impl Settlement {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Step => "step",
            Self::Handled => "handled",
            Self::Retry(_) => "retry",
            Self::Dead => "dead",
            Self::Paused => "paused",
            Self::Halted => "halted",
        }
    }

    pub fn pause(self) -> Option<Duration> {
        if let Self::Retry(pause) = self { Some(pause) } else { None }
    }
}

pub(super) struct Renewal {
    /// `None` if the subscription was removed.
    pub state: Option<State>,
    pub leases: Vec<Lease>,
}

/// One consumer's way to its subscription. Nothing here retries: the dispatcher does.
pub(super) struct Store {
    pub engine: Engine,
    pub id: i32,
    consumer: Digest,
    pub partitions: HashMap<i32, Arc<Partition>>,
}

impl Store {
    pub async fn open(engine: &Engine, wanted: &Subscription) -> Result<Self> {
        let subscribe = wanted.call(
            "SELECT id, gen_random_uuid() AS consumer, (kind, topics, graph) IS NOT DISTINCT FROM ($2, $3, $4) AS is_same, \
             kind, topics FROM graph_once.subscribe($1, $2, $3, $4, $5)",
        )?;
        let rows = engine.apply(&subscribe).await.map_err(as_refusal)?;
        let row = rows.first()?;
        if !row.try_get::<_, bool>("is_same")? {
            let (kind, topics): (&str, Vec<String>) = (row.try_get("kind")?, row.try_get("topics")?);
            let graph =
                if (kind, &topics) == (wanted.kind.as_str(), &wanted.topics) { " into another graph" } else { "" };
            return Err(Error::setup(format!(
                "the subscription {:?} is a {kind} of {topics:?}{graph}: use another name, or remove it first",
                wanted.name
            )));
        }
        let partitions = Call::new(
            "SELECT p.id AS partition, p.number, t.name AS topic \
             FROM graph_once.partitions p JOIN graph_once.topics t ON t.id = p.topic WHERE t.name = ANY ($1)",
        );
        let partitions = engine.apply(&partitions.bind(Type::TEXT_ARRAY, &wanted.topics)).await?;
        let partitions = partitions.0.iter().map(|row| Partition::from_row(row).map(|it| (it.id, it)));
        Ok(Self {
            engine: engine.clone(),
            id: row.try_get("id")?,
            consumer: row.try_get("consumer")?,
            partitions: partitions.collect::<Result<_>>()?,
        })
    }

    fn call(&self, sql: &'static str) -> Call {
        Call::new(sql).bind(Type::INT4, self.id)
    }

    /// Runs `call`, in one transaction with moving the cursors past `handled`.
    pub async fn commit(&self, handled: &[HandledRange], call: &Call) -> Result<Rows> {
        let advance = (!handled.is_empty()).then(|| self.advance(handled));
        let steps: Vec<_> = advance.iter().chain([call]).map(Step::Call).collect();
        Ok(self.engine.commit(&steps).await?.pop().unwrap_or_default())
    }

    /// Answers whether every cursor moved.
    pub fn advance(&self, handled: &[HandledRange]) -> Call {
        self.call("SELECT graph_once.advance($1, $2, $3, $4, $5)")
            .bind_all(Type::INT4_ARRAY, handled.iter().map(|range| range.lease.partition))
            .bind_all(Type::INT8_ARRAY, handled.iter().map(|range| range.lease.fence))
            .bind_all(Type::INT8_ARRAY, handled.iter().map(|range| range.first))
            .bind_all(Type::INT8_ARRAY, handled.iter().map(|range| range.last))
    }

    /// Answers whether the lease still held.
    pub fn settle(
        &self,
        lease: Lease,
        message: &Message,
        at: Progress,
        outcome: Settlement,
        error: Option<&str>,
    ) -> Call {
        self.call("SELECT graph_once.settle($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)")
            .bind(Type::INT4, lease.partition)
            .bind(Type::INT8, lease.fence)
            .bind(Type::INT8, message.position())
            .bind(Type::UUID, message.key())
            .bind(Type::INT8, at.letter)
            .bind(Type::TEXT, outcome.as_str())
            .bind(Type::INT4, at.steps_done)
            .bind(Type::INT4, at.tries)
            .bind(Type::INT8, millis(at.spent))
            .bind(Type::INT8, outcome.pause().map(millis))
            .bind(Type::TEXT, error)
    }

    pub async fn renew(&self, handled: &[HandledRange], lease: Duration, busy: &[i32]) -> Result<Renewal> {
        let renew = self.call("SELECT * FROM graph_once.renew_lease($1, $2, $3, $4)").bind(Type::UUID, self.consumer);
        let rows = self.commit(handled, &renew.bind(Type::INT8, millis(lease)).bind(Type::INT4_ARRAY, busy)).await?;
        let row = rows.first()?;
        let Some(state) = row.try_get("current_state")? else { return Ok(Renewal { state: None, leases: Vec::new() }) };
        let (partitions, fences): (Vec<i32>, Vec<i64>) = (row.try_get("parts")?, row.try_get("fences")?);
        let leases = partitions.into_iter().zip(fences).map(|(partition, fence)| Lease { partition, fence }).collect();
        Ok(Renewal { state: Some(State::named(state)?), leases })
    }

    pub async fn leave(&self, handled: &[HandledRange]) -> Result<()> {
        let leave = self.call("SELECT graph_once.leave($1, $2)").bind(Type::UUID, self.consumer);
        self.commit(handled, &leave).await.map(drop)
    }

    pub async fn halt(&self, reason: &Error) -> Result<()> {
        let halt = self.call("SELECT graph_once.set_state($1, 'halted', $2)").bind(Type::TEXT, reason.to_string());
        self.commit(&[], &halt).await.map(drop)
    }

    #[cfg(feature = "testing")]
    pub async fn skip_pauses(&self) -> Result<()> {
        let skip = self.call("UPDATE graph_once.cursors SET retry_at = NULL WHERE subscription = $1");
        self.commit(&[], &skip).await.map(drop)
    }

    /// Moves the cursors past `handled` and reads on, in one round trip.
    ///
    /// With `awaited`, publishers send a NOTIFY for at least that long.
    pub async fn fetch(
        &self,
        handled: &[HandledRange],
        from: &[Lease],
        size: u16,
        awaited: Option<Duration>,
    ) -> Result<Vec<Page>> {
        let partitions: Vec<_> = from.iter().map(|lease| lease.partition).collect();
        let advance = (!handled.is_empty()).then(|| self.advance(handled));
        let gather = self
            .call("SELECT graph_once.gather($1, $2, $3)")
            .bind(Type::INT4_ARRAY, &partitions)
            .bind(Type::INT8, awaited.map(millis));
        let read = self
            .call("SELECT * FROM graph_once.next_messages($1, $2, $3, $4, $5)")
            .bind(Type::INT4_ARRAY, &partitions)
            .bind_all(Type::INT8_ARRAY, from.iter().map(|lease| lease.fence))
            .bind(Type::INT4, i32::from(size))
            .bind(Type::INT8, (MEMORY_BYTES / self.partitions.len().max(1)) as i64);
        // The read follows the commit, so that a reader who is slow to take it holds no lock.
        let mut steps = vec![Step::Script("BEGIN ISOLATION LEVEL READ COMMITTED")];
        steps.extend(advance.iter().chain([&gather]).map(Step::Call));
        steps.extend([Step::Script("COMMIT"), Step::Call(&read)]);
        let rows = self.engine.db.session().await?.run(&steps).await?.pop().unwrap_or_default();
        self.pages(rows, from)
    }

    fn pages(&self, rows: Rows, leases: &[Lease]) -> Result<Vec<Page>> {
        let mut pages: Vec<Page> = Vec::new();
        for row in rows.0 {
            let id: i32 = row.try_get("partition")?;
            let unknown = || Error::decode("the server sent a partition that was not asked for");
            if row.try_get::<_, Option<Digest>>("key")?.is_none() {
                return Err(Error::setup(
                    "the next message is missing, or is a change event of a label whose row policy binds this role",
                ));
            }
            let message = Message::from_row(self.partitions.get(&id).ok_or_else(unknown)?.clone(), &row)?;
            if let Some(page) = pages.last_mut().filter(|page| page.lease.partition == id) {
                page.messages.push(message);
                continue;
            }
            let progress = Progress {
                letter: row.try_get("letter")?,
                steps_done: row.try_get("steps_done")?,
                tries: row.try_get("tries")?,
                spent: Duration::from_millis(row.try_get::<_, i64>("spent_ms")?.unsigned_abs()),
            };
            let lease = *leases.iter().find(|lease| lease.partition == id).ok_or_else(unknown)?;
            pages.push(Page { lease, progress, messages: vec![message] });
        }
        Ok(pages)
    }
}

/// The log's functions raise `no_data_found` for a missing topic or a trimmed beginning.
pub(crate) fn as_refusal(error: Error) -> Error {
    match (error.why(), error.server_message()) {
        (Cause::NoData, Some(message)) => Error::setup(message),
        _ => error,
    }
}
