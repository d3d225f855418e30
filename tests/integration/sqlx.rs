//! Joining the caller's sqlx transaction.

use std::time::Duration;

use graph_once::log::Published;
use graph_once::testing::{TestDatabase, TestServer};
use graph_once::{Batch, Direction, Error, ErrorKind, Graph, GraphTx, Outcome, Result};
use serde_json::json;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor, PgConnection, PgPool, PgTransaction};

use crate::support::container::own_server;
use crate::support::{World, race, within_polls};

/// A world with a table of the caller's, and the caller's connection.
async fn setup() -> (World, PgConnection) {
    setup_in(TestDatabase::new().await.unwrap()).await
}

/// For a call that waits and then fails. AGE 1.8 cannot roll that back if other tests ran much DDL meanwhile.
async fn setup_alone(server: &TestServer) -> (World, PgConnection) {
    setup_in(TestDatabase::on(&server.url()).await.unwrap()).await
}

async fn setup_in(database: TestDatabase) -> (World, PgConnection) {
    let world = World::in_database(database, Graph::builder()).await;
    world.execute("CREATE TABLE signups (email text)").await;
    let connection = PgConnection::connect(world.database.url()).await.unwrap();
    (world, connection)
}

async fn sign_up(connection: &mut PgConnection) -> sqlx::Result<()> {
    sqlx::query("INSERT INTO signups VALUES ('ada')").execute(connection).await.map(drop)
}

async fn begin_with_signup(connection: &mut PgConnection) -> PgTransaction<'_> {
    let mut transaction = connection.begin().await.unwrap();
    sign_up(&mut transaction).await.unwrap();
    transaction
}

async fn signups_and_people(world: &World) -> (i64, i64) {
    (world.rows_in("signups").await, world.count("(:Person)").await)
}

#[tokio::test]
async fn the_callers_rows_share_the_writes_fate_and_its_settings_stay() {
    let (world, mut connection) = setup().await;
    connection.execute("SET extra_float_digits = 0; SET lock_timeout = '7s'").await.unwrap();
    let settings = async |connection: &mut PgConnection| -> String {
        let sql = "SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings WHERE name !~ '[.]'";
        sqlx::query_scalar(sql).fetch_one(connection).await.unwrap()
    };
    for (commits, rows) in [(false, 0), (true, 1)] {
        let mut transaction = begin_with_signup(&mut connection).await;
        let before = settings(&mut transaction).await;
        let ada = world.people.key("ada");
        let joined = world.graph.join(&mut transaction, async |tx| tx.upsert_vertex_once(&ada, json!({})).await);
        assert!(!joined.await.unwrap().replayed);
        assert_eq!(settings(&mut transaction).await, before);
        assert_eq!(signups_and_people(&world).await, (0, 0), "join must not commit");
        if commits { transaction.commit().await } else { transaction.rollback().await }.unwrap();
        assert_eq!(signups_and_people(&world).await, (rows, rows));
    }
}

#[tokio::test]
async fn every_call_works_with_and_without_a_statement_cache() {
    for cache_capacity in [100, 0] {
        let (world, _) = setup().await;
        let options: PgConnectOptions = world.database.url().parse().unwrap();
        let mut connection = options.statement_cache_capacity(cache_capacity).connect().await.unwrap();
        let topic = world.graph.topic("news").await.unwrap();
        let [ada, bob, cy] = ["ada", "bob", "cy"].map(|name| world.people.key(name));
        let props = json!({"email": "ada", "x": 0.300_000_000_000_000_04, "tags": ["é", null]});

        let mut transaction = connection.begin().await.unwrap();
        let joined = world.graph.join(&mut transaction, async |tx| {
            assert_eq!(tx.upsert_vertex_once(ada.request("r"), &props).await?.outcome, Outcome::Created);
            let mut batch = Batch::new();
            batch.upsert_vertex(&bob, json!({})).upsert_vertex(&cy, json!({}));
            batch.upsert_edge(world.knows.key(&ada, &bob), json!({"since": 1843}));
            assert_eq!(tx.write(&batch).await?.len(), 3);
            assert_eq!(tx.delete_vertex(&cy).await?.outcome, Outcome::Deleted);

            assert_eq!(tx.lock([&ada]).await?.remove(0).unwrap().properties, props);
            assert_eq!(tx.vertex(&cy).await?, None);
            assert_eq!(tx.edge(&world.knows.key(&ada, &bob)).await?.unwrap().properties["since"], 1843);
            assert_eq!(tx.edges_of(&bob, &world.knows, Direction::Incoming).await?.len(), 1);
            let rows = tx.cypher("MATCH (n:Person {email: $email}) RETURN n.x, n.y", json!({"email": "ada"})).await?;
            assert_eq!(rows[0].get::<f64>(0)?, props["x"]);

            for is_repeat in [false, true] {
                let once = tx.once("scope", "r", &(), async |tx| tx.sqlx(sign_up).await).await?;
                let published = tx.publish(&topic, "key", "id", 1).await?;
                let advance = tx.advance_cursor("stream", 7).await?;
                assert_eq!([once.replayed, published != Published::New, !advance.moved], [is_repeat; 3]);
            }
            Ok::<_, Error>(())
        });
        joined.await.unwrap();
        transaction.commit().await.unwrap();

        assert_eq!(signups_and_people(&world).await, (1, 2));
        assert_eq!(world.rows_in("graph_once.messages").await, 1);
        assert!(world.graph.upsert_vertex_once(ada.request("r"), &props).await.unwrap().replayed);
    }
}

#[tokio::test]
async fn a_failed_join_undoes_only_its_own_part_and_frees_its_claims_at_once() {
    let (world, mut connection) = setup().await;
    let ada = world.people.key("ada");
    let mut transaction = begin_with_signup(&mut connection).await;
    for (way, kind) in [
        ("the closure fails", ErrorKind::VersionConflict),
        ("the server fails", ErrorKind::Server),
        ("the closure swallows an error", ErrorKind::TransactionFailed),
        ("the caller's SQL swallows an error", ErrorKind::Server),
    ] {
        let joined = world.graph.join(&mut transaction, async |tx| {
            tx.upsert_vertex(&ada, json!({"by": "the join"})).await?;
            match way {
                "the closure fails" => tx.upsert_vertex(ada.expect_version(99), json!({})).await.map(drop),
                "the server fails" => tx.cypher("RETURN 1 / 0", ()).await.map(drop),
                "the closure swallows an error" => tx.cypher("RETURN 1 / 0", ()).await.map(drop).or(Ok(())),
                _ => tx.sqlx(async |connection| connection.execute("SELECT 1 / 0").await.map(drop).or(Ok(()))).await,
            }
        });
        assert_eq!(joined.await.unwrap_err().kind(), kind, "{way}");
        let rival = world.graph.upsert_vertex(ada.wait(Duration::from_secs(10)), json!({})).await.unwrap();
        assert_eq!(rival.properties, json!({"email": "ada"}), "{way}");
    }
    world
        .graph
        .join(&mut transaction, async |tx| tx.upsert_vertex(world.people.key(1), json!({})).await)
        .await
        .unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(signups_and_people(&world).await, (1, 2));
}

#[tokio::test]
async fn a_refusal_leaves_the_join_usable() {
    let (world, mut connection) = setup().await;
    let [ada, bob, nobody] = ["ada", "bob", "nobody"].map(|name| world.people.key(name));
    let mut transaction = connection.begin().await.unwrap();
    let joined = world.graph.join(&mut transaction, async |tx| {
        tx.upsert_vertex_once(&ada, json!({})).await?;
        assert_eq!(tx.upsert_vertex_once(&ada, json!({"x": 1})).await.unwrap_err().kind(), ErrorKind::KeyReused);
        let mut batch = Batch::new();
        batch.upsert_vertex(&bob, json!({})).upsert_edge(world.knows.key(&bob, &nobody), json!({}));
        assert_eq!(tx.write(&batch).await.unwrap_err().missing_endpoint(), Some(&nobody));
        assert_eq!(tx.sql().execute("SELECT 1", &[]).await.unwrap_err().kind(), ErrorKind::InvalidInput);
        tx.sqlx(sign_up).await
    });
    joined.await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(signups_and_people(&world).await, (1, 1));

    let mut own = world.graph.begin().await.unwrap();
    assert_eq!(own.sqlx(sign_up).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    own.commit().await.unwrap();
}

#[tokio::test]
async fn a_join_that_is_dropped_at_any_poll_leaves_the_callers_transaction_open_and_usable() {
    let (world, mut connection) = setup().await;
    let mut dropped = 0;
    // How many polls a join needs varies with the server's speed, so one pass could miss its last steps.
    for pass in 0..5 {
        for polls in 1.. {
            let (tag, signups) = (format!("{pass} {polls}"), world.rows_in("signups").await);
            let mut transaction = begin_with_signup(&mut connection).await;
            let both = world.graph.join(&mut transaction, async |tx| {
                tx.upsert_vertex(world.people.key(format!("a {tag}")), json!({"tag": tag})).await?;
                tx.upsert_vertex(world.people.key(format!("b {tag}")), json!({"tag": tag})).await
            });
            let finished = within_polls(polls, both).await.map(Result::unwrap).is_some();
            sign_up(&mut transaction).await.unwrap();
            assert_eq!(world.rows_in("signups").await, signups, "{tag}: the transaction has ended");
            transaction.commit().await.unwrap();
            assert_eq!(world.rows_in("signups").await, signups + 2, "{tag}");
            let written = world.count(&format!("(:Person {{tag: '{tag}'}})")).await;
            assert!(written == 2 || (written == 0 && !finished), "{tag}: {written}");
            if finished {
                break;
            }
            dropped += 1;
        }
    }
    assert!(dropped >= 10, "{dropped}");
}

#[tokio::test]
async fn the_error_of_a_dropped_statement_reaches_the_next_call_and_the_transaction_goes_on() {
    let (world, mut connection) = setup().await;
    let (ada, bob) = (world.people.key("ada"), world.people.key("bob"));
    let mut holder = world.graph.begin().await.unwrap();
    holder.lock([&ada]).await.unwrap();
    let mut transaction = begin_with_signup(&mut connection).await;
    let blocked = world.graph.join(&mut transaction, async |tx| {
        tx.upsert_vertex(&bob, json!({})).await?;
        tx.upsert_vertex(&ada, json!({})).await
    });
    tokio::select! {
        _ = blocked => panic!("ada is held"),
        () = world.until_blocked(1) => {}
    }
    let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    world.execute(&format!("SELECT pg_cancel_backend(pid) FROM {waiting}")).await;

    assert_eq!(Error::from(sign_up(&mut transaction).await.unwrap_err()).sqlstate(), Some("57014"));
    sign_up(&mut transaction).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(signups_and_people(&world).await, (2, 0));
}

#[tokio::test]
async fn a_join_does_not_revive_a_transaction_that_has_failed() {
    let (world, mut connection) = setup().await;
    let mut transaction = connection.begin().await.unwrap();
    // It leaves a savepoint behind, under the name that the next one takes.
    let bad = world.graph.join(&mut transaction, async |tx| tx.cypher("RETURN 1 / 0", ()).await);
    bad.await.unwrap_err();
    transaction.execute("SELECT 1 / 0").await.unwrap_err();
    let late = world.graph.join(&mut transaction, async |tx| tx.upsert_vertex(world.people.key(1), json!({})).await);
    assert_eq!(late.await.unwrap_err().sqlstate(), Some("25P02"));
    assert_eq!(Error::from(sign_up(&mut transaction).await.unwrap_err()).sqlstate(), Some("25P02"));
}

#[tokio::test]
async fn the_servers_errors_have_their_usual_kinds() {
    let server = own_server(&["fsync=off"]).await;
    let (world, mut connection) = setup_alone(&server).await;
    let (graph, ada) = (&world.graph, world.people.key("ada"));
    let write = async |tx: &mut GraphTx<'_>| tx.upsert_vertex(ada.wait(Duration::from_millis(50)), json!({})).await;

    let mut holder = graph.begin().await.unwrap();
    holder.upsert_vertex(&ada, json!({})).await.unwrap();
    let mut transaction = connection.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ").await.unwrap();
    assert_eq!(graph.join(&mut transaction, write).await.unwrap_err().kind(), ErrorKind::Busy);
    holder.commit().await.unwrap();
    let stale = graph.join(&mut transaction, write).await.unwrap_err();
    assert!(stale.kind() == ErrorKind::Conflict && stale.is_retryable(), "{stale}");

    let misspelt = "MATCH (n)\nRETRUN n RETURN n";
    let joined = graph.join(&mut transaction, async |tx| tx.cypher(misspelt, ()).await).await.unwrap_err();
    assert_eq!(joined.to_string(), graph.cypher(misspelt, ()).await.unwrap_err().to_string());
    assert!(joined.to_string().contains("line 2, column 1"), "{joined}");

    let hang_up = async |it: &mut PgConnection| it.execute("SELECT pg_terminate_backend(pg_backend_pid())").await;
    let lost = graph.join(&mut transaction, async |tx| tx.sqlx(hang_up).await).await.unwrap_err();
    assert_eq!(lost.kind(), ErrorKind::Connection);
}

#[tokio::test]
async fn a_wait_that_no_lock_timeout_ends_is_cancelled_from_the_graphs_pool() {
    let server = own_server(&["fsync=off"]).await;
    let (world, mut connection) = setup_alone(&server).await;
    let ada = world.people.key("ada");
    let waits_for_ever = "CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS \
        $$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END $$; \
        CREATE TRIGGER wait BEFORE INSERT ON social.\"Person\" FOR EACH ROW EXECUTE FUNCTION wait(); \
        SELECT pg_advisory_lock(1)";
    world.execute(waits_for_ever).await;
    let mut transaction = begin_with_signup(&mut connection).await;
    let brief = ada.wait(Duration::from_millis(50));
    let joined = world.graph.join(&mut transaction, async |tx| tx.upsert_vertex(brief, json!({})).await);
    assert_eq!(joined.await.unwrap_err().kind(), ErrorKind::Busy);
    transaction.commit().await.unwrap();
    assert_eq!(signups_and_people(&world).await, (1, 0));
}

#[tokio::test]
async fn joins_in_spawned_tasks_race_a_graph_and_apply_once() {
    let (world, _) = setup().await;
    let pool = PgPool::connect(world.database.url()).await.unwrap();
    let replays = race(8, |number, barrier| {
        let (graph, pool, ada): (Graph, _, _) = (world.graph.clone(), pool.clone(), world.people.key("ada"));
        async move {
            let mut transaction = pool.begin().await.unwrap();
            barrier.wait().await;
            if number % 2 == 0 {
                return graph.upsert_vertex_once(&ada, json!({})).await.unwrap().replayed;
            }
            let joined = graph.join(&mut transaction, async |tx| {
                let signup = sqlx::query("INSERT INTO signups VALUES ($1)").bind("ada");
                tx.sqlx(async |connection| signup.execute(connection).await).await?;
                tx.upsert_vertex_once(&ada, json!({})).await
            });
            let written = joined.await.unwrap();
            transaction.commit().await.unwrap();
            written.replayed
        }
    });
    assert_eq!(replays.await.iter().filter(|&&replayed| !replayed).count(), 1);
    assert_eq!(signups_and_people(&world).await, (4, 1));
}
