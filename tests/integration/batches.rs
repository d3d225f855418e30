//! Batches. `model` holds them to the meaning of single writes.

use graph_once::{Batch, ErrorKind, Graph, Outcome};
use serde_json::json;

use crate::support::{World, race};

#[tokio::test]
async fn write_names_the_first_refusal_and_write_each_goes_on() {
    let world = World::new().await;
    let (ada, bob) = (world.people.key("ada"), world.people.key("bob"));
    let mut batch = Batch::new();
    batch.upsert_vertex(&ada, json!({})).upsert_edge(world.knows.key(&ada, &bob), json!({}));
    batch.upsert_vertex(bob.expect_version(7), json!({}));
    let error = world.graph.write(&batch).await.unwrap_err();
    assert_eq!((error.kind(), error.write_index()), (ErrorKind::MissingEndpoint, Some(1)));
    assert!(error.to_string().starts_with("write 1 of the batch: "));
    assert_eq!((world.count("()").await, world.rows_in("graph_once.claims").await), (0, 0));

    batch.upsert_vertex(&bob, json!([])).upsert_vertex(&bob, json!({}));
    let results = world.graph.write_each(&batch).await.unwrap();
    let results: Vec<_> = results.into_iter().map(|it| it.map(|it| it.outcome).map_err(|error| error.kind())).collect();
    let refusals = [ErrorKind::MissingEndpoint, ErrorKind::VersionConflict, ErrorKind::InvalidInput].map(Err);
    assert_eq!(results, [&[Ok(Outcome::Created)], &refusals[..], &[Ok(Outcome::Created)]].concat());
    assert!(world.graph.write(&Batch::new()).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_batch_of_many_statements_is_still_all_or_nothing() {
    let world = World::new().await;
    let (mut batch, key) = (Batch::new(), |number: i64| world.people.key(number));
    for number in 0..4500 {
        batch.upsert_vertex_once(key(number).request("r"), json!({"n": number}));
        batch.upsert_edge(world.knows.key(&key(number), &key(number / 2)), json!({}));
    }
    batch.delete_vertex(key(4499).expect_version(2));
    assert_eq!(world.graph.write(&batch).await.unwrap_err().write_index(), Some(9000));
    assert_eq!(world.count("()").await, 0);
    let results = world.graph.write_each(&batch).await.unwrap();
    assert!(results.iter().step_by(2).zip(0..4500).all(|(written, n)| written.as_ref().unwrap().properties["n"] == n));
    assert_eq!((world.count("(:Person)").await, world.rows_in("social.\"KNOWS\"").await), (4500, 4500));
}

#[tokio::test(flavor = "multi_thread")]
async fn overlapping_batches_in_opposite_order_do_not_deadlock() {
    // With no retries, a deadlock would show.
    let world = World::with(Graph::builder().max_retries(0)).await;
    let cities = world.graph.vertex_label("City", ["name"]).await.unwrap();
    race(4, |racer, barrier| {
        let (graph, people, cities, knows) =
            (world.graph.clone(), world.people.clone(), cities.clone(), world.knows.clone());
        async move {
            for round in 0..12 {
                let mut batch = Batch::new();
                for step in 0..40 {
                    let number = round / 2 * 100 + if racer % 2 == 0 { step } else { 39 - step };
                    let mut keys = [people.key(number), cities.key(number)];
                    keys.rotate_left(racer % 2);
                    let edge = knows.key(&keys[0], &keys[1]);
                    match round % 3 {
                        0 => batch.upsert_vertex(&keys[0], json!({"racer": racer})).upsert_vertex(&keys[1], json!({})),
                        1 => batch.upsert_edge(edge.create_endpoints(), json!({"racer": racer})),
                        _ => batch.upsert_edge(edge.create_endpoints(), json!({})).delete_vertex(&keys[1]),
                    };
                }
                barrier.wait().await;
                graph.write(&batch).await.map_err(|error| format!("round {round}: {error}")).unwrap();
            }
        }
    })
    .await;
    assert_eq!(world.dangling_edges().await, 0);
}

/// Lets two batches run up to what `gate` holds, and then on together.
async fn meet_at(world: &World, gate: graph_once::GraphTx<'_>, first: &Batch, second: &Batch) {
    let (first, second, ()) = tokio::join!(world.graph.write(first), world.graph.write(second), async {
        world.until_blocked(2).await;
        gate.rollback().await.unwrap();
    });
    first.and(second).unwrap();
}

#[tokio::test]
async fn batches_that_delete_the_two_ends_of_each_others_edges_do_not_deadlock() {
    let world = World::with(Graph::builder().max_retries(0)).await;
    let firms = world.graph.vertex_label("Firm", ["id"]).await.unwrap();
    let mut batches = [Batch::new(), Batch::new()];
    for (n, batch) in batches.iter_mut().enumerate() {
        let edge = world.knows.key(&world.people.key(n), &firms.key(1 - n));
        world.graph.upsert_edge(edge.create_endpoints(), json!({})).await.unwrap();
        batch.delete_vertex(world.people.key(n)).delete_vertex(firms.key(n));
    }
    let mut gate = world.graph.begin().await.unwrap();
    gate.sql().batch_execute("SELECT FROM social.\"Firm\" FOR UPDATE").await.unwrap();
    meet_at(&world, gate, &batches[0], &batches[1]).await;
    assert_eq!((world.count("()").await, world.dangling_edges().await), (0, 0));
}

#[tokio::test]
async fn batches_that_stub_each_others_deleted_vertices_do_not_deadlock() {
    let world = World::with(Graph::builder().max_retries(0)).await;
    let firm = world.graph.vertex_label("Firm", ["id"]).await.unwrap().key(1);
    world.graph.upsert_vertex(&firm, json!({})).await.unwrap();
    let mut batches = [Batch::new(), Batch::new()];
    for (n, batch) in batches.iter_mut().enumerate() {
        world.graph.delete_vertex(world.people.key(n)).await.unwrap();
        batch.upsert_edge(world.knows.key(&world.people.key(n), &firm).create_endpoints(), json!({}));
        batch.upsert_vertex(world.people.key(1 - n), json!({}));
    }
    let mut gate = world.graph.begin().await.unwrap();
    gate.delete_vertex(&firm).await.unwrap();
    meet_at(&world, gate, &batches[0], &batches[1]).await;
    assert_eq!(world.count("(:Person)-[]->(:Firm)").await, 2);
}
