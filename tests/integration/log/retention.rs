//! Trimming, and the rights that each role needs.

use std::time::Duration;

use graph_once::consumer::{Failure, Letters, Start};
use graph_once::log::Published;
use graph_once::testing::drain;
use graph_once::{ErrorKind, Graph};
use serde_json::json;

use super::{HOUR, numbers, publish, read, recorder, with_topic};
use crate::support::World;

async fn forgetful_world(partitions: u16) -> (World, graph_once::log::Topic) {
    with_topic(World::with(Graph::builder().retention(Duration::ZERO)).await, partitions).await
}

#[tokio::test]
async fn the_sweep_trims_only_what_has_expired_and_every_cursor_has_passed() {
    let (world, topic) = forgetful_world(1).await;
    let graph = &world.graph;
    let swept = async || graph.sweep().await.unwrap().messages;
    let slow = graph.worker("slow", &topic, Start::Beginning, async |message| match message.id() {
        "0" => Err(Failure::give_up("kept")),
        _ => Ok(()),
    });
    slow.subscribe().await.unwrap();
    publish(graph, &topic, 0..2500).await;
    assert_eq!(read(graph, &topic).await.len(), 2500);
    assert_eq!(swept().await, 0);

    drain(&slow).await.unwrap();
    graph.topic("events").retention(HOUR).await.unwrap();
    assert_eq!(swept().await, 0);
    graph.topic("events").retention(Duration::ZERO).await.unwrap();
    publish(&Graph::connect(world.database.url(), "social").await.unwrap(), &topic, [-1]).await;
    assert_eq!((read(graph, &topic).await.len(), drain(&slow).await.unwrap()), (1, 1));
    assert_eq!(swept().await, 2500);
    assert_eq!(world.rows_in("graph_once.messages").await, 1);

    let error = graph.subscriptions().reset("reader", Start::Beginning).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
    recorder(graph, "new", &topic, Start::Beginning).0.subscribe().await.unwrap_err();
    graph.subscriptions().reset("reader", Start::Oldest).await.unwrap();
    assert_eq!(numbers(&read(graph, &topic).await), [-1]);

    graph.subscriptions().retry_dead_letters("slow", Letters::All).await.unwrap();
    let (mended, seen) = recorder(graph, "slow", &topic, Start::Beginning);
    drain(&mended).await.unwrap();
    assert_eq!(numbers(&seen.all()), [0]);
}

#[tokio::test]
async fn a_topic_that_nobody_reads_is_trimmed_too() {
    let (world, topic) = forgetful_world(3).await;
    publish(&world.graph, &topic, 0..50).await;
    assert_eq!(world.graph.sweep().await.unwrap().messages, 50);
    for table in ["messages", "arrivals", "runs"] {
        assert_eq!(world.rows_in(&format!("graph_once.{table}")).await, 0);
    }
    assert_eq!(world.graph.publish(&topic, "1", "1", 1).await.unwrap(), Published::New);
}

#[tokio::test]
async fn a_role_that_writes_publishes_and_sweeps_needs_to_read_no_payload() {
    let (world, topic) = forgetful_world(1).await;
    super::changes::emit_changes(&world.graph).await;
    let admin = crate::support::bare_client(world.database.admin_url()).await;
    let role = world.database.name();
    let narrow = format!(
        "REASSIGN OWNED BY {role} TO current_user;
         GRANT USAGE ON SCHEMA social, graph_once TO {role};
         GRANT USAGE ON ALL SEQUENCES IN SCHEMA social TO {role};
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA social TO {role};
         GRANT SELECT, INSERT, UPDATE, DELETE ON graph_once.claims, graph_once.receipts, graph_once.sweeps TO {role};
         GRANT SELECT ON graph_once.labels, graph_once.live_labels, graph_once.live_graphs TO {role};
         GRANT SELECT ON graph_once.topics, graph_once.partitions TO {role};
         GRANT INSERT ON graph_once.messages, graph_once.arrivals TO {role};
         GRANT SELECT (key, fingerprint) ON graph_once.messages TO {role}"
    );
    admin.batch_execute(&narrow).await.unwrap();

    assert_eq!(world.graph.topic("events").await.unwrap(), topic);
    world.graph.upsert_vertex(world.people.key("ada"), json!({})).await.unwrap();
    publish(&world.graph, &topic, 0..2).await;
    assert_ne!(world.graph.publish(&topic, "1", "1", 1).await.unwrap(), Published::New);
    assert_eq!(world.graph.sweep().await.unwrap().messages, 2);
    world.plain.query("SELECT payload FROM graph_once.messages", &[]).await.unwrap_err();

    let consume = format!(
        "GRANT SELECT ON graph_once.messages TO {role};
         GRANT UPDATE ON graph_once.partitions TO {role};
         GRANT SELECT, DELETE ON graph_once.arrivals TO {role};
         GRANT SELECT, INSERT ON graph_once.runs TO {role};
         GRANT SELECT, INSERT, UPDATE, DELETE
           ON graph_once.subscriptions, graph_once.consumers, graph_once.cursors, graph_once.dead_letters TO {role}"
    );
    admin.batch_execute(&consume).await.unwrap();
    assert_eq!(read(&world.graph, &world.graph.change_topic().await.unwrap()).await.len(), 1);
    assert_eq!(super::status(&world.graph, "reader").await.lag, 0);
}
