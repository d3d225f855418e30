//! Self-committing writes that arrive together.

use std::time::Duration;

use futures_util::future::join_all;
use futures_util::poll;
use graph_once::{ErrorKind, Graph, Outcome};
use serde_json::json;

use crate::support::{World, eventually};

/// These tests run on one thread, so all the writes of a `join_all` are queued before any is sent.
const COMMITS: &str = "SELECT count(DISTINCT xmin::text) FROM social.\"Person\"";

#[tokio::test]
async fn they_share_a_commit_and_a_refusal_is_only_its_own() {
    let world = World::new().await;
    let write = |number| {
        world.graph.upsert_vertex(world.people.key(number).expect_version(i64::from(number == 7)), json!({"n": number}))
    };
    for (number, result) in join_all((0..25).map(write)).await.into_iter().enumerate() {
        let result = result.map(|written| written.properties["n"].clone()).map_err(|error| error.kind());
        assert_eq!(result, if number == 7 { Err(ErrorKind::VersionConflict) } else { Ok(json!(number)) });
    }
    assert_eq!((world.count("(:Person)").await, world.number(COMMITS).await), (24, 1));
}

#[tokio::test]
async fn writes_to_one_key_get_a_version_each_and_repeats_replay() {
    let world = World::new().await;
    let ada = world.people.key("ada");
    let write = |number: i64| {
        world.graph.upsert_vertex_once(ada.request((number / 2).to_string()), json!({format!("p{}", number / 2): 1}))
    };
    let mut all: Vec<_> = join_all((0..20).map(write))
        .await
        .into_iter()
        .map(|it| it.map(|it| (it.version, it.replayed)).unwrap())
        .collect();
    all.sort_unstable();
    assert_eq!(all, (0..20).map(|n| (n / 2 + 1, n % 2 == 1)).collect::<Vec<_>>());
    assert_eq!(world.cypher("MATCH (n) RETURN size(keys(n))").await, [11]);
}

#[tokio::test]
async fn a_server_error_fails_only_the_write_that_caused_it() {
    let world = World::new().await;
    world.execute("ALTER TABLE social.\"Person\" ADD CHECK (agtype_object_field(properties, 'bad') IS NULL)").await;
    let write = |number: i64| {
        world.graph.upsert_vertex(world.people.key(number / 2), json!({if number == 13 { "bad" } else { "n" }: number}))
    };
    for (number, result) in join_all((0..25).map(write)).await.into_iter().enumerate() {
        assert_eq!(result.as_ref().err().map(|error| error.sqlstate()), (number == 13).then_some(Some("23514")));
    }
    assert_eq!(world.count("(:Person)").await, 13);
}

#[tokio::test]
async fn held_keys_hold_up_no_other_write_not_even_their_holders() {
    let world = World::with(Graph::builder().pool_size(4)).await;
    let write = |number| world.graph.upsert_vertex(world.people.key(number), json!({"by_group": true}));
    let mut holder = world.graph.begin().await.unwrap();
    // More keys than the pool has connections.
    for number in 0..10 {
        holder.upsert_vertex(world.people.key(number), json!({})).await.unwrap();
    }
    let (held, ()) = tokio::join!(join_all((0..10).map(write)), async {
        join_all((10..25).map(write)).await.into_iter().for_each(|written| _ = written.unwrap());
        world.until_blocked(1).await;
        write(25).await.unwrap();
        assert_eq!(world.count("(:Person)").await, 16);
        holder.commit().await.unwrap();
    });
    assert!(held.into_iter().all(|written| written.unwrap().outcome == Outcome::Updated));
}

#[tokio::test]
async fn a_caller_that_left_before_its_turn_writes_nothing_and_harms_nobody() {
    let world = World::new().await;
    let write = |email| world.graph.upsert_vertex(world.people.key(email), json!({}));
    let (mut stays, mut leaves) = (Box::pin(write("stays")), Box::pin(write("leaves")));
    assert!(poll!(&mut stays).is_pending() && poll!(&mut leaves).is_pending());
    drop(leaves);
    stays.await.unwrap();
    assert_eq!(world.cypher("MATCH (n) RETURN n.email").await, ["stays"]);
}

#[tokio::test]
async fn callers_past_the_queues_room_wait_and_then_all_get_through() {
    let world = World::new().await;
    let (ada, props) = (world.people.key("ada"), json!({}));
    let mut holder = world.graph.begin().await.unwrap();
    holder.lock([&ada]).await.unwrap();
    let spawn = |target| {
        let (graph, props) = (world.graph.clone(), props.clone());
        tokio::spawn(async move { graph.upsert_vertex(target, props).await })
    };
    // The queue takes 4,096 small writes.
    let queued: Vec<_> = (0..4200).map(|_| spawn(graph_once::Target::from(&ada))).collect();
    world.until_blocked(1).await;
    let turned_away = spawn(world.people.key("bob").wait(Duration::from_millis(50))).await.unwrap().unwrap_err();
    assert!(turned_away.kind() == ErrorKind::Busy && turned_away.to_string().contains("queued"), "{turned_away}");

    holder.rollback().await.unwrap();
    assert!(join_all(queued).await.into_iter().all(|written| written.unwrap().is_ok()));
    eventually("the pool to be idle", async || {
        world.graph.pool().status().size == world.graph.pool().status().available
    })
    .await;
}
