//! Runs statements that commit by themselves.

use std::sync::Arc;
use std::time::Duration;

use tracing::Span;

use super::Isolation;
use super::retry::{Deadline, Patience, Tries};
use super::settings::DatabaseSettings;
use crate::db::{Call, Db, Heartbeat, Rows, Session, Step, unknown_if_lost, wait_millis};
use crate::error::{Error, Result};
use crate::schema::Server;
use crate::value::GraphId;
use crate::write::{Settings, Writer};

/// Opens a transaction that several callers share. It defers nothing, or one's write could vouch for another's.
pub(super) const SHARE: &str = "SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL graph_once.check_sharing = on;";

/// How long a group's statements may run.
#[derive(Clone, Copy)]
pub(super) struct TimeLimit {
    pub each_statement: Duration,
    /// Whether they hold the writes of several callers.
    pub is_shared: bool,
}

/// A database whose schema fits, and how to write to it. Background tasks hold this, so they keep no handle alive.
#[derive(Clone)]
pub(crate) struct Engine {
    pub db: Arc<Db>,
    pub server: Server,
    pub settings: Settings,
    max_retries: u32,
    pub heartbeat: Heartbeat,
}

impl Engine {
    pub(super) async fn new(db: Arc<Db>, server: Server, settings: &DatabaseSettings) -> Result<Self> {
        let writer = match settings.writes.writer {
            writer if server.has_indexed_cypher_writes() => writer,
            Writer::Cypher => return Err(Error::setup("Writer::Cypher needs AGE 1.8 or later: use Writer::Auto")),
            _ => Writer::Rows,
        };
        let heartbeat = Heartbeat::for_database(&db).await?;
        let writes = Settings { writer, ..settings.writes };
        Ok(Self { db, server, settings: writes, max_retries: settings.max_retries, heartbeat })
    }

    /// Commits one statement that is safe to repeat, and changes no graph.
    pub async fn apply(&self, call: &Call) -> Result<Rows> {
        let steps = [Step::Call(call)];
        Ok(self.retrying(|| self.commit(&steps)).await?.pop().unwrap_or_default())
    }

    /// What must run after a write to `graph` is committed or undone, on a server whose cached paths would stay stale.
    pub fn refresh_sql(&self, graph: &GraphId) -> Option<String> {
        self.server.has_stale_paths().then(|| format!("SELECT {}()", graph.object("refresh_paths")))
    }

    /// The same after a commit on our pool. It also asks whether to replace the connection: see sql/functions/wear.sql.
    pub(super) fn after_commit_sql(&self, graph: &GraphId) -> Option<String> {
        let sql = || format!("SELECT {}(may_replace => true) AS is_worn_out", graph.object("refresh_paths"));
        self.server.has_stale_paths().then(sql)
    }

    /// Runs `steps`, which change no graph and are safe to repeat, as one transaction in one round trip.
    pub async fn commit(&self, steps: &[Step<'_>]) -> Result<Vec<Rows>> {
        self.commit_on(self.db.session().await?, steps, &[], None, true).await
    }

    /// Runs `steps` as one transaction in one round trip. They may change the graphs in `written`.
    ///
    /// Nothing can call them back once they are sent, so they must not wait long. A lost reply is
    /// `OutcomeUnknown`, and retryable if `has_receipts`.
    pub(super) async fn commit_on(
        &self,
        mut session: Session<'_>,
        steps: &[Step<'_>],
        written: &[&GraphId],
        time_limit: Option<TimeLimit>,
        has_receipts: bool,
    ) -> Result<Vec<Rows>> {
        let refreshes: Vec<_> =
            written.iter().filter_map(|graph| self.after_commit_sql(graph)).map(Call::new).collect();
        let is_wrapped = steps.len() > 1 || time_limit.is_some() || !self.server.defaults_to_read_committed;
        let mut begin = Isolation::ReadCommitted.begin_sql().to_owned();
        if let Some(TimeLimit { each_statement, is_shared }) = time_limit {
            begin.push_str(&format!("SET LOCAL statement_timeout = {};", wait_millis(each_statement)));
            begin.extend(is_shared.then_some(SHARE));
        }
        let wrap = |sql| is_wrapped.then_some(Step::Script(sql));
        let mut all: Vec<_> = wrap(&begin).into_iter().collect();
        all.extend(steps.iter().copied().chain(wrap("COMMIT")));
        let committed_after = all.len();
        all.extend(refreshes.iter().map(Step::Call));

        session.mark_committing();
        let mut replies = session.pipeline(&all).await?;
        if is_wrapped && replies[committed_after - 1].is_err() {
            // On AGE 1.8, ending a failed transaction can itself fail and leave it open.
            session.set_rollback(Some("ROLLBACK".into()));
        }
        let refreshed = replies.split_off(committed_after);
        let replies: Result<Vec<_>> = replies.into_iter().collect();
        let replies = replies.map_err(|error| unknown_if_lost(error, has_receipts))?;
        for reply in refreshed {
            match reply {
                Ok(rows) if rows.0.iter().any(|row| row.try_get("is_worn_out").unwrap_or(false)) => session.retire(),
                Ok(_) => {}
                Err(error) => warn_not_refreshed(error),
            }
        }
        Ok(replies.into_iter().skip(usize::from(is_wrapped)).take(steps.len()).collect())
    }

    /// Runs `steps`, which write nothing, in one snapshot.
    pub async fn read(&self, steps: &[Step<'_>]) -> Result<Vec<Rows>> {
        self.retrying(|| async {
            let mut session = self.db.session().await?;
            if steps.len() < 2 {
                return session.run(steps).await;
            }
            let (begin, end) = (Step::Script(Isolation::RepeatableRead.begin_sql()), Step::Script("COMMIT"));
            session.set_rollback(Some("ROLLBACK".into()));
            let replies = session.run(&[&[begin], steps, &[end]].concat()).await?;
            session.set_rollback(None);
            Ok(replies.into_iter().skip(1).take(steps.len()).collect())
        })
        .await
    }

    pub fn tries(&self) -> Tries {
        Tries::new(self.max_retries, self.settings.wait)
    }

    /// For a call that may wait this long from now.
    pub(super) fn patience(&self, wait: Duration) -> Patience {
        Patience { deadline: Deadline::after(wait), tries: self.tries() }
    }

    /// One `parts`th of the pool's connections, and at least one.
    pub(super) fn share_of_pool(&self, parts: usize) -> usize {
        (self.db.pool().status().max_size / parts).max(1)
    }

    /// Runs `attempt` until it succeeds or its error is final.
    pub async fn retrying<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let mut tries = self.tries();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => tokio::time::sleep(tries.after(error, &Span::current())?).await,
            }
        }
    }
}

/// The commit stands, so this is no error of the call's.
pub(super) fn warn_not_refreshed(error: Error) {
    tracing::warn!(target: "graph_once", %error, "cached paths may be stale until the next write");
}
