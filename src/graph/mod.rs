//! `Graph`, `GraphTx`, group commit and retention.

mod alone;
mod builder;
mod cypher;
mod cypher_text;
mod engine;
mod group;
mod labels;
mod once;
mod publish;
mod publisher;
mod queues;
mod reads;
pub(crate) mod retry;
mod sql;
pub(crate) mod sweep;
mod tasks;
pub(crate) mod transact;
mod tx;
mod writes;

use std::sync::Arc;

use deadpool_postgres::Pool;

pub use builder::GraphBuilder;
pub use cypher::{Column, Row};
pub use labels::Declare;
pub use once::{Once, Scope};
pub use publish::DeclareTopic;
pub use sql::Sql;
pub use sweep::Swept;
pub use transact::Isolation;
pub use tx::GraphTx;

pub(crate) use self::engine::Engine;
use self::tasks::Shared;
use crate::error::Result;
use crate::schema::{self, Migration};
use crate::telemetry::Operation;
use crate::value::GraphId;

/// One AGE graph and a pool of connections to it. Cheap to clone and to share between tasks.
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
    shared: Arc<Shared>,
    pub(crate) id: Arc<GraphId>,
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

    /// Installs or upgrades the schema `graph_once`, and returns the migrations that it applied.
    ///
    /// It also remakes any function that is not this build's, each label's too, and then adds a step named `functions`.
    /// Nothing else upgrades it. Any number of processes may call this at once.
    pub async fn migrate(url: &str) -> Result<Vec<Migration>> {
        Operation::start("migrate", "").run(async { schema::migrate(&Self::builder().db(url)?).await }).await
    }

    /// Another graph, such as a tenant's, on the same pool and background tasks. Made if it is missing.
    pub async fn sibling(&self, name: &str) -> Result<Self> {
        let id = Operation::start("sibling", name).run(schema::open_graph(&self.engine().db, name)).await?;
        Ok(Self { shared: self.shared.clone(), id })
    }

    /// The graph's name.
    pub fn name(&self) -> &str {
        &self.id.name
    }

    /// The pool that it uses.
    pub fn pool(&self) -> &Pool {
        self.engine().db.pool()
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.shared.engine
    }

    pub(crate) fn operation(&self, name: &'static str) -> Operation {
        // Any call may be the first from another runtime, and the sweep must follow.
        self.shared.tasks();
        Operation::start(name, self.name())
    }
}

impl std::fmt::Debug for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Graph").field("name", &self.name()).finish_non_exhaustive()
    }
}
