//! The user's own SQL in a `GraphTx`.

use postgres_types::ToSql;
use tokio_postgres::{Client, Row};

use super::GraphTx;
use crate::database::Risk;
use crate::db::final_if_crashed;
use crate::error::Result;

/// Runs your own SQL in a [`GraphTx`]. It takes no claim and emits no event.
///
/// The methods are tokio-postgres's. Any error fails the transaction.
///
/// ```
/// # async fn example(tx: &mut graph_once::GraphTx<'_>) -> graph_once::Result<()> {
/// tx.sql().execute("UPDATE offsets SET next = $1", &[&42_i64]).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Sql<'t, 'a>(&'t mut GraphTx<'a>);

impl<'a> GraphTx<'a> {
    /// Your own SQL, in this transaction.
    ///
    /// Its types are tokio-postgres's, so each call is refused in a sqlx transaction. Use `GraphTx::sqlx` there.
    pub fn sql(&mut self) -> Sql<'_, 'a> {
        Sql(self)
    }

    /// Your own sqlx queries, in a [joined](crate::Graph::join) sqlx transaction (feature `sqlx`).
    ///
    /// They take no claim and emit no event. An error from `work` fails the join, and the reply timeout bounds all
    /// of it. In any other transaction the call is refused.
    ///
    /// ```
    /// # async fn example(tx: &mut graph_once::GraphTx<'_>) -> graph_once::Result<()> {
    /// let charge = sqlx::query("UPDATE accounts SET balance = balance - $1").bind(250);
    /// tx.sqlx(async |connection| charge.execute(connection).await).await?;
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "sqlx")]
    pub async fn sqlx<T>(&mut self, work: impl AsyncFnOnce(&mut sqlx::PgConnection) -> sqlx::Result<T>) -> Result<T> {
        let operation = self.graph.operation("sql");
        let run = async {
            if !self.transaction.session.is_sqlx() {
                return Err(crate::Error::invalid("tx.sqlx(..) runs only in a joined sqlx transaction: use tx.sql()"));
            }
            self.make_way_for_sql().await?;
            let call = self.underway();
            let result = call.tx.transaction.session.drive_sqlx(work).await;
            call.finish();
            self.fail_on(result)
        };
        operation.run(run).await
    }

    /// Sends what is pending, which cannot travel with a statement of the user's.
    async fn make_way_for_sql(&mut self) -> Result<()> {
        self.note_sql();
        self.run(&[], Risk::None).await.map(drop)
    }
}

impl Sql<'_, '_> {
    /// Runs a statement, and returns how many rows it changed.
    pub async fn execute(&mut self, sql: &str, params: &[&(dyn ToSql + Sync)]) -> Result<u64> {
        self.run(sql, async |client| client.execute(sql, params).await).await
    }

    /// Runs a statement, and returns its rows.
    pub async fn query(&mut self, sql: &str, params: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        self.run(sql, async |client| client.query(sql, params).await).await
    }

    /// Runs a statement that returns exactly one row.
    pub async fn query_one(&mut self, sql: &str, params: &[&(dyn ToSql + Sync)]) -> Result<Row> {
        self.run(sql, async |client| client.query_one(sql, params).await).await
    }

    /// Runs a statement that returns at most one row.
    pub async fn query_opt(&mut self, sql: &str, params: &[&(dyn ToSql + Sync)]) -> Result<Option<Row>> {
        self.run(sql, async |client| client.query_opt(sql, params).await).await
    }

    /// Runs statements that are separated by semicolons and have no parameters.
    pub async fn batch_execute(&mut self, sql: &str) -> Result<()> {
        self.run(sql, async |client| client.batch_execute(sql).await).await
    }

    async fn run<T>(
        &mut self,
        sql: &str,
        statement: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let operation = self.0.graph.operation("sql");
        let run = async {
            #[cfg(feature = "sqlx")]
            if self.0.transaction.session.is_sqlx() {
                return Err(crate::Error::invalid("tx.sql() cannot run in a sqlx transaction: use tx.sqlx(..)"));
            }
            self.0.make_way_for_sql().await?;
            let call = self.0.underway();
            let result = call.tx.transaction.session.drive(statement).await;
            call.finish();
            let result = result.map_err(|error| match sql.to_ascii_lowercase().contains("cypher") {
                true => final_if_crashed(error),
                false => error,
            });
            // Even the driver's own refusal, such as of the row count, may come after the statement has written.
            self.0.fail_on(result)
        };
        operation.run(run).await
    }
}
