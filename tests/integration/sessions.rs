//! Servers, settings and networks that are not as we would have them.

use std::time::Duration;

use graph_once::{Batch, ErrorKind, Graph, Outcome};
use serde_json::json;

use crate::support::container::own_server;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{World, bare_client, eventually};

#[tokio::test]
async fn a_statement_timeout_below_the_wait_makes_a_held_claim_busy_and_no_final_error() {
    let world = World::new().await;
    world.execute("ALTER ROLE CURRENT_USER SET statement_timeout = '2s'").await;
    let graph = Graph::connect(world.database.url(), "social").await.unwrap();
    let (ada, mut batch) = (world.people.key("ada"), Batch::new());
    batch.upsert_vertex(&ada, json!({"by": "batch"}));
    let mut holder = world.graph.begin().await.unwrap();
    holder.lock([&ada]).await.unwrap();

    // Calls that commit by themselves go on waiting, for as long as three that cannot.
    let (alone, batched, ()) = tokio::join!(graph.upsert_vertex(&ada, json!({})), graph.write(&batch), async {
        for _ in 0..3 {
            let error = graph.begin().await.unwrap().upsert_vertex(&ada, json!({})).await.unwrap_err();
            assert!(error.kind() == ErrorKind::Busy && error.is_retryable(), "{error}");
        }
        holder.commit().await.unwrap();
    });
    assert!(alone.is_ok() && batched.is_ok(), "{alone:?} {batched:?}");
}

#[tokio::test]
async fn so_it_does_where_that_claim_is_not_the_first_that_the_statement_waits_for() {
    let world = World::new().await;
    world.execute("ALTER ROLE CURRENT_USER SET statement_timeout = '5s'").await;
    let graph = Graph::connect(world.database.url(), "social").await.unwrap();
    let (mut batch, mut holders) = (Batch::new(), Vec::new());
    for number in 0..2 {
        batch.upsert_vertex(world.people.key(number), json!({}));
        let mut holder = world.graph.begin().await.unwrap();
        holder.lock([world.people.key(number)]).await.unwrap();
        let pid: i32 = holder.sql().query_one("SELECT pg_backend_pid()", &[]).await.unwrap().get(0);
        holders.push((pid, holder));
    }
    let (written, ()) = tokio::join!(graph.transact(async |tx| tx.write(&batch).await), async {
        let waiter = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' \
            AND query_start < clock_timestamp() - interval '1500 ms'";
        eventually("a first wait", async || world.rows_in(waiter).await == 1).await;
        let first = world.number(&format!("SELECT (pg_blocking_pids(pid))[1]::bigint FROM {waiter}")).await;
        holders.retain(|&(pid, _)| i64::from(pid) != first);
    });
    let error = written.unwrap_err();
    assert_eq!((error.kind(), error.sqlstate()), (ErrorKind::Busy, Some("57014")));
}

#[tokio::test]
async fn a_primary_that_turned_read_only_is_left_for_the_next_host() {
    let (old, new) = tokio::join!(own_server(&["fsync=off"]), own_server(&["fsync=off"]));
    let (old_admin, new_admin) = (bare_client(&old.url()).await, bare_client(&new.url()).await);
    let mut ports = Vec::new();
    for (server, admin) in [(&old, &old_admin), (&new, &new_admin)] {
        let graph = Graph::connect(&server.url(), "social").await.unwrap();
        graph.vertex_label("Person", ["email"]).await.unwrap();
        ports.push(server.url().parse::<tokio_postgres::Config>().unwrap().get_ports()[0]);
        admin.batch_execute("CREATE ROLE app LOGIN SUPERUSER PASSWORD 'app'").await.unwrap();
    }
    let url = format!("postgres://app:app@127.0.0.1:{},127.0.0.1:{}/postgres", ports[0], ports[1]);
    let mut graphs = Vec::new();
    for _ in 0..4 {
        let graph = Graph::connect(&url, "social").await.unwrap();
        graphs.push((graph.vertex_label("Person", ["email"]).await.unwrap(), graph));
    }

    old_admin.batch_execute("ALTER SYSTEM SET default_transaction_read_only = on").await.unwrap();
    old_admin.batch_execute("SELECT pg_reload_conf()").await.unwrap();
    let is_read_only = "SELECT current_setting('transaction_read_only')::boolean";
    eventually("the reload", async || old_admin.query_one(is_read_only, &[]).await.unwrap().get(0)).await;

    let [(alone, a), (batched, b), (transacted, c), (read, d)] = &graphs[..] else { unreachable!() };
    a.upsert_vertex(alone.key("alone"), json!({})).await.unwrap();
    b.write_each(Batch::new().upsert_vertex(batched.key("batched"), json!({}))).await.unwrap()[0].as_ref().unwrap();
    c.transact(async |tx| tx.upsert_vertex(transacted.key("transacted"), json!({})).await).await.unwrap();
    eventually("a reader to follow", async || d.vertex(&read.key("alone")).await.unwrap().is_some()).await;
    let count = r#"SELECT count(*) FROM social."Person""#;
    assert_eq!(new_admin.query_one(count, &[]).await.unwrap().get::<_, i64>(0), 3);
}

#[tokio::test]
async fn a_client_that_vanishes_frees_its_claims_within_a_minute_and_a_slow_one_keeps_them() {
    let world = World::new().await;
    let (ada, bob) = (world.people.key("ada"), world.people.key("bob"));
    let mut slow = world.graph.begin().await.unwrap();
    slow.upsert_vertex(&bob, json!({})).await.unwrap();

    let proxy = Proxy::start(world.database.url(), Duration::ZERO);
    let mut gone = Graph::connect(&proxy.url, "social").await.unwrap().begin().await.unwrap();
    gone.upsert_vertex(&ada, json!({})).await.unwrap();
    proxy.arm("COMMIT", Fault::StallBefore);
    let patient = world.graph.upsert_vertex(ada.wait(Duration::from_secs(60)), json!({}));
    let (committed, written) = tokio::join!(gone.commit(), patient);
    assert_eq!(
        (committed.unwrap_err().kind(), written.unwrap().outcome),
        (ErrorKind::OutcomeUnknown, Outcome::Created)
    );
    slow.commit().await.unwrap();
}

#[tokio::test]
async fn the_servers_own_limit_on_idle_transactions_still_holds() {
    let world = World::new().await;
    world.execute("ALTER ROLE CURRENT_USER SET idle_in_transaction_session_timeout = '3s'").await;
    let mut idle = Graph::connect(world.database.url(), "social").await.unwrap().begin().await.unwrap();
    idle.upsert_vertex(world.people.key("ada"), json!({})).await.unwrap();
    assert_eq!(world.graph.upsert_vertex(world.people.key("ada"), json!({})).await.unwrap().outcome, Outcome::Created);
    assert!(idle.commit().await.is_err());
}

#[tokio::test]
async fn the_server_is_told_to_give_up_on_a_client_that_stops_reading_and_only_for_that_transaction() {
    let world = World::with(Graph::builder().pool_size(1)).await;
    let limit = "SELECT current_setting('tcp_user_timeout')";
    let inside = world.graph.transact(async |tx| tx.sql().query_one(limit, &[]).await).await.unwrap();
    let outside = world.graph.pool().get().await.unwrap().query_one(limit, &[]).await.unwrap();
    assert_eq!((inside.get(0), outside.get(0)), ("45000", "0"));
}

#[tokio::test]
async fn a_connection_error_that_the_users_own_sql_raises_is_not_taken_for_ours() {
    let world = World::new().await;
    bare_client(world.database.admin_url()).await.batch_execute("CREATE EXTENSION dblink").await.unwrap();
    for sql in ["DO $$ BEGIN RAISE SQLSTATE '08001'; END $$", "SELECT dblink_connect('host=/absent password=none')"] {
        let error = world.graph.begin().await.unwrap().sql().batch_execute(sql).await.unwrap_err();
        assert_eq!((error.sqlstate(), error.kind()), (Some("08001"), ErrorKind::Server), "{sql}");
    }
}
