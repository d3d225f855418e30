//! One caller's trouble stays that caller's.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use graph_once::{Batch, ErrorKind, Graph, Outcome};
use serde_json::json;

use crate::support::{World, eventually, plain_client};

#[tokio::test]
async fn repeats_on_a_locked_label_hold_up_no_write_to_another() {
    let world = World::new().await;
    let cities = world.graph.vertex_label("City", ["name"]).await.unwrap();
    let repeat = |number| world.graph.upsert_vertex_once(world.people.key(number), json!({}));
    for number in 0..10 {
        repeat(number).await.unwrap();
    }
    let owner = plain_client(world.database.url()).await;
    owner.batch_execute(r#"BEGIN; LOCK social."Person""#).await.unwrap();
    // One after another, so that each would take a lane.
    let staggered = (0..10).map(async |number| {
        tokio::time::sleep(Duration::from_millis(30) * number).await;
        repeat(number).await
    });
    let (repeats, ()) = tokio::join!(join_all(staggered), async {
        world.until_blocked(4).await;
        let brief = cities.key("London").wait(Duration::from_secs(5));
        world.graph.upsert_vertex(brief, json!({})).await.unwrap();
        owner.batch_execute("COMMIT").await.unwrap();
    });
    assert!(repeats.into_iter().all(|written| written.unwrap().replayed));
}

#[tokio::test]
async fn a_thousand_held_keys_take_at_most_half_of_the_pool() {
    let world = World::with(Graph::builder().wait(Duration::from_secs(100))).await;
    let other = Graph::connect(world.database.url(), "social").await.unwrap();
    let mut holder = other.begin().await.unwrap();
    holder.lock((0..1000).map(|number| world.people.key(number))).await.unwrap();
    let write = |number| world.graph.upsert_vertex(world.people.key(number), json!({}));
    let (held, ()) = tokio::join!(join_all((0..1000).map(write)), async {
        join_all((1000..1010).map(write)).await.into_iter().for_each(|written| _ = written.unwrap());
        let mut most = 0;
        for _ in 0..200 {
            let active = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
            most = most.max(world.rows_in(active).await);
        }
        assert!((1..=8).contains(&most), "{most}");
        holder.commit().await.unwrap();
    });
    assert!(held.into_iter().all(|written| written.unwrap().outcome == Outcome::Created));
}

#[tokio::test]
async fn a_write_that_outlasts_the_reply_timeout_fails_alone() {
    for when in ["", "DEFERRABLE INITIALLY DEFERRED"] {
        let world =
            World::with(Graph::builder().wait(Duration::from_secs(8)).reply_timeout(Duration::from_secs(9))).await;
        world
            .execute(&format!(
                r#"CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(30); RETURN NULL; END';
                   CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON social."Person" {when} FOR EACH ROW
                   WHEN (agtype_object_field_text(NEW.properties, 'email') = '77') EXECUTE FUNCTION stall()"#
            ))
            .await;
        let write = |number| world.graph.upsert_vertex(world.people.key(number), json!({}));
        let results = join_all((0..200).map(write)).await;
        let failed: Vec<_> = results.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref().err()?))).collect();
        assert!(matches!(failed[..], [(77, error)] if error.kind() != ErrorKind::Busy), "{failed:?}");
        assert_eq!(world.count("(:Person)").await, 199);
    }
}

#[tokio::test]
async fn slow_writes_that_come_one_by_one_leave_a_lane_for_the_rest() {
    let world = World::new().await;
    let cities = world.graph.vertex_label("City", ["name"]).await.unwrap();
    world.execute(r#"ALTER TABLE social."Person" ADD CHECK (pg_sleep(40) IS NOT NULL)"#).await;
    let slow = (0..10).map(async |number| {
        tokio::time::sleep(Duration::from_millis(100) * number).await;
        world.graph.upsert_vertex(world.people.key(number), json!({})).await
    });
    let quick = async {
        let asleep = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
        eventually("slow writes", async || world.rows_in(asleep).await >= 7).await;
        // One that has to wait its turn, too.
        let (london, mut holder) = (cities.key("London"), world.graph.begin().await.unwrap());
        holder.lock([&london]).await.unwrap();
        let (written, ()) =
            tokio::join!(world.graph.upsert_vertex(london.wait(Duration::from_secs(15)), json!({})), async {
                let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' \
                AND query_start < clock_timestamp() - interval '100 ms'";
                eventually("its turn", async || world.rows_in(waiting).await == 1).await;
                holder.commit().await.unwrap();
            });
        written
    };
    tokio::select! {
        _ = join_all(slow) => panic!("the slow writes ended first"),
        written = quick => assert_eq!(written.unwrap().outcome, Outcome::Created),
    }
}

#[tokio::test]
async fn batches_that_wait_for_one_key_leave_the_others_their_connections() {
    let world = World::with(Graph::builder().wait(Duration::from_secs(100))).await;
    let other = Graph::connect(world.database.url(), "social").await.unwrap();
    let batch_for = |email| {
        let mut batch = Batch::new();
        batch.upsert_vertex(world.people.key(email), json!({}));
        batch
    };
    let (held, free, mut holder) = (batch_for("held"), batch_for("free"), other.begin().await.unwrap());
    holder.lock([world.people.key("held")]).await.unwrap();
    let (waited, ()) = tokio::join!(join_all((0..40).map(|_| world.graph.write(&held))), async {
        world.until_blocked(4).await;
        tokio::time::timeout(Duration::from_secs(25), world.graph.write(&free)).await.unwrap().unwrap();
        holder.commit().await.unwrap();
    });
    assert!(waited.iter().all(Result::is_ok));
}

#[tokio::test]
async fn more_batches_than_may_wait_long_all_get_their_turn_on_one_key() {
    let world = World::with(Graph::builder().pool_size(4)).await;
    world.execute(r#"ALTER TABLE social."Person" ADD CHECK (pg_sleep(0.15) IS NOT NULL)"#).await;
    // Or the first worker could finish while the others still connect.
    drop(join_all((0..3).map(|_| world.graph.begin())).await);
    let finished = std::cell::RefCell::new(Vec::new());
    let worker = async |number: usize| {
        for round in 0..4 {
            let mut batch = Batch::new();
            batch.upsert_vertex(world.people.key("hot"), json!({"by": [number, round]}));
            world.graph.write(&batch).await.unwrap();
            finished.borrow_mut().push(number);
        }
    };
    join_all((0..3).map(worker)).await;
    let finished = finished.into_inner();
    assert!((0..3).all(|number| finished[..7].contains(&number)), "{finished:?}");
}

#[tokio::test]
async fn work_that_a_waiting_batch_repeats_counts_against_its_wait() {
    let world = World::with(Graph::builder().pool_size(4).wait(Duration::from_secs(100))).await;
    let cities = world.graph.vertex_label("City", ["name"]).await.unwrap();
    world
        .execute(
            r#"CREATE SEQUENCE tries; CREATE TABLE held AS SELECT 1 AS n;
               CREATE FUNCTION work() RETURNS trigger LANGUAGE plpgsql AS
                 $$ BEGIN PERFORM nextval('tries'), pg_sleep(1); UPDATE held SET n = 2; RETURN NULL; END $$;
               CREATE TRIGGER work AFTER INSERT ON social."Person" FOR EACH ROW EXECUTE FUNCTION work()"#,
        )
        .await;
    let holder = plain_client(world.database.url()).await;
    holder.batch_execute(r#"BEGIN; UPDATE held SET n = 3; LOCK social."City""#).await.unwrap();
    let (mut patient, mut hurried) = (Batch::new(), Batch::new());
    patient.upsert_vertex(cities.key("London"), json!({}));
    hurried.upsert_vertex(world.people.key("ada").wait(Duration::from_secs(2)), json!({}));
    tokio::select! {
        // It takes the one connection that may wait long.
        ended = world.graph.write(&patient) => panic!("{ended:?}"),
        error = async {
            world.until_blocked(1).await;
            world.graph.write(&hurried).await.unwrap_err()
        } => assert_eq!(error.kind(), ErrorKind::Busy),
    }
    let tries = world.number("SELECT last_value FROM tries").await;
    assert!(tries <= 4, "{tries}");
}

async fn with_a_deferred_trigger() -> World {
    let world = World::with(Graph::builder().pool_size(4).wait(Duration::from_secs(100))).await;
    world
        .execute(
            r#"CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
               CREATE CONSTRAINT TRIGGER late AFTER INSERT ON social."Person" INITIALLY DEFERRED
                 FOR EACH ROW EXECUTE FUNCTION nothing()"#,
        )
        .await;
    world
}

#[tokio::test]
async fn writes_that_may_not_be_grouped_wait_for_a_held_key_in_its_own_queue() {
    let world = with_a_deferred_trigger().await;
    let (hot, mut holder) = (world.people.key("hot"), world.graph.begin().await.unwrap());
    holder.lock([&hot]).await.unwrap();
    let held = (0..1000).map(|number| world.graph.upsert_vertex(&hot, json!({"n": number})));
    let (held, ()) = tokio::join!(join_all(held), async {
        world.until_blocked(1).await;
        let free = |number| world.graph.upsert_vertex(world.people.key(number).wait(Duration::from_secs(5)), json!({}));
        join_all((0..10).map(free)).await.into_iter().for_each(|written| _ = written.unwrap());
        holder.commit().await.unwrap();
    });
    assert_eq!(held.into_iter().map(|written| written.unwrap().version).max(), Some(1000));
}

#[tokio::test]
async fn a_free_keys_writes_that_may_not_be_grouped_do_not_each_wait_out_a_held_keys_turn() {
    let world = with_a_deferred_trigger().await;
    let (held, mut holder) = (world.people.key("held"), world.graph.begin().await.unwrap());
    holder.lock([&held]).await.unwrap();
    let (waited, ()) = tokio::join!(world.graph.upsert_vertex(&held, json!({})), async {
        world.until_blocked(1).await;
        let free = |number| world.graph.upsert_vertex(world.people.key("free"), json!({"n": number}));
        join_all((0..1000).map(free)).await.into_iter().for_each(|written| _ = written.unwrap());
        holder.commit().await.unwrap();
    });
    waited.unwrap();
}

#[tokio::test]
async fn many_keys_whose_writes_may_not_be_grouped_take_short_turns() {
    const KEYS: usize = 20;
    let world = &with_a_deferred_trigger().await;
    world.execute(r#"ALTER TABLE social."Person" ADD CHECK (pg_sleep(0.01) IS NOT NULL)"#).await;
    let write = async |number: usize| {
        let key = number % KEYS;
        world.graph.upsert_vertex(world.people.key(key.to_string()), json!({"n": number})).await.unwrap();
        key
    };
    let mut writes: FuturesUnordered<_> = (0..KEYS * 40).map(write).collect();
    let mut finished = [0; KEYS];
    while !finished.contains(&20) {
        finished[writes.next().await.unwrap()] += 1;
    }
    assert!(finished.iter().all(|&count| count >= 4), "{finished:?}");
}

#[tokio::test]
async fn a_key_that_is_free_again_does_not_wait_out_a_held_keys_turn_for_each_write() {
    for callers in [1, 3] {
        let world = World::with(Graph::builder().pool_size(4).wait(Duration::from_secs(100))).await;
        let other = Graph::connect(world.database.url(), "social").await.unwrap();
        let (held, mut holder) = (world.people.key("held"), other.begin().await.unwrap());
        let (freed, mut brief_holder) = (world.people.key("freed"), other.begin().await.unwrap());
        holder.lock([&held]).await.unwrap();
        brief_holder.lock([&freed]).await.unwrap();
        let pid: i32 = brief_holder.sql().query_one("SELECT pg_backend_pid()", &[]).await.unwrap().get(0);

        let free_it_in_its_turn = async {
            let waiting = format!(
                "pg_stat_activity WHERE {pid} = ANY (pg_blocking_pids(pid)) \
                 AND query_start < clock_timestamp() - interval '100 ms'"
            );
            eventually("its turn", async || world.rows_in(&waiting).await > 0).await;
            brief_holder.commit().await.unwrap();
        };
        let keep_writing = async |caller: usize| {
            for round in 0..600 {
                world.graph.upsert_vertex(&freed, json!({"by": [caller, round]})).await.unwrap();
            }
        };
        let (waited, ()) = tokio::join!(world.graph.upsert_vertex(&held, json!({})), async {
            tokio::join!(join_all((0..callers).map(keep_writing)), free_it_in_its_turn);
            holder.commit().await.unwrap();
        });
        waited.unwrap();
    }
}
