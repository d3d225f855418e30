//! Noticing that the file loader of AGE 1.5 or 1.6 has written to a guarded label, past its indexes.

use std::sync::Arc;

use postgres_types::Type;

use super::commit_ddl;
use crate::db::{Call, Db, Template};
use crate::error::{Cause, Error, Result};
use crate::value::Label;

/// Guarded writes would not see such rows, and so repeat their keys and ids. The loader appends, so one page tells.
pub(super) async fn check_indexed_to_the_end(db: &Arc<Db>, label: &Label) -> Result<()> {
    let sql = Template::default().value("table", label.table());
    let probe = Call::new(sql.render(include_str!("../../sql/templates/unindexed_tail.sql"))?);
    let begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL enable_seqscan = off; SET LOCAL jit = off; \
                 SET LOCAL row_security = off; SET LOCAL lock_timeout = '1s'";
    let mut session = db.session().await?;
    session.set_rollback(Some("ROLLBACK".into()));
    session.script(begin).await?;
    let has_unindexed_rows = match session.call(&probe.bind(Type::TEXT, label.table())).await {
        // Declaring needs no right on the table, and waits for nobody.
        Err(error) if matches!(error.why(), Cause::Denied | Cause::LockTimeout) => return Ok(()),
        rows => rows?.value()?,
    };
    commit_ddl(session).await?;
    match has_unindexed_rows {
        true => Err(Error::setup(format!(
            "{} has rows that its indexes lack, as AGE's file loader leaves them: run `graph-once repair`",
            label.name
        ))),
        false => Ok(()),
    }
}
