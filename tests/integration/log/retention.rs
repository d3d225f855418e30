//! Trimming.

use std::time::Duration;

use graph_once::consumer::{Failure, Letters, Start};
use graph_once::log::Published;
use graph_once::testing::drain;
use graph_once::{ErrorKind, Graph};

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
