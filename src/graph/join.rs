//! Writing inside the caller's own transaction.

use super::transact::Aborted;
use super::{Graph, GraphTx};
use crate::database::Transaction;
use crate::db::{Call, Session};
use crate::error::{Error, Result};

impl Graph {
    /// Runs `work` in a savepoint of your own tokio-postgres or deadpool transaction.
    ///
    /// If `work` fails, only its part is undone. This never commits your transaction, retries
    /// nothing, and leaves your settings as they were. On AGE 1.8, call
    /// [`refresh_paths`](Self::refresh_paths) after your commit if you use variable-length paths.
    ///
    /// ```
    /// # use graph_once::*;
    /// # use serde_json::json;
    /// # async fn example(graph: Graph, ada: VertexKey, mut client: tokio_postgres::Client) -> Result<()> {
    /// let mut transaction = client.transaction().await?;
    /// transaction.execute("INSERT INTO signups VALUES ('ada')", &[]).await?;
    /// graph.join(&mut transaction, async |tx| tx.upsert_vertex_once(&ada, json!({})).await).await?;
    /// transaction.commit().await?;
    /// # Ok(()) }
    /// ```
    pub async fn join<T, E: From<Error>>(
        &self,
        transaction: &mut tokio_postgres::Transaction<'_>,
        work: impl AsyncFnOnce(&mut GraphTx<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let operation = self.operation("join");
        Aborted::report(operation.within(self.run_joined(transaction, work)).await, &operation)
    }

    async fn run_joined<T, E: From<Error>>(
        &self,
        transaction: &mut tokio_postgres::Transaction<'_>,
        work: impl AsyncFnOnce(&mut GraphTx<'_>) -> Result<T, E>,
    ) -> Result<T, Aborted<E>> {
        // The driver rolls back to the savepoint when it is dropped, whichever way this ends.
        let savepoint = transaction.savepoint("graph_once_join").await.map_err(Error::from)?;
        let session = Session::borrowed(savepoint.client(), self.engine().db.timeouts.reply);
        let mut tx = GraphTx::new(self, Transaction::joined(session));
        let value = work(&mut tx).await.map_err(|error| Aborted::by_closure(&tx, error))?;
        tx.check_usable()?;
        savepoint.commit().await.map_err(Error::from)?;
        Ok(value)
    }

    /// Makes every connection forget the variable-length paths that AGE 1.8 has cached for this graph.
    ///
    /// Our own commits do this. Call it after committing graph writes yourself.
    pub async fn refresh_paths(&self) -> Result<()> {
        let Some(sql) = self.engine().refresh_sql(&self.id) else { return Ok(()) };
        self.operation("refresh_paths").run(self.engine().db.call(&Call::new(sql))).await.map(drop)
    }
}
