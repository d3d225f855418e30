//! Exactly-once blocks.

use std::time::Duration;

use graph_once::{Error, ErrorKind, GraphTx, Scope};
use serde_json::json;

use crate::support::{ISOLATIONS, World, race};

async fn with_ledger() -> World {
    let world = World::new().await;
    world.execute("CREATE TABLE ledger (id bigserial)").await;
    world
}

async fn book(tx: &mut GraphTx<'_>) -> Result<i64, Error> {
    Ok(tx.sql().query_one("INSERT INTO ledger DEFAULT VALUES RETURNING id", &[]).await?.get(0))
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_repeats_run_the_block_once() {
    let world = with_ledger().await;
    for isolation in ISOLATIONS {
        let all = race(12, |_, barrier| {
            let graph = world.graph.clone();
            async move {
                barrier.wait().await;
                let request = format!("{isolation:?}");
                graph
                    .transact_at(isolation, async |tx| tx.once("ledger", &request, &1, async |tx| book(tx).await).await)
                    .await
                    .unwrap()
            }
        })
        .await;
        assert_eq!(all.iter().filter(|once| !once.replayed).count(), 1);
        assert!(all.iter().all(|once| once.value == all[0].value));
    }
    assert_eq!(world.rows_in("ledger").await, 3);
}

#[tokio::test]
async fn a_request_belongs_to_its_graph_its_scope_and_its_input() {
    let world = with_ledger().await;
    let (graph, sibling) = (&world.graph, world.graph.sibling("tenant").await.unwrap());
    for (graph, scope, request, expected) in
        [(graph, "a", "bc", 1), (graph, "ab", "c", 2), (&sibling, "a", "bc", 3), (graph, "a", "bc", 1)]
    {
        let once = graph.once(scope, request, "in\0put", async |tx| book(tx).await).await.unwrap();
        assert_eq!(once.value, expected);
    }
    assert_eq!(
        graph.once("a", "bc", "other", async |tx| book(tx).await).await.unwrap_err().kind(),
        ErrorKind::KeyReused
    );
    assert_eq!(graph.once("", "bc", &(), async |tx| book(tx).await).await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn a_failed_block_is_undone_and_leaves_its_request_free() {
    let world = with_ledger().await;
    let mut tx = world.graph.begin().await.unwrap();
    // The first block opens the transaction, and the second lies inside it.
    for email in ["ada", "bob"] {
        let failed = tx.once("s", "r", &(), async |tx| {
            tx.once("inner", "r", &(), async |tx| book(tx).await).await?;
            tx.upsert_vertex(world.people.key("undone"), json!({})).await?;
            Err::<(), Box<dyn std::error::Error>>("declined".into())
        });
        assert_eq!(failed.await.unwrap_err().to_string(), "declined");
        tx.upsert_vertex(world.people.key(email), json!({})).await.unwrap();
    }
    let unstorable = tx.once("s", "r", &(), async |tx| book(tx).await.map(|_| f64::NAN)).await;
    assert_eq!(unstorable.unwrap_err().kind(), ErrorKind::InvalidInput);
    let nested =
        tx.once("s", "r", &(), async |tx| tx.once("s", "r", &(), async |tx| book(tx).await).await.map(drop)).await;
    assert_eq!(nested.unwrap_err().kind(), ErrorKind::InvalidInput);

    let elsewhere =
        world.graph.once(Scope::new("s").wait(Duration::from_secs(5)), "r", &"other", async |tx| book(tx).await);
    assert!(!elsewhere.await.unwrap().replayed);
    tx.commit().await.unwrap();
    assert_eq!(world.cypher("MATCH (n) RETURN n.email ORDER BY n.email").await, ["ada", "bob"]);
    assert_eq!(world.rows_in("ledger").await, 1);
}
