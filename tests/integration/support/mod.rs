//! What the tests share: a graph in a database of its own, and a second way in to check it.

pub mod container;
pub mod proxy;
pub mod random;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use graph_once::audit::Access;
use graph_once::testing::TestDatabase;
use graph_once::{Agtype, Database, EdgeLabel, Graph, GraphBuilder, Isolation, VertexLabel, Writer};
use serde_json::Value;
use tokio::sync::Barrier;
use tokio_postgres::{Client, NoTls};

pub const ISOLATIONS: [Isolation; 3] = [Isolation::ReadCommitted, Isolation::RepeatableRead, Isolation::Serializable];

/// The graph `social` with `Person` (key `email`) and `KNOWS`.
pub struct World {
    pub graph: Graph,
    pub people: VertexLabel,
    pub knows: EdgeLabel,
    /// Another client, which uses nothing of the product but its codec.
    pub plain: Client,
    pub database: TestDatabase,
}

impl World {
    pub async fn new() -> Self {
        Self::with(Graph::builder()).await
    }

    /// One in which a deadlock is an error, since nothing is tried again.
    pub async fn without_retries() -> Self {
        Self::with(Graph::builder().max_retries(0)).await
    }

    pub async fn with(builder: GraphBuilder) -> Self {
        Self::in_database(TestDatabase::new().await.unwrap(), builder).await
    }

    pub async fn in_database(database: TestDatabase, builder: GraphBuilder) -> Self {
        let graph = builder.connect(database.url(), "social").await.unwrap();
        let people = graph.vertex_label("Person", ["email"]).await.unwrap();
        let knows = graph.edge_label("KNOWS").await.unwrap();
        Self { graph, people, knows, plain: plain_client(database.url()).await, database }
    }

    /// One world for each writer that the server has.
    pub async fn for_each_writer() -> Vec<Self> {
        let mut worlds = vec![Self::with(Graph::builder().writer(Writer::Rows)).await];
        if worlds[0].has_age_1_8().await {
            worlds.push(Self::with(Graph::builder().writer(Writer::Cypher)).await);
        }
        worlds
    }

    pub async fn has_age_1_8(&self) -> bool {
        self.number("SELECT count(*) FROM pg_extension WHERE extname = 'age' AND extversion >= '1.8'").await == 1
    }

    /// The one column of a plain Cypher query, as JSON.
    pub async fn cypher(&self, query: &str) -> Vec<Value> {
        plain_cypher(&self.plain, query).await.unwrap()
    }

    pub async fn count(&self, pattern: &str) -> i64 {
        self.cypher(&format!("MATCH {pattern} RETURN count(*)")).await[0].as_i64().unwrap()
    }

    pub async fn number(&self, sql: &str) -> i64 {
        self.plain.query_one(sql, &[]).await.unwrap().get(0)
    }

    pub async fn rows_in(&self, table: &str) -> i64 {
        self.number(&format!("SELECT count(*) FROM {table}")).await
    }

    pub async fn execute(&self, sql: &str) {
        self.plain.batch_execute(sql).await.unwrap();
    }

    pub async fn dangling_edges(&self) -> i64 {
        self.rows_in(
            "social._ag_label_edge WHERE start_id NOT IN (SELECT id FROM social._ag_label_vertex) \
             OR end_id NOT IN (SELECT id FROM social._ag_label_vertex)",
        )
        .await
    }

    /// Returns once `count` connections to this database are waiting for a lock.
    pub async fn until_blocked(&self, count: i64) {
        let blocked = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        eventually("writers to block", async || self.rows_in(blocked).await >= count).await;
    }
}

/// Grants as a superuser, who leaves nothing to others.
pub async fn grant(database: &TestDatabase, role: &str, access: &[Access<'_>]) {
    let granted = Database::new(database.admin_url()).unwrap().admin().grant(role, access).await.unwrap();
    assert!(granted.remaining.is_empty(), "{granted:?}");
}

pub async fn bare_client(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// A client that is set up for Cypher.
pub async fn plain_client(url: &str) -> Client {
    let client = bare_client(url).await;
    client.batch_execute("SET search_path = public, ag_catalog; SELECT '1'::agtype").await.unwrap();
    client
}

pub async fn plain_cypher(client: &Client, query: &str) -> Result<Vec<Value>, tokio_postgres::Error> {
    let rows = client.query(&format!("SELECT * FROM cypher('social', $$ {query} $$) AS (value agtype)"), &[]).await?;
    Ok(rows.iter().map(|row| row.get::<_, Agtype>(0).into_json()).collect())
}

/// Runs `count` tasks, each with its number and a barrier for all of them.
pub async fn race<F>(count: usize, racer: impl Fn(usize, Arc<Barrier>) -> F) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let barrier = Arc::new(Barrier::new(count));
    let tasks: Vec<_> = (0..count).map(|number| tokio::spawn(racer(number, barrier.clone()))).collect();
    futures_util::future::try_join_all(tasks).await.unwrap()
}

/// Polls for a state that gives no signal of its own.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"));
}

/// The future's output, or `None` if it needed more than `polls` polls and was dropped.
pub async fn within_polls<F: Future>(mut polls: usize, future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    poll_fn(|context| match polls.checked_sub(1) {
        None => Poll::Ready(None),
        Some(left) => {
            polls = left;
            match future.as_mut().poll(context) {
                Poll::Pending if left == 0 => Poll::Ready(None),
                poll => poll.map(Some),
            }
        }
    })
    .await
}
