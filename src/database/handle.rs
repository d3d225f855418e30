//! `Database`, and the step from a bare pool to one that can write.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::settings::DatabaseSettings;
use super::sweep::sweep;
use super::{Engine, Services, Swept};
use crate::db::Db;
use crate::error::Result;
use crate::schema::{self, Migration, Survey};
use crate::telemetry::Operation;

/// One database and a pool of connections to it. Cheap to clone and to share between tasks.
///
/// All that it gives shares its pool, its settings and its background tasks. Opening a graph, declaring a topic and
/// starting a webhook sender install the schema `graph_once` if that is missing. Looking installs nothing.
///
/// ```no_run
/// # async fn example() -> graph_once::Result<()> {
/// let database = graph_once::Database::new("postgres://app@localhost/app")?;
/// let (social, billing) = (database.graph("social").await?, database.graph("billing").await?);
/// let orders = database.topic("orders").await?;
/// let subscriptions = database.subscriptions().list().await?;
/// let faults = database.admin().doctor(None).await?.findings;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Database(Arc<Handle>);

struct Handle {
    db: Arc<Db>,
    settings: DatabaseSettings,
    /// Set by the first call that needs the schema, and finds that it fits this build.
    services: OnceLock<Arc<Services>>,
}

impl Database {
    pub(super) fn on(db: Arc<Db>, settings: DatabaseSettings) -> Self {
        Self(Arc::new(Handle { db, settings, services: OnceLock::new() }))
    }

    /// Installs or upgrades the schema `graph_once`, and returns the migrations that it applied.
    ///
    /// It also remakes any function that is not this build's, each label's too, and then adds a step named `functions`.
    /// Nothing else upgrades it. Any number of processes may call this at once.
    pub async fn migrate(&self) -> Result<Vec<Migration>> {
        Operation::start("migrate", "").run(schema::migrate(self.db())).await
    }

    /// Removes expired receipts, claims and messages now. A background task does the same, hourly by default.
    pub async fn sweep(&self) -> Result<Swept> {
        sweep(self.engine().await?).await
    }

    /// The connections, for statements that need no schema of ours.
    pub(crate) fn db(&self) -> &Arc<Db> {
        &self.0.db
    }

    /// Installs the schema if it is missing.
    pub(crate) async fn install(&self) -> Result<&Arc<Services>> {
        let Handle { db, settings, services } = &*self.0;
        if let Some(services) = services.get() {
            return Ok(services);
        }
        db.reach().await?;
        let server = schema::install(db).await?;
        let engine = Engine::new(db.clone(), server, settings).await?;
        Ok(services.get_or_init(|| Arc::new(Services::new(engine, settings.sweep_interval))))
    }

    /// Installs nothing, and so is an error where the schema is missing.
    pub(crate) async fn engine(&self) -> Result<&Engine> {
        if self.0.services.get().is_none() {
            self.db().reach().await?;
            Survey::take(&mut self.db().session().await?).await?.check_installed()?;
        }
        Ok(&self.install().await?.engine)
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("settings", &self.0.settings).finish_non_exhaustive()
    }
}
