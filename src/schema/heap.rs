//! Reading whole labels from their rows alone.
//!
//! No index is trusted, since the file loaders of AGE 1.5 and 1.6 write no index entries.

use std::sync::Arc;

use super::commit_ddl;
use crate::db::{Call, Db, Rows, Session};
use crate::error::Result;

/// A row policy makes a scan fail, since hidden vertices would make sound edges look dangling.
/// At this level a statement takes its snapshot once it has its locks, and so sees a table that was just rewritten.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; \
    SET LOCAL search_path = ag_catalog, pg_temp; SET LOCAL row_security = off; SET LOCAL extra_float_digits = 3; \
    SET LOCAL jit = off; SET LOCAL enable_nestloop = off; SET LOCAL enable_seqscan = on; \
    SET LOCAL enable_indexscan = off; SET LOCAL enable_indexonlyscan = off; SET LOCAL enable_bitmapscan = off";

/// Opens a transaction whose statements take as long as they need.
async fn begin(db: &Arc<Db>) -> Result<Session<'static>> {
    let mut session = db.session().await?.without_reply_timeout();
    session.set_rollback(Some("ROLLBACK".into()));
    session.script(BEGIN).await?;
    Ok(session)
}

/// Likewise, and they see one snapshot of `table`, which is its SQL name.
pub(super) async fn begin_snapshot(db: &Arc<Db>, table: &str) -> Result<Session<'static>> {
    let mut session = begin(db).await?;
    let lock = format!("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; LOCK TABLE ONLY {table} IN ACCESS SHARE MODE");
    session.script(&lock).await.map(|()| session)
}

/// Runs one statement with those settings.
pub(crate) async fn scan(db: &Arc<Db>, call: &Call) -> Result<Rows> {
    let mut session = begin(db).await?;
    let rows = session.call(call).await?;
    commit_ddl(session).await.map(|()| rows)
}
