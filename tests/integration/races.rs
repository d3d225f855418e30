//! Writers that meet on one key.

use graph_once::{Graph, Isolation, Outcome, Written};
use serde_json::json;

use crate::support::{ISOLATIONS, World, plain_client, plain_cypher, race};

const RACERS: usize = 32;

/// Every racer has its snapshot before any of them writes. Those that lose to it run again.
async fn race_on_one_key(world: &World, isolation: Isolation, request: fn(usize) -> String) -> Vec<Written> {
    let key = world.people.key(format!("{isolation:?}"));
    race(RACERS, |number, barrier| {
        let (graph, target) = (world.graph.clone(), key.request(request(number)));
        async move {
            let mut tx = graph.begin_at(isolation).await.unwrap();
            tx.sql().batch_execute("SELECT 1").await.unwrap();
            barrier.wait().await;
            let first = tx.upsert_vertex_once(target.clone(), json!({"name": "Ada"})).await;
            match (first, tx.commit().await) {
                (Ok(written), Ok(())) => written,
                (Err(error), _) | (_, Err(error)) => {
                    assert_ne!(isolation, Isolation::ReadCommitted, "{error}");
                    assert_eq!((error.sqlstate(), error.is_retryable()), (Some("40001"), true));
                    let again = graph
                        .transact_at(isolation, async |tx| tx.upsert_vertex_once(target, json!({"name": "Ada"})).await);
                    again.await.unwrap()
                }
            }
        }
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn one_request_from_many_transactions_applies_once() {
    let world = World::with(Graph::builder().pool_size(RACERS)).await;
    for isolation in ISOLATIONS {
        let all = race_on_one_key(&world, isolation, |_| "same".into()).await;
        assert_eq!(all.iter().filter(|written| !written.replayed).count(), 1);
        assert!(all.iter().all(|written| (written.id, written.outcome) == (all[0].id, Outcome::Created)));
        assert_eq!(world.count(&format!("(:Person {{email: '{isolation:?}'}})")).await, 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn different_requests_leave_one_vertex() {
    let world = World::with(Graph::builder().pool_size(RACERS)).await;
    for isolation in ISOLATIONS {
        let all = race_on_one_key(&world, isolation, |number| number.to_string()).await;
        assert_eq!(all.iter().filter(|written| written.outcome == Outcome::Created).count(), 1);
        assert!(all.iter().all(|written| written.id == all[0].id && !written.replayed));
        assert_eq!(world.count(&format!("(:Person {{email: '{isolation:?}'}})")).await, 1);
    }
}

#[tokio::test]
async fn plain_merge_duplicates_the_vertex() {
    let world = World::new().await;
    world.cypher("CREATE (:Unguarded)").await;
    let rival = plain_client(world.database.url()).await;
    rival.batch_execute("BEGIN").await.unwrap();
    plain_cypher(&rival, "MERGE (:Unguarded {email: 'ada'})").await.unwrap();
    world.cypher("MERGE (:Unguarded {email: 'ada'})").await;
    rival.batch_execute("COMMIT").await.unwrap();
    assert_eq!(world.count("(:Unguarded {email: 'ada'})").await, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_updates_all_apply() {
    let world = World::with(Graph::builder().pool_size(RACERS)).await;
    let ada = world.people.key("ada");
    world.graph.upsert_vertex(&ada, json!({})).await.unwrap();
    let mut versions = race(RACERS, |number, barrier| {
        let (graph, ada) = (world.graph.clone(), ada.clone());
        async move {
            let mut tx = graph.begin().await.unwrap();
            barrier.wait().await;
            let written = tx.upsert_vertex(&ada, json!({format!("p{number}"): number})).await.unwrap();
            tx.commit().await.unwrap();
            written.version
        }
    })
    .await;
    versions.sort_unstable();
    assert_eq!(versions, (2..=33).collect::<Vec<_>>());
    let stored = world.cypher("MATCH (n:Person) RETURN properties(n)").await;
    assert!((0..RACERS).all(|number| stored[0][format!("p{number}")] == number));
}

#[tokio::test]
async fn a_plain_update_that_waited_fails() {
    let world = World::new().await;
    world.cypher("CREATE (:Person {email: 'ada'})").await;
    let (first, second) = (plain_client(world.database.url()).await, plain_client(world.database.url()).await);
    first.batch_execute("BEGIN").await.unwrap();
    plain_cypher(&first, "MATCH (n:Person) SET n.a = 1").await.unwrap();
    let (waited, ()) = tokio::join!(plain_cypher(&second, "MATCH (n:Person) SET n.b = 2"), async {
        world.until_blocked(1).await;
        first.batch_execute("COMMIT").await.unwrap();
    });
    assert_eq!(waited.unwrap_err().code().unwrap().code(), "XX000");
}
