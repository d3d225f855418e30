//! Writing inside the caller's own transaction.

use futures_util::future::BoxFuture;

use self::sealed::OpenSavepoint;
use super::transact::Aborted;
use super::{Graph, GraphTx};
use crate::database::Transaction;
use crate::db::{Call, Savepoint};
use crate::error::{Error, Result};

/// A transaction that [`Graph::join`] takes: tokio-postgres's, deadpool's, or with the feature `sqlx`, sqlx's.
pub trait Joinable: OpenSavepoint {}

impl Joinable for tokio_postgres::Transaction<'_> {}
impl Joinable for deadpool_postgres::Transaction<'_> {}
#[cfg(feature = "sqlx")]
impl Joinable for sqlx::PgTransaction<'_> {}
impl<T: Joinable> Joinable for &mut T {}

mod sealed {
    use super::{BoxFuture, Result, Savepoint};

    pub trait OpenSavepoint {
        fn open_savepoint(&mut self) -> BoxFuture<'_, Result<Savepoint<'_>>>;
    }
}

impl OpenSavepoint for tokio_postgres::Transaction<'_> {
    fn open_savepoint(&mut self) -> BoxFuture<'_, Result<Savepoint<'_>>> {
        Box::pin(Savepoint::in_postgres(self))
    }
}

impl OpenSavepoint for deadpool_postgres::Transaction<'_> {
    fn open_savepoint(&mut self) -> BoxFuture<'_, Result<Savepoint<'_>>> {
        Box::pin(Savepoint::in_postgres(self))
    }
}

#[cfg(feature = "sqlx")]
impl OpenSavepoint for sqlx::PgTransaction<'_> {
    fn open_savepoint(&mut self) -> BoxFuture<'_, Result<Savepoint<'_>>> {
        Box::pin(Savepoint::in_sqlx(self))
    }
}

impl<T: OpenSavepoint> OpenSavepoint for &mut T {
    fn open_savepoint(&mut self) -> BoxFuture<'_, Result<Savepoint<'_>>> {
        T::open_savepoint(self)
    }
}

impl Graph {
    /// Runs `work` in a savepoint of your own tokio-postgres, deadpool or sqlx transaction.
    ///
    /// If `work` fails or is dropped, only its part is undone. This never commits your transaction, retries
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
        transaction: &mut impl Joinable,
        work: impl AsyncFnOnce(&mut GraphTx<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let operation = self.operation("join");
        Aborted::report(operation.within(self.run_joined(transaction, work)).await, &operation)
    }

    async fn run_joined<T, E: From<Error>>(
        &self,
        transaction: &mut impl Joinable,
        work: impl AsyncFnOnce(&mut GraphTx<'_>) -> Result<T, E>,
    ) -> Result<T, Aborted<E>> {
        let mut savepoint = transaction.open_savepoint().await?;
        let session = savepoint.session(self.engine().db.timeouts.reply);
        let mut tx = GraphTx::new(self, Transaction::joined(session));
        let value = work(&mut tx).await.map_err(|error| Aborted::by_closure(&tx, error))?;
        tx.check_usable()?;
        savepoint.release().await?;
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
