//! A graph under a publication, with a real subscriber.

use graph_once::testing::TestDatabase;
use graph_once::{Batch, Graph};
use serde_json::json;

use crate::support::container::own_server;
use crate::support::{World, eventually, plain_client};

const CONTENT: &str = r#"SELECT concat((SELECT string_agg(concat(id, properties), ' ' ORDER BY id) FROM social."Person"), ' and ',
    (SELECT string_agg(concat(id, start_id, end_id, properties), ' ' ORDER BY id) FROM social."KNOWS"))"#;

#[tokio::test]
async fn a_subscriber_follows_every_kind_of_write() {
    let server = own_server(&["fsync=off", "wal_level=logical"]).await;
    let world = World::in_database(TestDatabase::on(&server.url()).await.unwrap(), Graph::builder()).await;
    let (graph, key) = (&world.graph, |number: i64| world.people.key(number));
    let link = |from, to| world.knows.key(&key(from), &key(to));
    // From before the publication, so that the connection has its plans already.
    graph.upsert_edge(link(0, 1).create_endpoints(), json!({})).await.unwrap();

    let (publisher, copy) =
        (plain_client(world.database.admin_url()).await, TestDatabase::on(&server.url()).await.unwrap());
    // The first also covers AGE's parent tables and our own, which the subscriber does not want.
    publisher.batch_execute("CREATE PUBLICATION everything FOR ALL TABLES").await.unwrap();
    publisher.batch_execute(r#"CREATE PUBLICATION people FOR TABLE social."Person", social."KNOWS""#).await.unwrap();
    publisher.batch_execute("SELECT pg_create_logical_replication_slot('copy', 'pgoutput')").await.unwrap();
    let subscriber = plain_client(copy.admin_url()).await;
    let subscribe = format!(
        "CREATE SUBSCRIPTION copy CONNECTION 'dbname={}' PUBLICATION people WITH (create_slot = false)",
        world.database.name()
    );
    for statement in [
        "SELECT create_graph('social'); SELECT create_vlabel('social', 'Person'); SELECT create_elabel('social', 'KNOWS')",
        &subscribe,
    ] {
        subscriber.batch_execute(statement).await.unwrap();
    }
    let has_caught_up = async || {
        let content =
            async |client: &tokio_postgres::Client| client.query_one(CONTENT, &[]).await.unwrap().get::<_, String>(0);
        content(&publisher).await == content(&subscriber).await
    };
    eventually("the first copy", has_caught_up).await;

    for n in [1, 2] {
        graph.upsert_vertex_once(key(2).request(n.to_string()), json!({"n": n})).await.unwrap();
        graph.upsert_edge(link(1, 2), json!({"n": n})).await.unwrap();
        let mut batch = Batch::new();
        for number in 3..9 {
            batch.upsert_vertex(key(number), json!({"n": n})).upsert_edge(link(number, 0), json!({"n": n}));
        }
        graph.write(&batch).await.unwrap();
    }
    graph.delete_edge(link(3, 0)).await.unwrap();
    graph.delete_vertex(key(1)).await.unwrap();
    graph.sweep().await.unwrap();
    assert_eq!((world.count("(:Person)").await, world.count("()-[]->()").await), (8, 5));
    eventually("the subscriber", has_caught_up).await;
    subscriber.batch_execute("DROP SUBSCRIPTION copy").await.unwrap();
}
