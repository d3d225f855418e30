//! Publishing, and the order that it gives.

use std::collections::HashMap;

use futures_util::future::join_all;
use graph_once::consumer::Start;
use graph_once::log::{Draft, Published};
use graph_once::{ErrorKind, Graph};
use serde_json::{Value, json};

use super::{caught_up, numbers, publish, read, recorder, world_with_topic};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{World, race};

const SAME: Published = Published::Duplicate { payload_differs: false };
const OTHER: Published = Published::Duplicate { payload_differs: true };

#[tokio::test]
async fn a_repeat_succeeds_and_leaves_the_first_payload_metadata_and_time() {
    let (World { graph, database: _database, .. }, topic) = world_with_topic(1).await;
    let (key, payload) = ("k'; --\"\n", json!({"text": "a\u{0}'\\", "float": 0.1, "wide": u64::MAX}));
    let first = Draft::new(&topic, key, "a", &payload).metadata(json!({"try": 1}));
    assert_eq!(graph.publish_all(&[first]).await.unwrap(), [Published::New]);
    let published_at = read(&graph, &topic).await[0].published_at();

    let repeats = [
        Draft::new(&topic, key, "a", &payload).metadata(json!({"try": 2})),
        Draft::new(&topic, key, "b", 1),
        Draft::new(&topic, key, "a", "other"),
        Draft::new(&topic, key, "b", 1),
        Draft::new(&topic, key, "b", 1.0),
        Draft::new(&topic, "another key", "a", 2),
        Draft::new(&graph.topic("another").await.unwrap(), key, "a", 3),
    ];
    let new = Published::New;
    assert_eq!(graph.publish_all(&repeats).await.unwrap(), [SAME, new, OTHER, SAME, OTHER, new, new]);
    assert_eq!(graph.publish(&topic, key, "a", "other").await.unwrap(), OTHER);

    graph.subscriptions().reset("reader", Start::Beginning).await.unwrap();
    let all = read(&graph, &topic).await;
    assert_eq!((all[0].partition_key(), all[0].id(), all[0].published_at()), (key, "a", published_at));
    assert_eq!(all[0].payload::<Value>().unwrap(), payload);
    assert_eq!(all[0].metadata().unwrap(), Some(json!({"try": 1})));
    assert_eq!(numbers(&all[1..]), [1, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_batches_with_the_same_ids_publish_each_once() {
    let (world, topic) = world_with_topic(4).await;
    let results = race(8, |racer, barrier| {
        let mut drafts: Vec<_> = (0..200).map(|n| Draft::new(&topic, &n.to_string(), "id", n)).collect();
        fastrand::Rng::with_seed(racer as u64).shuffle(&mut drafts);
        let graph = world.graph.clone();
        async move {
            // A transaction is not retried, so a deadlock would show.
            let mut tx = graph.begin().await.unwrap();
            barrier.wait().await;
            let results = tx.publish_all(&drafts).await.unwrap();
            tx.commit().await.map(|()| results).unwrap()
        }
    });
    assert_eq!(results.await.concat().iter().filter(|&&result| result == Published::New).count(), 200);
    assert_eq!(read(&world.graph, &topic).await.len(), 200);
}

#[tokio::test]
async fn a_late_commit_is_not_skipped_and_its_open_transaction_stalls_nothing() {
    let (world, topic) = world_with_topic(1).await;
    let (worker, seen) = recorder(&world.graph, "reader", &topic, Start::Beginning);
    let running = worker.start().await.unwrap();
    world.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; INSERT INTO applied VALUES (0)").await;
    let (mut late, mut undone) = (world.graph.begin().await.unwrap(), world.graph.begin().await.unwrap());
    late.publish(&topic, "key", "late", 1).await.unwrap();
    undone.publish(&topic, "key", "undone", 99).await.unwrap();

    publish(&world.graph, &topic, [2, 3]).await;
    caught_up(&world.graph, "reader").await;
    assert_eq!(numbers(&seen.all()), [2, 3]);

    undone.rollback().await.unwrap();
    late.commit().await.unwrap();
    caught_up(&world.graph, "reader").await;
    assert_eq!(numbers(&seen.all()), [2, 3, 1]);
    assert_eq!(seen.all().iter().map(|message| message.position()).collect::<Vec<_>>(), [1, 2, 3]);
    running.shutdown().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn order_holds_per_key_under_concurrent_publishers() {
    let (world, topic) = world_with_topic(3).await;
    let readers = ["one", "two"].map(|name| recorder(&world.graph, name, &topic, Start::Beginning));
    let mut running = Vec::new();
    for (worker, _) in &readers {
        running.push(worker.clone().batch_size(7).start().await.unwrap());
    }
    race(8, |racer, barrier| {
        let (graph, people, topic) = (world.graph.clone(), world.people.clone(), topic.clone());
        async move {
            barrier.wait().await;
            for round in 0..25 {
                // The vertex's version tells the order in which the racers committed.
                let (key, mut tx) = (format!("key {}", round % 4), graph.begin().await.unwrap());
                let version = tx.upsert_vertex(people.key(&key), json!({"by": [racer, round]})).await.unwrap().version;
                for n in [version * 2 - 1, version * 2] {
                    tx.publish(&topic, &key, &n.to_string(), n).await.unwrap();
                }
                tx.commit().await.unwrap();
            }
        }
    })
    .await;
    for (_, seen) in readers {
        seen.until(400).await;
        let mut last = HashMap::new();
        for message in seen.all() {
            let n: i64 = message.payload().unwrap();
            assert_eq!(last.insert(message.partition_key().to_owned(), n).unwrap_or(0), n - 1);
            assert_eq!(message.partition(), topic.partition_of(message.partition_key()));
        }
    }
}

#[tokio::test]
async fn a_batch_of_several_statements_keeps_its_order() {
    let (world, topic) = world_with_topic(1).await;
    publish(&world.graph, &topic, (0..2500).chain([7])).await;
    assert_eq!(numbers(&read(&world.graph, &topic).await), Vec::from_iter(0..2500));
}

#[tokio::test]
async fn callers_share_commits_and_an_id_that_is_held_keeps_only_its_own_caller_waiting() {
    let (world, topic) = world_with_topic(1).await;
    let publish = async |n: i64| world.graph.publish(&topic, "key", &n.to_string(), n).await.unwrap();
    let results = join_all((0..100).chain([7]).map(publish)).await;
    assert_eq!(results.iter().filter(|&&result| result != Published::New).collect::<Vec<_>>(), [&SAME]);
    assert!(world.number("SELECT count(DISTINCT xmin::text) FROM graph_once.messages").await <= 2);

    let mut holder = world.graph.begin().await.unwrap();
    holder.publish(&topic, "key", "100", "first").await.unwrap();
    let others = async {
        assert_eq!(join_all((101..110).map(publish)).await, [Published::New; 9]);
        holder.commit().await.unwrap();
    };
    assert_eq!(tokio::join!(publish(100), others).0, OTHER);
    assert_eq!(read(&world.graph, &topic).await.len(), 110);
}

#[tokio::test]
async fn a_lost_reply_is_retried_and_publishes_once() {
    let (world, topic) = world_with_topic(1).await;
    let proxy = Proxy::start(world.database.url(), std::time::Duration::ZERO);
    let graph = Graph::connect(&proxy.url, "social").await.unwrap();
    proxy.arm("lost reply", Fault::CutAfter);
    assert_eq!(graph.publish(&topic, "key", "lost reply", 1).await.unwrap(), SAME);
    assert_eq!(numbers(&read(&world.graph, &topic).await), [1]);
}

#[tokio::test]
async fn bad_input_is_refused_whole_and_the_transaction_goes_on() {
    let (world, topic) = world_with_topic(2).await;
    let (graph, changes) = (&world.graph, world.graph.change_topic().await.unwrap());
    let mut tx = graph.begin().await.unwrap();
    for bad in [
        Draft::new(&topic, "", "id", 1),
        Draft::new(&topic, "key", &"x".repeat(513), 1),
        Draft::new(&topic, "k\0", "id", 1),
        Draft::new(&topic, "key", "id", f64::NAN),
        Draft::new(&topic, "key", "id", "x".repeat(16 << 20)),
        Draft::new(&topic, "key", "id", 1).metadata(f64::INFINITY),
        Draft::new(&changes, "key", "id", 1),
    ] {
        let error = tx.publish_all(&[Draft::new(&topic, "key", "good", 1), bad]).await.unwrap_err();
        assert_eq!((error.kind(), error.write_index()), (ErrorKind::InvalidInput, Some(1)), "{error}");
    }
    assert_eq!(tx.publish_all(&[]).await.unwrap(), []);
    tx.publish(&topic, "key", "good", 2).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(numbers(&read(graph, &topic).await), [2]);

    assert_eq!(graph.topic("events").await.unwrap(), topic);
    assert_eq!(graph.topic("events").partitions(3).await.unwrap_err().kind(), ErrorKind::Setup);
    for bad in [graph.topic(""), graph.topic("new").partitions(0), graph.topic("new").partitions(257)] {
        assert_eq!(bad.await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    let elsewhere = World::new().await.graph.publish(&topic, "key", "id", 1).await.unwrap_err();
    assert!(elsewhere.to_string().contains("another database"), "{elsewhere}");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outside_streams_cursor_moves_only_forward_and_with_its_transaction() {
    let world = World::new().await;
    let moved = race(8, |_, barrier| {
        let graph = world.graph.clone();
        async move {
            barrier.wait().await;
            let mut moved = Vec::new();
            for offset in 0..20 {
                let advance = graph.transact(async |tx| tx.advance_cursor("kafka/0", offset).await).await.unwrap();
                moved.extend(advance.moved.then_some((advance.previous, offset)));
            }
            moved
        }
    });
    let mut moved = moved.await.concat();
    moved.sort();
    assert_eq!(moved, Vec::from_iter((0..20).map(|n| ((n > 0).then_some(n - 1), n))));

    let mut tx = world.graph.begin().await.unwrap();
    assert!(tx.advance_cursor("kafka/0", 50).await.unwrap().moved);
    tx.rollback().await.unwrap();
    assert_eq!(world.graph.cursor("kafka/0").await.unwrap(), Some(19));
    assert_eq!(world.graph.sibling("tenant").await.unwrap().cursor("kafka/0").await.unwrap(), None);
    world.graph.transact(async |tx| tx.reset_cursor("kafka/0").await).await.unwrap();
    assert_eq!(world.graph.cursor("kafka/0").await.unwrap(), None);
}
