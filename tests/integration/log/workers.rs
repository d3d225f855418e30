//! Retries, dead letters and steps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use graph_once::consumer::{ConsumerState, Failure, Letters, Retry, Start, State};
use graph_once::testing::drain;
use graph_once::{Database, ErrorKind, Graph};
use serde_json::json;

use super::{HOUR, MOMENT, Seen, caught_up, numbers, publish, recorder, status, tries, world_with_topic};
use crate::support::eventually;
use crate::support::proxy::Proxy;

#[tokio::test]
async fn errors_panics_and_time_outs_are_retried_in_order_and_end_as_dead_letters() {
    let (world, topic) = world_with_topic(1).await;
    let (notes, seen) = Seen::pair();
    let worker = world.graph.worker("worker", &topic, Start::Beginning, async move |message| {
        let n: i64 = message.payload()?;
        match (notes.push(n), n) {
            (_, 1) => Err("no\0 luck".into()),
            (_, 2) => panic!("on purpose"),
            (_, 3) => std::future::pending().await,
            (_, 4) => Err(Failure::give_up("hopeless")),
            (9, 5) => Err(Failure::retry_after(MOMENT, "busy")),
            _ => Ok(()),
        }
    });
    publish(&world.graph, &topic, 0..7).await;
    let running = worker.retry(tries(2)).time_limit(MOMENT).start().await.unwrap();
    caught_up(&world.graph, "worker").await;
    assert_eq!(seen.all(), [0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 6]);
    assert_eq!(running.state(), ConsumerState::Running);

    let letters = world.graph.subscriptions().dead_letters("worker", 0, 10).await.unwrap();
    let kept: Vec<_> = letters.iter().map(|it| (it.message.id(), it.tries, it.error.as_str())).collect();
    let expected = [
        ("1", 2, "no\u{fffd} luck"),
        ("2", 2, "the handler panicked: on purpose"),
        ("3", 2, "the handler ran past its time limit of 10ms"),
        ("4", 1, "hopeless"),
    ];
    assert_eq!(kept, expected);
    assert!(!format!("{letters:?}").contains("hopeless"));
    assert_eq!(json!(letters[3])["message"]["payload"], 4);
}

#[tokio::test]
async fn the_deadline_ends_retries_before_the_tries_do() {
    let (world, topic) = world_with_topic(1).await;
    publish(&world.graph, &topic, [1]).await;
    let worker = world.graph.worker("worker", &topic, Start::Beginning, async |_| Err("always".into()));
    drain(&worker.retry(Retry::default().min(HOUR).max(HOUR).deadline(3 * HOUR).max_tries(50))).await.unwrap();
    assert_eq!(world.graph.subscriptions().dead_letters("worker", 0, 10).await.unwrap()[0].tries, 4);
}

#[tokio::test]
async fn a_waiting_retry_outlasts_its_consumer_and_holds_up_only_its_partition() {
    let (world, topic) = world_with_topic(2).await;
    let (graph, (notes, seen)) = (&world.graph, Seen::pair());
    let worker = graph.worker("worker", &topic, Start::Beginning, async move |message| {
        notes.push(message.partition());
        if message.partition() == 0 { Err(Failure::retry_after(HOUR, "later")) } else { Ok(()) }
    });
    for round in [0..20, 20..40] {
        publish(graph, &topic, round.clone()).await;
        let held_up = (0..round.end).filter(|n| topic.partition_of(&n.to_string()) == 0).count() as u64;
        let running = worker.start().await.unwrap();
        eventually("the other partition", async || status(graph, "worker").await.lag == held_up).await;
        running.shutdown().await.unwrap();
    }
    assert_eq!(seen.all().iter().filter(|&&partition| partition == 0).count(), 1);
    let status = status(graph, "worker").await;
    assert_eq!((status.state, status.failing, status.error.as_deref()), (State::Unattended, 1, Some("later")));
    assert!(status.waiting_since.is_some());
}

#[tokio::test]
async fn dead_letters_are_listed_retried_and_discarded_from_a_url_alone() {
    let (world, topic) = world_with_topic(1).await;
    let (notes, seen) = Seen::pair();
    let worker = world.graph.worker("worker", &topic, Start::Beginning, async move |message| {
        match notes.push(message.id().to_owned()) {
            4 => Ok(()),
            call => Err(format!("call {call}").into()),
        }
    });
    let worker = worker.retry(tries(1));
    publish(&world.graph, &topic, 1..=3).await;
    assert_eq!(drain(&worker).await.unwrap(), 0);

    let subscriptions = Database::new(world.database.url()).unwrap().subscriptions();
    let page = subscriptions.dead_letters("worker", 0, 2).await.unwrap();
    assert_eq!(subscriptions.dead_letters("worker", page[1].id, 2).await.unwrap().len(), 1);
    assert_eq!(
        subscriptions.retry_dead_letters("worker", Letters::Ids(&[page[0].id, page[1].id, 99])).await.unwrap(),
        2
    );
    assert_eq!(drain(&worker).await.unwrap(), 1);
    assert_eq!(seen.all(), ["1", "2", "3", "1", "2"]);

    let left = subscriptions.dead_letters("worker", 0, 10).await.unwrap();
    let left: Vec<_> = left.iter().map(|it| (it.message.id(), it.tries, it.error.as_str(), it.is_due)).collect();
    assert_eq!(left, [("2", 2, "call 5", false), ("3", 1, "call 3", false)]);
    assert_eq!(subscriptions.discard_dead_letters("worker", Letters::Ids(&[])).await.unwrap(), 0);
    assert_eq!(subscriptions.discard_dead_letters("worker", Letters::All).await.unwrap(), 2);
    assert_eq!(subscriptions.list().await.unwrap()[0].dead_letters, 0);
    assert_eq!(subscriptions.pause("nobody").await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn steps_go_on_after_the_last_that_finished() {
    let (world, topic) = world_with_topic(1).await;
    let (graph, (notes, seen)) = (&world.graph, Seen::pair());
    let worker = graph.step_worker("worker", &topic, Start::Beginning, async move |step| {
        match notes.push(format!("{}{}", step.payload::<String>()?, step.index())) {
            2 => Err("once".into()),
            4 => Err(Failure::halt("stop here")),
            6 => Err(Failure::give_up("not now")),
            _ => Ok(()),
        }
    });
    graph.publish(&topic, "key", "1", ["a", "b", "c", "d", "e"]).await.unwrap();
    graph.publish(&topic, "key", "2", [(); 0]).await.unwrap();
    graph.publish(&topic, "key", "3", "alone").await.unwrap();
    drain(&worker).await.unwrap();
    graph.subscriptions().resume("worker").await.unwrap();
    drain(&worker).await.unwrap();
    assert_eq!(graph.subscriptions().dead_letters("worker", 0, 1).await.unwrap()[0].steps_done, 3);
    graph.subscriptions().retry_dead_letters("worker", Letters::All).await.unwrap();
    drain(&worker).await.unwrap();
    assert_eq!(seen.all(), ["a0", "b1", "b1", "c2", "c2", "d3", "alone0", "d3", "e4"]);
    assert_eq!(status(graph, "worker").await.dead_letters, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_of_the_database_uses_up_no_tries() {
    let (world, topic) = world_with_topic(1).await;
    let proxy = Arc::new(Proxy::start(world.database.url(), Duration::ZERO));
    let graph = Graph::connect(&proxy.url, "social").await.unwrap();
    let (cut, has_cut) = (proxy.clone(), Arc::new(AtomicBool::new(false)));
    let worker = graph.worker("worker", &topic, Start::Beginning, async move |_| {
        if has_cut.swap(true, SeqCst) {
            return Ok(());
        }
        cut.set_down(true);
        Err("an error that does not say what caused it".into())
    });
    publish(&world.graph, &topic, [1]).await;
    let running = worker.retry(tries(1)).start().await.unwrap();
    assert_eq!(running.until(ConsumerState::Disconnected).await, ConsumerState::Disconnected);
    proxy.set_down(false);
    caught_up(&world.graph, "worker").await;
    assert_eq!(status(&world.graph, "worker").await.dead_letters, 0);
    assert_eq!(running.state(), ConsumerState::Running);
}

#[tokio::test]
async fn a_subscription_starts_where_it_says_and_keeps_its_kind_and_topic() {
    let (world, topic) = world_with_topic(1).await;
    publish(&world.graph, &topic, 0..1500).await;
    let (worker, seen) = recorder(&world.graph, "copy", &topic, Start::Now);
    worker.subscribe().await.unwrap();
    publish(&world.graph, &topic, [-1]).await;
    drain(&worker).await.unwrap();
    assert_eq!(numbers(&seen.all()), [-1]);

    let elsewhere = recorder(&world.graph, "copy", &world.graph.topic("other").await.unwrap(), Start::Now).0;
    for other in [elsewhere, super::copier(&world.graph, &topic)] {
        assert_eq!(other.start().await.unwrap_err().kind(), ErrorKind::Setup);
    }
    let backwards = Retry::default().min(HOUR);
    for bad in [worker.clone().batch_size(0), worker.clone().lease(Duration::ZERO), worker.retry(backwards)] {
        assert_eq!(bad.start().await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
