//! Edges, and the deletes that race with them.

use graph_once::{Direction, ErrorKind, Isolation, Outcome};
use serde_json::json;

use crate::support::{World, plain_client, plain_cypher};

#[tokio::test]
async fn a_missing_endpoint_is_named_or_made_as_a_stub() {
    for world in World::for_each_writer().await {
        let (graph, ada) = (&world.graph, world.people.key("ada"));
        let london = graph.vertex_label("City", ["country", "name"]).await.unwrap().key(("UK", "London"));
        let edge = world.knows.key(&ada, &london);
        graph.upsert_vertex(&ada, json!({})).await.unwrap();
        let error = graph.upsert_edge(&edge, json!({})).await.unwrap_err();
        assert_eq!((error.kind(), error.missing_endpoint()), (ErrorKind::MissingEndpoint, Some(&london)));
        assert!(error.to_string().contains("the end of this KNOWS edge, a City keyed by country, name"), "{error}");

        graph.upsert_edge(edge.create_endpoints(), json!({})).await.unwrap();
        assert_eq!(
            world.cypher("MATCH (:Person)-[:KNOWS]->(c:City) RETURN properties(c)").await,
            [json!({"country": "UK", "name": "London"})]
        );
        let first = london.first_write_wins().on_create(json!({"founded": 47}));
        let filled = graph.upsert_vertex(first.clone(), json!({"river": "Thames"})).await.unwrap();
        assert_eq!(filled.properties, json!({"country": "UK", "name": "London", "founded": 47, "river": "Thames"}));
        assert_eq!(graph.upsert_vertex(first, json!({"river": "Lea"})).await.unwrap().outcome, Outcome::Unchanged);
    }
}

#[tokio::test]
async fn an_undirected_edge_is_stored_from_the_lower_key_and_found_either_way() {
    let world = World::new().await;
    let (graph, near) = (&world.graph, world.graph.edge_label("NEAR").undirected().await.unwrap());
    let [nine, ten, text] = [json!(9), json!(10), json!("1")].map(|key| world.people.key(key));
    for (from, to) in [(&ten, &nine), (&nine, &ten), (&text, &nine)] {
        graph.upsert_edge(near.key(from, to).create_endpoints(), json!({})).await.unwrap();
    }
    let stored = world.cypher("MATCH (a)-[e:NEAR]->(b) RETURN [a.email, b.email] ORDER BY id(e)").await;
    assert_eq!(stored, [json!([9, 10]), json!([9, "1"])]);
    world.cypher("MATCH (a {email: '1'}), (b {email: 10}) CREATE (a)-[:NEAR]->(b)").await;
    assert_eq!(graph.upsert_edge(near.key(&ten, &text), json!({})).await.unwrap().outcome, Outcome::Unchanged);
    assert_eq!(graph.edges_of(&ten, &near, Direction::Outgoing).await.unwrap().len(), 2);
}

#[tokio::test]
async fn bulk_reads_keep_the_order_of_their_keys() {
    let world = World::new().await;
    let (graph, knows) = (&world.graph, &world.knows);
    let city = graph.vertex_label("City", ["name"]).await.unwrap().key("London");
    let [ada, bob, nobody] = ["ada", "bob", "nobody"].map(|email| world.people.key(email));
    for (n, (from, to)) in [(&ada, &bob), (&city, &ada), (&ada, &ada)].into_iter().enumerate() {
        graph.upsert_edge(knows.key(from, to).create_endpoints(), json!({"n": n})).await.unwrap();
    }
    world.cypher("MATCH (a:Person {email: 'ada'}) CREATE (a)-[:KNOWS {n: 3}]->(:Undeclared)").await;

    let vertices = graph.vertices(&[bob.clone(), city.clone(), nobody.clone(), bob.clone()]).await.unwrap();
    let labels: Vec<_> = vertices.iter().map(|vertex| vertex.as_ref().map(|it| &*it.label)).collect();
    assert_eq!(labels, [Some("Person"), Some("City"), None, Some("Person")]);
    let edges = graph.edges(&[knows.key(&bob, &ada), knows.key(&city, &ada), knows.key(&ada, &nobody)]).await.unwrap();
    assert_eq!(
        edges.iter().map(|edge| edge.as_ref()?.properties["n"].as_i64()).collect::<Vec<_>>(),
        [None, Some(1), None]
    );

    let [out, into, own, stray] = [json!([0, "Person"]), json!([1, "City"]), json!([2, "Person"]), json!([3, null])];
    for (direction, expected) in [
        (Direction::Outgoing, vec![&out, &own, &stray]),
        (Direction::Incoming, vec![&into, &own]),
        (Direction::Both, vec![&out, &into, &own, &stray]),
    ] {
        let found = graph.edges_of(&ada, knows, direction).await.unwrap();
        let found: Vec<_> = found
            .into_iter()
            .map(|it| json!([it.edge.properties["n"], it.neighbor.map(|vertex| vertex.label)]))
            .collect();
        assert_eq!(found.iter().collect::<Vec<_>>(), expected);
    }
    assert!(graph.edges_of(&nobody, knows, Direction::Both).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_delete_takes_edges_of_labels_that_were_never_declared() {
    let world = World::new().await;
    world.cypher("CREATE (:Other)-[:LIKES]->(:Person {email: 'ada'})-[:KNOWS]->(:Other)").await;
    assert_eq!(world.graph.delete_vertex(world.people.key("ada")).await.unwrap().outcome, Outcome::Deleted);
    assert_eq!((world.rows_in("social._ag_label_edge").await, world.count("()").await), (0, 2));
}

#[tokio::test]
async fn a_delete_and_an_edge_that_race_leave_no_dangling_edge_in_either_order() {
    for world in World::for_each_writer().await {
        let (graph, ada, bob) = (&world.graph, world.people.key("ada"), world.people.key("bob"));
        let edge = world.knows.key(&ada, &bob);
        graph.upsert_vertex(&ada, json!({})).await.unwrap();
        for is_edge_first in [true, false] {
            graph.upsert_vertex(&bob, json!({})).await.unwrap();
            let (mut first, mut second) = (graph.begin().await.unwrap(), graph.begin().await.unwrap());
            let write = async |tx: &mut graph_once::GraphTx<'_>, is_edge| match is_edge {
                true => tx.upsert_edge(&edge, json!({})).await,
                false => tx.delete_vertex(&bob).await,
            };
            write(&mut first, is_edge_first).await.unwrap();
            let (later, ()) = tokio::join!(write(&mut second, !is_edge_first), async {
                world.until_blocked(1).await;
                first.commit().await.unwrap();
            });
            second.commit().await.unwrap();
            let expected = if is_edge_first { Ok(Outcome::Deleted) } else { Err(ErrorKind::MissingEndpoint) };
            assert_eq!(later.map(|written| written.outcome).map_err(|error| error.kind()), expected);
            assert_eq!(world.rows_in("social._ag_label_edge").await, 0);
        }
    }
}

#[tokio::test]
async fn plain_cypher_leaves_the_edge_dangling() {
    let world = World::new().await;
    world.cypher("CREATE (:Person {email: 'ada'}), (:Person {email: 'bob'})").await;
    let rival = plain_client(world.database.url()).await;
    rival.batch_execute("BEGIN").await.unwrap();
    plain_cypher(&rival, "MATCH (a {email: 'ada'}), (b {email: 'bob'}) CREATE (a)-[:KNOWS]->(b)").await.unwrap();
    world.cypher("MATCH (b {email: 'bob'}) DETACH DELETE b").await;
    rival.batch_execute("COMMIT").await.unwrap();
    assert_eq!(world.dangling_edges().await, 1);
}

#[tokio::test]
async fn an_old_snapshot_can_neither_reach_a_deleted_endpoint_nor_delete() {
    let world = World::new().await;
    let (graph, ada) = (&world.graph, world.people.key("ada"));
    for isolation in [Isolation::RepeatableRead, Isolation::Serializable] {
        for (email, is_ours) in [("ours", true), ("theirs", false)] {
            let (email, mut old) = (format!("{email} {isolation:?}"), graph.begin_at(isolation).await.unwrap());
            let key = world.people.key(&email);
            match is_ours {
                true => drop(graph.upsert_vertex(&key, json!({})).await.unwrap()),
                false => drop(world.cypher(&format!("CREATE (:Person {{email: '{email}'}})")).await),
            }
            assert!(old.delete_vertex(&ada).await.unwrap_err().to_string().contains("READ COMMITTED"));
            graph.delete_vertex(&key).await.unwrap();
            assert_eq!(
                old.upsert_edge(world.knows.key(&key, &key), json!({})).await.unwrap_err().sqlstate(),
                Some("40001")
            );
        }
    }
}

#[tokio::test]
async fn an_old_snapshot_cannot_reach_an_endpoint_that_was_deleted_in_a_savepoint() {
    let world = World::new().await;
    let (graph, ada, bob) = (&world.graph, world.people.key("ada"), world.people.key("bob"));
    graph.upsert_vertex(&bob, json!({})).await.unwrap();
    for is_updated_apart in [false, true] {
        graph.upsert_vertex(&ada, json!({})).await.unwrap();
        let mut old = graph.begin_at(Isolation::RepeatableRead).await.unwrap();
        assert!(old.vertex(&ada).await.unwrap().is_some());
        if is_updated_apart {
            graph.upsert_vertex(&ada, json!({"n": 1})).await.unwrap();
        }
        let delete = graph.transact(async |tx| {
            tx.upsert_vertex(&ada, json!({"n": 1})).await?;
            tx.write(graph_once::Batch::new().delete_vertex(&ada)).await
        });
        delete.await.unwrap();
        assert_eq!(
            old.upsert_edge(world.knows.key(&bob, &ada), json!({})).await.unwrap_err().sqlstate(),
            Some("40001")
        );
    }
}

#[tokio::test]
async fn a_hub_takes_edges_and_updates_from_open_transactions_at_once() {
    let world = World::new().await;
    let hub = world.people.key("hub");
    world.cypher("CREATE (:Person {email: 'hub'})").await;
    world.graph.upsert_edge(world.knows.key(&hub, &hub).create_endpoints(), json!({})).await.unwrap();
    let mut open = Vec::new();
    for number in 0..4 {
        let (mut tx, brief) = (world.graph.begin().await.unwrap(), std::time::Duration::from_secs(5));
        let edge = world.knows.key(&world.people.key(number), &hub);
        match number {
            2 => tx.upsert_vertex(hub.wait(brief), json!({"n": 1})).await.unwrap(),
            _ => tx.upsert_edge(edge.create_endpoints().wait(brief), json!({})).await.unwrap(),
        };
        open.push(tx);
    }
    for tx in open {
        tx.commit().await.unwrap();
    }
    assert_eq!(world.count("()-[:KNOWS]->({n: 1})").await, 4);
}
