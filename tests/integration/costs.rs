//! What a call costs, in ways that do not depend on the clock.

use std::time::Duration;

use graph_once::testing::TestDatabase;
use graph_once::{Batch, Direction, EdgeLabel, Error, Graph, VertexLabel, Writer};
use serde_json::json;

use crate::support::World;
use crate::support::proxy::Proxy;

#[tokio::test]
async fn each_call_takes_its_stated_round_trips() {
    let world = World::new().await;
    let proxy = Proxy::start(world.database.url(), Duration::from_millis(10));
    let graph = Graph::builder().pool_size(1).connect(&proxy.url, "social").await.unwrap();
    let (ada, bob) = (world.people.key("ada"), world.people.key("bob"));
    let (edge, mut batch) = (world.knows.key(&ada, &bob), Batch::new());
    batch.upsert_vertex(&ada, json!({})).upsert_vertex(&bob, json!({})).upsert_edge(&edge, json!({}));

    // The first pass prepares the statements.
    for pass in ["first", "second"] {
        let mut counted = proxy.round_trips();
        let mut took = |trips: usize, call: &str| {
            let before = std::mem::replace(&mut counted, proxy.round_trips());
            assert!(pass == "first" || counted - before == trips, "{call} took {}", counted - before);
        };
        graph.upsert_vertex_once(ada.request(pass), json!({})).await.unwrap();
        took(1, "a self-committing write");
        let mut tx = graph.begin().await.unwrap();
        tx.upsert_vertex_once(bob.request(pass), json!({})).await.unwrap();
        tx.commit().await.unwrap();
        took(2, "begin, write and commit");
        graph.write_each(&batch).await.unwrap();
        took(2, "write_each");
        graph.write(&batch).await.unwrap();
        took(2, "write");
        graph.upsert_edge(&edge, json!({"pass": pass})).await.unwrap();
        took(1, "an edge");
        graph.vertices(&[ada.clone(), bob.clone()]).await.unwrap();
        took(1, "a read");
        graph.cypher("MATCH (n) RETURN n", ()).await.unwrap();
        took(1, "cypher");
        graph.transact(async |tx| tx.lock([&ada, &bob]).await).await.unwrap();
        took(2, "lock and commit");
        graph.once("scope", pass, &(), async |_| Ok::<_, Error>(())).await.unwrap();
        took(3, "an empty once");
        graph.delete_vertex(&bob).await.unwrap();
        took(1, "a delete");
    }
}

/// A transaction that has no id has written no WAL, not even for a row lock.
#[tokio::test]
async fn a_replay_takes_no_transaction_id() {
    let world = World::new().await;
    let [ada, bob, cy] = ["ada", "bob", "cy"].map(|email| world.people.key(email));
    let (edge, mut batch) = (world.knows.key(&ada, &bob), Batch::new());
    batch.upsert_vertex_once(&cy, json!({})).upsert_edge_once(world.knows.key(&ada, &cy).request("r"), json!({}));
    for is_replay in [false, true] {
        let mut tx = world.graph.begin().await.unwrap();
        tx.upsert_vertex_once(&ada, json!({})).await.unwrap();
        tx.upsert_vertex_once(bob.request("r"), json!({})).await.unwrap();
        tx.upsert_edge_once(edge.request("r"), json!({})).await.unwrap();
        tx.delete_vertex_once(bob.request("d")).await.unwrap();
        tx.write(&batch).await.unwrap();
        tx.once("scope", "r", &(), async |_| Ok::<_, Error>(())).await.unwrap();
        let row = tx.sql().query_one("SELECT pg_current_xact_id_if_assigned() IS NULL", &[]).await.unwrap();
        assert_eq!(row.get::<_, bool>(0), is_replay);
        tx.commit().await.unwrap();
    }
}

/// Rows that this transaction has read by scanning a table or an index, in the graph or in our schema.
const ROWS_READ: &str = "SELECT sum(pg_stat_get_xact_tuples_returned(c.oid))::bigint FROM pg_class c \
     WHERE c.relnamespace IN ('social'::regnamespace, 'graph_once'::regnamespace)";

#[tokio::test]
async fn no_write_scans_a_label_even_on_a_connection_that_first_saw_it_empty() {
    let mut writers = vec![Writer::Rows];
    writers.extend(World::new().await.has_age_1_8().await.then_some(Writer::Cypher));
    for (writer, is_analyzed) in writers.into_iter().flat_map(|writer| [(writer, false), (writer, true)]) {
        let world = World::with(Graph::builder().pool_size(1).writer(writer)).await;
        let (hub, key) = (world.people.key("hub"), |number: i64| world.people.key(number));
        let paid = world.graph.edge_label("PAID").keyed_by(["invoice"]).await.unwrap();
        for table in
            ["social.\"Person\"", "social.\"KNOWS\"", "social.\"PAID\"", "graph_once.claims", "graph_once.receipts"]
        {
            world.execute(&format!("ALTER TABLE {table} SET (autovacuum_enabled = off)")).await;
            world.execute(&if is_analyzed { format!("ANALYZE {table}") } else { String::new() }).await;
        }
        let rows_read_by_every_write = async |number: i64| {
            let (a, b, mut tx) = (key(-number), key(-number - 100), world.graph.begin().await.unwrap());
            let before: i64 = tx.sql().query_one(ROWS_READ, &[]).await.unwrap().get(0);
            let edges = [world.knows.key(&a, &hub), world.knows.key(&hub, &b), paid.key_with(&hub, &hub, number)];
            let mut batch = Batch::new();
            for (request, props) in
                [("create", json!({"n": 1})), ("update", json!({"n": 2})), ("update", json!({"n": 2}))]
            {
                tx.upsert_vertex_once(a.request(request), &props).await.unwrap();
                batch.upsert_vertex_once(&b, json!({})).upsert_vertex(&hub, &props);
                for edge in &edges {
                    tx.upsert_edge_once(edge.request(request).create_endpoints(), &props).await.unwrap();
                    batch.upsert_edge_once(edge, json!({"m": 1}));
                }
            }
            tx.write(&batch).await.unwrap();
            tx.lock([&edges[0]]).await.unwrap();
            tx.edges_of(&a, &world.knows, Direction::Both).await.unwrap();
            tx.once("scope", &number.to_string(), &(), async |tx| tx.delete_edge(&edges[0]).await.map(drop))
                .await
                .unwrap();
            tx.delete_vertex(&b).await.unwrap();
            let after: i64 = tx.sql().query_one(ROWS_READ, &[]).await.unwrap().get(0);
            tx.rollback().await.unwrap();
            after - before
        };
        // Enough calls for Postgres to settle on its cached plans.
        for number in 1..8 {
            rows_read_by_every_write(number).await;
        }
        let mut batch = Batch::new();
        for number in 0..1500 {
            batch.upsert_edge_once(world.knows.key(&key(number), &hub).create_endpoints(), json!({}));
            batch.upsert_edge_once(world.knows.key(&hub, &key(number)).create_endpoints(), json!({}));
            batch.upsert_edge_once(paid.key_with(&hub, &hub, number + 100).create_endpoints(), json!({}));
        }
        Graph::connect(world.database.url(), "social").await.unwrap().write(&batch).await.unwrap();
        let read = rows_read_by_every_write(8).await;
        assert!((20..1000).contains(&read), "{writer:?}, analyzed: {is_analyzed}: {read} rows");
    }
}

/// Makes each kind of call on the two labels, often enough for Postgres to settle on its cached plans.
async fn use_every_call(graph: &Graph, vertices: &VertexLabel, edges: &EdgeLabel) {
    for round in 0..7 {
        let [a, b, c] = [0, 1, 2].map(|number| vertices.key(round * 3 + number));
        let edge = edges.key(&a, &b);
        for n in 0..2 {
            let (props, mut batch) = (json!({"n": n}), Batch::new());
            graph.upsert_vertex_once(a.request(n.to_string()), &props).await.unwrap();
            batch.upsert_vertex(&b, &props).upsert_vertex(&c, &props);
            batch.upsert_edge(edges.key(&b, &c), &props).upsert_edge(edges.key(&c, &a), &props);
            graph.write(&batch).await.unwrap();
            graph.upsert_edge_once(edge.request(n.to_string()), &props).await.unwrap();
        }
        assert!(graph.edge(&edge).await.unwrap().is_some());
        assert_eq!(graph.edges_of(&a, edges, Direction::Both).await.unwrap().len(), 2);
        graph.transact(async |tx| tx.lock([&edge]).await).await.unwrap();
        graph.delete_edge(&edge).await.unwrap();
        graph.delete_vertex(&c).await.unwrap();
    }
}

#[tokio::test]
async fn a_label_costs_a_connection_at_most_400_kilobytes() {
    const PAIRS: usize = 12;
    let database = TestDatabase::new().await.unwrap();
    // A superuser, who may see the connection's memory.
    let graph = Graph::builder().pool_size(1).connect(database.admin_url(), "social").await.unwrap();
    let declaring = Graph::connect(database.admin_url(), "social").await.unwrap();
    let mut pairs = Vec::new();
    for number in 0..=PAIRS {
        let vertices = declaring.vertex_label(&format!("V{number}"), ["k"]).await.unwrap();
        pairs.push((vertices, declaring.edge_label(&format!("E{number}")).await.unwrap()));
    }
    let mut sizes = Vec::new();
    for (vertices, edges) in &pairs {
        use_every_call(&graph, vertices, edges).await;
        let sql = "SELECT sum(total_bytes)::bigint FROM pg_backend_memory_contexts";
        sizes.push(graph.transact(async |tx| tx.sql().query_one(sql, &[]).await).await.unwrap().get::<_, i64>(0));
    }
    // The first pair pays for what all labels share.
    let each = (sizes[PAIRS] - sizes[0]) / (2 * PAIRS as i64);
    assert!((50_000..400_000).contains(&each), "{each} bytes");
    panic!("{each} {sizes:?}");
}
