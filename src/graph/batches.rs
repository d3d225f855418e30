//! Writing batches, on `GraphTx` and `Graph`. In a transaction, a single write is a batch of one.

use std::time::Duration;

use super::writes::count_write;
use super::{Graph, GraphTx};
use crate::database::retry::Deadline;
use crate::database::{Block, Risk};
use crate::error::{Error, Result};
use crate::telemetry::Operation;
use crate::write::{Batch, Plan, Settings, Write, Written};

impl GraphTx<'_> {
    /// Writes all of the batch or none of it. The error of a refusal has the
    /// [`write_index`](Error::write_index) of the first refused write.
    pub async fn write(&mut self, batch: &Batch) -> Result<Vec<Written>> {
        let operation = batch_operation(&self.graph, "write", batch);
        let send = async {
            let writes = all_or_first_error(checked(&self.graph, batch))?;
            self.send_all(&writes, self.graph.wait_for(&writes)).await
        };
        operation.run(send).await.inspect(|all| all.iter().for_each(count_write))
    }

    /// Writes those of the batch that are not refused, and gives one result for each write.
    ///
    /// The outer error is one that fails the whole transaction.
    pub async fn write_each(&mut self, batch: &Batch) -> Result<Vec<Result<Written>>> {
        let operation = batch_operation(&self.graph, "write_each", batch);
        let checked: Vec<_> = checked(&self.graph, batch).collect();
        let valid: Vec<_> = checked.iter().flatten().copied().collect();
        let results = operation.run(self.send_each(&valid, self.graph.wait_for(&valid))).await?;
        results.iter().flatten().for_each(count_write);
        Ok(with_invalid(results, checked))
    }

    pub(super) async fn send_each(&mut self, writes: &[&Write], wait: Duration) -> Result<Vec<Result<Written>>> {
        let (settings, deadline) = (Settings { wait, ..self.graph.engine().settings }, Deadline::after(wait));
        let mut plan = Plan::regrouped(writes, &settings)?;
        let mut replies = self.run(&plan.steps(), Risk::Waiting(wait)).await?;
        if self.fail_on(plan.was_ruled_out(&replies))? {
            if self.transaction.is_one_call() {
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
        let block = self.transaction.open_block();
        let written = self.send_each(writes, wait).await.and_then(all_or_first_error);
        match written {
            Ok(_) => self.transaction.keep_block(block),
            Err(_) => self.undo_block(block).await,
        }
        written
    }
}

impl Graph {
    /// [`GraphTx::write`], committed by itself.
    pub async fn write(&self, batch: &Batch) -> Result<Vec<Written>> {
        let operation = batch_operation(self, "write", batch);
        let send = async {
            let writes = all_or_first_error(checked(self, batch))?;
            self.send_all(&writes, self.wait_for(&writes)).await
        };
        operation.run(send).await.inspect(|all| all.iter().for_each(count_write))
    }

    /// [`GraphTx::write_each`], committed by itself.
    pub async fn write_each(&self, batch: &Batch) -> Result<Vec<Result<Written>>> {
        let operation = batch_operation(self, "write_each", batch);
        let checked: Vec<_> = checked(self, batch).collect();
        let valid: Vec<_> = checked.iter().flatten().copied().collect();
        let results = operation.run(self.send_each(&valid, self.wait_for(&valid))).await?;
        results.iter().flatten().for_each(count_write);
        Ok(with_invalid(results, checked))
    }

    pub(super) fn wait_for(&self, writes: &[&Write]) -> Duration {
        self.engine().settings.wait_for(writes)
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

/// The `results` of the valid writes, with the error of each invalid one in its place.
fn with_invalid(results: Vec<Result<Written>>, checked: Vec<Result<&Write>>) -> Vec<Result<Written>> {
    let mut results = results.into_iter();
    let result = |write: Result<&Write>| match write {
        Ok(_) => results.next(),
        Err(invalid) => Some(Err(invalid)),
    };
    checked.into_iter().filter_map(result).collect()
}
