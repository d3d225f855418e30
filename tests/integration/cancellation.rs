//! Calls that are dropped halfway.

use std::time::Duration;

use futures_util::future::join_all;
use graph_once::log::Draft;
use graph_once::testing::TestDatabase;
use graph_once::{Batch, Error, ErrorKind, Graph};
use serde_json::json;

use crate::support::container::{own_server, put_behind_pgbouncer};
use crate::support::{World, bare_client, eventually, within_polls};

/// The pool has one connection, so this gets the one that was just used, or its successor.
async fn assert_pool_is_clean(graph: &Graph) {
    let outside = graph.pool().get().await.unwrap().batch_execute("SAVEPOINT probe").await;
    assert_eq!(outside.expect_err("a transaction leaked").code().unwrap().code(), "25P01");
}

#[tokio::test]
async fn no_poll_count_leaks_a_transaction_or_half_of_one() {
    let world = World::with(Graph::builder().pool_size(1)).await;
    let graph = &world.graph;
    for way in ["begin", "once", "write", "write_each"] {
        for polls in 1.. {
            let tag = format!("{way} {polls}");
            let mut batch = Batch::new();
            let (a, b) = (world.people.key(format!("a {tag}")), world.people.key(format!("b {tag}")));
            batch.upsert_vertex(&a, json!({"tag": tag})).upsert_vertex(&b, json!({"tag": tag}));
            batch.upsert_edge(world.knows.key(&a, &b), json!({}));
            let call = async {
                match way {
                    "once" => {
                        graph.once("scope", &tag, &(), async |tx| tx.write(&batch).await.map(drop)).await.map(drop)
                    }
                    "write" => graph.write(&batch).await.map(drop),
                    "write_each" => graph.write_each(&batch).await.map(drop),
                    _ => {
                        let mut tx = graph.begin().await?;
                        tx.upsert_vertex_once(&a, json!({"tag": tag})).await?;
                        tx.sql().batch_execute("SELECT 1").await?;
                        tx.upsert_vertex_once(&b, json!({"tag": tag})).await?;
                        tx.commit().await
                    }
                }
            };
            let finished = within_polls(polls, call).await.map(Result::unwrap).is_some();
            assert_pool_is_clean(graph).await;
            let written = world.count(&format!("(:Person {{tag: '{tag}'}})")).await;
            assert!(written == 2 || (written == 0 && !finished), "{tag}: {written}");
            if finished {
                assert!(polls > 1);
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_dropped_call_fails_its_transaction() {
    let world = World::with(Graph::builder().pool_size(1)).await;
    for polls in 1.. {
        let mut tx = world.graph.begin().await.unwrap();
        let block = tx.once("scope", "r", &(), async |tx| {
            tx.upsert_vertex(world.people.key("ada"), json!({})).await?;
            // A point at which no statement is under way.
            tokio::task::yield_now().await;
            Ok::<_, Error>(())
        });
        if within_polls(polls, block).await.is_some() {
            break;
        }
        assert_eq!(tx.commit().await.unwrap_err().kind(), ErrorKind::TransactionFailed);
        assert_pool_is_clean(&world.graph).await;
        assert_eq!(world.count("(:Person)").await, 0);
    }
}

#[tokio::test]
async fn a_dropped_join_leaves_the_callers_transaction_usable() {
    let world = World::new().await;
    let mut client = bare_client(world.database.url()).await;
    for polls in 1.. {
        let mut transaction = client.transaction().await.unwrap();
        let both = world.graph.join(&mut transaction, async |tx| {
            tx.upsert_vertex(world.people.key(polls), json!({"polls": polls})).await?;
            tx.upsert_vertex(world.people.key(polls.to_string()), json!({"polls": polls})).await
        });
        let finished = within_polls(polls, both).await.is_some();
        transaction.batch_execute("SELECT 1").await.unwrap();
        transaction.commit().await.unwrap();
        let written = world.count(&format!("(:Person {{polls: {polls}}})")).await;
        assert!(written == 2 || (written == 0 && !finished), "{polls}: {written}");
        if finished {
            break;
        }
    }
}

#[tokio::test]
async fn a_call_dropped_while_it_waits_gives_up_the_claims_it_held() {
    let world = World::new().await;
    let (ada, bob) = (world.people.key("ada"), world.people.key("bob"));
    let mut holder = world.graph.begin().await.unwrap();
    holder.lock([&ada]).await.unwrap();
    let blocked = world.graph.transact(async |tx| {
        tx.lock([&bob]).await?;
        tx.lock([&ada]).await
    });
    tokio::select! {
        _ = blocked => panic!("ada is held"),
        () = world.until_blocked(1) => {}
    }
    let brief = bob.wait(Duration::from_secs(10));
    world.graph.upsert_vertex(brief, json!({})).await.unwrap();
    let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    eventually("the wait to end", async || world.rows_in(waiting).await == 0).await;
}

/// Drops many calls of each kind while they wait for a transaction, which then writes and commits.
async fn assert_dropped_calls_end_and_write_nothing(world: &World) {
    let (graph, ada) = (&world.graph, world.people.key("ada"));
    let (late, topic) = (json!({"writer": "a dropped call"}), graph.topic("news").await.unwrap());
    let mut batch = Batch::new();
    batch.upsert_vertex(&ada, &late);
    let drafts = [Draft::new(&topic, "key", "held", json!({})), Draft::new(&topic, "key", "late", json!({}))];
    graph.upsert_vertex(&ada, json!({})).await.unwrap();
    let mut holder = graph.begin().await.unwrap();
    holder.lock([&ada]).await.unwrap();
    holder.publish_all(&drafts[..1]).await.unwrap();

    let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    // For longer than a group tries.
    let settled = format!("{waiting} AND query_start < clock_timestamp() - interval '100 ms'");
    for way in ["write_each", "write", "upsert", "cypher", "publish_all"] {
        let call = async |_| match way {
            "write_each" => graph.write_each(&batch).await.map(drop),
            "write" => graph.write(&batch).await.map(drop),
            "upsert" => graph.upsert_vertex(&ada, &late).await.map(drop),
            "cypher" => graph.cypher("MATCH (n:Person) SET n.writer = $writer", &late).await.map(drop),
            _ => graph.publish_all(&drafts).await.map(drop),
        };
        for _ in 0..3 {
            tokio::select! {
                ended = join_all((0..10).map(call)) => panic!("{way} did not wait: {ended:?}"),
                () = eventually(way, async || world.rows_in(&settled).await > 0) => {}
            }
            assert!(world.rows_in(waiting).await < POOL_SIZE as i64, "{way}");
        }
        let ended = eventually("the waits to end", async || world.rows_in(waiting).await == 0);
        tokio::time::timeout(Duration::from_secs(20), ended).await.expect(way);
    }
    holder.upsert_vertex(&ada, json!({"writer": "the holder"})).await.unwrap();
    holder.commit().await.unwrap();
    let stored = graph.transact(async |tx| tx.lock([&ada]).await).await.unwrap().remove(0).unwrap();
    assert_eq!((&stored.properties["writer"], world.rows_in("graph_once.messages").await), (&json!("the holder"), 1));
}

const POOL_SIZE: usize = 8;

#[tokio::test]
async fn calls_that_are_dropped_while_they_wait_end_on_the_server_and_write_nothing() {
    assert_dropped_calls_end_and_write_nothing(&World::with(Graph::builder().pool_size(POOL_SIZE)).await).await;
}

#[tokio::test]
async fn they_do_so_through_pgbouncer_too() {
    let server = own_server(&["fsync=off"]).await;
    let database = TestDatabase::on(&server.url()).await.unwrap();
    put_behind_pgbouncer(&server, 20).await;
    let world = World::in_database(database, Graph::builder().pool_size(POOL_SIZE)).await;
    assert_dropped_calls_end_and_write_nothing(&world).await;
}
