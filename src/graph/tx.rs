//! A transaction, and what keeps its `commit` honest.

use super::Graph;
use crate::database::{Block, Risk, Transaction};
use crate::db::{Call, Rows, Step, wait_millis};
use crate::error::{Error, ErrorKind, Result};
use crate::write::{Repeat, Write};

/// A transaction on one graph. Dropping it rolls it back.
///
/// A refusal, such as `KeyReused` or a bad value, leaves it usable. A server error or a dropped
/// call fails it: later calls and [`commit`](Self::commit) then return an error.
///
/// ```
/// # use graph_once::*;
/// # use serde_json::json;
/// # async fn example(graph: Graph, people: VertexLabel) -> Result<()> {
/// let mut tx = graph.begin().await?;
/// let written = tx.upsert_vertex_once(people.key("ada@example.org"), json!({"name": "Ada"})).await?;
/// tx.commit().await?;
/// # Ok(()) }
/// ```
pub struct GraphTx<'a> {
    pub(crate) graph: Graph,
    pub(super) transaction: Transaction<'a>,
    failure: Option<Error>,
    /// Whether it may have changed the graph.
    has_written: bool,
    has_run_sql: bool,
    repeat: Repeat,
    pub(super) once_depth: u32,
}

/// Fails the transaction if the call that holds this is dropped before `finish`.
pub(super) struct Underway<'t, 'a> {
    pub tx: &'t mut GraphTx<'a>,
    is_finished: bool,
}

impl Underway<'_, '_> {
    pub fn finish(mut self) {
        self.is_finished = true;
    }
}

impl Drop for Underway<'_, '_> {
    fn drop(&mut self) {
        if !self.is_finished {
            let dropped = || Error::new(ErrorKind::TransactionFailed, "a call was dropped before it finished");
            self.tx.failure.get_or_insert_with(dropped);
        }
    }
}

impl<'a> GraphTx<'a> {
    pub(super) fn new(graph: &Graph, transaction: Transaction<'a>) -> Self {
        Self {
            graph: graph.clone(),
            transaction,
            failure: None,
            has_written: false,
            has_run_sql: false,
            repeat: Repeat::default(),
            once_depth: 0,
        }
    }

    /// The graph that it writes to. Calls on that run outside the transaction.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Commits. It returns `Ok` only if the server did.
    ///
    /// If the reply is lost the error is [`ErrorKind::OutcomeUnknown`].
    pub async fn commit(mut self) -> Result<()> {
        self.graph.operation("commit").run(self.end_with_commit()).await
    }

    /// Rolls back: claims, writes, receipts and messages go together.
    pub async fn rollback(mut self) -> Result<()> {
        let operation = self.graph.operation("rollback");
        operation.within(self.transaction.roll_back()).await;
        operation.end(None, None);
        Ok(())
    }

    pub(super) async fn end_with_commit(&mut self) -> Result<()> {
        if let Err(failed) = self.check_usable() {
            self.transaction.roll_back().await;
            return Err(failed);
        }
        // The user's SQL may have ended the transaction. COMMIT would not say so, but SAVEPOINT does.
        let check = self.has_run_sql.then_some("SAVEPOINT graph_once");
        // The owner's deferred constraints may wait for a lock.
        let limit = format!("SET LOCAL lock_timeout = {}", wait_millis(self.graph.engine().settings.wait));
        let limit = self.has_written.then_some(&*limit);
        let before: Vec<_> = limit.into_iter().chain(check).collect();
        let written = self.has_written.then_some(&*self.graph.id);
        self.transaction.commit(self.graph.engine(), &before, written.as_slice(), self.repeat.is_safe()).await
    }

    /// The error that failed the transaction.
    pub(crate) fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    pub(super) fn check_usable(&self) -> Result<()> {
        let Some(failure) = &self.failure else { return Ok(()) };
        let failed =
            failure.clone().leads_to(ErrorKind::TransactionFailed, "the transaction has failed and can only roll back");
        Err(failed.with_cause(failure.why()).with_retryable(failure.is_retryable()))
    }

    pub(super) fn underway(&mut self) -> Underway<'_, 'a> {
        Underway { tx: self, is_finished: false }
    }

    /// Passes `result` on, and fails the transaction if it is an error.
    pub(super) fn fail_on<T>(&mut self, result: Result<T>) -> Result<T> {
        if let Err(error) = &result {
            self.failure.get_or_insert_with(|| error.clone());
        }
        result
    }

    /// Runs `steps` in one round trip, after whatever was pending. Any error fails the transaction.
    pub(super) async fn run(&mut self, steps: &[Step<'_>], risk: Risk) -> Result<Vec<Rows>> {
        self.check_usable()?;
        let call = self.underway();
        // Boxed, or callers' futures nest deeper than the compiler allows.
        let replies = Box::pin(call.tx.transaction.run(call.tx.graph.engine(), steps, risk)).await;
        call.finish();
        self.fail_on(replies)
    }

    pub(super) async fn call_with(&mut self, risk: Risk, call: &Call) -> Result<Rows> {
        Ok(self.run(&[Step::Call(call)], risk).await?.pop().unwrap_or_default())
    }

    pub(crate) async fn call(&mut self, call: &Call) -> Result<Rows> {
        self.call_with(Risk::None, call).await
    }

    /// Notes a statement that keeps no receipt, and may change the graph.
    pub(super) fn note_unguarded_write(&mut self) {
        self.has_written = true;
        self.repeat.add_other(self.once_depth > 0);
    }

    /// Notes a statement that may delete entities, and that only replays if it is run again.
    pub(super) fn note_repeatable_delete(&mut self) {
        self.has_written = true;
        self.repeat.add_delete();
    }

    /// Replays alone need no refresh, which would cost every connection its cached paths.
    pub(super) fn note_writes(&mut self, writes: &[&Write], are_all_replays: bool) {
        self.has_written |= !are_all_replays;
        self.repeat.add(writes, self.once_depth > 0);
    }

    /// Notes a statement of the user's, which may traverse the graph.
    pub(super) fn note_traversal(&mut self) {
        // The connection may cache paths that a rollback would make wrong.
        if self.has_written {
            self.transaction.refresh_after_undo(self.graph.engine(), &self.graph.id);
        }
    }

    pub(super) fn note_sql(&mut self) {
        self.has_run_sql = true;
        self.note_unguarded_write();
        self.note_traversal();
    }

    /// Undoes the block at once, so that its claims are free. If that fails, so has the transaction.
    pub(super) async fn undo_block(&mut self, block: Block) {
        if self.failure.is_some() {
            return;
        }
        let call = self.underway();
        let undone = Box::pin(call.tx.transaction.undo_block(call.tx.graph.engine(), block)).await;
        call.finish();
        self.failure = undone.err();
    }
}

impl std::fmt::Debug for GraphTx<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("GraphTx")
            .field("graph", &self.graph.name())
            .field("failure", &self.failure)
            .finish_non_exhaustive()
    }
}
