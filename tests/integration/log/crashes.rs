//! Killed consumers, and a killed server.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use graph_once::consumer::{ConsumerState, Start, State};
use graph_once::testing::{Image, TestDatabase, TestServer};
use graph_once::{Batch, Graph};
use serde_json::json;
use tokio::process::{Child, Command};

use super::projections::superstitious;
use super::{MOMENT, applied, caught_up, copier, publish, status, with_topic, world_with_topic};
use crate::support::container::docker;
use crate::support::{World, eventually, plain_client};

/// Set for a copy of the test binary that is to be a consumer process.
const CONSUMER_URL: &str = "GRAPH_ONCE_CONSUMER_URL";
const KEYS: i64 = 20;

fn spawn_consumer(url: &str) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "log::crashes::consumers_killed_at_random_leave_counts_exact_and_no_message_unseen"]);
    command.env(CONSUMER_URL, url).stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap()
}

/// Counts messages in vertices, and notes each in a table, until the test's process is gone.
async fn consume(url: &str) {
    let graph = Graph::connect(url, "social").await.unwrap();
    let (topic, people) =
        (graph.topic("events").await.unwrap(), graph.vertex_label("Person", ["email"]).await.unwrap());
    let counter = graph.projection("counter", &topic, Start::Beginning, async move |tx, messages| {
        for message in messages {
            let key = people.key(message.payload::<i64>()? % KEYS);
            let count = tx.lock([&key]).await?.remove(0).map_or(0, |it| it.properties["count"].as_i64().unwrap());
            tx.write(Batch::new().upsert_vertex(&key, json!({"count": count + 1}))).await?;
        }
        Ok(())
    });
    let plain = std::sync::Arc::new(plain_client(url).await);
    let witness = graph.worker("witness", &topic, Start::Beginning, async move |message| {
        plain.execute("INSERT INTO public.applied VALUES ($1)", &[&message.payload::<i64>()?]).await?;
        Ok(())
    });
    let mut running = Vec::new();
    for consumer in [counter, witness] {
        running.push(consumer.batch_size(10).lease(MOMENT * 40).retry(super::tries(50)).start().await.unwrap());
    }
    tokio::task::spawn_blocking(|| std::io::stdin().lines().count()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn consumers_killed_at_random_leave_counts_exact_and_no_message_unseen() {
    if let Ok(url) = std::env::var(CONSUMER_URL) {
        return consume(&url).await;
    }
    let (world, topic) = world_with_topic(6).await;
    let (graph, url) = (&world.graph, world.database.url());
    let mut consumers: Vec<_> = (0..3).map(|_| spawn_consumer(url)).collect();
    let (stop, next) = (AtomicBool::new(false), AtomicI64::new(0));
    let publisher = async || {
        while !stop.load(SeqCst) {
            let mut tx = graph.begin().await.unwrap();
            let n = next.fetch_add(1, SeqCst);
            tx.publish(&topic, &(n % KEYS).to_string(), &n.to_string(), n).await.unwrap();
            tokio::time::sleep(MOMENT).await;
            tx.commit().await.unwrap();
        }
    };
    let killer = async {
        let mut random = fastrand::Rng::with_seed(5);
        let counted = "SELECT coalesce(sum(version), 0)::bigint FROM graph_once.claims";
        for _ in 0..12 {
            let goal = world.number(counted).await + random.i64(10..60);
            eventually("the projection to go on", async || world.number(counted).await >= goal).await;
            let victim = &mut consumers[random.usize(..3)];
            assert!(victim.try_wait().unwrap().is_none(), "a consumer ended by itself");
            victim.kill().await.unwrap();
            *victim = spawn_consumer(url);
        }
        stop.store(true, SeqCst);
    };
    tokio::join!(publisher(), publisher(), publisher(), killer);
    caught_up(graph, "counter").await;
    caught_up(graph, "witness").await;

    let total = next.load(SeqCst);
    let expected: Vec<_> = (0..KEYS).map(|key| (0..total).filter(|n| n % KEYS == key).count()).collect();
    assert_eq!(world.cypher("MATCH (n:Person) WITH n ORDER BY n.email RETURN n.`count`").await, expected);
    let mut witnessed = applied(&world).await;
    witnessed.dedup();
    assert_eq!(witnessed, Vec::from_iter(0..total));
}

#[tokio::test(flavor = "multi_thread")]
async fn paused_and_halted_projections_come_back_so_after_postgres_is_killed() {
    let server = TestServer::start(Image::from_env(), &["fsync=off"]).await.unwrap();
    let database = TestDatabase::on(&server.url()).await.unwrap();
    let (mut world, topic) = with_topic(World::in_database(database, Graph::builder()).await, 1).await;
    let (graph, url) = (world.graph.clone(), world.database.url().to_owned());
    let states = [ConsumerState::Halted, ConsumerState::Paused, ConsumerState::Running];
    let consumers = |graph: &Graph| {
        let idle = graph.projection("running", &topic, Start::Beginning, async |_, _| Ok(()));
        [superstitious(graph, "halted", &topic), copier(graph, &topic), idle].map(|it| it.poll_interval(MOMENT * 5))
    };
    let mut running = Vec::new();
    for consumer in consumers(&graph) {
        running.push(consumer.start().await.unwrap());
    }
    graph.subscriptions().pause("copy").await.unwrap();
    publish(&graph, &topic, 12..15).await;
    running[0].until(ConsumerState::Halted).await;

    docker(&["kill", server.container()]);
    for consumer in &running {
        assert_eq!(consumer.until(ConsumerState::Disconnected).await, ConsumerState::Disconnected);
    }
    docker(&["start", server.container()]);
    server.wait_until_ready().await.unwrap();
    for (consumer, state) in running.into_iter().zip(states) {
        eventually("the consumer to come back", async || consumer.state() == state).await;
        consumer.shutdown().await.unwrap();
    }
    let restarted = Graph::connect(&url, "social").await.unwrap();
    for (consumer, state) in consumers(&restarted).iter().zip(states) {
        assert_eq!(consumer.start().await.unwrap().state(), state);
    }
    world.plain = plain_client(&url).await;
    assert_eq!(applied(&world).await, [12]);
    assert_eq!(status(&restarted, "copy").await.state, State::Paused);
}
