//! Retention: removing what has expired, in batches that hold no writer up.

use std::time::Duration;

use postgres_types::Type;
use tokio::task::JoinHandle;

use super::Engine;
use crate::db::{Call, Row, Rows, Step};
use crate::error::Result;
use crate::telemetry::{Operation, count};
use crate::value::Digest;

const BATCH: i32 = 2000;
/// How often an instance asks whether a sweep is due, so that short-lived processes sweep too.
const LONGEST_NAP: Duration = Duration::from_secs(60);

/// What a sweep removed, across every graph of the database.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Swept {
    /// Receipts past their retention, of dropped labels, or of entities that other clients deleted.
    pub receipts: u64,
    /// Claims of entities that have been gone for the retention time, or of dropped labels.
    pub claims: u64,
    /// Messages past their retention that every subscription has passed.
    pub messages: u64,
}

impl Swept {
    /// Adds one batch, and says whether that was full.
    fn add(&mut self, batch: &Row) -> Result<bool> {
        let removed = |column| batch.try_get::<_, i64>(column).map(i64::unsigned_abs);
        let (receipts, claims) = (removed("receipts")?, removed("claims")?);
        self.receipts += receipts;
        self.claims += claims;
        count!("graph_once_swept_total", receipts, "kind" => "receipts");
        count!("graph_once_swept_total", claims, "kind" => "claims");
        Ok(receipts.max(claims) >= u64::from(BATCH.unsigned_abs()))
    }
}

/// Runs one batch in a transaction of its own, and shows other instances that a sweep is under way.
async fn run_batch(engine: &Engine, batch: &Call) -> Result<Rows> {
    let steps = [Step::Call(batch), Step::Script("UPDATE graph_once.sweeps SET active_at = now()")];
    Ok(engine.commit(&steps).await?.into_iter().next().unwrap_or_default())
}

pub(super) async fn sweep(engine: &Engine) -> Result<Swept> {
    sweep_all(engine, true).await
}

async fn sweep_all(engine: &Engine, compares_graphs: bool) -> Result<Swept> {
    let all = async {
        let mut swept = Swept::default();
        // The longest step, whose failure must not keep the rest from expiring.
        let compared = if compares_graphs { release_abandoned_claims(engine, &mut swept).await } else { Ok(()) };
        let expired = Call::new("SELECT * FROM graph_once.sweep_expired($1)").bind(Type::INT4, BATCH);
        while swept.add(run_batch(engine, &expired).await?.first()?)? {}
        sweep_dropped_labels(engine, &mut swept).await?;
        swept.messages = trim_log(engine).await?;
        engine.db.call(&Call::new("UPDATE graph_once.sweeps SET finished_at = now()")).await?;
        compared.map(|()| swept)
    };
    Operation::start("sweep", "").run(all).await
}

/// Lets the claims expire whose entities other clients deleted, or gave another key. This reads every graph.
async fn release_abandoned_claims(engine: &Engine, swept: &mut Swept) -> Result<()> {
    let take = "UPDATE graph_once.sweeps SET compared_at = now() WHERE graph_once.is_caller_a_writer() RETURNING true";
    if engine.db.call(&Call::new(take)).await?.0.is_empty() {
        return Ok(());
    }
    for graph in engine.db.call(&Call::new("SELECT id FROM graph_once.live_graphs")).await?.0 {
        let find = Call::new("SELECT * FROM graph_once.abandoned_claims($1, $2)")
            .bind(Type::UUID, graph.try_get::<_, Digest>("id")?)
            .bind(Type::INT4, BATCH);
        let compare = || async { engine.db.session().await?.without_reply_timeout().call(&find).await };
        let batches = engine.retrying(compare).await?;
        for batch in batches.0 {
            let release = Call::new("SELECT graph_once.release_claims($1, $2, $3)")
                .bind(Type::UUID_ARRAY, batch.try_get::<_, Vec<Digest>>("keys")?)
                .bind(Type::TEXT_ARRAY, batch.try_get::<_, Vec<&str>>("writers")?)
                .bind(Type::INT8, engine.settings.retention_millis());
            let receipts = run_batch(engine, &release).await?.value::<i64>()?.unsigned_abs();
            swept.receipts += receipts;
            count!("graph_once_swept_total", receipts, "kind" => "receipts");
        }
    }
    Ok(())
}

/// Claims have no index by label, which every write would pay for. So after a drop, this pages through them all.
pub(crate) async fn sweep_dropped_labels(engine: &Engine, swept: &mut Swept) -> Result<()> {
    let find = Call::new("SELECT ARRAY(SELECT id FROM graph_once.labels EXCEPT SELECT id FROM graph_once.live_labels)");
    let dropped: Vec<i32> = engine.db.call(&find).await?.value()?;
    let mut next = (!dropped.is_empty()).then_some(Digest([0; 16]));
    while let Some(after) = next {
        let page = Call::new("SELECT * FROM graph_once.sweep_dropped($1, $2, $3)")
            .bind(Type::INT4_ARRAY, &dropped)
            .bind(Type::UUID, after)
            .bind(Type::INT4, BATCH);
        let page = run_batch(engine, &page).await?;
        swept.add(page.first()?)?;
        next = page.first()?.try_get("last")?;
    }
    Ok(())
}

async fn trim_log(engine: &Engine) -> Result<u64> {
    let partitions: Vec<i32> = engine.apply(&Call::new("SELECT graph_once.partitions_to_trim()")).await?.value()?;
    let mut trimmed = 0;
    for partition in partitions {
        let trim = Call::new("SELECT * FROM graph_once.trim_partition($1, $2)");
        let trim = trim.bind(Type::INT4, partition).bind(Type::INT4, BATCH);
        let mut has_more = true;
        while has_more {
            let batch = run_batch(engine, &trim).await?;
            let messages = batch.value::<i64>()?.unsigned_abs();
            count!("graph_once_swept_total", messages, "kind" => "messages");
            (trimmed, has_more) = (trimmed + messages, batch.first()?.try_get("has_more")?);
        }
    }
    Ok(trimmed)
}

/// The background sweep. It ends when this is dropped.
pub(super) struct Sweeper(JoinHandle<()>);

impl Sweeper {
    pub fn start(engine: Engine, interval: Duration) -> Self {
        Self(engine.db.clone().spawn(async move {
            loop {
                tokio::time::sleep(interval.min(LONGEST_NAP)).await;
                if let Err(error) = sweep_if_due(&engine, interval).await {
                    tracing::warn!(target: "graph_once", %error, "the background sweep failed and will be tried again");
                }
            }
        }))
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Of all instances, the one whose update finds the sweep due runs it. Writers go first, as only they release claims.
async fn sweep_if_due(engine: &Engine, interval: Duration) -> Result<()> {
    // Comparing the graphs with their claims is dear, and what it finds is kept for the retention time anyway.
    let take = Call::new(
        "UPDATE graph_once.sweeps SET active_at = now() \
         WHERE active_at IS NULL OR active_at <= now() - interval '1 second' \
           * ($1 + CASE WHEN graph_once.is_caller_a_writer() THEN 0 ELSE 2 * $3 END) \
         RETURNING coalesce(compared_at <= now() - least($2 * interval '1 ms', '1 day'), true)",
    );
    let take = take.bind(Type::FLOAT8, interval.as_secs_f64()).bind(Type::INT8, engine.settings.retention_millis());
    let take = take.bind(Type::FLOAT8, interval.min(LONGEST_NAP).as_secs_f64());
    let Some(taken) = engine.db.call(&take).await?.0.pop() else { return Ok(()) };
    sweep_all(engine, taken.try_get(0)?).await.map(drop)
}
