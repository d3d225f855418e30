//! Sends steps down the caller's sqlx connection.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Executor, PgConnection};
use tokio::time::timeout;

use super::codec::arguments;
use crate::db::driver_error::no_reply;
use crate::db::{Row, Rows, Step};
use crate::error::{Error, Result};

pub(in crate::db) struct SqlxLink<'a> {
    pub connection: &'a mut PgConnection,
    /// The server's process, which names the connection wherever the caller moves it.
    pub backend: i32,
}

impl SqlxLink<'_> {
    /// One at a time, as sqlx has no pipeline. They are in a transaction, so the first error is that of the rest too.
    pub async fn send_each(&mut self, steps: &[Step<'_>], reply_timeout: Duration) -> Vec<Result<Rows>> {
        let mut replies: Vec<Result<Rows>> = Vec::with_capacity(steps.len());
        for &step in steps {
            let reply = match replies.last() {
                Some(Err(error)) => Err(error.clone()),
                _ => match timeout(reply_timeout, self.send(step)).await {
                    Ok(reply) => reply.map_err(Error::from),
                    Err(_) => Err(no_reply(reply_timeout)),
                },
            };
            replies.push(reply);
        }
        replies
    }

    /// A call is prepared and kept as the connection's own statements are, unless its cache is off.
    async fn send(&mut self, step: Step<'_>) -> sqlx::Result<Rows> {
        match step {
            Step::Script(sql) => self.connection.execute(AssertSqlSafe(sql)).await.map(|_| Rows::default()),
            Step::Call(call) => {
                let query = sqlx::query_with(AssertSqlSafe(&*call.sql), arguments(call)?);
                Ok(Rows(self.connection.fetch_all(query).await?.into_iter().map(Row::Sqlx).collect()))
            }
        }
    }
}
