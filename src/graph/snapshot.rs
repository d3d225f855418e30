//! Making a label hold what a source holds now. sql/functions/snapshots.sql keeps its state.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use postgres_types::Type;
use serde::Serialize;
use serde_json::Map;

use super::{Graph, GraphTx};
use crate::database::Risk;
use crate::db::{Call, wait_millis};
use crate::error::{Error, Result};
use crate::value::{AnyLabel, Digest, Label, Numeric, encode_object, to_object};
use crate::write::{Batch, Write, Written};

/// Takes what a source holds now, a batch at a time, and then removes the rest of a label.
///
/// Only [`finish`](Self::finish) removes anything, so one that is dropped or whose process dies removes nothing.
///
/// ```
/// # use graph_once::*;
/// # use serde_json::json;
/// # async fn example(graph: Graph, hosts: VertexLabel) -> Result<()> {
/// let snapshot = graph.snapshot(&hosts).await?;
/// snapshot.write(Batch::new().upsert_vertex(hosts.key("web-1"), json!({"cores": 8}))).await?;
/// println!("{} hosts are gone", snapshot.finish().await?.removed);
/// # Ok(()) }
/// ```
#[must_use = "a snapshot removes nothing until it is finished"]
pub struct Snapshot {
    graph: Graph,
    id: Digest,
    /// Batches that are under way, failed or were dropped. Their entities would be taken for gone.
    unwritten: AtomicUsize,
}

/// What a finished [`Snapshot`] did with the entities that it did not mention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pruned {
    /// How many it deleted.
    pub removed: u64,
    /// How many it left, since another writer had written them after it began.
    pub spared: u64,
}

impl Graph {
    /// Begins a snapshot of a label. Call it before you read the source.
    pub async fn snapshot(&self, label: &impl AnyLabel) -> Result<Snapshot> {
        self.snapshot_matching(label, Map::new()).await
    }

    /// Begins a snapshot that removes only entities with these props, which are strings, numbers or booleans.
    pub async fn snapshot_matching(&self, label: &impl AnyLabel, props: impl Serialize) -> Result<Snapshot> {
        let (operation, label) = (self.operation("snapshot"), label.declared());
        operation.record("label", &*label.name);
        let list = self.listing_call(label, &props);
        let begin = async {
            let (list, engine) = (list?, self.engine());
            let send = || async { engine.db.session().await?.without_reply_timeout().call(&list).await };
            let id = engine.retrying(send).await?.value()?;
            Ok(Snapshot { graph: self.clone(), id, unwritten: AtomicUsize::new(0) })
        };
        operation.run(begin).await
    }

    fn listing_call(&self, label: &Label, props: &impl Serialize) -> Result<Call> {
        label.check_graph(&self.id)?;
        let props = to_object("the props to match", props)?;
        let is_scalar = |value: &serde_json::Value| {
            value
                .as_object()
                .map_or(!value.is_null() && !value.is_array(), |map| Numeric::from_serialized(map).is_some())
        };
        if !props.values().all(is_scalar) {
            return Err(Error::invalid("a snapshot matches by an object of strings, numbers and booleans"));
        }
        let call = Call::new("SELECT graph_once.list_for_snapshot($1, $2, $3)").bind(Type::TEXT, self.name());
        Ok(call.bind(Type::INT4, label.id).bind(Type::TEXT, encode_object(&props)?))
    }
}

impl Snapshot {
    /// Commits the batch as [`Graph::write`] does, and notes its entities as ones that stay.
    ///
    /// It takes no `_once` write. After any error the snapshot cannot be finished: begin another.
    pub async fn write(&self, batch: &Batch) -> Result<Vec<Written>> {
        self.unwritten.fetch_add(1, SeqCst);
        if let Some(index) = batch.writes.iter().position(|it| it.as_ref().is_ok_and(|write| write.keeps_receipt())) {
            let message = "a snapshot takes no _once write, whose replay says nothing of what is there now";
            return Err(Error::invalid(message).with_write_index(index));
        }
        // First, so that a snapshot which has ended writes nothing.
        let engine = self.graph.engine();
        let mention = Call::new("SELECT graph_once.mention($1, NULL, $2, $3)")
            .bind(Type::UUID, self.id)
            .bind_all(Type::UUID_ARRAY, batch.writes.iter().flatten().flat_map(Write::claims))
            .bind(Type::INT4, wait_millis(engine.settings.wait));
        engine.apply(&mention).await?;
        let written = self.graph.write(batch).await?;
        self.unwritten.fetch_sub(1, SeqCst);
        Ok(written)
    }

    /// Deletes, in one transaction, the entities that were there when it began and that no batch mentioned.
    ///
    /// It spares those that another writer has written meanwhile. A repeat removes no more, and gives the same counts.
    pub async fn finish(&self) -> Result<Pruned> {
        self.graph.transact(async |tx| self.finish_in(tx).await).await
    }

    /// [`finish`](Self::finish), as part of a transaction. That must be at READ COMMITTED.
    pub async fn finish_in(&self, tx: &mut GraphTx<'_>) -> Result<Pruned> {
        let finish = async {
            if self.unwritten.load(SeqCst) > 0 {
                return Err(Error::invalid(
                    "a batch of this snapshot has failed or has not ended, so finishing could remove its entities",
                ));
            }
            if tx.graph.id.id != self.graph.id.id {
                return Err(Error::invalid("this snapshot is of another graph than the transaction"));
            }
            let settings = self.graph.engine().settings;
            let call = Call::new("SELECT removed, spared FROM graph_once.remove_unmentioned($1, $2, $3)")
                .bind(Type::UUID, self.id)
                .bind(Type::INT4, wait_millis(settings.wait))
                .bind(Type::INT8, settings.retention_millis());
            tx.note_repeatable_delete();
            let counts = tx.call_with(Risk::Lengthy, &call).await?;
            let count = |name| counts.first()?.try_get(name).map(i64::unsigned_abs);
            Ok(Pruned { removed: count("removed")?, spared: count("spared")? })
        };
        self.graph.operation("finish_snapshot").run(finish).await
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("graph", &self.graph.name()).finish_non_exhaustive()
    }
}
