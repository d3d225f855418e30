//! Sharing partitions, fencing, waking and stopping.

use std::sync::Arc;
use std::time::Duration;

use graph_once::consumer::{Consumer, ConsumerState, Start, State};
use graph_once::log::Topic;
use graph_once::testing::drain;
use graph_once::{ErrorKind, Graph};
use tokio::sync::{Barrier, mpsc};
use tokio_postgres::{AsyncMessage, NoTls};

use super::{HOUR, MOMENT, applied, apply, caught_up, copier, numbers, publish, recorder, status, world_with_topic};
use crate::support::proxy::Proxy;
use crate::support::{World, eventually};

async fn until_shares(world: &World, shares: &[i64]) {
    let sql =
        "SELECT ARRAY(SELECT count(*) FROM graph_once.cursors WHERE holder IS NOT NULL GROUP BY holder ORDER BY 1)";
    let now = async || world.plain.query_one(sql, &[]).await.unwrap().get::<_, Vec<i64>>(0);
    eventually("the partitions to be shared", async || now().await == shares).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn consumers_rebalance_as_they_join_and_leave_and_repeat_nothing() {
    let (world, topic) = world_with_topic(8).await;
    let (worker, seen) = recorder(&world.graph, "worker", &topic, Start::Beginning);
    let mut running = Vec::new();
    for (round, shares) in (0..).zip([&[8][..], &[4, 4], &[2, 3, 3], &[4, 4], &[8]]) {
        publish(&world.graph, &topic, round * 200..(round + 1) * 200).await;
        match round {
            ..3 => running.push(worker.clone().batch_size(5).start().await.unwrap()),
            _ => running.remove(0).shutdown().await.unwrap(),
        }
        until_shares(&world, shares).await;
    }
    caught_up(&world.graph, "worker").await;
    let mut all = numbers(&seen.all());
    all.sort();
    assert_eq!(all, Vec::from_iter(0..1000));
}

#[tokio::test]
async fn a_consumer_with_nothing_to_hold_is_on_standby_until_the_holder_goes() {
    let (world, topic) = world_with_topic(1).await;
    let projection = copier(&world.graph, &topic);
    let (first, second) = (projection.start().await.unwrap(), projection.start().await.unwrap());
    assert_eq!((first.state(), second.state()), (ConsumerState::Running, ConsumerState::Standby));
    assert_eq!(status(&world.graph, "copy").await.consumers, 2);
    assert_eq!(drain(&projection).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    drop(first);
    assert_eq!(second.until(ConsumerState::Running).await, ConsumerState::Running);

    world.graph.subscriptions().remove("copy").await.unwrap();
    second.until(ConsumerState::Stopped).await;
    assert!(second.shutdown().await.unwrap_err().to_string().contains("was removed"));
}

/// Like `copier`, but meets the test twice between its write and its commit.
fn hesitant(graph: &Graph, topic: &Topic) -> (Consumer, Arc<Barrier>) {
    let barrier = Arc::new(Barrier::new(2));
    let theirs = barrier.clone();
    let projection = graph.projection("copy", topic, Start::Beginning, async move |tx, messages| {
        apply(tx, messages).await?;
        theirs.wait().await;
        theirs.wait().await;
        Ok(())
    });
    // So that it does not notice what happens meanwhile.
    (projection.listen(false).poll_interval(HOUR).lease(HOUR), barrier)
}

#[tokio::test]
async fn a_holder_that_lost_its_lease_cannot_commit() {
    let (world, topic) = world_with_topic(1).await;
    publish(&world.graph, &topic, 0..5).await;
    let (slow, slow_barrier) = hesitant(&world.graph, &topic);
    let slow = slow.start().await.unwrap();
    slow_barrier.wait().await;
    world.execute("UPDATE graph_once.consumers SET expires_at = now()").await;
    assert_eq!(status(&world.graph, "copy").await.state, State::Unattended);

    // The successor has not moved the cursor yet, so only the fence stands in the way.
    let (successor, barrier) = hesitant(&world.graph, &topic);
    let _successor = successor.start().await.unwrap();
    barrier.wait().await;
    slow_barrier.wait().await;
    assert_eq!(slow.until(ConsumerState::Standby).await, ConsumerState::Standby);
    assert_eq!(applied(&world).await, [0; 0]);
    barrier.wait().await;
    caught_up(&world.graph, "copy").await;
    assert_eq!(applied(&world).await, [0, 1, 2, 3, 4]);
}

#[tokio::test]
async fn a_projection_commits_nothing_once_pause_has_returned() {
    let (world, topic) = world_with_topic(1).await;
    publish(&world.graph, &topic, 0..5).await;
    let (projection, barrier) = hesitant(&world.graph, &topic);
    let running = projection.start().await.unwrap();
    barrier.wait().await;
    world.graph.subscriptions().pause("copy").await.unwrap();
    barrier.wait().await;
    assert_eq!(running.until(ConsumerState::Paused).await, ConsumerState::Paused);
    assert_eq!((applied(&world).await.len(), status(&world.graph, "copy").await.lag), (0, 5));
}

#[tokio::test]
async fn shutdown_lets_the_running_call_finish_and_saves_the_cursor() {
    let (world, topic) = world_with_topic(1).await;
    publish(&world.graph, &topic, 0..5).await;
    let barrier = Arc::new(Barrier::new(2));
    let theirs = barrier.clone();
    let worker = world.graph.worker("worker", &topic, Start::Beginning, async move |_| {
        theirs.wait().await;
        theirs.wait().await;
        Ok(())
    });
    let running = worker.poll_interval(HOUR).start().await.unwrap();
    barrier.wait().await;
    let shutdown = tokio::spawn(running.shutdown());
    assert_eq!(status(&world.graph, "worker").await.lag, 5);
    assert!(!shutdown.is_finished());
    barrier.wait().await;
    shutdown.await.unwrap().unwrap();
    let left = status(&world.graph, "worker").await;
    assert_eq!((left.state, left.consumers, left.lag), (State::Unattended, 0, 4));
}

#[tokio::test]
async fn a_task_that_dies_is_noticed_in_every_state() {
    let (world, topic) = world_with_topic(1).await;
    for state in [ConsumerState::Running, ConsumerState::Paused, ConsumerState::Halted] {
        let (url, topic, name) = (world.database.url().to_owned(), topic.clone(), state.as_str());
        let consume_and_drop_the_runtime = move || {
            tokio::runtime::Runtime::new().unwrap().block_on(async {
                let graph = Graph::connect(&url, "social").await.unwrap();
                let halt = async |_| Err(graph_once::consumer::Failure::halt("stop"));
                let worker = graph.worker(name, &topic, Start::Now, halt).lease(MOMENT * 20);
                let running = [worker.start().await.unwrap(), worker.start().await.unwrap()];
                match state {
                    ConsumerState::Paused => graph.subscriptions().pause(name).await.unwrap(),
                    ConsumerState::Halted => publish(&graph, &topic, [1]).await,
                    _ => {}
                }
                assert_eq!(running[0].until(state).await, state);
                running
            })
        };
        for running in tokio::task::spawn_blocking(consume_and_drop_the_runtime).await.unwrap() {
            assert_eq!(running.state(), ConsumerState::Stopped);
            assert!(running.shutdown().await.unwrap_err().to_string().contains("cancelled"));
        }
        eventually("the leases to end", async || status(&world.graph, name).await.consumers == 0).await;
    }
    let states: Vec<_> = world.graph.subscriptions().list().await.unwrap().iter().map(|it| it.state).collect();
    assert_eq!(states, [State::Halted, State::Paused, State::Unattended]);
}

#[tokio::test]
async fn publishers_notify_only_while_a_consumer_is_idle() {
    let (world, topic) = world_with_topic(1).await;
    let (client, mut connection) = tokio_postgres::connect(world.database.url(), NoTls).await.unwrap();
    let (sender, mut notifications) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(Ok(message)) = std::future::poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(notification) = message {
                _ = sender.send(notification.payload().to_owned());
            }
        }
    });
    client.batch_execute("LISTEN graph_once").await.unwrap();
    publish(&world.graph, &topic, [1]).await;
    let _running = copier(&world.graph, &topic).start().await.unwrap();
    assert_eq!(notifications.recv().await.unwrap(), "subscription 1");

    caught_up(&world.graph, "copy").await;
    eventually("it to be idle", async || world.rows_in("graph_once.partitions WHERE awaited_until > now()").await == 1)
        .await;
    publish(&world.graph, &topic, [2]).await;
    while notifications.recv().await.unwrap() != "partition 1" {}
}

#[tokio::test(flavor = "multi_thread")]
async fn a_notification_reaches_a_consumer_that_never_polls_even_after_its_connection_broke() {
    let (world, topic) = world_with_topic(1).await;
    let proxy = Proxy::start(world.database.url(), Duration::ZERO);
    let graph = Graph::connect(&proxy.url, "social").await.unwrap();
    let running = copier(&graph, &topic).poll_interval(HOUR).lease(HOUR).start().await.unwrap();
    let listening = "pg_stat_activity WHERE datname = current_database() AND query = 'LISTEN graph_once'";
    for _ in 0..2 {
        eventually("it to listen", async || world.rows_in(listening).await == 1).await;
        world.graph.subscriptions().pause("copy").await.unwrap();
        eventually("the pause", async || running.state() == ConsumerState::Paused).await;
        // While it is paused it has no reason to look.
        proxy.set_down(true);
        world.graph.subscriptions().resume("copy").await.unwrap();
        proxy.set_down(false);
        eventually("the resume", async || running.state() == ConsumerState::Running).await;
    }
}

#[tokio::test]
async fn polling_alone_works_on_the_callers_pool() {
    let (world, topic) = world_with_topic(2).await;
    let graph = Graph::new(world.graph.pool().clone(), "social").await.unwrap();
    let running = copier(&graph, &topic).poll_interval(MOMENT).start().await.unwrap();
    for n in 0..3 {
        publish(&graph, &topic, [n]).await;
        caught_up(&graph, "copy").await;
    }
    graph.subscriptions().pause("copy").await.unwrap();
    running.until(ConsumerState::Paused).await;
    assert_eq!(applied(&world).await, [0, 1, 2]);
    assert_eq!(world.rows_in("graph_once.partitions WHERE awaited_until IS NOT NULL").await, 0);
}
