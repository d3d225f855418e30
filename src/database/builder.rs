//! Making a `Database`.

use std::time::Duration;

use deadpool_postgres::Pool;

use super::Database;
use super::settings::DatabaseSettings;
use crate::db::Db;
use crate::error::Result;
use crate::write::{LONGEST, Writer};

/// Settings for a [`Database`] and all of its graphs.
///
/// End with [`build`](Self::build) for the database, or with [`connect`](Self::connect) to go straight to one graph.
///
/// ```no_run
/// # use std::time::Duration;
/// # async fn example(url: &str) -> graph_once::Result<()> {
/// let week = Duration::from_secs(7 * 86_400);
/// let database = graph_once::Database::builder().pool_size(32).retention(week).build(url)?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DatabaseBuilder {
    settings: DatabaseSettings,
}

impl Database {
    /// A handle with the default settings. Nothing connects until the first call.
    ///
    /// `url` is a `postgres://` URL or libpq's `name=value` pairs.
    pub fn new(url: &str) -> Result<Self> {
        Self::builder().build(url)
    }

    /// Starts from the default settings.
    pub fn builder() -> DatabaseBuilder {
        DatabaseBuilder::default()
    }
}

impl DatabaseBuilder {
    /// The most connections in the pool, unless that is your own. Default: 16.
    pub fn pool_size(mut self, pool_size: usize) -> Self {
        self.settings.pool_size = pool_size;
        self
    }

    /// How upserts reach the graph. Default: [`Writer::Auto`].
    pub fn writer(mut self, writer: Writer) -> Self {
        self.settings.writes.writer = writer;
        self
    }

    /// How long one call waits in all, for a connection and for other transactions' locks. Default: 30 seconds.
    pub fn wait(mut self, limit: Duration) -> Self {
        self.settings.writes.wait = limit.min(LONGEST);
        self
    }

    /// How long a request's receipt is kept at the least. Default: 24 hours.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.settings.writes.retention = retention;
        self
    }

    /// How often what has expired is swept in the background, once a graph is open. Default: 1 hour.
    ///
    /// `None` leaves it to [`Database::sweep`].
    pub fn sweep_interval(mut self, interval: impl Into<Option<Duration>>) -> Self {
        self.settings.sweep_interval = interval.into().map(|interval| interval.min(LONGEST));
        self
    }

    /// How long a statement may go unanswered, waits included, before its connection counts as lost. Default: 2 minutes.
    pub fn reply_timeout(mut self, reply_timeout: Duration) -> Self {
        self.settings.reply_timeout = reply_timeout;
        self
    }

    /// How often a call that commits by itself is tried again after a conflict or a lost connection. Default: 50.
    ///
    /// No new try begins once the [`wait`](Self::wait) has passed since the first one failed.
    pub fn max_retries(mut self, max_retries: u32) -> Self {
        self.settings.max_retries = max_retries;
        self
    }

    /// Checks the settings and the URL. Nothing connects until the first call.
    pub fn build(self, url: &str) -> Result<Database> {
        let settings = self.settings;
        settings.check()?;
        Ok(Database::on(Db::from_url(url, settings.pool_size, settings.timeouts())?, settings))
    }

    /// Like [`build`](Self::build), on your own pool. It changes no setting of the pool's connections.
    pub fn build_with_pool(self, pool: Pool) -> Result<Database> {
        let settings = self.settings;
        settings.check()?;
        Ok(Database::on(Db::from_pool(pool, settings.timeouts()), settings))
    }
}
