//! Our part of the caller's own transaction. Dropping it undoes that part, and leaves the rest usable.

use std::time::Duration;

use super::Session;
use crate::error::Result;

/// Public only so that a sealed trait may name it.
pub struct Savepoint<'a>(Driver<'a>);

enum Driver<'a> {
    Postgres(tokio_postgres::Transaction<'a>),
    #[cfg(feature = "sqlx")]
    Sqlx(super::sqlx::SqlxSavepoint<'a>),
}

impl<'a> Savepoint<'a> {
    pub(crate) async fn in_postgres(transaction: &'a mut tokio_postgres::Transaction<'_>) -> Result<Self> {
        Ok(Self(Driver::Postgres(transaction.savepoint("graph_once_join").await?)))
    }

    #[cfg(feature = "sqlx")]
    pub(crate) async fn in_sqlx(connection: &'a mut sqlx::PgConnection) -> Result<Self> {
        Ok(Self(Driver::Sqlx(super::sqlx::SqlxSavepoint::open(connection).await?)))
    }

    pub(crate) fn session(&mut self, reply_timeout: Duration) -> Session<'_> {
        match &mut self.0 {
            Driver::Postgres(savepoint) => Session::borrowed(savepoint.client(), reply_timeout),
            #[cfg(feature = "sqlx")]
            Driver::Sqlx(savepoint) => Session::sqlx(savepoint.link(), reply_timeout),
        }
    }

    /// Makes our part one with the rest.
    pub(crate) async fn release(self) -> Result<()> {
        match self.0 {
            Driver::Postgres(savepoint) => Ok(savepoint.commit().await?),
            #[cfg(feature = "sqlx")]
            Driver::Sqlx(savepoint) => savepoint.release().await,
        }
    }
}
