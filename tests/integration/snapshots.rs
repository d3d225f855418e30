//! Snapshots of a label, beside other writers and when they are cut short.

use graph_once::{Batch, ErrorKind, Graph, Isolation, Pruned, VertexLabel};
use serde_json::json;

use crate::log::changes::emit_changes;
use crate::support::{World, race};

fn upserts(people: &VertexLabel, numbers: impl IntoIterator<Item = usize>) -> Batch {
    let mut batch = Batch::new();
    numbers.into_iter().for_each(|n| _ = batch.upsert_vertex(people.key(n), json!({"cloud": n % 2})));
    batch
}

async fn world_with(count: usize) -> World {
    let world = World::new().await;
    world.graph.write(&upserts(&world.people, 0..count)).await.unwrap();
    world
}

async fn left(world: &World) -> Vec<serde_json::Value> {
    world.cypher("MATCH (p:Person) RETURN p.email ORDER BY p.email").await
}

fn counts(pruned: Pruned) -> (u64, u64) {
    (pruned.removed, pruned.spared)
}

#[tokio::test]
async fn what_is_unchanged_is_not_written_and_what_is_gone_has_its_events() {
    let world = world_with(2500).await;
    let World { graph, people, knows, .. } = &world;
    graph.upsert_edge(knows.key(&people.key(0), &people.key(2499)), json!({})).await.unwrap();
    emit_changes(graph).await;
    let row_versions = r#"SELECT count(DISTINCT xmin::text) FROM social."Person""#;
    let before = world.number(row_versions).await;

    let snapshot = graph.snapshot(people).await.unwrap();
    for page in [0..100, 100..200] {
        snapshot.write(&upserts(people, page)).await.unwrap();
    }
    assert_eq!(world.rows_in("graph_once.messages").await, 0);
    for _ in 0..2 {
        assert_eq!(counts(snapshot.finish().await.unwrap()), (2300, 0));
    }
    assert_eq!(left(&world).await, Vec::from_iter(0..200));
    assert_eq!((world.rows_in("graph_once.messages").await, world.number(row_versions).await), (2301, before));
    assert_eq!(snapshot.write(&upserts(people, [1])).await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn it_spares_what_any_client_wrote_meanwhile_also_in_a_transaction_that_began_before_or_ends_during_the_finish() {
    let world = world_with(7).await;
    let World { graph, people, .. } = &world;
    let mut earlier = graph.begin().await.unwrap();
    earlier.upsert_vertex(people.key(0), json!({"seen": true})).await.unwrap();
    // In a savepoint, and changing nothing.
    earlier.write(&upserts(people, [1])).await.unwrap();

    let snapshot = graph.snapshot(people).await.unwrap();
    world.cypher("MATCH (p:Person) WHERE p.email = 2 SET p.seen = true RETURN 1").await;
    graph.write(&upserts(people, [3, 7])).await.unwrap();
    let mut undone = graph.begin().await.unwrap();
    undone.upsert_vertex(people.key(4), json!({"seen": true})).await.unwrap();
    undone.rollback().await.unwrap();
    graph.delete_vertex(people.key(5)).await.unwrap();

    let commit_once_met = async {
        world.until_blocked(1).await;
        earlier.commit().await.unwrap();
    };
    assert_eq!(counts(tokio::join!(snapshot.finish(), commit_once_met).0.unwrap()), (2, 4));
    assert_eq!(left(&world).await, [0, 1, 2, 3, 7]);
}

#[tokio::test]
async fn one_that_is_killed_while_it_writes_or_while_it_removes_removes_nothing() {
    let world = world_with(3000).await;
    let World { graph, people, .. } = &world;
    let abandoned = graph.snapshot(people).await.unwrap();
    abandoned.write(&upserts(people, [0])).await.unwrap();
    world.execute("UPDATE graph_once.snapshots SET expires_at = now()").await;
    assert_eq!(abandoned.finish().await.unwrap_err().kind(), ErrorKind::InvalidInput);
    graph.sweep().await.unwrap();
    assert_eq!(world.rows_in("graph_once.snapshot_listings").await, 0);

    // It is held up at its last part, when it has deleted most of the label.
    let snapshot = graph.snapshot(people).await.unwrap();
    let (mut holder, mut tx) = (graph.begin().await.unwrap(), graph.begin().await.unwrap());
    let last = r#"SELECT FROM social."Person", graph_once.key_text(properties, '{email}') key
        ORDER BY graph_once.vertex_claim(1, key) DESC LIMIT 1 FOR UPDATE OF "Person""#;
    holder.sql().batch_execute(last).await.unwrap();
    let kill = async {
        world.until_blocked(1).await;
        let blocked = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        world.execute(&format!("SELECT pg_terminate_backend(pid) FROM {blocked}")).await;
    };
    assert_eq!(tokio::join!(snapshot.finish_in(&mut tx), kill).0.unwrap_err().kind(), ErrorKind::Connection);
    assert_eq!(world.count("()").await, 3000);

    holder.rollback().await.unwrap();
    assert_eq!(counts(snapshot.finish().await.unwrap()), (3000, 0));
}

#[tokio::test]
async fn one_with_a_failed_batch_cannot_be_finished_nor_any_from_an_old_snapshot() {
    let world = world_with(2).await;
    let World { graph, people, .. } = &world;
    let (mut conflict, mut once) = (upserts(people, [0]), Batch::new());
    conflict.upsert_vertex(people.key(1).expect_version(7), json!({}));
    once.upsert_vertex_once(people.key(0), json!({}));
    for batch in [conflict, once] {
        let snapshot = graph.snapshot(people).await.unwrap();
        snapshot.write(&batch).await.unwrap_err();
        assert_eq!(snapshot.finish().await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    let snapshot = graph.snapshot(people).await.unwrap();
    let finish = graph.transact_at(Isolation::RepeatableRead, async |tx| snapshot.finish_in(tx).await);
    assert_eq!(finish.await.unwrap_err().kind(), ErrorKind::InvalidInput);
    for props in [json!({"tags": []}), json!({"cloud": null}), json!(null)] {
        assert_eq!(graph.snapshot_matching(people, props).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    world.execute("CREATE TABLE begun AS SELECT graph_once.begin_snapshot('social', 'Person') AS id").await;
    world.execute("SELECT FROM begun, graph_once.write_snapshot(id, 1, '[]'); SELECT FROM begun, graph_once.write_snapshot(id, 1, '[]')").await;
    for call in [r#"write_snapshot(id, 2, '[{"op": "typo"}]')"#, "finish_snapshot(id, 2)"] {
        let error = world.plain.batch_execute(&format!("SELECT FROM begun, graph_once.{call}")).await.unwrap_err();
        assert_eq!(error.code().unwrap().code(), "GO100");
    }
    assert_eq!(left(&world).await, [0, 1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn two_at_once_keep_what_either_mentioned_and_each_keeps_to_its_part() {
    let world = World::with(Graph::builder().max_retries(0)).await;
    world.graph.write(&upserts(&world.people, 0..6000)).await.unwrap();
    let removed = race(2, |racer, barrier| {
        let (graph, people) = (world.graph.clone(), world.people.clone());
        async move {
            let snapshot = graph.snapshot_matching(&people, json!({"cloud": 0})).await.unwrap();
            barrier.wait().await;
            snapshot.write(&upserts(&people, racer * 100..racer * 100 + 200)).await.unwrap();
            snapshot.finish().await.unwrap().removed
        }
    })
    .await;
    assert_eq!(left(&world).await, Vec::from_iter((0..6000).filter(|n| *n < 300 || n % 2 == 1)));
    assert!(removed.iter().sum::<u64>() >= 2850);
}

#[tokio::test]
async fn a_set_mentions_its_edges_and_keeps_its_vertex_and_one_transaction_can_hold_it_all() {
    let world = World::new().await;
    let upsert = |n| format!(r#"SELECT graph_once.upsert_vertex('social', 'Person', '{{"email": {n}}}');"#);
    let set = |n| json!([{"op": "set_edges", "label": "KNOWS", "start_label": "Person", "start_key": n, "edges": [{"end_label": "Person", "end_key": 0}]}]);
    let (people, [one, two]) = (String::from_iter((0..4).map(upsert)), [1, 2].map(set));
    world
        .execute(&format!(
            "BEGIN; {people} SELECT graph_once.write('social', '{one}'), graph_once.write('social', '{two}');
             CREATE TABLE begun AS SELECT graph_once.begin_snapshot('social', 'Person') AS people,
               graph_once.begin_snapshot('social', 'KNOWS') AS edges;
             SELECT graph_once.write_snapshot(edges, 1, '{one}') FROM begun; {}",
            upsert(0)
        ))
        .await;
    for (label, expected) in [("edges", (1, 0)), ("people", (2, 2))] {
        let finish = format!("SELECT removed, spared FROM begun, graph_once.finish_snapshot({label}, 0)");
        let row = world.plain.query_one(&finish, &[]).await.unwrap();
        assert_eq!((row.get::<_, i64>(0), row.get::<_, i64>(1)), expected, "{label}");
    }
    world.execute("COMMIT").await;
    assert_eq!(world.cypher("MATCH (a)-[]->(b) RETURN [a.email, b.email]").await, [json!([1, 0])]);
}

#[tokio::test]
async fn the_ends_of_the_edges_that_it_writes_stay() {
    let world = world_with(7).await;
    let World { graph, people, knows, .. } = &world;
    let (snapshot, mut batch) = (graph.snapshot(people).await.unwrap(), Batch::new());
    batch.upsert_edge(knows.key(&people.key(0), &people.key(1)), json!({}));
    batch.set_edges(people.key(2), knows, [(people.key(3), json!({}))]);
    snapshot.write(&batch).await.unwrap();
    assert_eq!(counts(snapshot.finish().await.unwrap()), (3, 0));

    let writes = json!([
        {"op": "upsert_edge", "label": "KNOWS", "start_label": "Person", "start_key": 0, "end_label": "Person", "end_key": 1},
        {"op": "set_edges", "label": "KNOWS", "start_label": "Person", "start_key": 2, "edges": [{"end_label": "Person", "end_key": 3}]},
    ]);
    world
        .execute(&format!(
            "CREATE TABLE begun AS SELECT graph_once.begin_snapshot('social', 'Person') AS id;
             SELECT FROM begun, graph_once.write_snapshot(id, 1, '{writes}');
             SELECT FROM begun, graph_once.finish_snapshot(id, 1)"
        ))
        .await;
    assert_eq!(left(&world).await, [0, 1, 2, 3]);
}
