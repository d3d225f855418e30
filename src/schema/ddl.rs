//! Transactions that change the schema, one process at a time.

use std::sync::Arc;

use postgres_types::Type;

use crate::db::{Call, Db, Session, Step, wait_millis};
use crate::error::{Cause, Result};

/// Opens a transaction for DDL, under the lock that lets one process at a time change `subject`.
pub(crate) async fn begin_ddl(db: &Arc<Db>, subject: &str) -> Result<Session<'static>> {
    let mut session = begin_alone(db, subject).await?;
    session.script("SET LOCAL search_path = ag_catalog, pg_temp; SET LOCAL client_min_messages = warning").await?;
    Ok(session)
}

/// The same under the session's own search path, which the triggers of a label's table need.
pub(crate) async fn begin_alone(db: &Arc<Db>, subject: &str) -> Result<Session<'static>> {
    let mut session = db.session().await?;
    let wait = wait_millis(db.timeouts.connection);
    let begin = format!("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {wait}");
    session.set_rollback(Some("ROLLBACK".into()));
    session.run(&[Step::Script(&begin), Step::Call(&lock_ddl(subject))]).await?;
    Ok(session)
}

pub(crate) fn lock_ddl(subject: &str) -> Call {
    Call::new("SELECT pg_advisory_xact_lock(hashtext('graph_once'), hashtext($1))").bind(Type::TEXT, subject)
}

pub(crate) async fn commit_ddl(mut session: Session<'_>) -> Result<()> {
    session.script("COMMIT").await?;
    session.set_rollback(None);
    Ok(())
}

/// Runs `create` again if it lost to another client, who takes no lock of ours and may have made
/// the same graph or label by first using it.
pub(super) async fn despite_races<T, F: Future<Output = Result<T>>>(create: impl Fn() -> F) -> Result<T> {
    match create().await {
        Err(error)
            if matches!(
                error.why(),
                Cause::Duplicate | Cause::IdTaken | Cause::NameTaken | Cause::BadSchema | Cause::Deadlock
            ) =>
        {
            create().await
        }
        result => result,
    }
}
