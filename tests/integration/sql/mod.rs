//! The calls of SQL clients. The model test holds their results; these hold the rest.

mod clients;
mod input;
mod triggers;
mod values;

use tokio_postgres::Client;
use tokio_postgres::types::ToSql;

use crate::support::{World, bare_client};

/// A world, and a client of it that has set and loaded nothing.
async fn start() -> (World, Client) {
    let world = World::new().await;
    let client = bare_client(world.database.url()).await;
    (world, client)
}

/// Each row of `SELECT {columns}` as text, with the parameters as text too.
async fn rows(client: &Client, columns: &str, parameters: &[&str]) -> Result<Vec<String>, tokio_postgres::Error> {
    let parameters: Vec<&(dyn ToSql + Sync)> = parameters.iter().map(|text| text as _).collect();
    let sql =
        format!("SELECT (SELECT string_agg(value, ' ') FROM json_each_text(to_json(r))) FROM (SELECT {columns}) r");
    Ok(client.query(&sql, &parameters).await?.iter().map(|row| row.get(0)).collect())
}

/// The one row of `SELECT {columns}`.
async fn row(client: &Client, columns: &str, parameters: &[&str]) -> String {
    let rows = rows(client, columns, parameters).await.unwrap_or_else(|error| panic!("{columns}: {error:?}"));
    let [row] = rows.try_into().unwrap();
    row
}

/// The SQLSTATE and the message of a call that fails.
async fn refusal(client: &Client, call: &str, parameters: &[&str]) -> String {
    let error = rows(client, &format!("* FROM graph_once.{call}"), parameters).await.expect_err(call);
    let error = error.as_db_error().unwrap();
    format!("{} {}", error.code().code(), error.message())
}
