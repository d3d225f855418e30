//! Small writes to entities that together are too large for one statement.

use graph_once::{Batch, Outcome, VertexKey};
use serde_json::json;

use crate::support::World;

/// Makes vertices of 600 KB, and a batch that sets one flag on each.
async fn flag_large_vertices(world: &World, count: i64) -> (Vec<VertexKey>, Batch) {
    world
        .execute(&format!(
            r#"INSERT INTO social."Person" (properties)
               SELECT agtype_build_map('email', n, 'text', repeat('x', 600000)) FROM generate_series(1, {count}) n"#
        ))
        .await;
    let (keys, mut batch): (Vec<_>, _) = ((1..=count).map(|number| world.people.key(number)).collect(), Batch::new());
    keys.iter().for_each(|key| _ = batch.upsert_vertex_once(key.request("r"), json!({"flag": true})));
    (keys, batch)
}

async fn assert_writes(world: &World, batch: &Batch, is_repeat: bool) {
    for (number, written) in (1..).zip(world.graph.write(batch).await.unwrap()) {
        assert_eq!((written.outcome, written.version, written.replayed), (Outcome::Updated, 2, is_repeat));
        assert_eq!(written.properties["email"], number);
    }
}

#[tokio::test]
async fn a_flag_is_set_on_more_than_a_gigabyte_of_vertices() {
    let world = World::new().await;
    assert_writes(&world, &flag_large_vertices(&world, 1850).await.1, false).await;
}

#[tokio::test]
async fn a_batch_that_went_in_parts_replays_and_is_read_back() {
    let world = World::new().await;
    let (keys, batch) = flag_large_vertices(&world, 120).await;
    for is_repeat in [false, true] {
        assert_writes(&world, &batch, is_repeat).await;
    }
    for (number, stored) in (1..).zip(world.graph.vertices(&keys).await.unwrap()) {
        let stored = stored.unwrap();
        assert_eq!((&stored.properties["email"], stored.version), (&json!(number), 2));
    }
}

#[tokio::test]
async fn many_writes_to_one_large_entity_each_get_their_version() {
    let world = World::new().await;
    let ada = world.people.key("ada");
    let (edge, mut batch) = (world.knows.key(&ada, &ada), Batch::new());
    batch.upsert_edge(edge.create_endpoints(), json!({"text": "x".repeat(300_000)}));
    (2..=300).for_each(|n| _ = batch.upsert_edge(edge.create_endpoints(), json!({"n": n})));
    let versions: Vec<_> = world.graph.write(&batch).await.unwrap().iter().map(|written| written.version).collect();
    assert_eq!(versions, Vec::from_iter(1..=300));
}

#[tokio::test]
async fn removing_thousands_of_properties_leaves_the_others_as_they_were() {
    let world = World::new().await;
    let price: graph_once::Numeric = "19.90".parse().unwrap();
    let kept =
        json!({"é\"\\\n": [1.0, 0.1, null, {"a": 1e300}], "price": price, "text": "a\"b", "float": 2.0, "no": false});
    let (mut all, mut removals) = (kept.clone(), json!({}));
    for name in (0..20_000).map(|number| number.to_string()) {
        (all[&name], removals[&name]) = (json!(1), json!(null));
    }
    let key = world.people.key("ada");
    world.graph.upsert_vertex(&key, all).await.unwrap();
    assert_eq!(world.graph.upsert_vertex(&key, removals).await.unwrap().outcome, Outcome::Updated);
    assert_eq!(world.graph.upsert_vertex(key.replace(), kept).await.unwrap().outcome, Outcome::Unchanged);
}
