//! A savepoint that may be dropped at any moment, which sqlx's nested `Transaction` may not.
//!
//! Dropped while it begins, that one also rolls back the transaction around it. Dropped while it commits, it rolls
//! back to a savepoint that is gone, which fails the transaction around it. So this drives sqlx's transaction manager
//! itself, and first sets a spare savepoint of the same name for a late rollback to find.

use futures_util::FutureExt;
use sqlx::postgres::PgTransactionManager;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, Row};
use sqlx_core::transaction::{TransactionManager, begin_ansi_transaction_sql, commit_ansi_transaction_sql};

use super::SqlxLink;
use crate::error::{Error, ErrorKind, Result};

pub(in crate::db) struct SqlxSavepoint<'a> {
    connection: &'a mut PgConnection,
    backend: i32,
    /// How many transactions and savepoints sqlx counts with this one.
    depth: usize,
}

impl<'a> SqlxSavepoint<'a> {
    pub async fn open(connection: &'a mut PgConnection) -> Result<Self> {
        let outer_depth = PgTransactionManager::get_transaction_depth(connection);
        if outer_depth == 0 {
            return Err(Error::new(ErrorKind::TransactionFailed, "the sqlx transaction has been rolled back"));
        }
        // In a transaction that has failed this is an error, where `begin` would roll back to an earlier savepoint.
        let spare = format!("{}; SELECT pg_catalog.pg_backend_pid()", begin_ansi_transaction_sql(outer_depth).as_str());
        let backend = connection.fetch_one(AssertSqlSafe(spare)).await?.try_get(0)?;
        PgTransactionManager::begin(connection, None).await?;
        Ok(Self { connection, backend, depth: outer_depth + 1 })
    }

    pub fn link(&mut self) -> SqlxLink<'_> {
        SqlxLink { connection: self.connection, backend: self.backend }
    }

    pub async fn release(self) -> Result<()> {
        // One level further out, the same call would commit the caller's transaction.
        if self.present_depth() != self.depth {
            let message = "a nested sqlx transaction was dropped as it began, or was left open";
            return Err(Error::new(ErrorKind::TransactionFailed, message));
        }
        PgTransactionManager::commit(self.connection).await?;
        let release_spare = commit_ansi_transaction_sql(self.depth);
        self.connection.execute(release_spare).await?;
        Ok(())
    }

    fn present_depth(&self) -> usize {
        PgTransactionManager::get_transaction_depth(self.connection)
    }
}

impl Drop for SqlxSavepoint<'_> {
    fn drop(&mut self) {
        while self.present_depth() >= self.depth {
            PgTransactionManager::start_rollback(self.connection);
            // sqlx would send it with the caller's next statement, and our claims would be held until then.
            let _ = self.connection.ping().now_or_never();
        }
    }
}
