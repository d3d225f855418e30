//! `Graph`, and the ways to open one.

use std::fmt;
use std::sync::Arc;

use deadpool_postgres::Pool;

use crate::database::{Database, DatabaseBuilder, Engine, Services, Swept};
use crate::error::Result;
use crate::schema::{self, Migration};
use crate::telemetry::Operation;
use crate::value::{GraphId, name};

/// One AGE graph of a [`Database`]. Cheap to clone and to share between tasks.
///
/// Its writes commit by themselves. [`begin`](Self::begin) and [`transact`](Self::transact) put
/// several in one transaction.
///
/// ```no_run
/// use graph_once::Graph;
/// use serde_json::json;
///
/// # async fn example() -> graph_once::Result<()> {
/// let graph = Graph::connect("postgres://app@localhost/app", "social").await?;
/// let people = graph.vertex_label("Person", ["email"]).await?;
/// graph.upsert_vertex(people.key("ada@example.org"), json!({"name": "Ada"})).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Graph {
    database: Database,
    pub(super) services: Arc<Services>,
    pub(crate) id: Arc<GraphId>,
}

/// What [`Graph::builder`] returns. A graph's settings are those of its database.
pub type GraphBuilder = DatabaseBuilder;

impl Database {
    /// Opens a graph, installing the schema and the graph if they are missing.
    pub async fn graph(&self, name: &str) -> Result<Graph> {
        Operation::start("graph", name).run(Graph::open(self.clone(), name)).await
    }
}

impl DatabaseBuilder {
    /// [`build`](Self::build) and [`Database::graph`] in one call.
    pub async fn connect(self, url: &str, name: &str) -> Result<Graph> {
        Operation::start("connect", name).run(async { Graph::open(self.build(url)?, name).await }).await
    }

    /// Like [`connect`](Self::connect), on your own pool.
    pub async fn with_pool(self, pool: Pool, name: &str) -> Result<Graph> {
        Operation::start("connect", name).run(async { Graph::open(self.build_with_pool(pool)?, name).await }).await
    }
}

impl Graph {
    /// Connects with the default settings, installing the schema and the graph if they are missing.
    ///
    /// `url` is a `postgres://` URL or libpq's `name=value` pairs.
    pub async fn connect(url: &str, name: &str) -> Result<Self> {
        Self::builder().connect(url, name).await
    }

    /// Like [`connect`](Self::connect), on your own pool. It changes no setting of the pool's connections.
    pub async fn new(pool: Pool, name: &str) -> Result<Self> {
        Self::builder().with_pool(pool, name).await
    }

    /// Starts from the default settings.
    pub fn builder() -> GraphBuilder {
        GraphBuilder::default()
    }

    async fn open(database: Database, name: &str) -> Result<Self> {
        name::check_graph(name)?;
        let services = database.install().await?.clone();
        let id = schema::open_graph(database.db(), name).await?;
        // The background sweep begins now, also if the graph is never called.
        services.tasks();
        Ok(Self { database, services, id })
    }

    /// [`Database::migrate`] on the database at `url`.
    pub async fn migrate(url: &str) -> Result<Vec<Migration>> {
        Database::new(url)?.migrate().await
    }

    /// Another graph of the same [`database`](Self::database), such as a tenant's. Made if it is missing.
    pub async fn sibling(&self, name: &str) -> Result<Self> {
        Operation::start("sibling", name).run(Self::open(self.database.clone(), name)).await
    }

    /// The graph's name.
    pub fn name(&self) -> &str {
        &self.id.name
    }

    /// The database that it is in.
    pub fn database(&self) -> &Database {
        &self.database
    }

    /// The pool that it uses.
    pub fn pool(&self) -> &Pool {
        self.database.db().pool()
    }

    /// [`Database::sweep`] on its database.
    pub async fn sweep(&self) -> Result<Swept> {
        self.database.sweep().await
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.services.engine
    }

    pub(crate) fn operation(&self, name: &'static str) -> Operation {
        // Any call may be the first from another runtime, and the sweep must follow.
        self.services.tasks();
        Operation::start(name, self.name())
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("name", &self.name()).finish_non_exhaustive()
    }
}
