//! A transaction, and what keeps its `commit` honest.

use std::sync::Arc;
use std::time::Duration;

use super::Graph;
use crate::database::Isolation;
use crate::database::engine::RUN_DEFERRED;
use crate::db::{Call, Rows, Session, Step, wait_millis};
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
    pub(super) session: Session<'a>,
    /// `None` inside the caller's own transaction.
    isolation: Option<Isolation>,
    is_open: bool,
    /// Whether it holds the tag by which a call that waits too long is found.
    is_tagged: bool,
    /// Statements that need no answer of their own, and so travel with the next call.
    pending: String,
    failure: Option<Error>,
    /// Whether it may have changed the graph.
    has_written: bool,
    /// Whether this connection may have cached paths that a rollback would make wrong.
    has_read_own_writes: bool,
    has_run_sql: bool,
    /// Its one call is all that it will commit.
    pub(super) is_one_call: bool,
    repeat: Repeat,
    pub(super) once_depth: u32,
}

/// What a call's statements may do besides their work.
#[derive(Clone, Copy)]
pub(super) enum Risk {
    None,
    /// Wait for locks, for this long in all.
    Waiting(Duration),
    /// Crash the server, as some Cypher does.
    Crashing,
}

/// Part of a transaction that can be undone alone.
#[derive(Clone, Copy)]
pub(crate) enum Block {
    /// Nothing came before it, so it needs no savepoint.
    Whole,
    Savepoint,
}

/// Fails the transaction if the call that holds this is dropped before `finish`.
pub(crate) struct Underway<'t, 'a> {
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
    /// `isolation` is `None` where the caller's transaction is open already.
    pub(super) fn new(graph: &Graph, session: Session<'a>, isolation: Option<Isolation>) -> Self {
        Self {
            graph: graph.clone(),
            session,
            isolation,
            is_tagged: false,
            is_open: isolation.is_none(),
            pending: String::new(),
            failure: None,
            has_written: false,
            has_read_own_writes: false,
            has_run_sql: false,
            is_one_call: false,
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
        operation.within(self.end_with_rollback()).await;
        operation.end(None, None);
        Ok(())
    }

    pub(super) async fn end_with_commit(&mut self) -> Result<()> {
        if let Err(failed) = self.check_usable() {
            self.end_with_rollback().await;
            return Err(failed);
        }
        if !self.is_open {
            return Ok(());
        }
        // The user's SQL may have ended the transaction. COMMIT would not say so, but SAVEPOINT does.
        let check = self.has_run_sql.then_some("SAVEPOINT graph_once");
        // The owner's deferred constraints may wait for a lock.
        let limit = format!("SET LOCAL lock_timeout = {}", wait_millis(self.graph.engine().settings.wait));
        let limit = self.has_written.then_some(&*limit);
        let before: Vec<_> = limit.into_iter().chain(check).collect();
        let written = self.has_written.then_some(&*self.graph.id);
        self.graph.engine().commit_open(&mut self.session, &before, written.as_slice(), self.repeat.is_safe()).await
    }

    /// Cannot fail to end the transaction: where ROLLBACK is not confirmed, the connection is closed.
    pub(super) async fn end_with_rollback(&mut self) {
        if self.is_open && !self.session.is_busy() && self.session.script(&self.undo_sql("ROLLBACK")).await.is_ok() {
            self.session.set_rollback(None);
        }
        self.is_open = false;
    }

    /// The error that failed the transaction.
    pub(crate) fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    pub(crate) fn check_usable(&self) -> Result<()> {
        let Some(cause) = self.failure.clone() else { return Ok(()) };
        let is_retryable = cause.is_retryable();
        Err(cause
            .leads_to(ErrorKind::TransactionFailed, "the transaction has failed and can only roll back")
            .with_retryable(is_retryable))
    }

    pub(crate) fn underway(&mut self) -> Underway<'_, 'a> {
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
        let mut pending = std::mem::take(&mut self.pending);
        if let Some(isolation) = self.isolation.filter(|_| !self.is_open) {
            pending.insert_str(0, &self.graph.engine().begin_sql(&mut self.session, isolation));
            self.is_open = true;
            self.session.set_rollback(Some(self.undo_sql("ROLLBACK")));
        }
        if matches!(risk, Risk::Waiting(_)) && !self.is_tagged {
            pending.push_str(&self.session.tag_sql());
            self.is_tagged = true;
        }
        let before = (!pending.is_empty()).then_some(Step::Script(&pending));
        let after = (self.is_one_call && matches!(risk, Risk::Waiting(_))).then_some(RUN_DEFERRED);
        let all: Vec<_> = before.into_iter().chain(steps.iter().copied()).chain(after).collect();

        let call = self.underway();
        let Self { session, graph, .. } = &mut *call.tx;
        // Boxed, or callers' futures nest deeper than the compiler allows.
        let replies = Box::pin(async {
            match risk {
                Risk::None => session.run(&all).await,
                Risk::Waiting(wait) => session.run_within(&graph.engine().db, &all, wait).await,
                Risk::Crashing => session.run_risky(&all).await,
            }
        })
        .await;
        call.finish();
        Ok(self.fail_on(replies)?.into_iter().skip(usize::from(before.is_some())).take(steps.len()).collect())
    }

    pub(super) async fn call_with(&mut self, risk: Risk, call: &Call) -> Result<Rows> {
        Ok(self.run(&[Step::Call(call)], risk).await?.pop().unwrap_or_default())
    }

    pub(crate) async fn call(&mut self, call: &Call) -> Result<Rows> {
        self.call_with(Risk::None, call).await
    }

    /// Notes a statement that keeps no receipt, and may change the graph.
    pub(crate) fn note_unguarded_write(&mut self) {
        self.has_written = true;
        self.repeat.add_other(self.once_depth > 0);
    }

    /// Replays alone need no refresh, which would cost every connection its cached paths.
    pub(super) fn note_writes(&mut self, writes: &[&Write], are_all_replays: bool) {
        self.has_written |= !are_all_replays;
        self.repeat.add(writes, self.once_depth > 0);
    }

    /// Notes a statement of the user's, which may traverse the graph.
    pub(super) fn note_traversal(&mut self) {
        if self.has_written && !self.has_read_own_writes {
            self.has_read_own_writes = true;
            self.session.set_rollback(self.is_open.then(|| self.undo_sql("ROLLBACK")));
        }
    }

    pub(super) fn note_sql(&mut self) {
        self.has_run_sql = true;
        self.note_unguarded_write();
        self.note_traversal();
    }

    fn undo_sql(&self, rollback: &str) -> Arc<str> {
        let refresh = self.has_read_own_writes.then(|| self.graph.engine().refresh_sql(&self.graph.id));
        refresh.flatten().map_or_else(|| rollback.into(), |refresh| format!("{rollback}; {refresh}").into())
    }

    pub(crate) fn open_block(&mut self) -> Block {
        if !self.is_open {
            return Block::Whole;
        }
        self.pending.push_str("SAVEPOINT graph_once;");
        Block::Savepoint
    }

    pub(crate) fn keep_block(&mut self, block: Block) {
        if let Block::Savepoint = block {
            self.pending.push_str("RELEASE graph_once;");
        }
    }

    /// Undoes the block at once, so that its claims are free. If that fails, so has the transaction.
    pub(crate) async fn undo_block(&mut self, block: Block) {
        let rollback = match block {
            Block::Whole => "ROLLBACK",
            Block::Savepoint => "ROLLBACK TO graph_once; RELEASE graph_once",
        };
        // The block may have taken the tag, which then goes with it.
        self.is_tagged = false;
        let undone = self.run(&[Step::Script(&self.undo_sql(rollback))], Risk::None).await;
        if undone.is_ok() && matches!(block, Block::Whole) {
            self.is_open = false;
            self.session.set_rollback(None);
        }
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
