//! Behind a real PgBouncer.

use std::time::Duration;

use graph_once::consumer::Start;
use graph_once::testing::TestDatabase;
use graph_once::{Batch, Error, Graph};
use serde_json::json;

use crate::support::container::{own_server, put_behind_pgbouncer};
use crate::support::{eventually, race};

#[tokio::test(flavor = "multi_thread")]
async fn everything_works_through_pgbouncer_in_transaction_mode() {
    let server = own_server(&["fsync=off"]).await;
    let database = TestDatabase::on(&server.url()).await.unwrap();
    put_behind_pgbouncer(&server, 3).await;

    let graph = Graph::connect(database.url(), "social").await.unwrap();
    let people = graph.vertex_label("Person", ["email"]).await.unwrap();
    let (knows, topic) = (graph.edge_label("KNOWS").await.unwrap(), graph.topic("visits").await.unwrap());
    let tally = people.key("tally");
    let projection = graph.projection("tally", &topic, Start::Beginning, async move |tx, messages| {
        let before = tx.lock([&tally]).await?.remove(0).and_then(|it| it.properties["n"].as_u64()).unwrap_or(0);
        tx.upsert_vertex(&tally, json!({"n": before + messages.len() as u64})).await?;
        Ok(())
    });
    let running = projection.listen(false).poll_interval(Duration::from_millis(20)).start().await.unwrap();

    race(8, |racer, barrier| {
        let (graph, people, knows, topic) = (graph.clone(), people.clone(), knows.clone(), topic.clone());
        async move {
            barrier.wait().await;
            for number in 0..10 {
                let (key, id, mut batch) = (people.key(number), format!("{racer} {number}"), Batch::new());
                graph.upsert_vertex_once(&key, json!({})).await.unwrap();
                batch
                    .upsert_edge(knows.key(&key, &people.key(&id)).create_endpoints(), json!({}))
                    .delete_vertex(people.key(&id));
                graph.write(&batch).await.unwrap();
                let visit = graph.once("visits", &id, &(), async |tx| {
                    tx.cypher("MATCH (n:Person) RETURN count(n)", ()).await?;
                    tx.publish(&topic, &id, &id, json!({})).await?;
                    Ok::<_, Error>(())
                });
                visit.await.unwrap();
            }
        }
    })
    .await;
    eventually("the tally", async || {
        graph.vertex(&people.key("tally")).await.unwrap().is_some_and(|it| it.properties["n"] == 80)
    })
    .await;
    running.shutdown().await.unwrap();
    graph.sweep().await.unwrap();
    assert_eq!(graph.cypher("MATCH (n:Person) RETURN n", ()).await.unwrap().len(), 11);
}
