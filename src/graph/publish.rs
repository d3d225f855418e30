//! The log's calls on `Graph` and `GraphTx`.

use std::time::Duration;

use postgres_types::Type;
use serde::Serialize;

use super::tx::Risk;
use super::{Graph, GraphTx};
use crate::database::DeclareTopic;
use crate::db::{Call, wait_millis};
use crate::error::{Error, ErrorKind, Result};
use crate::log::{Advance, CHANGES_PREFIX, Draft, Publication, Published, Topic};
use crate::telemetry::count;
use crate::value::name;

macro_rules! publishing {
    ($receiver:ty) => {
        /// Publishes a message, once for its topic, partition key and id.
        ///
        /// A repeat within the retention time succeeds as a [`Duplicate`](Published::Duplicate) and changes nothing.
        pub async fn publish(
            self: $receiver,
            topic: &Topic,
            partition_key: &str,
            id: &str,
            payload: impl Serialize,
        ) -> Result<Published> {
            let published = self.publish_all(&[Draft::new(topic, partition_key, id, payload)]).await?;
            published.first().copied().ok_or_else(|| Error::decode("the server gave no answer"))
        }

        /// Publishes all of the drafts in order, or none. The error of a bad one has its
        /// [`write_index`](Error::write_index).
        pub async fn publish_all(self: $receiver, drafts: &[Draft]) -> Result<Vec<Published>> {
            let operation = self.graph().operation("publish");
            operation.record("writes", drafts.len());
            let publish = async {
                let results = self.send_drafts(drafts).await?;
                let new = results.iter().filter(|&&result| result == Published::New).count();
                count!("graph_once_published_total", new as u64, "outcome" => "new");
                count!("graph_once_published_total", (results.len() - new) as u64, "outcome" => "duplicate");
                Ok(results)
            };
            operation.run(publish).await
        }
    };
}

impl Graph {
    /// Declares a topic. Topics belong to the database, so all of its graphs share them.
    ///
    /// ```
    /// # async fn example(graph: graph_once::Graph) -> graph_once::Result<()> {
    /// let orders = graph.topic("orders").partitions(16).await?;
    /// graph.publish(&orders, "order-7", "placed", serde_json::json!({"total": 250})).await?;
    /// # Ok(()) }
    /// ```
    pub fn topic(&self, name: &str) -> DeclareTopic {
        self.database().topic(name)
    }

    /// Declares the topic of this graph's change events, which is named `changes:` and the graph's name.
    pub fn change_topic(&self) -> DeclareTopic {
        self.topic(&format!("{CHANGES_PREFIX}{}", self.name()))
    }

    publishing!(&Self);

    async fn send_drafts(&self, drafts: &[Draft]) -> Result<Vec<Published>> {
        let shared = match drafts {
            [draft] if draft.is_small() => self.services.tasks().publisher.submit(draft.clone()).await,
            _ => return self.send_alone(drafts).await,
        };
        match shared {
            Ok(published) => Ok(vec![published]),
            // A later failure does not show that the group's failed too.
            Err(first) if first.kind() == ErrorKind::OutcomeUnknown => self.send_alone(drafts).await.or(Err(first)),
            Err(_) => self.send_alone(drafts).await,
        }
    }

    async fn send_alone(&self, drafts: &[Draft]) -> Result<Vec<Published>> {
        let wait = self.engine().settings.wait;
        self.commit_alone(wait, |mut tx, wait| async move { (tx.send_drafts_within(drafts, wait).await, tx) }).await
    }

    /// The position that [`GraphTx::advance_cursor`] last committed for `stream`: where to go on reading after.
    pub async fn cursor(&self, stream: &str) -> Result<Option<i64>> {
        let read = async {
            let sql = "SELECT (SELECT position FROM graph_once.stream_cursors WHERE graph = $1 AND stream = $2)";
            self.engine().apply(&self.stream_call(sql, stream)?).await?.value()
        };
        self.operation("cursor").run(read).await
    }

    fn stream_call(&self, sql: &'static str, stream: &str) -> Result<Call> {
        name::check_id("a stream's name", stream)?;
        Ok(Call::new(sql).bind(Type::UUID, self.id.id).bind(Type::TEXT, stream))
    }
}

impl GraphTx<'_> {
    publishing!(&mut Self);

    async fn send_drafts(&mut self, drafts: &[Draft]) -> Result<Vec<Published>> {
        self.send_drafts_within(drafts, self.graph.engine().settings.wait).await
    }

    async fn send_drafts_within(&mut self, drafts: &[Draft], wait: Duration) -> Result<Vec<Published>> {
        let publication = Publication::new(drafts, wait, self.graph.engine().settings.retention)?;
        publication.results(&self.run(&publication.steps(), Risk::Waiting(wait)).await?)
    }

    /// Moves this graph's cursor for an outside stream, such as a Kafka partition, forward to `position`.
    ///
    /// Call it before applying the stream's events, and skip those that are not above
    /// [`previous`](Advance::previous). Other readers of the stream wait until this transaction ends.
    ///
    /// ```
    /// # use graph_once::*;
    /// # async fn example(tx: &mut GraphTx<'_>, ada: VertexKey, offset: i64) -> Result<()> {
    /// if tx.advance_cursor("signups/3", offset).await?.moved {
    ///     tx.upsert_vertex(&ada, serde_json::json!({"active": true})).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn advance_cursor(&mut self, stream: &str, position: i64) -> Result<Advance> {
        let operation = self.graph.operation("advance_cursor");
        let advance = async {
            let call = self.graph.stream_call("SELECT graph_once.advance_stream($1, $2, $3, $4)", stream)?;
            let wait = self.graph.engine().settings.wait;
            let call = call.bind(Type::INT8, position).bind(Type::INT4, wait_millis(wait));
            self.note_unguarded_write();
            let previous = self.call_with(Risk::Waiting(wait), &call).await?.value()?;
            Ok(Advance { moved: previous < Some(position), previous })
        };
        operation.run(advance).await
    }

    /// Forgets an outside stream's cursor, so that the stream can be applied again from any position.
    pub async fn reset_cursor(&mut self, stream: &str) -> Result<()> {
        let operation = self.graph.operation("reset_cursor");
        let reset = async {
            let sql = "DELETE FROM graph_once.stream_cursors WHERE graph = $1 AND stream = $2";
            let call = self.graph.stream_call(sql, stream)?;
            self.note_unguarded_write();
            self.call(&call).await.map(drop)
        };
        operation.run(reset).await
    }
}
