//! Publishing, on `Graph` and `GraphTx`.

use std::time::Duration;

use serde::Serialize;

use super::{Graph, GraphTx};
use crate::database::{DeclareTopic, Risk};
use crate::error::{Cause, Error, Result};
use crate::log::{CHANGES_PREFIX, Draft, Publication, Published, Topic};
use crate::telemetry::{Operation, count};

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

    /// [`GraphTx::publish`], committed by itself. Messages that arrive together share a commit.
    pub async fn publish(
        &self,
        topic: &Topic,
        partition_key: &str,
        id: &str,
        payload: impl Serialize,
    ) -> Result<Published> {
        only_result(&self.publish_all(&[Draft::new(topic, partition_key, id, payload)]).await?)
    }

    /// [`GraphTx::publish_all`], committed by itself.
    pub async fn publish_all(&self, drafts: &[Draft]) -> Result<Vec<Published>> {
        let operation = publish_operation(self, drafts);
        operation.run(self.send_drafts(drafts)).await.inspect(|results| count_published(results))
    }

    async fn send_drafts(&self, drafts: &[Draft]) -> Result<Vec<Published>> {
        let shared = match drafts {
            [draft] if draft.is_small() => self.services.tasks().publisher.submit(draft.clone()).await,
            _ => return self.send_alone(drafts).await,
        };
        match shared {
            Ok(published) => Ok(vec![published]),
            // A later failure does not show that the group's failed too.
            Err(first) if first.why() == Cause::CommitUnanswered => self.send_alone(drafts).await.or(Err(first)),
            Err(_) => self.send_alone(drafts).await,
        }
    }

    async fn send_alone(&self, drafts: &[Draft]) -> Result<Vec<Published>> {
        let wait = self.engine().settings.wait;
        self.commit_alone(wait, |mut tx, wait| async move { (tx.send_drafts(drafts, wait).await, tx) }).await
    }
}

impl GraphTx<'_> {
    /// Publishes a message, once for its topic, partition key and id.
    ///
    /// A repeat within the retention time succeeds as a [`Duplicate`](Published::Duplicate) and changes nothing.
    pub async fn publish(
        &mut self,
        topic: &Topic,
        partition_key: &str,
        id: &str,
        payload: impl Serialize,
    ) -> Result<Published> {
        only_result(&self.publish_all(&[Draft::new(topic, partition_key, id, payload)]).await?)
    }

    /// Publishes all of the drafts in order, or none. The error of a bad one has its
    /// [`write_index`](Error::write_index).
    pub async fn publish_all(&mut self, drafts: &[Draft]) -> Result<Vec<Published>> {
        let (operation, wait) = (publish_operation(&self.graph, drafts), self.graph.engine().settings.wait);
        operation.run(self.send_drafts(drafts, wait)).await.inspect(|results| count_published(results))
    }

    async fn send_drafts(&mut self, drafts: &[Draft], wait: Duration) -> Result<Vec<Published>> {
        let publication = Publication::new(drafts, wait, self.graph.engine().settings.retention)?;
        publication.results(&self.run(&publication.steps(), Risk::Waiting(wait)).await?)
    }
}

fn publish_operation(graph: &Graph, drafts: &[Draft]) -> Operation {
    let operation = graph.operation("publish");
    operation.record("writes", drafts.len());
    operation
}

fn only_result(results: &[Published]) -> Result<Published> {
    results.first().copied().ok_or_else(|| Error::decode("the server gave no answer"))
}

fn count_published(results: &[Published]) {
    let new = results.iter().filter(|&&result| result == Published::New).count();
    count!("graph_once_published_total", new as u64, "outcome" => "new");
    count!("graph_once_published_total", (results.len() - new) as u64, "outcome" => "duplicate");
}
