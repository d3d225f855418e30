//! Runs statements that commit by themselves.

use std::sync::Arc;

use tracing::Span;

use super::retry::Tries;
use crate::db::{Call, Db, Rows, Session, Step, unknown_if_lost};
use crate::error::{Error, Result};
use crate::schema::Server;
use crate::value::GraphId;
use crate::write::Settings;

/// A database and how to write to it. Background tasks hold this, so they keep no `Graph` alive.
#[derive(Clone)]
pub(crate) struct Engine {
    pub db: Arc<Db>,
    pub server: Server,
    pub settings: Settings,
    pub max_retries: u32,
}

impl Engine {
    /// What must run after a commit to `graph`, on a server whose cached paths would stay stale.
    pub fn refresh_sql(&self, graph: &GraphId) -> Option<String> {
        self.server.has_stale_paths().then(|| format!("SELECT {}()", graph.object("refresh")))
    }

    /// Runs `steps` as one transaction in one round trip. They may change the graphs in `written`.
    ///
    /// A lost reply is `OutcomeUnknown`, and retryable if `has_receipts`.
    pub async fn commit(&self, steps: &[Step<'_>], written: &[&GraphId], has_receipts: bool) -> Result<Vec<Rows>> {
        self.commit_on(self.db.session().await?, steps, written, has_receipts).await
    }

    pub async fn commit_on(
        &self,
        mut session: Session<'_>,
        steps: &[Step<'_>],
        written: &[&GraphId],
        has_receipts: bool,
    ) -> Result<Vec<Rows>> {
        let refreshes: Vec<_> = written.iter().filter_map(|graph| self.refresh_sql(graph)).map(Call::new).collect();
        let is_wrapped = steps.len() > 1 || !self.server.defaults_to_read_committed;
        let wrap = |sql| is_wrapped.then_some(Step::Script(sql));
        let mut all: Vec<_> = wrap("BEGIN ISOLATION LEVEL READ COMMITTED").into_iter().collect();
        all.extend(steps.iter().copied().chain(wrap("COMMIT")));
        let committed_after = all.len();
        all.extend(refreshes.iter().map(Step::Call));

        session.mark_committing();
        let mut replies = session.pipeline(&all).await?;
        if is_wrapped && replies[committed_after - 1].is_err() {
            // On AGE 1.8, ending a failed transaction can itself fail and leave it open.
            session.set_rollback(Some("ROLLBACK".into()));
        }
        replies.drain(committed_after..).filter_map(Result::err).for_each(warn_not_refreshed);
        let replies: Result<Vec<_>> = replies.into_iter().collect();
        let replies = replies.map_err(|error| unknown_if_lost(error, has_receipts))?;
        Ok(replies.into_iter().skip(usize::from(is_wrapped)).take(steps.len()).collect())
    }

    /// Runs `steps`, which write nothing.
    pub async fn read(&self, steps: &[Step<'_>]) -> Result<Vec<Rows>> {
        self.retrying(|| async { self.db.session().await?.run(steps).await }).await
    }

    /// Runs `attempt` until it succeeds or its error is final.
    pub async fn retrying<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let mut tries = Tries::default();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => tokio::time::sleep(tries.after(error, self, &Span::current())?).await,
            }
        }
    }
}

/// The commit stands, so this is no error of the call's.
pub(super) fn warn_not_refreshed(error: Error) {
    tracing::warn!(target: "graph_once", %error, "cached paths may be stale until the next write");
}
