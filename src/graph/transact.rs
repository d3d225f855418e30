//! Transactions that we begin and end.

use std::time::Duration;

use tracing::Span;

use super::{Graph, GraphTx};
use crate::database::{Isolation, Transaction};
use crate::error::{Cause, Error, Result};
use crate::telemetry::Operation;

/// Why a closure's transaction did not commit.
pub(super) struct Aborted<E> {
    /// What failed the transaction, if something did.
    ours: Option<Error>,
    /// What the closure returned.
    theirs: E,
}

impl<E: From<Error>> From<Error> for Aborted<E> {
    fn from(error: Error) -> Self {
        Self { ours: Some(error.clone()), theirs: error.into() }
    }
}

impl<E> Aborted<E> {
    pub fn by_closure(tx: &GraphTx<'_>, error: E) -> Self {
        Self { ours: tx.failure().cloned(), theirs: error }
    }

    /// Ends `operation` with `result`, and gives the result as the caller sees it.
    pub fn report<T>(result: Result<T, Self>, operation: &Operation) -> Result<T, E> {
        let aborted = result.as_ref().err();
        let ours = aborted.and_then(|aborted| aborted.ours.as_ref());
        operation.end(aborted.map(|_| ours.map_or("aborted", |error| error.kind().as_str())), ours);
        result.map_err(|aborted| aborted.theirs)
    }
}

impl Graph {
    /// Takes a connection for a READ COMMITTED transaction. `BEGIN` travels with the first call on it.
    pub async fn begin(&self) -> Result<GraphTx<'static>> {
        self.begin_at(Isolation::ReadCommitted).await
    }

    /// Like [`begin`](Self::begin), at another isolation level.
    pub async fn begin_at(&self, isolation: Isolation) -> Result<GraphTx<'static>> {
        self.operation("begin").run(self.new_tx(isolation)).await
    }

    async fn new_tx(&self, isolation: Isolation) -> Result<GraphTx<'static>> {
        let session = self.engine().db.session().await?;
        Ok(GraphTx::new(self, Transaction::new(session, isolation)))
    }

    /// Runs `work` in a transaction, which commits if it returns `Ok` and rolls back if not.
    ///
    /// `work` runs again after a deadlock, a serialization failure or a lost connection. After a
    /// lost commit reply it runs again only if every write had a receipt.
    ///
    /// ```
    /// # use graph_once::*;
    /// # use serde_json::json;
    /// # async fn example(graph: Graph, ada: VertexKey) -> Result<()> {
    /// let written = graph.transact(async |tx| tx.upsert_vertex(&ada, json!({"city": "London"})).await).await?;
    /// # Ok(()) }
    /// ```
    pub async fn transact<T, E: From<Error>>(
        &self,
        work: impl AsyncFnOnce(&mut GraphTx<'_>) -> Result<T, E> + Clone,
    ) -> Result<T, E> {
        self.transact_at(Isolation::ReadCommitted, work).await
    }

    /// Like [`transact`](Self::transact), at another isolation level.
    pub async fn transact_at<T, E: From<Error>>(
        &self,
        isolation: Isolation,
        work: impl AsyncFnOnce(&mut GraphTx<'_>) -> Result<T, E> + Clone,
    ) -> Result<T, E> {
        let operation = self.operation("transact");
        Aborted::report(operation.within(self.run_until_final(isolation, work)).await, &operation)
    }

    async fn run_until_final<T, E: From<Error>>(
        &self,
        isolation: Isolation,
        work: impl AsyncFnOnce(&mut GraphTx<'_>) -> Result<T, E> + Clone,
    ) -> Result<T, Aborted<E>> {
        let mut tries = self.engine().tries();
        loop {
            let pause = match self.run_once(isolation, work.clone()).await {
                Err(Aborted { ours: Some(error), theirs }) => match tries.after(error.clone(), &Span::current()) {
                    Ok(pause) => pause,
                    Err(last) if last.why() != Cause::CommitUnanswered => {
                        return Err(Aborted { ours: Some(last), theirs });
                    }
                    Err(unknown) => return Err(unknown.into()),
                },
                Err(aborted) => return Err(tries.doubt(false).map_or(aborted, Aborted::from)),
                Ok(value) => return Ok(value),
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn run_once<T, E: From<Error>>(
        &self,
        isolation: Isolation,
        work: impl AsyncFnOnce(&mut GraphTx<'_>) -> Result<T, E>,
    ) -> Result<T, Aborted<E>> {
        let mut tx = self.new_tx(isolation).await?;
        let value = match work(&mut tx).await {
            Ok(value) => value,
            Err(error) => {
                tx.transaction.roll_back().await;
                return Err(Aborted::by_closure(&tx, error));
            }
        };
        tx.end_with_commit().await?;
        Ok(value)
    }

    /// Runs one call in a transaction of its own. `call` gets that and how long it may wait, and gives it back.
    pub(super) async fn commit_alone<T, F: Future<Output = (Result<T>, GraphTx<'static>)>>(
        &self,
        wait: Duration,
        call: impl Fn(GraphTx<'static>, Duration) -> F,
    ) -> Result<T> {
        let call = &call;
        let attempt = |transaction, wait| async move {
            let (value, mut tx) = call(GraphTx::new(self, transaction), wait).await;
            value.map(|value| async move { tx.end_with_commit().await.map(|()| value) })
        };
        self.services.tasks().waiters.commit_in_turns(wait, attempt).await
    }
}
