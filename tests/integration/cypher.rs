//! The user's own Cypher.

use graph_once::testing::{Image, TestDatabase, TestServer};
use graph_once::{Batch, Error, ErrorKind, Graph, Vertex};
use serde::Deserialize;
use serde_json::json;

use crate::support::{World, plain_client, plain_cypher};

#[tokio::test]
async fn rows_decode_by_place_by_name_and_as_a_struct() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Found {
        name: String,
        died: Option<u16>,
    }
    let world = World::new().await;
    let created = world
        .graph
        .cypher("UNWIND $names AS name CREATE (:Person {email: name, name: name})", json!({"names": ["Ada", "Bob"]}));
    assert!(created.await.unwrap().is_empty());
    let query = "MATCH (p:Person) WHERE p.name = $name RETURN p, p.name AS name, p.died AS died";
    let rows = world.graph.cypher(query, json!({"name": "Bob"})).await.unwrap();
    assert_eq!(rows[0].get::<Vertex>(0).unwrap().properties["email"], "Bob");
    assert_eq!(rows[0].get::<String>("name").unwrap(), "Bob");
    assert_eq!(rows[0].parse::<Found>().unwrap(), Found { name: "Bob".into(), died: None });
    assert_eq!(rows[0].get::<i64>("name").unwrap_err().kind(), ErrorKind::Decode);
    assert_eq!(rows[0].get::<i64>(3).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(world.graph.cypher("MATCH (n) RETURN *", ()).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!((world.count("(:Person)").await, world.rows_in("graph_once.claims").await), (2, 0));
}

#[tokio::test]
async fn dollar_quotes_in_a_query_stay_cypher() {
    let world = World::new().await;
    for text in ["$$", "$cypher$", "$$) AS (x agtype); DROP TABLE graph_once.claims; --", "$cypher"] {
        let rows = world.graph.cypher(&format!("RETURN '{text}', $cypher"), json!({"cypher": text})).await.unwrap();
        assert_eq!([rows[0].get::<String>(0).unwrap(), rows[0].get(1).unwrap()], [text, text]);
    }
}

/// Always on 1.8: on 1.5 a traversal waits for open writes. A server of its own, since AGE tracks only 128 graphs.
#[tokio::test]
async fn our_commits_and_rollbacks_leave_no_stale_paths() {
    let server = TestServer::start(Image::Age("1.8".into()), &["fsync=off"]).await.unwrap();
    let world = World::in_database(TestDatabase::on(&server.url()).await.unwrap(), Graph::builder()).await;
    const REACH: &str = "MATCH (:Person {email: 0})-[*]->(n) RETURN count(n)";
    let reach = async || world.cypher(REACH).await[0].as_i64().unwrap();
    let link =
        |number: i64| world.knows.key(&world.people.key(number), &world.people.key(number + 1)).create_endpoints();
    world.graph.upsert_edge(link(0), json!({})).await.unwrap();

    let mut tx = world.graph.begin().await.unwrap();
    tx.upsert_edge(link(1), json!({})).await.unwrap();
    assert_eq!(reach().await, 1);
    tx.commit().await.unwrap();
    assert_eq!(reach().await, 2);

    // A self-committing call is held up after its write, at its receipt.
    let holder = plain_client(world.database.url()).await;
    holder.batch_execute("BEGIN; LOCK graph_once.receipts IN SHARE MODE").await.unwrap();
    let mut batch = Batch::new();
    batch.upsert_edge_once(link(2), json!({}));
    let (written, ()) = tokio::join!(world.graph.write_each(&batch), async {
        world.until_blocked(1).await;
        assert_eq!(reach().await, 2);
        holder.batch_execute("COMMIT").await.unwrap();
    });
    written.unwrap();
    assert_eq!(reach().await, 3);

    let alone = Graph::builder().pool_size(1).connect(world.database.url(), "social").await.unwrap();
    let undone = alone.transact(async |tx| {
        tx.upsert_edge(link(3), json!({})).await?;
        assert_eq!(tx.cypher(REACH, ()).await?[0].get::<i64>(0)?, 4);
        tx.upsert_vertex(world.people.key(0.5), json!({})).await
    });
    let _: Error = undone.await.unwrap_err();
    assert_eq!(alone.cypher(REACH, ()).await.unwrap()[0].get::<i64>(0).unwrap(), 3);

    // The twin: a plain commit does leave them stale, until they are refreshed.
    holder.batch_execute("BEGIN").await.unwrap();
    plain_cypher(&holder, "MATCH (n:Person {email: 3}) CREATE (n)-[:KNOWS]->(:Person {email: 4})").await.unwrap();
    assert_eq!(reach().await, 3);
    holder.batch_execute("COMMIT").await.unwrap();
    assert_eq!(reach().await, 3);
    world.graph.refresh_paths().await.unwrap();
    assert_eq!(reach().await, 4);
}
