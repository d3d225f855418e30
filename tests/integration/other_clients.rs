//! It is still a plain AGE graph.

use graph_once::{ErrorKind, Outcome};
use serde_json::json;

use crate::support::{World, plain_client, plain_cypher};

#[tokio::test]
async fn a_vertex_that_plain_cypher_made_is_found_and_one_it_deleted_is_made_again() {
    for world in World::for_each_writer().await {
        let (graph, ada) = (&world.graph, world.people.key("ada"));
        let id = world.cypher("CREATE (n:Person {email: 'ada', born: 1815}) RETURN id(n)").await[0].as_i64();
        assert_eq!(graph.vertex(&ada).await.unwrap().map(|it| (Some(it.id), it.version)), Some((id, 1)));
        let taken = graph.upsert_vertex(ada.expect_version(0), json!({})).await.unwrap_err();
        assert_eq!(taken.kind(), ErrorKind::VersionConflict);
        let found = graph.upsert_vertex_once(&ada, json!({"name": "Ada"})).await.unwrap();
        assert_eq!((found.id, found.outcome, found.version), (id, Outcome::Updated, 2));
        let stored = world.cypher("MATCH (n:Person) RETURN properties(n)").await;
        assert_eq!(stored, [json!({"email": "ada", "born": 1815, "name": "Ada"})]);

        for props in [json!({"name": "Ada"}), json!({"name": "Other"})] {
            world.cypher("MATCH (n:Person) DETACH DELETE n").await;
            assert_eq!(graph.vertex(&ada).await.unwrap(), None);
            let again = graph.upsert_vertex_once(&ada, &props).await.unwrap();
            assert_eq!((again.outcome, again.replayed), (Outcome::Created, false));
            assert!(graph.upsert_vertex_once(&ada, &props).await.unwrap().replayed);
            assert_eq!(world.count("(:Person)").await, 1);
        }
    }
}

#[tokio::test]
async fn a_plain_duplicate_is_rejected() {
    let world = World::new().await;
    let seats = world.graph.vertex_label("Seat", ["flight", "number"]).await.unwrap();
    let (ada, bob) = (world.people.key("ada"), world.people.key("bob"));
    world.graph.upsert_edge(world.knows.key(&ada, &bob).create_endpoints(), json!({})).await.unwrap();
    world.graph.upsert_vertex(seats.key(("BA117", 14)), json!({})).await.unwrap();
    for query in [
        "CREATE (:Person {email: 'ada'})",
        "MATCH (n:Person {email: 'bob'}) SET n.email = 'ada'",
        "CREATE (:Seat {flight: 'BA117', number: 14})",
        "MATCH (a:Person {email: 'ada'}), (b:Person {email: 'bob'}) CREATE (a)-[:KNOWS]->(b)",
    ] {
        assert_eq!(plain_cypher(&world.plain, query).await.unwrap_err().code().unwrap().code(), "23505", "{query}");
    }
    // Vertices without the key are no duplicates of each other.
    world.cypher("CREATE (:Person), (:Person), (:Seat {flight: 'BA117', number: '14'})").await;
}

#[tokio::test]
async fn comparisons_on_the_key_still_answer_correctly() {
    let world = World::new().await;
    let items = world.graph.vertex_label("Item", ["n"]).match_index().await.unwrap();
    for n in [9, 10, 11] {
        world.graph.upsert_vertex(items.key(n), json!({})).await.unwrap();
    }
    world.execute("SET enable_seqscan = off").await;
    for (test, found) in
        [(">= 10", &[10, 11][..]), ("> 10", &[11]), ("<= 10", &[9, 10]), ("< 10", &[9]), ("= 10", &[10])]
    {
        assert_eq!(world.cypher(&format!("MATCH (i:Item) WHERE i.n {test} RETURN i.n ORDER BY i.n")).await, found);
    }
    assert_eq!(world.count("(:Item {n: 10})").await, 1);
}

#[tokio::test]
async fn a_write_queues_behind_another_clients_update_or_create() {
    for world in World::for_each_writer().await {
        let rival = plain_client(world.database.url()).await;
        for (query, stored) in [
            ("CREATE (:Person {email: 'ada', theirs: 1})", json!({"email": "ada", "theirs": 1, "ours": 1})),
            ("MATCH (n:Person) SET n.theirs = 2", json!({"email": "ada", "theirs": 2, "ours": 2})),
        ] {
            rival.batch_execute("BEGIN").await.unwrap();
            plain_cypher(&rival, query).await.unwrap();
            let props = json!({"ours": stored["ours"]});
            let write = world.graph.transact(async |tx| tx.upsert_vertex(world.people.key("ada"), &props).await);
            let (written, ()) = tokio::join!(write, async {
                world.until_blocked(1).await;
                rival.batch_execute("COMMIT").await.unwrap();
            });
            assert_eq!(written.unwrap().outcome, Outcome::Updated);
            assert_eq!(world.cypher("MATCH (n:Person) RETURN properties(n)").await, [stored]);
        }
    }
}

#[tokio::test]
async fn a_merge_keeps_values_that_json_cannot_hold() {
    for world in World::for_each_writer().await {
        world
            .execute(
                r#"INSERT INTO social."Person" (properties) VALUES ('{"email": "ada", "a": NaN, "b": 1.50::numeric}')"#,
            )
            .await;
        let written = world.graph.upsert_vertex(world.people.key("ada"), json!({"c": 1})).await.unwrap();
        assert_eq!(written.properties, json!({"email": "ada", "a": "NaN", "b": 1.5, "c": 1}));
        let text: String =
            world.plain.query_one(r#"SELECT format('%s', properties) FROM social."Person""#, &[]).await.unwrap().get(0);
        assert_eq!(text, r#"{"a": NaN, "b": 1.50::numeric, "c": 1, "email": "ada"}"#);
    }
}

#[tokio::test]
async fn only_the_row_writer_fires_row_triggers_and_a_swallowed_row_is_an_error() {
    let worlds = World::for_each_writer().await;
    for (world, is_cypher) in worlds.iter().zip([false, true]) {
        world
            .execute(
                "CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
                 CREATE TRIGGER swallow BEFORE INSERT ON social.\"Person\" FOR EACH ROW EXECUTE FUNCTION swallow()",
            )
            .await;
        let written = world.graph.upsert_vertex(world.people.key("ada"), json!({})).await;
        assert_eq!((written.is_ok(), world.count("(:Person)").await), (is_cypher, i64::from(is_cypher)));
    }
    // The same trigger shows which writer the default is.
    let world = worlds.last().unwrap();
    let by_default = graph_once::Graph::connect(world.database.url(), "social").await.unwrap();
    let mut tx = by_default.begin().await.unwrap();
    assert_eq!(tx.upsert_vertex_once(world.people.key("bob"), json!({})).await.is_ok(), world.has_age_1_8().await);
}
