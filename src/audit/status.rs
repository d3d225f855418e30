//! What a database holds, at a glance.

use serde::Serialize;

use super::catalog::Catalog;
use super::{Admin, LabelStatus};
use crate::consumer;
use crate::db::Call;
use crate::error::Result;
use crate::schema::Survey;
use crate::telemetry::Operation;

/// The state of every graph of a database.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Every label, by graph.
    pub labels: Vec<LabelStatus>,
    /// How many receipts are stored.
    pub receipts: u64,
    /// How many of them are past their retention, and wait for a sweep.
    pub expired_receipts: u64,
    /// When a sweep last finished, in RFC 3339.
    pub last_sweep: Option<String>,
    /// Each subscription's state, lag and dead letters.
    pub subscriptions: Vec<consumer::Status>,
}

impl Admin {
    /// The labels, receipts, last sweep and subscriptions. It changes nothing.
    pub async fn status(&self) -> Result<Status> {
        let status = async {
            let mut session = self.db().session().await?.without_reply_timeout();
            let labels = Catalog::read(&mut session, None).await?.labels();
            if Survey::take(&mut session).await?.schema_version == 0 {
                return Ok(Status { labels, ..Status::default() });
            }
            let rows = session.call(&Call::new(include_str!("../../sql/statements/retention.sql"))).await?;
            drop(session);
            let row = rows.first()?;
            let count = |column| row.try_get(column).map(i64::unsigned_abs);
            Ok(Status {
                labels,
                receipts: count("receipts")?,
                expired_receipts: count("expired_receipts")?,
                last_sweep: row.try_get("last_sweep")?,
                subscriptions: self.database.subscriptions().list().await?,
            })
        };
        Operation::start("status", "").run(status).await
    }
}
