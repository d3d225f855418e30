//! The operator's calls on subscriptions and their dead letters.

use postgres_types::Type;

use super::store::as_refusal;
use super::{DeadLetter, Start, Status};
use crate::database::Database;
use crate::db::{Call, Rows};
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::telemetry::Operation;
use crate::value::name;

/// Which of a subscription's dead letters to act on.
#[derive(Clone, Copy, Debug)]
pub enum Letters<'a> {
    /// Every one.
    All,
    /// Those with these ids.
    Ids(&'a [i64]),
}

/// Every subscription of a database, whichever process consumes it. Cheap to clone.
///
/// ```
/// # async fn example(database: graph_once::Database) -> graph_once::Result<()> {
/// for status in database.subscriptions().list().await? {
///     println!("{} is {}, {} behind", status.name, status.state.as_str(), status.lag);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Subscriptions {
    database: Database,
}

impl Database {
    /// Its subscriptions. Their calls install nothing, and are errors where the schema is missing.
    pub fn subscriptions(&self) -> Subscriptions {
        Subscriptions { database: self.clone() }
    }
}

impl Graph {
    /// The subscriptions of this graph's database.
    pub fn subscriptions(&self) -> Subscriptions {
        self.database().subscriptions()
    }
}

impl Subscriptions {
    /// The status of each, by name.
    pub async fn list(&self) -> Result<Vec<Status>> {
        Operation::start("status", "").run(self.statuses(None)).await
    }

    /// The status of one.
    pub async fn status(&self, name: &str) -> Result<Status> {
        let status = async {
            check_name(name)?;
            self.statuses(Some(name)).await?.pop().ok_or_else(|| missing(name))
        };
        Operation::start("status", "").run(status).await
    }

    async fn statuses(&self, name: Option<&str>) -> Result<Vec<Status>> {
        let call = Call::new(Status::SQL).bind(Type::TEXT, name);
        self.apply(&call).await?.0.iter().map(Status::from_row).collect()
    }

    /// Stops it until it is resumed, also across restarts. One that is halted stays so.
    ///
    /// Once this returns, a projection commits nothing more. A worker stops when it next looks.
    pub async fn pause(&self, name: &str) -> Result<()> {
        self.run("pause", name, "SELECT graph_once.set_state($1, 'paused', NULL)", |call| call).await.map(drop)
    }

    /// Ends a pause or a halt. Failing messages are tried again at once, with their tries counted afresh.
    pub async fn resume(&self, name: &str) -> Result<()> {
        self.run("resume", name, "SELECT graph_once.set_state($1, 'running', NULL)", |call| call).await.map(drop)
    }

    /// Puts its cursors at `start`, which is the only way to move them backwards.
    ///
    /// It stays paused or halted if it was. Dead letters of messages that it will read again are discarded.
    pub async fn reset(&self, name: &str, start: Start) -> Result<()> {
        let bind = |call: Call| call.bind(Type::TEXT, start.as_str());
        self.run("reset", name, "SELECT graph_once.place_cursors($1, $2)", bind).await.map(drop)
    }

    /// Removes it with its cursors and dead letters, so that the log is no longer kept for it. Its consumers stop.
    pub async fn remove(&self, name: &str) -> Result<()> {
        let sql = "DELETE FROM graph_once.subscriptions WHERE id = $1 RETURNING graph_once.notify_subscription(id)";
        self.run("remove", name, sql, |call| call).await.map(drop)
    }

    /// Up to `limit` of its dead letters with ids above `after`, oldest first.
    ///
    /// Start from 0. A page of large payloads may be short, so go on until one is empty.
    pub async fn dead_letters(&self, name: &str, after: i64, limit: u32) -> Result<Vec<DeadLetter>> {
        let bind = |call: Call| call.bind(Type::INT8, after).bind(Type::INT8, i64::from(limit));
        let rows = self.run("dead_letters", name, include_str!("../../sql/statements/dead_letters.sql"), bind).await?;
        rows.0.iter().map(DeadLetter::from_row).collect()
    }

    /// Has its consumers try each of these once more, and returns how many there were.
    ///
    /// One that succeeds is removed, and one that fails keeps its new error.
    pub async fn retry_dead_letters(&self, name: &str, which: Letters<'_>) -> Result<u64> {
        let sql = "WITH due AS (UPDATE graph_once.dead_letters SET is_due = true \
                   WHERE subscription = $1 AND ($2 IS NULL OR letter = ANY ($2)) RETURNING 1) \
                   SELECT count(*), graph_once.notify_subscription($1) FROM due";
        self.count_letters("retry_dead_letters", name, sql, which).await
    }

    /// Deletes these for good, and returns how many there were.
    pub async fn discard_dead_letters(&self, name: &str, which: Letters<'_>) -> Result<u64> {
        let sql = "WITH gone AS (DELETE FROM graph_once.dead_letters \
                   WHERE subscription = $1 AND ($2 IS NULL OR letter = ANY ($2)) RETURNING 1) \
                   SELECT count(*) FROM gone";
        self.count_letters("discard_dead_letters", name, sql, which).await
    }

    async fn count_letters(
        &self,
        what: &'static str,
        name: &str,
        sql: &'static str,
        which: Letters<'_>,
    ) -> Result<u64> {
        let ids = if let Letters::Ids(ids) = which { Some(ids) } else { None };
        self.run(what, name, sql, |call| call.bind(Type::INT8_ARRAY, ids)).await?.value().map(i64::unsigned_abs)
    }

    pub(crate) async fn apply(&self, call: &Call) -> Result<Rows> {
        self.database.engine().await?.apply(call).await
    }

    /// Runs `sql` with the subscription's id as `$1`.
    pub(crate) async fn run(
        &self,
        operation: &'static str,
        name: &str,
        sql: &'static str,
        bind: impl FnOnce(Call) -> Call,
    ) -> Result<Rows> {
        let run = async {
            check_name(name)?;
            let find = Call::new("SELECT (SELECT id FROM graph_once.subscriptions WHERE name = $1)");
            let id: Option<i32> = self.apply(&find.bind(Type::TEXT, name)).await?.value()?;
            let call = bind(Call::new(sql).bind(Type::INT4, id.ok_or_else(|| missing(name))?));
            self.apply(&call).await.map_err(as_refusal)
        };
        Operation::start(operation, "").run(run).await
    }
}

fn check_name(name: &str) -> Result<()> {
    name::check_id("a subscription's name", name)
}

fn missing(name: &str) -> Error {
    Error::invalid(format!("there is no subscription {name:?}: check the name against the list"))
}

impl std::fmt::Debug for Subscriptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subscriptions").finish_non_exhaustive()
    }
}
