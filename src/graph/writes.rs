//! The guarded writes of `GraphTx` and `Graph`.

use std::time::Duration;

use serde::Serialize;

use super::tx::{Block, Risk};
use super::{Graph, GraphTx};
use crate::database::retry::Deadline;
use crate::error::{Error, Result};
use crate::telemetry::{Operation, count};
use crate::value::{EdgeKey, VertexKey};
use crate::write::{Batch, Keep, Plan, Settings, Target, Write, Written};

macro_rules! guarded_writes {
    ($receiver:ty) => {
        /// Creates the vertex, or merges `props` into it, once.
        ///
        /// With a plain key it applies once per key, for as long as that vertex exists. With
        /// `key.request(id)` it applies once per key and request id, for at least the retention
        /// time. A repeat gets the stored response with `replayed` set, and other props or options
        /// are [`KeyReused`](crate::ErrorKind::KeyReused).
        pub async fn upsert_vertex_once(
            self: $receiver,
            key: impl Into<Target<VertexKey>>,
            props: impl Serialize,
        ) -> Result<Written> {
            self.write_one("upsert_vertex_once", Write::upsert(key.into(), &props, Keep::Receipt)).await
        }

        /// Creates the vertex, or merges `props` into it, free of races. A top-level null removes that property.
        ///
        /// It keeps no receipt, so a repeat applies again.
        pub async fn upsert_vertex(
            self: $receiver,
            key: impl Into<Target<VertexKey>>,
            props: impl Serialize,
        ) -> Result<Written> {
            self.write_one("upsert_vertex", Write::upsert(key.into(), &props, Keep::Nothing)).await
        }

        /// Like [`upsert_edge`](Self::upsert_edge), once, as in [`upsert_vertex_once`](Self::upsert_vertex_once).
        pub async fn upsert_edge_once(
            self: $receiver,
            key: impl Into<Target<EdgeKey>>,
            props: impl Serialize,
        ) -> Result<Written> {
            self.write_one("upsert_edge_once", Write::upsert(key.into(), &props, Keep::Receipt)).await
        }

        /// Creates the edge, or merges `props` into it, free of races.
        ///
        /// Both endpoints must exist, unless the key has [`create_endpoints`](EdgeKey::create_endpoints).
        pub async fn upsert_edge(
            self: $receiver,
            key: impl Into<Target<EdgeKey>>,
            props: impl Serialize,
        ) -> Result<Written> {
            self.write_one("upsert_edge", Write::upsert(key.into(), &props, Keep::Nothing)).await
        }

        /// Deletes the vertex and all of its edges. If there is none, the outcome is `Absent`.
        pub async fn delete_vertex(self: $receiver, key: impl Into<Target<VertexKey>>) -> Result<Written> {
            self.write_one("delete_vertex", Write::delete(key.into(), Keep::Nothing)).await
        }

        /// Like [`delete_vertex`](Self::delete_vertex), once per key and request id. It needs `key.request(id)`.
        pub async fn delete_vertex_once(self: $receiver, key: impl Into<Target<VertexKey>>) -> Result<Written> {
            self.write_one("delete_vertex_once", Write::delete(key.into(), Keep::Receipt)).await
        }

        /// Deletes the edge. If there is none, the outcome is `Absent`.
        pub async fn delete_edge(self: $receiver, key: impl Into<Target<EdgeKey>>) -> Result<Written> {
            self.write_one("delete_edge", Write::delete(key.into(), Keep::Nothing)).await
        }

        /// Like [`delete_edge`](Self::delete_edge), once per key and request id. It needs `key.request(id)`.
        pub async fn delete_edge_once(self: $receiver, key: impl Into<Target<EdgeKey>>) -> Result<Written> {
            self.write_one("delete_edge_once", Write::delete(key.into(), Keep::Receipt)).await
        }

        async fn write_one(self: $receiver, name: &'static str, write: Result<Write>) -> Result<Written> {
            let operation = self.graph().operation(name);
            let send = async {
                let write = write?;
                operation.record("label", &*write.key.label.name);
                write.key.label.check_graph(&self.graph().id)?;
                let written = self.send_one(write).await?;
                operation.record("outcome", written.outcome.as_str());
                operation.record("replayed", written.replayed);
                count_write(&written);
                Ok(written)
            };
            operation.run(send).await
        }

        /// Writes all of the batch or none of it. The error of a refusal has the
        /// [`write_index`](Error::write_index) of the first refused write.
        pub async fn write(self: $receiver, batch: &Batch) -> Result<Vec<Written>> {
            let operation = batch_operation(self.graph(), "write", batch);
            let send = async {
                let writes = all_or_first_error(checked(self.graph(), batch))?;
                self.send_all(&writes, self.graph().wait_for(&writes))
                    .await
                    .inspect(|all| all.iter().for_each(count_write))
            };
            operation.run(send).await
        }

        /// Writes those of the batch that are not refused, and gives one result for each write.
        ///
        /// The outer error is one that fails the whole transaction.
        pub async fn write_each(self: $receiver, batch: &Batch) -> Result<Vec<Result<Written>>> {
            let operation = batch_operation(self.graph(), "write_each", batch);
            let send = async {
                let checked: Vec<_> = checked(self.graph(), batch).collect();
                let valid: Vec<_> = checked.iter().flatten().copied().collect();
                let mut results = self.send_each(&valid, self.graph().wait_for(&valid)).await?.into_iter();
                results.as_slice().iter().flatten().for_each(count_write);
                Ok(checked
                    .into_iter()
                    .filter_map(|write| write.map_or_else(|error| Some(Err(error)), |_| results.next()))
                    .collect())
            };
            operation.run(send).await
        }
    };
}

impl GraphTx<'_> {
    guarded_writes!(&mut Self);

    async fn send_one(&mut self, write: Write) -> Result<Written> {
        let wait = self.graph.wait_for(&[&write]);
        self.send_each(&[&write], wait).await?.pop().unwrap_or_else(|| Err(Error::decode("the server gave no answer")))
    }

    async fn send_each(&mut self, writes: &[&Write], wait: Duration) -> Result<Vec<Result<Written>>> {
        let (settings, deadline) = (Settings { wait, ..self.graph.engine().settings }, Deadline::after(wait));
        let mut plan = Plan::regrouped(writes, &settings)?;
        let mut replies = self.run(&plan.steps(), Risk::Waiting(wait)).await?;
        if self.fail_on(plan.was_ruled_out(&replies))? {
            if self.is_one_call {
                // Its constraints are no longer deferred.
                self.undo_block(Block::Whole).await;
            }
            let wait = deadline.time_left();
            plan = Plan::in_call_order(writes, &Settings { wait, ..settings })?;
            replies = self.run(&plan.steps(), Risk::Waiting(wait)).await?;
        }
        let results = self.fail_on(plan.results(&replies))?;
        self.note_writes(writes, results.iter().all(|result| result.as_ref().is_ok_and(|written| written.replayed)));
        Ok(results)
    }

    async fn send_all(&mut self, writes: &[&Write], wait: Duration) -> Result<Vec<Written>> {
        let block = self.open_block();
        let written = self.send_each(writes, wait).await.and_then(all_or_first_error);
        match written {
            Ok(_) => self.keep_block(block),
            Err(_) => self.undo_block(block).await,
        }
        written
    }
}

/// Each of these commits by itself. Single writes that arrive together share a commit, which changes no result.
impl Graph {
    guarded_writes!(&Self);

    pub(super) fn graph(&self) -> &Self {
        self
    }

    fn wait_for(&self, writes: &[&Write]) -> Duration {
        self.engine().settings.wait_for(writes)
    }

    async fn send_one(&self, write: Write) -> Result<Written> {
        self.services.tasks().committer.submit(write).await
    }

    async fn send_each(&self, writes: &[&Write], wait: Duration) -> Result<Vec<Result<Written>>> {
        if writes.is_empty() {
            return Ok(Vec::new());
        }
        self.commit_alone(wait, |mut tx, wait| async move { (tx.send_each(writes, wait).await, tx) }).await
    }

    async fn send_all(&self, writes: &[&Write], wait: Duration) -> Result<Vec<Written>> {
        self.commit_alone(wait, |mut tx, wait| async move { (tx.send_all(writes, wait).await, tx) }).await
    }
}

fn batch_operation(graph: &Graph, name: &'static str, batch: &Batch) -> Operation {
    let operation = graph.operation(name);
    operation.record("writes", batch.len());
    operation
}

fn checked<'a>(graph: &Graph, batch: &'a Batch) -> impl Iterator<Item = Result<&'a Write>> {
    batch.writes.iter().map(|write| {
        let write = write.as_ref().map_err(Error::clone)?;
        write.key.label.check_graph(&graph.id).map(|()| write)
    })
}

fn all_or_first_error<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    results
        .into_iter()
        .enumerate()
        .map(|(index, result)| result.map_err(|error| error.with_write_index(index)))
        .collect()
}

fn count_write(written: &Written) {
    let outcome = if written.replayed { "replayed" } else { written.outcome.as_str() };
    count!("graph_once_writes_total", 1, "label" => written.label.clone(), "outcome" => outcome);
}
