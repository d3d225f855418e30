//! What `lock` holds, who gets a lock next, and how long a call waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::join_all;
use graph_once::{Batch, ErrorKind, Graph, GraphTx, Key, Outcome};
use serde_json::json;

use crate::support::{World, eventually, plain_client, plain_cypher, race};

const BRIEF: Duration = Duration::from_millis(50);

#[tokio::test]
async fn lock_holds_the_row_against_plain_cypher() {
    let world = World::new().await;
    let ada = world.people.key("ada");
    let edge = world.knows.key(&ada, &ada);
    world.graph.upsert_vertex(&ada, json!({"n": 0})).await.unwrap();
    world.graph.upsert_edge(&edge, json!({"n": 0})).await.unwrap();
    let rival = plain_client(world.database.url()).await;
    for (key, pattern) in [(Key::from(&ada), "(x:Person)"), (Key::from(&edge), "()-[x:KNOWS]->()")] {
        let mut tx = world.graph.begin().await.unwrap();
        assert_eq!(tx.lock([key.clone()]).await.unwrap()[0].as_ref().unwrap().properties["n"], 0);
        let increment = format!("MATCH {pattern} SET x.n = x.n + 1");
        let (theirs, ()) = tokio::join!(plain_cypher(&rival, &increment), async {
            world.until_blocked(1).await;
            match key == *ada {
                true => tx.upsert_vertex(&ada, json!({"n": 1})).await.unwrap(),
                false => tx.upsert_edge(&edge, json!({"n": 1})).await.unwrap(),
            };
            tx.commit().await.unwrap();
        });
        assert_eq!(world.cypher(&format!("MATCH {pattern} RETURN x.n")).await, [1 + i64::from(theirs.is_ok())]);
    }
}

#[tokio::test]
async fn an_edge_to_a_locked_vertex_waits_and_so_is_not_lost_with_its_delete() {
    let world = World::new().await;
    let (ada, bob) = (world.people.key("ada"), world.people.key("bob"));
    for key in [&ada, &bob] {
        world.graph.upsert_vertex(key, json!({})).await.unwrap();
    }
    let mut tx = world.graph.begin().await.unwrap();
    tx.lock([&ada]).await.unwrap();
    let (linked, ()) = tokio::join!(world.graph.upsert_edge(world.knows.key(&bob, &ada), json!({})), async {
        world.until_blocked(1).await;
        tx.delete_vertex(&ada).await.unwrap();
        tx.commit().await.unwrap();
    });
    assert_eq!(linked.unwrap_err().kind(), ErrorKind::MissingEndpoint);
}

/// Links to the hub in transactions that last, so that several such writers leave no gap.
async fn keep_linking(world: Arc<World>, linked: Arc<AtomicI64>, stop: Arc<AtomicBool>) {
    let hub = world.people.key("hub");
    while !stop.load(SeqCst) {
        let link = async |tx: &mut GraphTx<'_>| {
            let number = linked.fetch_add(1, SeqCst);
            let spoke = world.people.key(number);
            tx.upsert_vertex(&spoke, json!({})).await?;
            tx.upsert_edge(world.knows.key(&spoke, &hub), json!({})).await?;
            tx.sql().batch_execute("SELECT pg_sleep(0.03)").await?;
            // With the hub already shared, which must not make it wait for one who waits for it.
            tx.upsert_edge(world.knows.key(&hub, &spoke), json!({})).await
        };
        let mut tx = world.graph.begin().await.unwrap();
        match link(&mut tx).await {
            Ok(_) => tx.commit().await.unwrap(),
            Err(error) => assert_eq!(error.kind(), ErrorKind::MissingEndpoint, "{error}"),
        }
    }
}

#[tokio::test]
async fn a_hub_can_be_locked_and_deleted_while_writers_keep_linking_to_it() {
    let (world, linked, stop) = (Arc::new(World::new().await), Arc::new(AtomicI64::new(0)), Arc::default());
    let hub = world.people.key("hub");
    world.graph.upsert_vertex(&hub, json!({})).await.unwrap();
    let writers = join_all((0..6).map(|_| keep_linking(world.clone(), linked.clone(), Arc::clone(&stop))));
    tokio::join!(writers, async {
        for deletes in [false, true] {
            let before = linked.load(SeqCst);
            eventually("links", async || linked.load(SeqCst) > before + 20).await;
            if deletes {
                assert_eq!(world.graph.delete_vertex(&hub).await.unwrap().outcome, Outcome::Deleted);
            } else {
                world.graph.transact(async |tx| tx.lock([&hub]).await).await.unwrap();
            }
        }
        stop.store(true, SeqCst);
    });
    assert_eq!(world.rows_in(r#"social."KNOWS""#).await, 0);
    let notices = "pg_locks JOIN pg_database d ON d.oid = database WHERE objsubid = 2 AND datname = current_database()";
    assert_eq!(world.rows_in(notices).await, 0);
}

#[tokio::test]
async fn the_wait_bounds_all_of_a_calls_locks_together() {
    const WAIT: Duration = Duration::from_millis(600);
    let world = World::with(Graph::builder().pool_size(14)).await;
    let (mut batch, mut holders) = (Batch::new(), Vec::new());
    for number in 0..12 {
        batch.upsert_vertex(world.people.key(number).wait(WAIT), json!({}));
        let mut holder = world.graph.begin().await.unwrap();
        holder.upsert_vertex(world.people.key(number), json!({})).await.unwrap();
        let pid: i32 = holder.sql().query_one("SELECT pg_backend_pid()", &[]).await.unwrap().get(0);
        holders.push((pid, holder));
    }
    // Each holder lets go well within the wait, but only once the batch waits for it.
    let let_go_in_turn = async {
        while !holders.is_empty() {
            tokio::time::sleep(WAIT / 3).await;
            let blockers = "SELECT ARRAY(SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE datname = current_database())";
            let blockers: Vec<i32> = world.plain.query_one(blockers, &[]).await.unwrap().get(0);
            holders.retain(|(pid, _)| !blockers.contains(pid));
        }
    };
    tokio::select! {
        written = world.graph.write(&batch) => assert_eq!(written.unwrap_err().kind(), ErrorKind::Busy),
        () = let_go_in_turn => panic!("the batch outwaited twelve holders"),
    }
}

#[tokio::test]
async fn a_short_wait_does_not_cut_slow_work_off() {
    let world = World::new().await;
    world.execute(r#"ALTER TABLE social."Person" ADD CHECK (pg_sleep(0.4) IS NOT NULL)"#).await;
    let write = async |tx: &mut GraphTx<'_>| tx.upsert_vertex(world.people.key("ada").wait(BRIEF), json!({})).await;
    assert_eq!(world.graph.transact(write).await.unwrap().outcome, Outcome::Created);
}

#[tokio::test]
async fn a_writes_own_wait_holds_for_a_locked_table_and_an_exhausted_pool() {
    let world = World::with(Graph::builder().pool_size(1).wait(Duration::from_secs(100))).await;
    let (graph, ada) = (&world.graph, world.people.key("ada"));
    graph.upsert_vertex_once(&ada, json!({})).await.unwrap();
    let mut batch = Batch::new();
    batch.upsert_vertex_once(ada.wait(BRIEF), json!({}));
    let all_give_up = async || {
        let both = async {
            [graph.upsert_vertex_once(ada.wait(BRIEF), json!({})).await.err(), graph.write(&batch).await.err()]
        };
        let errors = tokio::time::timeout(Duration::from_secs(25), both).await.unwrap();
        assert_eq!(errors.map(|error| error.unwrap().kind()), [ErrorKind::Busy; 2]);
    };
    world.execute(r#"BEGIN; LOCK social."Person""#).await;
    all_give_up().await;
    world.execute("COMMIT").await;
    let _only_connection = graph.begin().await.unwrap();
    all_give_up().await;
}

#[tokio::test]
async fn a_writes_own_wait_may_be_longer_than_the_reply_timeout() {
    let world = World::with(Graph::builder().wait(Duration::from_secs(4)).reply_timeout(Duration::from_secs(7))).await;
    let ada = world.people.key("ada");
    let (mut holder, mut waiter) = (world.graph.begin().await.unwrap(), world.graph.begin().await.unwrap());
    holder.lock([&ada]).await.unwrap();
    let error = waiter.upsert_vertex(ada.wait(Duration::from_secs(8)), json!({})).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Busy, "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn late_updates_and_stubs_of_vertices_deleted_at_a_position_do_not_deadlock() {
    let world = Arc::new(World::with(Graph::builder().max_retries(0)).await);
    world.graph.upsert_vertex(world.people.key("kept"), json!({})).await.unwrap();
    for number in 0..2 {
        world.graph.delete_vertex(world.people.key(number).position(10)).await.unwrap();
    }
    race(2, |racer, barrier| {
        let world = world.clone();
        async move {
            let edge = world.knows.key(&world.people.key("kept"), &world.people.key(1 - racer)).create_endpoints();
            let mut batch = Batch::new();
            batch.upsert_vertex(world.people.key(racer).position(5), json!({})).upsert_edge(edge, json!({}));
            let mut results = Vec::new();
            for _ in 0..100 {
                barrier.wait().await;
                results.push(world.graph.write_each(&batch).await);
            }
            for result in results.into_iter().map(Result::unwrap) {
                assert_eq!(result[0].as_ref().unwrap().outcome, Outcome::Stale);
                assert_eq!(result[1].as_ref().unwrap_err().kind(), ErrorKind::MissingEndpoint);
            }
        }
    })
    .await;
}

#[tokio::test]
async fn those_who_share_a_hub_already_do_not_give_way_to_its_delete() {
    let world = World::new().await;
    let hub = world.people.key("hub");
    world.graph.upsert_vertex(&hub, json!({})).await.unwrap();
    let link = |number: i64| world.knows.key(&hub, &world.people.key(number)).create_endpoints().wait(BRIEF);
    let mut sharers = [world.graph.begin().await.unwrap(), world.graph.begin().await.unwrap()];
    for (number, sharer) in (0..).zip(&mut sharers) {
        sharer.upsert_edge(link(number), json!({})).await.unwrap();
    }
    let (deleted, ()) = tokio::join!(world.graph.transact(async |tx| tx.delete_vertex(&hub).await), async {
        world.until_blocked(1).await;
        for (number, sharer) in (2..).zip(&mut sharers) {
            sharer.upsert_edge(link(number), json!({})).await.unwrap();
        }
        let newcomer = world.graph.upsert_edge(link(4), json!({})).await;
        assert_eq!(newcomer.unwrap_err().kind(), ErrorKind::Busy);
        join_all(sharers.map(GraphTx::commit)).await.into_iter().for_each(Result::unwrap);
    });
    assert_eq!((deleted.unwrap().outcome, world.rows_in(r#"social."KNOWS""#).await), (Outcome::Deleted, 0));
}
