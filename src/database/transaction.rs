//! A transaction that waits for its client between statements. Until it commits, dropping it undoes it.

use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::SimpleQueryMessage;

use super::engine::{SHARE, warn_not_refreshed};
use super::{Engine, Isolation};
use crate::db::{Rows, Session, Step, unknown_if_lost};
use crate::error::Result;
use crate::value::GraphId;

/// Runs the owner's deferred constraints and triggers ahead of the commit, which nothing bounds or cancels.
const RUN_DEFERRED: Step<'static> = Step::Script("SET CONSTRAINTS ALL IMMEDIATE;");

/// What a call's statements may do besides their work.
#[derive(Clone, Copy)]
pub(crate) enum Risk {
    None,
    /// Wait for locks, for this long in all.
    Waiting(Duration),
    /// Run for longer than the reply timeout. The server bounds each of their waits.
    Lengthy,
    /// Crash the server, as some Cypher does.
    Crashing,
}

/// Part of a transaction that can be undone alone.
#[derive(Clone, Copy)]
pub(crate) enum Block {
    /// Nothing came before it, so it needs no savepoint.
    Whole,
    Savepoint,
}

pub(crate) struct Transaction<'a> {
    pub session: Session<'a>,
    /// `None` inside the caller's own transaction.
    isolation: Option<Isolation>,
    is_open: bool,
    /// Whether it holds the tag by which a call that waits too long is found.
    is_tagged: bool,
    is_one_call: bool,
    /// Statements that need no answer of their own, and so travel with the next call.
    pending: String,
    /// A statement that must follow any rollback.
    after_undo: Option<String>,
}

impl<'a> Transaction<'a> {
    /// `BEGIN` travels with the first call.
    pub fn new(session: Session<'a>, isolation: Isolation) -> Self {
        Self { isolation: Some(isolation), is_open: false, ..Self::joined(session) }
    }

    /// The caller's own, which is open already and is not ours to end.
    pub fn joined(session: Session<'a>) -> Self {
        Self {
            session,
            isolation: None,
            is_open: true,
            is_tagged: false,
            is_one_call: false,
            pending: String::new(),
            after_undo: None,
        }
    }

    /// One that commits after a single call, so that what is deferred can run within that call's wait.
    pub(super) fn for_one_call(session: Session<'a>) -> Self {
        Self { is_one_call: true, ..Self::new(session, Isolation::ReadCommitted) }
    }

    pub fn is_one_call(&self) -> bool {
        self.is_one_call
    }

    /// Says that it will hold the writes of several callers.
    pub(super) fn share(&mut self) {
        self.pending.push_str(SHARE);
    }

    /// Runs `steps` in one round trip, after whatever was pending.
    pub async fn run(&mut self, engine: &Engine, steps: &[Step<'_>], risk: Risk) -> Result<Vec<Rows>> {
        let may_wait = matches!(risk, Risk::Waiting(_));
        let pending = self.take_pending(engine, may_wait);
        let before = (!pending.is_empty()).then_some(Step::Script(&pending));
        let after = (self.is_one_call && may_wait).then_some(RUN_DEFERRED);
        let all: Vec<_> = before.into_iter().chain(steps.iter().copied()).chain(after).collect();

        let replies = match risk {
            Risk::None => self.session.run(&all).await?,
            Risk::Waiting(wait) => self.session.run_within(&engine.db, &all, wait).await?,
            Risk::Lengthy => self.session.run_patiently(&all, Duration::MAX).await?,
            Risk::Crashing => self.session.run_risky(&all).await?,
        };
        Ok(replies.into_iter().skip(usize::from(before.is_some())).take(steps.len()).collect())
    }

    /// What must go ahead of the next call.
    fn take_pending(&mut self, engine: &Engine, needs_tag: bool) -> String {
        let mut pending = std::mem::take(&mut self.pending);
        if let Some(isolation) = self.isolation.filter(|_| !self.is_open) {
            let limit_silence = engine.heartbeat.start(&mut self.session);
            pending = [isolation.begin_sql(), &limit_silence, &pending].concat();
            self.is_open = true;
            self.session.set_rollback(Some(self.undo_sql("ROLLBACK")));
        }
        if needs_tag && !self.is_tagged {
            pending.push_str(&self.session.tag_sql());
            self.is_tagged = true;
        }
        pending
    }

    /// Commits if the statements `before` succeed. It may have changed the graphs in `written`.
    ///
    /// A lost reply is `OutcomeUnknown`, and retryable if `has_receipts`.
    pub async fn commit(
        &mut self,
        engine: &Engine,
        before: &[&str],
        written: &[&GraphId],
        has_receipts: bool,
    ) -> Result<()> {
        if !self.is_open {
            return Ok(());
        }
        let refreshes = written.iter().filter_map(|graph| engine.after_commit_sql(graph));
        let script: Vec<_> = before.iter().copied().chain(["COMMIT"]).map(String::from).chain(refreshes).collect();
        self.session.mark_committing();
        // One message for all, as a reply costs more than a refresh does.
        let (mut done, mut is_worn_out) = (0, false);
        let note = |message| match message {
            SimpleQueryMessage::CommandComplete(_) => done += 1,
            SimpleQueryMessage::Row(row) => is_worn_out |= matches!(row.try_get("is_worn_out"), Ok(Some("t"))),
            _ => {}
        };
        let error = self.session.script_watching(&(script.join("; ") + ";"), note).await?;
        let is_committed = done > before.len();
        match error {
            Some(error) if !is_committed => return Err(unknown_if_lost(error, has_receipts)),
            error => error.into_iter().for_each(warn_not_refreshed),
        }
        self.session.set_rollback(None);
        if is_worn_out {
            self.session.retire();
        }
        Ok(())
    }

    /// Cannot fail to end the transaction: where ROLLBACK is not confirmed, the connection is closed.
    pub async fn roll_back(&mut self) {
        if self.is_open && !self.session.is_busy() && self.session.script(&self.undo_sql("ROLLBACK")).await.is_ok() {
            self.session.set_rollback(None);
        }
        self.is_open = false;
    }

    /// Has any rollback from now on make the server forget the paths that it cached for `graph`.
    pub fn refresh_after_undo(&mut self, engine: &Engine, graph: &GraphId) {
        if self.after_undo.is_none()
            && let Some(refresh) = engine.refresh_sql(graph)
        {
            self.after_undo = Some(refresh);
            self.session.set_rollback(self.is_open.then(|| self.undo_sql("ROLLBACK")));
        }
    }

    fn undo_sql(&self, rollback: &str) -> Arc<str> {
        self.after_undo.as_ref().map_or_else(|| rollback.into(), |after| format!("{rollback}; {after}").into())
    }

    pub fn open_block(&mut self) -> Block {
        if !self.is_open {
            return Block::Whole;
        }
        self.pending.push_str("SAVEPOINT graph_once;");
        Block::Savepoint
    }

    pub fn keep_block(&mut self, block: Block) {
        if let Block::Savepoint = block {
            self.pending.push_str("RELEASE graph_once;");
        }
    }

    /// Undoes the block at once, so that its claims are free.
    pub async fn undo_block(&mut self, engine: &Engine, block: Block) -> Result<()> {
        let undo = self.undo_sql(match block {
            Block::Whole => "ROLLBACK",
            Block::Savepoint => "ROLLBACK TO graph_once; RELEASE graph_once",
        });
        // The block may have taken the tag, which then goes with it.
        self.is_tagged = false;
        self.run(engine, &[Step::Script(&undo)], Risk::None).await?;
        if let Block::Whole = block {
            self.is_open = false;
            self.session.set_rollback(None);
        }
        Ok(())
    }
}
