//! The user's own SQL in a `GraphTx`.

use postgres_types::ToSql;
use tokio_postgres::{Client, Row};

use super::GraphTx;
use super::tx::Risk;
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
    pub fn sql(&mut self) -> Sql<'_, 'a> {
        Sql(self)
    }
}

macro_rules! statements {
    ($($(#[$doc:meta])* $name:ident -> $output:ty;)*) => {$(
        $(#[$doc])*
        pub async fn $name(&mut self, sql: &str, params: &[&(dyn ToSql + Sync)]) -> Result<$output> {
            self.run(sql, async |client| client.$name(sql, params).await).await
        }
    )*};
}

impl Sql<'_, '_> {
    statements! {
        /// Runs a statement, and returns how many rows it changed.
        execute -> u64;
        /// Runs a statement, and returns its rows.
        query -> Vec<Row>;
        /// Runs a statement that returns exactly one row.
        query_one -> Row;
        /// Runs a statement that returns at most one row.
        query_opt -> Option<Row>;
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
            self.0.note_sql();
            self.0.run(&[], Risk::None).await?;
            let call = self.0.underway();
            let result = call.tx.session.drive(statement).await;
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
