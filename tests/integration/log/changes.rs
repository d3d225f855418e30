//! Change events.

use std::collections::HashMap;

use graph_once::consumer::Start;
use graph_once::log::{Change, Entity};
use graph_once::testing::drain;
use graph_once::{Batch, Graph};
use serde_json::{Value, json};

use super::{read, recorder};
use crate::support::{World, race};

pub async fn emit_changes(graph: &Graph) {
    graph.vertex_label("Person", ["email"]).change_events(true).await.unwrap();
    graph.edge_label("KNOWS").change_events(true).await.unwrap();
}

async fn changes(graph: &Graph) -> Vec<Change> {
    read(graph, &graph.change_topic().await.unwrap()).await.iter().map(|message| message.change().unwrap()).collect()
}

/// Such as `created KNOWS ada>bob 1`.
async fn summaries(graph: &Graph) -> Vec<String> {
    let email = |vertex: &Entity| vertex.key["email"].as_str().unwrap().to_owned();
    let summary = |change: Change| {
        let ends = change.endpoints.map(|(start, end)| format!("{}>{}", email(&start), email(&end)));
        let name = ends.unwrap_or_else(|| email(&change.entity));
        format!("{} {} {name} {}", change.kind.as_str(), change.entity.label, change.version)
    };
    changes(graph).await.into_iter().map(summary).collect()
}

#[tokio::test]
async fn a_change_has_its_key_version_and_properties_before_and_after() {
    for World { graph, database: _database, .. } in World::for_each_writer().await {
        let seats = graph.vertex_label("Seat", ["flight", "number"]).change_events(true).await.unwrap();
        let swaps = graph.edge_label("SWAP").keyed_by(["day"]).change_events(true).await.unwrap();
        let flight = "B\"A,\n\\é";
        let (seat, next) = (seats.key((flight, 14)), seats.key((flight, 15)));
        let first = graph.upsert_vertex(&seat, json!({"price": 0.1 + 0.2, "wide": u64::MAX})).await.unwrap();
        let second = graph.upsert_vertex(&seat, json!({"wide": null, "note": "a\nb"})).await.unwrap();
        let edge =
            graph.upsert_edge(swaps.key_with(&seat, &next, 3).create_endpoints(), json!({"n": 1})).await.unwrap();
        graph.delete_vertex(&seat).await.unwrap();

        let named = |number, id| json!({"label": "Seat", "id": id, "key": {"flight": flight, "number": number}});
        let (start, end) = (named(14, first.id.unwrap()), named(15, edge.endpoints.unwrap().1));
        let (swap, ends) = (json!({"label": "SWAP", "id": edge.id, "key": {"day": 3}}), json!([start, end]));
        let expected = [
            json!(["created", start, null, 1, null, first.properties]),
            json!(["updated", start, null, 2, first.properties, second.properties]),
            json!(["created", end, null, 1, null, end["key"]]),
            json!(["created", swap, ends, 1, null, edge.properties]),
            json!(["deleted", swap, ends, 2, edge.properties, null]),
            json!(["deleted", start, null, 3, second.properties, null]),
        ];
        let fields = |it: Change| json!([it.kind, it.entity, it.endpoints, it.version, it.before, it.after]);
        assert_eq!(changes(&graph).await.into_iter().map(fields).collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn replays_unchanged_writes_refusals_and_rollbacks_emit_nothing() {
    let world = World::new().await;
    let (graph, ada, bob) = (&world.graph, world.people.key("ada"), world.people.key("bob"));
    graph.upsert_vertex(&bob, json!({})).await.unwrap();
    assert_eq!(world.rows_in("graph_once.messages").await, 0);
    emit_changes(graph).await;

    for _ in 0..2 {
        graph.upsert_vertex_once(ada.request("r"), json!({"n": 1})).await.unwrap();
        graph.upsert_vertex(ada.position(5), json!({"n": 1})).await.unwrap();
        graph.delete_edge(world.knows.key(&ada, &bob)).await.unwrap();
    }
    graph.upsert_vertex(ada.expect_version(9), json!({"n": 2})).await.unwrap_err();
    let mut tx = graph.begin().await.unwrap();
    tx.delete_vertex(&ada).await.unwrap();
    tx.rollback().await.unwrap();
    assert_eq!(summaries(graph).await, ["created Person ada 1"]);

    graph.vertex_label("Person", ["email"]).change_events(false).await.unwrap();
    graph.upsert_edge(world.knows.key(&ada, &bob), json!({})).await.unwrap();
    graph.delete_vertex(&ada).await.unwrap();
    assert_eq!(summaries(graph).await, ["created KNOWS ada>bob 1", "deleted KNOWS ada>bob 2"]);
}

#[tokio::test]
async fn a_batch_emits_what_its_writes_would_one_by_one() {
    let world = World::new().await;
    emit_changes(&world.graph).await;
    let (ada, bob) = (world.people.key("ada"), world.people.key("bob"));
    let mut batch = Batch::new();
    batch.upsert_vertex(&ada, json!({"n": 1})).upsert_vertex(&ada, json!({"n": 2})).upsert_vertex(&ada, json!({}));
    batch.upsert_edge(world.knows.key(&ada, &bob).create_endpoints(), json!({}));
    batch.delete_vertex(&ada).upsert_vertex(&ada, json!({}));
    world.graph.write(&batch).await.unwrap();
    let expected = [
        "created Person ada 1",
        "updated Person ada 2",
        "created Person bob 1",
        "created KNOWS ada>bob 1",
        "deleted KNOWS ada>bob 2",
        "deleted Person ada 3",
        "created Person ada 4",
    ];
    assert_eq!(summaries(&world.graph).await, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_writers_events_come_in_version_order_in_any_number_of_partitions() {
    let world = World::new().await;
    world.graph.change_topic().partitions(4).await.unwrap();
    emit_changes(&world.graph).await;
    race(8, |racer, barrier| {
        let (graph, people) = (world.graph.clone(), world.people.clone());
        async move {
            barrier.wait().await;
            for round in 0..30 {
                graph.upsert_vertex(people.key(round % 10), json!({"by": [racer, round]})).await.unwrap();
            }
        }
    })
    .await;
    let (all, mut last) = (changes(&world.graph).await, HashMap::new());
    assert_eq!(all.len(), 240);
    for Change { entity, version, before, after, .. } in all {
        assert_eq!(last.insert(entity.id, (version, after)).unwrap_or((0, None)), (version - 1, before));
    }
    assert!(world.rows_in("graph_once.partitions WHERE head > 0").await > 1);
}

#[tokio::test]
async fn a_hub_takes_every_edge_along_with_values_that_json_cannot_hold() {
    let world = World::new().await;
    let (hub, mut batch) = (world.people.key("hub"), Batch::new());
    (0..1200)
        .for_each(|n| _ = batch.upsert_edge(world.knows.key(&hub, &world.people.key(n)).create_endpoints(), json!({})));
    world.graph.write(&batch).await.unwrap();
    world.cypher("MATCH (n:Person {email: 'hub'}) SET n.odd = ['NaN'::float, 1.5::numeric] RETURN 1").await;
    emit_changes(&world.graph).await;
    world.graph.delete_vertex(&hub).await.unwrap();

    let messages = read(&world.graph, &world.graph.change_topic().await.unwrap()).await;
    assert_eq!(messages.len(), 1201);
    assert_eq!(messages[1200].payload::<Value>().unwrap()["before"], json!({"email": "hub", "odd": ["NaN", 1.5]}));
}

#[tokio::test]
async fn a_graph_that_is_made_again_begins_its_topic_anew_and_old_subscriptions_miss_nothing() {
    let world = World::new().await;
    emit_changes(&world.graph).await;
    let topic = world.graph.change_topic().await.unwrap();
    let (old, _) = recorder(&world.graph, "old", &topic, Start::Beginning);
    old.subscribe().await.unwrap();
    world.graph.upsert_vertex(world.people.key("ada"), json!({})).await.unwrap();

    crate::support::plain_client(world.database.admin_url())
        .await
        .batch_execute("SELECT drop_graph('social', true)")
        .await
        .unwrap();
    let graph = Graph::connect(world.database.url(), "social").await.unwrap();
    assert_eq!(changes(&graph).await, []);
    let people = graph.vertex_label("Person", ["email"]).change_events(true).await.unwrap();
    graph.upsert_vertex(people.key("bob"), json!({})).await.unwrap();
    assert_eq!(summaries(&graph).await, ["created Person bob 1"]);
    assert_eq!(drain(&old).await.unwrap(), 2);
}
