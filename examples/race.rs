//! Eight writers race to create the same people: with plain `MERGE`, and then with the guard.

use std::sync::Arc;

use graph_once::testing::TestDatabase;
use graph_once::{Graph, Result};
use serde_json::json;
use tokio::sync::Barrier;
use tokio::task::JoinSet;

const WRITERS: usize = 8;
const PEOPLE: usize = 200;

/// Every writer writes every person, and they start on each one together.
async fn race<F>(write: impl Fn(String) -> F + Clone + Send + 'static) -> Result<()>
where
    F: Future<Output = Result<()>> + Send,
{
    let (barrier, mut writers) = (Arc::new(Barrier::new(WRITERS)), JoinSet::new());
    for _ in 0..WRITERS {
        let (barrier, write) = (barrier.clone(), write.clone());
        writers.spawn(async move {
            for person in 0..PEOPLE {
                barrier.wait().await;
                write(format!("person{person}@example.org")).await?;
            }
            Ok::<_, graph_once::Error>(())
        });
    }
    while let Some(writer) = writers.join_next().await {
        writer.expect("a writer panicked")?;
    }
    Ok(())
}

async fn count(graph: &Graph, label: &str) -> Result<usize> {
    graph.cypher(&format!("MATCH (n:{label}) RETURN count(n)"), ()).await?[0].get(0)
}

#[tokio::main]
async fn main() -> Result<()> {
    println!("Starting Apache AGE...");
    let database = TestDatabase::for_example().await?;
    let graph = Graph::connect(database.url(), "social").await?;
    let people = graph.vertex_label("Person", ["email"]).await?;
    // Makes the label, since its first use is a race of its own.
    graph.cypher("CREATE (n:Unguarded) DELETE n", ()).await?;
    println!("\n{WRITERS} writers each write the same {PEOPLE} people.");

    let plain = graph.clone();
    race(move |email| {
        let graph = plain.clone();
        async move { graph.cypher("MERGE (:Unguarded {email: $email})", json!({"email": email})).await.map(drop) }
    })
    .await?;
    println!("  plain MERGE:        {:>5} vertices", count(&graph, "Unguarded").await?);

    let guarded = (graph.clone(), people.clone());
    race(move |email| {
        let (graph, people) = guarded.clone();
        async move {
            let mut tx = graph.begin().await?;
            tx.upsert_vertex_once(people.key(email), json!({"plan": "free"})).await?;
            tx.commit().await
        }
    })
    .await?;
    let vertices = count(&graph, "Person").await?;
    println!("  upsert_vertex_once: {vertices:>5} vertices");
    assert_eq!(vertices, PEOPLE);

    println!("\nA client that lost its reply sends the same request again.");
    let ada = people.key("ada@example.org");
    for is_repeat in [false, true] {
        let written = graph.upsert_vertex_once(ada.request("signup-7"), json!({"name": "Ada"})).await?;
        println!("  {:?}, version {}, replayed: {}", written.outcome, written.version, written.replayed);
        assert_eq!(written.replayed, is_repeat);
    }

    println!("\nA rollback removes the vertex and its claim together.");
    let bob = people.key("bob@example.org");
    let mut tx = graph.begin().await?;
    tx.upsert_vertex_once(&bob, json!({"name": "Bob"})).await?;
    tx.rollback().await?;
    let exists = graph.vertex(&bob).await?.is_some();
    let retry = graph.upsert_vertex_once(&bob, json!({"name": "Bob"})).await?;
    println!("  exists after the rollback: {exists}\n  the retry: {:?}, replayed: {}", retry.outcome, retry.replayed);
    assert!(!exists && !retry.replayed);
    Ok(())
}
