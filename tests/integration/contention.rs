//! Many writers of every kind on a few keys.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use graph_once::{Batch, Error, ErrorKind, Graph, GraphTx, Isolation, Key};
use serde_json::json;

use crate::support::{ISOLATIONS, World, race};

/// Adds one to a vertex's and an edge's counter, by reading and writing them.
async fn increment(tx: &mut GraphTx<'_>, world: &World) -> Result<(), Error> {
    let counter = world.people.key("counter");
    let edge = world.knows.key(&counter, &counter);
    let stored = tx.lock([Key::from(&edge), Key::from(&counter)]).await?;
    let [on_edge, on_vertex] =
        [0, 1].map(|at| stored[at].as_ref().and_then(|it| it.properties["n"].as_i64()).unwrap_or(0));
    tx.upsert_vertex(&counter, json!({"n": on_vertex + 1})).await?;
    tx.upsert_edge(&edge, json!({"n": on_edge + 1})).await.map(drop)
}

async fn write_at_random(
    world: &World,
    isolation: Isolation,
    rng: &mut fastrand::Rng,
    increments: &AtomicI64,
) -> Result<(), Error> {
    let [a, b, c] = [(); 3].map(|()| world.people.key(rng.i64(0..4)));
    let (graph, edge, props) = (&world.graph, world.knows.key(&a, &b), json!({"x": rng.u8(..)}));
    let request = rng.u8(..).to_string();
    let mut batch = Batch::new();
    match rng.u8(..8) {
        0 => return graph.delete_vertex(&a).await.map(drop),
        1 => return graph.upsert_edge(edge.create_endpoints(), props).await.map(drop),
        2 => {
            return graph
                .transact_at(isolation, async |tx| increment(tx, world).await)
                .await
                .map(|()| _ = increments.fetch_add(1, SeqCst));
        }
        3 => batch.upsert_vertex_once(a.request(request), json!({})),
        4 => batch.upsert_edge(&edge, &props),
        5 => batch.delete_edge(&edge).upsert_vertex(&c, &props),
        6 => batch.upsert_vertex(&a, &props).upsert_vertex(&b, &props).upsert_edge(&edge, &props),
        _ => batch.upsert_edge(world.knows.key(&b, &c).create_endpoints(), &props),
    };
    graph.transact_at(isolation, async |tx| tx.write(&batch).await.map(drop)).await
}

#[tokio::test(flavor = "multi_thread")]
async fn mixed_writers_leave_no_duplicate_no_dangling_edge_and_no_lost_update() {
    for isolation in ISOLATIONS {
        let (world, increments) =
            (Arc::new(World::with(Graph::builder().max_retries(1000)).await), Arc::new(AtomicI64::new(0)));
        race(8, |racer, barrier| {
            let (world, increments) = (world.clone(), increments.clone());
            async move {
                let mut rng = fastrand::Rng::with_seed(racer as u64);
                barrier.wait().await;
                for _ in 0..60 {
                    if let Err(error) = write_at_random(&world, isolation, &mut rng, &increments).await {
                        assert_eq!(error.kind(), ErrorKind::MissingEndpoint, "{isolation:?}: {error}");
                    }
                }
            }
        })
        .await;
        let increments = increments.load(SeqCst);
        assert!(increments > 20);
        assert_eq!(
            world.cypher("MATCH (n {email: 'counter'})-[e]->() RETURN [n.n, e.n]").await,
            [json!([increments, increments])]
        );
        assert_eq!(world.dangling_edges().await, 0);
        assert_eq!(world.cypher("MATCH (n) RETURN count(DISTINCT n.email)").await, [world.count("()").await]);
        let pairs = world.rows_in("(SELECT DISTINCT start_id, end_id FROM social.\"KNOWS\") pairs").await;
        assert_eq!(pairs, world.count("()-[]->()").await);
    }
}
