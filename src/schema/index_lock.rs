//! The sole right to build a table's indexes. With it, an invalid index is no rival's build under way.

use std::sync::Arc;
use std::time::Duration;

use crate::db::{Call, Db, Session};
use crate::error::Result;
use crate::value::name::quote_literal;

pub(super) struct IndexLock {
    pub session: Session<'static>,
    unlock: Arc<str>,
}

impl IndexLock {
    /// `table` is its SQL name.
    pub async fn take(db: &Arc<Db>, table: &str) -> Result<Self> {
        let lock = format!("(hashtext('graph_once:indexes'), hashtext({}))", quote_literal(table));
        let mut session = db.session().await?.without_reply_timeout();
        let try_lock = Call::new(format!("SELECT pg_try_advisory_lock{lock}"));
        // A statement that waited would hold a snapshot, which the rival's build waits for in turn.
        while !session.call(&try_lock).await?.value::<bool>()? {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let unlock: Arc<str> = format!("SELECT pg_advisory_unlock{lock}").into();
        session.set_rollback(Some(unlock.clone()));
        Ok(Self { session, unlock })
    }

    pub async fn end(mut self) -> Result<()> {
        self.session.script(&self.unlock).await?;
        self.session.set_rollback(None);
        Ok(())
    }
}
