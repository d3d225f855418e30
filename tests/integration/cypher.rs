//! The user's own Cypher.

use std::process::Command;
use std::time::Duration;

use graph_once::testing::{Image, TestDatabase, TestServer};
use graph_once::{Batch, Error, ErrorKind, Graph, Vertex};
use serde::Deserialize;
use serde_json::json;

use crate::support::container::own_server;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{World, eventually, plain_client, plain_cypher};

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

#[tokio::test]
async fn a_parameter_that_is_not_given_is_an_error_and_removes_nothing() {
    let world = World::new().await;
    world.graph.upsert_vertex(world.people.key("ada"), json!({"a": 1})).await.unwrap();
    let misspelt = world.graph.cypher("MATCH (n:Person) SET n.a = $valeu", json!({"value": 5})).await.unwrap_err();
    assert!(misspelt.kind() == ErrorKind::InvalidInput && misspelt.to_string().contains("$valeu"), "{misspelt}");
    let after_a_number = world.graph.cypher("MATCH (n:Person) SET n.a = [1, 2][0..$end]", ()).await.unwrap_err();
    assert!(after_a_number.kind() == ErrorKind::InvalidInput && after_a_number.to_string().contains("$end"));
    assert_eq!(world.cypher("MATCH (n) RETURN n.a").await, [1]);

    let query = "WITH 1 AS a$b RETURN '$quoted', $ชื่อ, $none, a$b, [1, 2][0..a$b] /* $commented */";
    let rows = world.graph.cypher(query, json!({"ชื่อ": 7, "none": null})).await.unwrap();
    assert_eq!((rows[0].get::<i64>(1).unwrap(), rows[0].get::<Option<i64>>(2).unwrap()), (7, None));
}

#[tokio::test]
async fn a_query_may_end_in_a_semicolon_and_begin_with_explain() {
    let world = World::new().await;
    let graph = &world.graph;
    graph.cypher("CREATE (:Person {email: 'ada;'});", ()).await.unwrap();
    let rows = graph.cypher("MATCH (n:Person) RETURN n.email AS email ; // all\n", ()).await.unwrap();
    assert_eq!(rows[0].get::<String>("email").unwrap(), "ada;");

    let plan = async |query| {
        let rows = graph.cypher(query, json!({"email": "bob"})).await.unwrap();
        rows.iter().map(|row| row.get::<String>("QUERY PLAN").unwrap()).collect::<String>()
    };
    assert!(plan("EXPLAIN MATCH (n:Person) WHERE n.email = $email RETURN n;").await.contains(r#"Scan on "Person""#));
    assert!(!plan("explain CREATE (:Person {email: $email})").await.contains("actual"));
    assert_eq!(world.count("(:Person)").await, 1);
    assert!(plan("EXPLAIN ANALYZE CREATE (:Person {email: $email})").await.contains("actual"));
    assert_eq!(world.count("(:Person)").await, 2);
}

#[tokio::test]
async fn an_error_in_a_query_says_where_and_what_it_is() {
    let world = World::new().await;
    for (query, mentions) in [
        ("MATCH (n {name: 'Zoë'})\n  WHERE n.a = = 1 RETURN n", "line 2, column 15"),
        ("EXPLAIN MATCH (n {name: 'Zoë'}) RETURN ) n", "line 1, column 40"),
        ("CREATE (:`no name!`)", "AGE does not allow a name"),
    ] {
        let error = world.graph.cypher(query, ()).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Server && error.to_string().contains(mentions), "{error:?}");
    }
}

#[tokio::test]
async fn a_query_that_crashes_the_server_is_sent_once() {
    let server = own_server(&["fsync=off"]).await;
    let world = World::in_database(TestDatabase::on(&server.url()).await.unwrap(), Graph::builder()).await;
    let (graph, ada) = (&world.graph, world.people.key("ada"));
    let id = graph.upsert_vertex(&ada, json!({})).await.unwrap().id;
    let mut queries = vec!["MATCH (a:Person) OPTIONAL MATCH (b:Person {email: 'nobody'}) CREATE (a)-[:KNOWS]->(b)"];
    queries.extend(world.has_age_1_8().await.then_some("MATCH (n:Person) WHERE id(n) IN $ids RETURN n"));

    let (params, mut crashes) = (json!({"ids": [id]}), 0);
    for (query, in_transaction) in queries.into_iter().flat_map(|query| [(query, false), (query, true)]) {
        let error = match in_transaction {
            true => graph.transact(async |tx| tx.cypher(query, &params).await).await.unwrap_err(),
            false => graph.cypher(query, &params).await.unwrap_err(),
        };
        assert!(!error.is_retryable() && error.to_string().contains("crashed"), "{error}");
        crashes += 1;
        let logged = |text| {
            let log = Command::new("docker").args(["logs", server.container()]).output().unwrap().stderr;
            String::from_utf8_lossy(&log).matches(text).count()
        };
        eventually("the server to recover", async || logged("ready to accept connections") > crashes).await;
        assert!(graph.vertex(&ada).await.unwrap().is_some());
        assert_eq!(logged("terminated by signal"), crashes);
    }
}

#[tokio::test]
async fn a_query_on_a_connection_that_was_dead_already_is_sent_again() {
    let world = World::new().await;
    let proxy = Proxy::start(world.database.url(), Duration::ZERO);
    let graph = Graph::builder().pool_size(1).connect(&proxy.url, "social").await.unwrap();
    for faults in 0..2 {
        assert_eq!(graph.cypher("RETURN 1", ()).await.unwrap().len(), 1);
        assert_eq!(proxy.faults(), faults);
        // The first byte of the next request.
        proxy.arm("Q", Fault::CutBefore);
    }
}
