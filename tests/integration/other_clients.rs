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
async fn a_keys_receipt_ends_when_plain_cypher_gives_its_entity_another_key() {
    let world = World::new().await;
    let (graph, ada, bob) = (&world.graph, world.people.key("ada"), world.people.key("bob"));
    let paid = graph.edge_label("PAID").keyed_by(["invoice"]).await.unwrap().key_with(&ada, &bob, 1);
    graph.upsert_vertex(&bob, json!({})).await.unwrap();
    let write_both = async || {
        let vertex = graph.upsert_vertex_once(&ada, json!({})).await.unwrap();
        let edge = graph.upsert_edge_once(&paid, json!({})).await.unwrap();
        assert_eq!(graph.vertex(&ada).await.unwrap().map(|it| it.id), vertex.id);
        assert_eq!(graph.edge(&paid).await.unwrap().map(|it| it.id), edge.id);
        (vertex.replayed, edge.replayed)
    };
    assert_eq!(write_both().await, (false, false));
    world.cypher("MATCH (n:Person {email: 'ada'}) SET n.email = 'countess'").await;
    assert_eq!(write_both().await, (false, false));
    world.cypher("MATCH (:Person {email: 'ada'})-[e:PAID]->() SET e.invoice = 2").await;
    assert_eq!(write_both().await, (true, false));
    assert_eq!(write_both().await, (true, true));
}

#[tokio::test]
async fn keys_of_several_labels_are_read_as_of_one_moment() {
    let world = World::new().await;
    let keys = [world.people.key("ada"), world.graph.vertex_label("Shop", ["name"]).await.unwrap().key("corner")];
    for (key, coins) in keys.iter().zip([10, 0]) {
        world.graph.upsert_vertex(key, json!({"coins": coins})).await.unwrap();
    }
    let mut payment = world.graph.begin().await.unwrap();
    payment.sql().batch_execute(r#"LOCK social."Person""#).await.unwrap();
    let (read, ()) = tokio::join!(world.graph.vertices(&keys), async {
        world.until_blocked(1).await;
        for (key, coins) in keys.iter().zip([7, 3]) {
            payment.upsert_vertex(key, json!({"coins": coins})).await.unwrap();
        }
        payment.commit().await.unwrap();
    });
    let coins: Vec<_> = read.unwrap().into_iter().map(|stored| stored.unwrap().properties["coins"].clone()).collect();
    assert_eq!(coins, [10, 0]);
}
