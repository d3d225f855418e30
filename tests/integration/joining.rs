//! The caller's own transaction and pool.

use graph_once::deadpool_postgres::{Manager, Pool};
use graph_once::{Error, ErrorKind, Graph};
use serde_json::json;
use tokio_postgres::NoTls;

use crate::support::{World, bare_client};

const SETTINGS: &str = "SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings WHERE name NOT LIKE 'age.%' AND name NOT LIKE 'plpgsql.%'";

#[tokio::test]
async fn the_callers_rows_share_the_writes_fate_and_its_settings_stay() {
    let world = World::new().await;
    world.execute("CREATE TABLE signups (email text)").await;
    let mut client = bare_client(world.database.url()).await;
    client.batch_execute("SET extra_float_digits = 0; SET lock_timeout = '7s'").await.unwrap();
    for (commits, rows) in [(false, 0), (true, 1)] {
        let mut transaction = client.transaction().await.unwrap();
        let before: String = transaction.query_one(SETTINGS, &[]).await.unwrap().get(0);
        transaction.batch_execute("INSERT INTO signups VALUES ('ada')").await.unwrap();
        let joined = world.graph.join(&mut transaction, async |tx| {
            let ada = world.people.key("ada");
            tx.upsert_vertex_once(&ada, json!({"x": 0.300_000_000_000_000_04})).await?;
            tx.once("scope", "r", &(), async |tx| tx.lock([&ada]).await.map(drop)).await?;
            tx.upsert_edge(world.knows.key(&ada, &ada), json!({})).await?;
            tx.cypher("MATCH (n:Person) RETURN n.x", ()).await?[0].get::<f64>(0)
        });
        assert_eq!(joined.await.unwrap(), 0.300_000_000_000_000_04);
        assert_eq!(transaction.query_one(SETTINGS, &[]).await.unwrap().get::<_, String>(0), before);
        assert_eq!(world.count("(:Person)").await, 0, "join must not commit");
        if commits {
            transaction.commit().await.unwrap()
        } else {
            transaction.rollback().await.unwrap()
        }
        assert_eq!((world.rows_in("signups").await, world.count("(:Person)").await), (rows, rows));
    }
}

#[tokio::test]
async fn a_failed_join_undoes_only_its_own_part() {
    let world = World::new().await;
    world.execute("CREATE TABLE signups (email text)").await;
    let pool = Pool::builder(Manager::new(world.database.url().parse().unwrap(), NoTls)).max_size(2).build().unwrap();
    let graph = Graph::new(pool.clone(), "social").await.unwrap();
    let mut client = pool.get().await.unwrap();
    let mut transaction = client.transaction().await.unwrap();
    transaction.batch_execute("INSERT INTO signups VALUES ('ada')").await.unwrap();

    let swallowed = graph.join(&mut transaction, async |tx| {
        tx.upsert_vertex(world.people.key("ada"), json!({})).await?;
        tx.sql().batch_execute("SELECT 1 / 0").await.unwrap_err();
        Ok::<_, Error>(())
    });
    assert_eq!(swallowed.await.unwrap_err().kind(), ErrorKind::TransactionFailed);
    graph.join(&mut transaction, async |tx| tx.upsert_vertex(world.people.key("bob"), json!({})).await).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(world.rows_in("signups").await, 1);
    assert_eq!(world.cypher("MATCH (n:Person) RETURN n.email").await, ["bob"]);
}

#[tokio::test]
async fn self_committing_calls_work_where_the_default_is_serializable() {
    let world = World::new().await;
    world.execute("ALTER ROLE CURRENT_USER SET default_transaction_isolation = serializable").await;
    let graph = Graph::connect(world.database.url(), "social").await.unwrap();
    graph.upsert_vertex(world.people.key("ada"), json!({})).await.unwrap();
    graph.delete_vertex(world.people.key("ada")).await.unwrap();
    assert_eq!(world.count("(:Person)").await, 0);
}

#[tokio::test]
async fn many_joins_in_one_transaction_do_not_fill_the_servers_lock_table() {
    let world = World::new().await;
    let mut client = bare_client(world.database.url()).await;
    let mut transaction = client.transaction().await.unwrap();
    for number in 0..20 {
        let write =
            async |tx: &mut graph_once::GraphTx<'_>| tx.upsert_vertex(world.people.key(number), json!({})).await;
        world.graph.join(&mut transaction, write).await.unwrap();
    }
    let locks = "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'";
    assert_eq!(transaction.query_one(locks, &[]).await.unwrap().get::<_, i64>(0), 1);
}
