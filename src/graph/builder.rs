//! The settings of a `Graph`.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::Pool;

use super::{Engine, Graph, Shared};
use crate::db::{Db, Heartbeat, Timeouts};
use crate::error::{Error, Result};
use crate::schema;
use crate::telemetry::Operation;
use crate::value::name;
use crate::write::{LONGEST, Settings, Writer};

const HOUR: Duration = Duration::from_secs(3600);

/// Settings for a [`Graph`]. It does no I/O until [`connect`](Self::connect) or [`with_pool`](Self::with_pool).
///
/// ```no_run
/// # use std::time::Duration;
/// # async fn example(url: &str) -> graph_once::Result<()> {
/// let week = Duration::from_secs(7 * 86_400);
/// let graph = graph_once::Graph::builder().pool_size(32).retention(week).connect(url, "social").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct GraphBuilder {
    pool_size: usize,
    writes: Settings,
    reply_timeout: Duration,
    sweep_interval: Option<Duration>,
    max_retries: u32,
}

impl Default for GraphBuilder {
    fn default() -> Self {
        Self {
            pool_size: 16,
            writes: Settings { writer: Writer::Auto, wait: Duration::from_secs(30), retention: 24 * HOUR },
            reply_timeout: Duration::from_secs(120),
            sweep_interval: Some(HOUR),
            max_retries: 50,
        }
    }
}

impl GraphBuilder {
    /// The most connections that [`connect`](Self::connect) opens. Default: 16.
    pub fn pool_size(self, pool_size: usize) -> Self {
        Self { pool_size, ..self }
    }

    /// How upserts reach the graph. Default: [`Writer::Auto`].
    pub fn writer(self, writer: Writer) -> Self {
        Self { writes: Settings { writer, ..self.writes }, ..self }
    }

    /// How long one call waits in all, for a connection and for other transactions' locks. Default: 30 seconds.
    pub fn wait(self, limit: Duration) -> Self {
        Self { writes: Settings { wait: limit.min(LONGEST), ..self.writes }, ..self }
    }

    /// How long a request's receipt is kept at the least. Default: 24 hours.
    pub fn retention(self, retention: Duration) -> Self {
        Self { writes: Settings { retention, ..self.writes }, ..self }
    }

    /// How often what has expired is swept in the background. `None` leaves it to [`Graph::sweep`]. Default: 1 hour.
    pub fn sweep_interval(self, interval: impl Into<Option<Duration>>) -> Self {
        Self { sweep_interval: interval.into().map(|interval| interval.min(LONGEST)), ..self }
    }

    /// How long a statement may go unanswered, waits included, before its connection counts as lost. Default: 2 minutes.
    pub fn reply_timeout(self, reply_timeout: Duration) -> Self {
        Self { reply_timeout, ..self }
    }

    /// How often a call that commits by itself is tried again after a conflict or a lost connection. Default: 50.
    ///
    /// No new try begins once the [`wait`](Self::wait) has passed since the first one failed.
    pub fn max_retries(self, max_retries: u32) -> Self {
        Self { max_retries, ..self }
    }

    /// Connects, installing the schema and the graph if they are missing.
    pub async fn connect(self, url: &str, name: &str) -> Result<Graph> {
        Operation::start("connect", name).run(async { self.open(self.db(url)?, name).await }).await
    }

    /// Like [`connect`](Self::connect), on your own pool.
    pub async fn with_pool(self, pool: Pool, name: &str) -> Result<Graph> {
        let open = async { self.open(Db::from_pool(pool, self.timeouts()?), name).await };
        Operation::start("connect", name).run(open).await
    }

    pub(crate) fn db(&self, url: &str) -> Result<Arc<Db>> {
        Db::from_url(url, self.pool_size, self.timeouts()?)
    }

    /// Also checks the settings against each other.
    fn timeouts(&self) -> Result<Timeouts> {
        if self.pool_size == 0 || self.pool_size > 10_000 {
            return Err(Error::invalid("pool_size must be from 1 to 10,000"));
        }
        if self.writes.wait.is_zero() || self.sweep_interval.is_some_and(|interval| interval.is_zero()) {
            return Err(Error::invalid("wait and sweep_interval must be above zero"));
        }
        if self.reply_timeout <= self.writes.wait {
            return Err(Error::invalid("reply_timeout must be longer than wait, since a reply comes after the wait"));
        }
        Ok(Timeouts { connection: self.writes.wait, reply: self.reply_timeout })
    }

    pub(crate) async fn engine(&self, db: Arc<Db>) -> Result<Engine> {
        db.reach().await?;
        let server = schema::install(&db).await?;
        let writer = match self.writes.writer {
            writer if server.has_indexed_cypher_writes() => writer,
            Writer::Cypher => return Err(Error::setup("Writer::Cypher needs AGE 1.8 or later: use Writer::Auto")),
            _ => Writer::Rows,
        };
        let heartbeat = Heartbeat::for_database(&db).await?;
        Ok(Engine {
            db,
            server,
            heartbeat,
            settings: Settings { writer, ..self.writes },
            max_retries: self.max_retries,
        })
    }

    pub(crate) async fn open(&self, db: Arc<Db>, name: &str) -> Result<Graph> {
        name::check_graph(name)?;
        let engine = self.engine(db).await?;
        let id = schema::open_graph(&engine.db, name).await?;
        Ok(Graph { shared: Arc::new(Shared::new(engine, self.sweep_interval)), id })
    }
}
