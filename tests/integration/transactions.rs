//! Commit, rollback and retries.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use graph_once::{Error, ErrorKind, Graph, Outcome};
use serde_json::json;

use crate::support::proxy::{Fault, Proxy};
use crate::support::{World, race};

#[tokio::test]
async fn a_rollback_removes_vertex_claim_and_receipt_and_a_retry_executes() {
    let world = World::new().await;
    let ada = world.people.key("ada");
    let mut tx = world.graph.begin().await.unwrap();
    tx.upsert_vertex_once(&ada, json!({})).await.unwrap();
    assert!(tx.vertex(&ada).await.unwrap().is_some());
    tx.rollback().await.unwrap();
    for table in ["social.\"Person\"", "graph_once.claims", "graph_once.receipts"] {
        assert_eq!(world.rows_in(table).await, 0, "{table}");
    }
    let retry = world.graph.upsert_vertex_once(&ada, json!({})).await.unwrap();
    assert_eq!((retry.outcome, retry.replayed, retry.version), (Outcome::Created, false, 1));
}

#[tokio::test]
async fn a_waiting_rival_creates_the_vertex_after_a_rollback_or_a_drop() {
    let world = World::new().await;
    for is_explicit in [true, false] {
        let key = world.people.key(is_explicit.to_string());
        let (mut first, mut rival) = (world.graph.begin().await.unwrap(), world.graph.begin().await.unwrap());
        first.upsert_vertex_once(&key, json!({"author": "first"})).await.unwrap();
        let (written, ()) = tokio::join!(rival.upsert_vertex_once(&key, json!({"author": "rival"})), async {
            world.until_blocked(1).await;
            if is_explicit { first.rollback().await.unwrap() } else { drop(first) }
        });
        assert_eq!(written.unwrap().outcome, Outcome::Created);
        rival.commit().await.unwrap();
    }
    assert_eq!(world.cypher("MATCH (n:Person) RETURN n.author").await, ["rival", "rival"]);
}

#[tokio::test]
async fn commit_errs_after_a_server_error() {
    let world = World::new().await;
    let mut tx = world.graph.begin().await.unwrap();
    tx.upsert_vertex(world.people.key("ada"), json!({})).await.unwrap();
    let error = tx.sql().batch_execute("SELECT 1 / 0").await.unwrap_err();
    assert_eq!((error.sqlstate(), error.server_message()), (Some("22012"), Some("division by zero")));
    assert_eq!(tx.vertex(&world.people.key("ada")).await.unwrap_err().kind(), ErrorKind::TransactionFailed);
    let failed = tx.commit().await.unwrap_err();
    assert_eq!((failed.kind(), failed.sqlstate()), (ErrorKind::TransactionFailed, Some("22012")));
    assert_eq!(world.count("(:Person)").await, 0);
}

#[tokio::test]
async fn commit_errs_when_the_users_sql_rolled_back_or_a_deferred_check_fails() {
    let world = World::new().await;
    world.execute("CREATE TABLE late (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)").await;
    for (sql, sqlstate) in [("ROLLBACK", "25P01"), ("INSERT INTO late VALUES (1), (1)", "23505")] {
        let mut tx = world.graph.begin().await.unwrap();
        tx.upsert_vertex(world.people.key("ada"), json!({})).await.unwrap();
        tx.sql().batch_execute(sql).await.unwrap();
        assert_eq!(tx.commit().await.unwrap_err().sqlstate(), Some(sqlstate));
    }
    assert_eq!(world.count("(:Person)").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn transact_runs_a_deadlocked_transaction_again() {
    static TRIES: AtomicUsize = AtomicUsize::new(0);
    let world = World::new().await;
    race(2, |number, barrier| {
        let (graph, people) = (world.graph.clone(), world.people.clone());
        async move {
            let both = graph.transact(async |tx| {
                tx.upsert_vertex(people.key(number), json!({format!("by{number}"): true})).await?;
                if TRIES.fetch_add(1, SeqCst) < 2 {
                    barrier.wait().await;
                }
                tx.upsert_vertex(people.key(1 - number), json!({format!("by{number}"): true})).await
            });
            both.await.unwrap();
        }
    })
    .await;
    assert!(TRIES.load(SeqCst) > 2);
    assert_eq!(world.count("(:Person {by0: true, by1: true})").await, 2);
}

#[tokio::test]
async fn transact_rolls_back_on_the_users_error_and_returns_it() {
    let world = World::new().await;
    let failed = world.graph.transact(async |tx| {
        tx.upsert_vertex(world.people.key("ada"), json!({})).await?;
        Err::<(), Box<dyn std::error::Error>>("out of stock".into())
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "out of stock");
    assert_eq!(world.count("(:Person)").await, 0);
}

#[tokio::test]
async fn the_wait_for_a_claim_or_a_connection_ends_in_a_retryable_error() {
    let world = World::new().await;
    let (ada, brief) = (world.people.key("ada"), Duration::from_millis(50));
    let mut holder = world.graph.begin().await.unwrap();
    holder.lock([&ada]).await.unwrap();
    let mut tx = world.graph.begin().await.unwrap();
    let mut errors = vec![
        tx.upsert_vertex(ada.wait(brief), json!({})).await.unwrap_err(),
        world.graph.upsert_vertex(ada.wait(brief), json!({})).await.unwrap_err(),
        world.graph.delete_vertex(ada.wait(Duration::ZERO)).await.unwrap_err(),
    ];
    let small = Graph::builder()
        .pool_size(1)
        .wait(Duration::from_secs(4))
        .connect(world.database.url(), "social")
        .await
        .unwrap();
    let _only_connection = small.begin().await.unwrap();
    errors.push(small.begin().await.unwrap_err());
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::Busy && error.is_retryable()), "{errors:?}");
}

#[tokio::test]
async fn a_lost_commit_reply_is_retried_only_where_every_write_has_a_receipt() {
    let world = World::new().await;
    let proxy = Proxy::start(world.database.url(), Duration::ZERO);
    let graph = Graph::connect(&proxy.url, "social").await.unwrap();
    let key = |email: &str| world.people.key(email);
    let is_unknown = |error: Error| (error.kind(), error.is_retryable()) == (ErrorKind::OutcomeUnknown, false);

    proxy.arm("COMMIT;", Fault::CutAfter);
    assert!(graph.transact(async |tx| tx.upsert_vertex_once(key("ada"), json!({})).await).await.unwrap().replayed);
    proxy.arm("COMMIT;", Fault::CutAfter);
    assert!(is_unknown(graph.transact(async |tx| tx.upsert_vertex(key("bob"), json!({})).await).await.unwrap_err()));
    proxy.arm("cyril", Fault::CutAfter);
    assert!(graph.upsert_vertex_once(key("cyril"), json!({})).await.unwrap().replayed);
    proxy.arm("doris", Fault::CutAfter);
    assert!(is_unknown(graph.upsert_vertex(key("doris"), json!({})).await.unwrap_err()));
    // Before the commit nothing is in doubt.
    proxy.arm("edith", Fault::CutAfter);
    let again = graph.transact(async |tx| tx.upsert_vertex(key("edith"), json!({})).await).await;
    assert_eq!(again.unwrap().outcome, Outcome::Created);
    assert_eq!((proxy.faults(), world.count("(:Person)").await), (5, 5));
}

#[tokio::test]
async fn no_call_hangs_on_a_connection_that_is_cut_or_stalled_around_commit() {
    let world = World::new().await;
    let proxy = Proxy::start(world.database.url(), Duration::ZERO);
    let impatient = Graph::builder().wait(Duration::from_secs(4)).reply_timeout(Duration::from_secs(5));
    let graph = impatient.connect(&proxy.url, "social").await.unwrap();
    for fault in [Fault::CutBefore, Fault::CutDuring, Fault::CutAfter, Fault::StallBefore, Fault::StallAfter] {
        let key = world.people.key(format!("{fault:?}"));
        let mut tx = graph.begin().await.unwrap();
        tx.upsert_vertex_once(&key, json!({})).await.unwrap();
        proxy.arm("COMMIT;", fault);
        let error = tx.commit().await.unwrap_err();
        assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::OutcomeUnknown, true), "{fault:?}");
        let replayed = graph.upsert_vertex_once(&key, json!({})).await.unwrap().replayed;
        assert_eq!(replayed, !matches!(fault, Fault::CutBefore | Fault::StallBefore), "{fault:?}");
    }
    assert_eq!(world.count("(:Person)").await, 5);
}

#[tokio::test]
async fn a_commit_in_doubt_is_neither_called_refused_nor_repeated_over_its_own_delete() {
    let world = World::new().await;
    let proxy = Proxy::start(world.database.url(), Duration::ZERO);
    let (graph, ada, bob) =
        (Graph::connect(&proxy.url, "social").await.unwrap(), world.people.key("ada"), world.people.key("bob"));
    proxy.arm("COMMIT;", Fault::CutAfter);
    // The repeat reads the new balance, and so sends other props.
    let deposit = graph.transact(async |tx| {
        let before = tx.lock([&ada]).await?.remove(0).and_then(|it| it.properties["n"].as_i64()).unwrap_or(0);
        tx.upsert_vertex_once(ada.request("deposit"), json!({"n": before + 50})).await
    });
    let mut errors = vec![deposit.await.unwrap_err()];
    proxy.arm("COMMIT;", Fault::CutAfter);
    errors.push(
        graph
            .write(graph_once::Batch::new().upsert_vertex_once(&bob, json!({})).delete_vertex_once(bob.request("r")))
            .await
            .unwrap_err(),
    );
    assert!(
        errors.iter().all(|error| error.kind() == ErrorKind::OutcomeUnknown && !error.is_retryable()),
        "{errors:?}"
    );
    assert_eq!(world.cypher("MATCH (n) RETURN properties(n)").await, [json!({"email": "ada", "n": 50})]);
}

#[tokio::test]
async fn sql_that_wrote_and_then_failed_in_the_driver_is_not_committed() {
    let world = World::new().await;
    world.execute("CREATE TABLE two AS SELECT 0 AS n FROM generate_series(1, 2)").await;
    let mut tx = world.graph.begin().await.unwrap();
    tx.sql().query_one("UPDATE two SET n = 1 RETURNING n", &[]).await.unwrap_err();
    assert_eq!(tx.commit().await.unwrap_err().kind(), ErrorKind::TransactionFailed);
    assert_eq!(world.rows_in("two WHERE n = 1").await, 0);
}
