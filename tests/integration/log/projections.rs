//! Exactly-once writes, halts and resets.

use std::time::Duration;

use graph_once::consumer::{Consumer, ConsumerState, Letters, Start, State};
use graph_once::log::{Draft, Topic};
use graph_once::testing::drain;
use graph_once::{ErrorKind, Graph};

use super::{Seen, applied, apply, caught_up, copier, publish, status, tries, world_with_topic};
use crate::support::proxy::{Fault, Proxy};

/// Writes the whole batch, and then fails if it has the number 13.
pub fn superstitious(graph: &Graph, name: &str, topic: &Topic) -> Consumer {
    let projection = graph.projection(name, topic, Start::Beginning, async |tx, messages| {
        apply(tx, messages).await?;
        if messages.iter().any(|message| message.id() == "13") { Err("unlucky".into()) } else { Ok(()) }
    });
    projection.retry(tries(3))
}

#[tokio::test]
async fn a_projection_commits_what_precedes_the_culprit_and_halts_until_it_is_resumed() {
    let (world, topic) = world_with_topic(1).await;
    let graph = &world.graph;
    publish(graph, &topic, 0..40).await;
    let running = superstitious(graph, "copy", &topic).start().await.unwrap();
    assert_eq!(running.until(ConsumerState::Halted).await, ConsumerState::Halted);
    running.shutdown().await.unwrap();
    graph.subscriptions().pause("copy").await.unwrap();

    let mended = copier(graph, &topic).start().await.unwrap();
    let halted = status(graph, "copy").await;
    assert_eq!(mended.state(), ConsumerState::Halted);
    assert_eq!((halted.state, halted.reason.as_deref(), halted.lag), (State::Halted, Some("unlucky"), 27));
    assert_eq!(applied(&world).await, Vec::from_iter(0..13));

    graph.subscriptions().resume("copy").await.unwrap();
    caught_up(graph, "copy").await;
    assert_eq!(applied(&world).await, Vec::from_iter(0..40));
    assert_eq!((mended.state(), status(graph, "copy").await.state), (ConsumerState::Running, State::Running));
}

#[tokio::test]
async fn with_dead_letters_it_goes_on_and_a_retried_one_applies_once() {
    let (world, topic) = world_with_topic(4).await;
    publish(&world.graph, &topic, 0..40).await;
    let projection = superstitious(&world.graph, "copy", &topic).dead_letters(true).batch_size(16);
    assert_eq!(drain(&projection).await.unwrap(), 39);
    assert_eq!(applied(&world).await, Vec::from_iter((0..40).filter(|&n| n != 13)));

    for (consumer, handled) in [(projection, 0), (copier(&world.graph, &topic), 1)] {
        assert_eq!(world.graph.subscriptions().retry_dead_letters("copy", Letters::All).await.unwrap(), 1);
        assert_eq!(drain(&consumer).await.unwrap(), handled);
    }
    assert_eq!(applied(&world).await, Vec::from_iter(0..40));
    assert_eq!(status(&world.graph, "copy").await.dead_letters, 0);
}

#[tokio::test]
async fn a_missing_table_or_right_halts_at_once() {
    for (damage, reason) in [
        ("ALTER TABLE applied RENAME TO gone", "42P01"),
        ("REVOKE INSERT ON applied FROM current_user", "42501"),
        ("REVOKE SELECT ON graph_once.messages FROM current_user", "42501"),
    ] {
        let (world, topic) = world_with_topic(1).await;
        publish(&world.graph, &topic, 0..5).await;
        world.execute(damage).await;
        let running = copier(&world.graph, &topic).dead_letters(true).start().await.unwrap();
        assert_eq!(running.until(ConsumerState::Halted).await, ConsumerState::Halted);
        running.shutdown().await.unwrap();
        world.execute("GRANT SELECT ON graph_once.messages TO current_user").await;
        let halted = status(&world.graph, "copy").await;
        assert_eq!((halted.state, halted.lag, halted.dead_letters), (State::Halted, 5, 0));
        assert!(halted.reason.unwrap().contains(reason));
        assert!(world.number("SELECT max(tries)::bigint FROM graph_once.cursors").await <= 1);
    }
}

#[tokio::test]
async fn a_reset_rebuilds_it_and_leaves_it_paused() {
    let (world, topic) = world_with_topic(4).await;
    let (graph, subscriptions) = (&world.graph, world.graph.subscriptions());
    publish(graph, &topic, 0..40).await;
    drain(&superstitious(graph, "copy", &topic).dead_letters(true)).await.unwrap();
    let running = copier(graph, &topic).start().await.unwrap();

    subscriptions.pause("copy").await.unwrap();
    world.execute("TRUNCATE applied").await;
    subscriptions.reset("copy", Start::Beginning).await.unwrap();
    running.until(ConsumerState::Paused).await;
    let paused = status(graph, "copy").await;
    assert_eq!((paused.state, paused.lag, paused.dead_letters), (State::Paused, 40, 0));
    subscriptions.resume("copy").await.unwrap();
    caught_up(graph, "copy").await;
    assert_eq!(applied(&world).await, Vec::from_iter(0..40));

    let tenant = graph.sibling("tenant").await.unwrap();
    assert_eq!(copier(&tenant, &topic).start().await.unwrap_err().kind(), ErrorKind::Setup);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_that_breaks_around_the_commit_applies_once_and_uses_no_try() {
    let (world, topic) = world_with_topic(1).await;
    let proxy = Proxy::start(world.database.url(), Duration::ZERO);
    let graph = Graph::connect(&proxy.url, "social").await.unwrap();
    let _running = copier(&graph, &topic).retry(tries(1)).start().await.unwrap();
    let faults = [Fault::CutBefore, Fault::CutDuring, Fault::CutAfter];
    let places = ["INSERT INTO public.applied", "graph_once; COMMIT"];
    for (n, (place, fault)) in (0..).zip(places.iter().flat_map(|place| faults.map(|fault| (place, fault)))) {
        proxy.arm(place, fault);
        publish(&world.graph, &topic, [n]).await;
        caught_up(&world.graph, "copy").await;
    }
    assert_eq!((proxy.faults(), applied(&world).await), (6, Vec::from_iter(0..6)));
}

#[tokio::test]
async fn a_backlog_is_read_in_batches_that_are_bounded_in_count_and_bytes() {
    let (world, topic) = world_with_topic(16).await;
    let (notes, sizes) = Seen::pair();
    let projection = world.graph.projection("sizes", &topic, Start::Beginning, async move |_, messages| {
        notes.push(messages.len());
        Ok(())
    });
    publish(&world.graph, &topic, 0..250).await;
    assert_eq!(drain(&projection.clone().batch_size(100)).await.unwrap(), 250);
    // Each of 16 partitions may take 2 MiB.
    let large: Vec<_> = (0..5).map(|n| Draft::new(&topic, "key", &n.to_string(), "x".repeat(1 << 20))).collect();
    world.graph.publish_all(&large).await.unwrap();
    drain(&projection).await.unwrap();
    assert_eq!(sizes.all(), [100, 100, 50, 2, 2, 1]);
}
