//! What a call costs, in ways that do not depend on the clock.

use std::time::Duration;

use graph_once::testing::TestDatabase;
use graph_once::{Batch, Direction, EdgeKey, Error, Graph, VertexKey, Writer};
use serde_json::{Value, json};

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

/// Creates and updates, alone and in batches, often enough for Postgres to settle on its cached plans.
async fn write_every_way<K: Clone>(graph: &Graph, key: impl Fn(i64) -> K, upsert: impl Fn(&mut Batch, K, Value)) {
    for (round, n) in (0..7).flat_map(|round| [(round, 1), (round, 2)]) {
        for numbers in [&[0][..], &[1, 2]] {
            let mut batch = Batch::new();
            numbers.iter().for_each(|number| upsert(&mut batch, key(round * 3 + number), json!({"n": n})));
            graph.write(&batch).await.unwrap();
        }
    }
}

/// The bytes in the caches of the graph's one connection. Two contexts double as they grow, so they count by their use.
async fn server_memory(graph: &Graph) -> i64 {
    let sql = "SELECT sum(CASE WHEN name IN ('TopMemoryContext', 'CacheMemoryContext') THEN used_bytes ELSE total_bytes END)::bigint \
               FROM pg_backend_memory_contexts WHERE name ~ '^(TopMemory|Cache|PL/pgSQL|SPI Plan|index info|ag_)'";
    graph.transact(async |tx| tx.sql().query_one(sql, &[]).await).await.unwrap().get(0)
}

#[tokio::test]
async fn writing_to_a_label_costs_a_connection_little_memory() {
    const LABELS: i64 = 10;
    let database = TestDatabase::new().await.unwrap();
    let declaring = Graph::connect(database.url(), "social").await.unwrap();
    // A superuser, who may see the connection's memory.
    let graph = Graph::builder().pool_size(1).connect(database.admin_url(), "social").await.unwrap();
    let (mut vertex_labels, mut edge_labels) = (Vec::new(), Vec::new());
    for number in 0..=LABELS {
        vertex_labels.push(declaring.vertex_label(&format!("V{number}"), ["k"]).await.unwrap());
        edge_labels.push(declaring.edge_label(&format!("E{number}")).await.unwrap());
    }

    let mut sizes = Vec::new();
    for label in &vertex_labels {
        let upsert = |batch: &mut Batch, key: VertexKey, props: Value| {
            batch.upsert_vertex_once(key.request(props.to_string()), props);
        };
        write_every_way(&graph, |number| label.key(number), upsert).await;
        sizes.push(server_memory(&graph).await);
    }
    for label in &edge_labels {
        let key = |number| label.key(&vertex_labels[0].key(0), &vertex_labels[0].key(number));
        let upsert = |batch: &mut Batch, key: EdgeKey, props: Value| {
            batch.upsert_edge_once(key.request(props.to_string()), props);
        };
        write_every_way(&graph, key, upsert).await;
        sizes.push(server_memory(&graph).await);
    }
    // The first label of each kind pays for what they all share.
    let [vertex, edge] = [0, LABELS as usize + 1].map(|first| (sizes[first + LABELS as usize] - sizes[first]) / LABELS);
    assert!((50_000..400_000).contains(&vertex), "{vertex} bytes for a vertex label");
    assert!((50_000..470_000).contains(&edge), "{edge} bytes for an edge label");
}

#[tokio::test]
async fn updating_a_good_part_of_a_label_reads_only_that_part() {
    let world = World::with(Graph::builder().writer(Writer::Rows)).await;
    let batch_of = |count: i64| {
        let mut batch = Batch::new();
        (0..count).for_each(|number| _ = batch.upsert_vertex(world.people.key(number), json!({"n": count})));
        batch
    };
    world.graph.write(&batch_of(3000)).await.unwrap();
    world.execute(r#"ANALYZE social."Person""#).await;
    let mut tx = world.graph.begin().await.unwrap();
    let scans = r#"SELECT pg_stat_get_xact_numscans('social."Person"'::regclass)"#;
    let before: i64 = tx.sql().query_one(scans, &[]).await.unwrap().get(0);
    tx.write(&batch_of(300)).await.unwrap();
    assert_eq!(tx.sql().query_one(scans, &[]).await.unwrap().get::<_, i64>(0), before);
}

/// AGE 1.8 leaks at each SQL statement on a label's table, and each write to a table with a trigger is one.
#[tokio::test]
async fn a_connection_that_age_has_worn_out_is_replaced() {
    let world = World::with(Graph::builder().pool_size(1)).await;
    let trigger = r#"CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
        CREATE TRIGGER pass BEFORE INSERT ON social."Person" FOR EACH ROW EXECUTE FUNCTION pass()"#;
    world.execute(trigger).await;
    let (graph, is_leaky) = (&world.graph, world.has_age_1_8().await);
    let backend = async || -> i32 {
        graph.transact(async |tx| tx.sql().query_one("SELECT pg_backend_pid()", &[]).await).await.unwrap().get(0)
    };
    let write = async |numbers: std::ops::Range<i64>| {
        let mut batch = Batch::new();
        numbers.for_each(|number| _ = batch.upsert_vertex(world.people.key(number), json!({})));
        graph.write(&batch).await.unwrap();
    };

    let first = backend().await;
    write(0..4990).await;
    assert_eq!(backend().await, first);
    for number in 4990..5000 {
        graph.upsert_vertex(world.people.key(number), json!({})).await.unwrap();
    }
    let second = backend().await;
    assert_eq!(second != first, is_leaky, "after writes that commit by themselves");
    write(5000..10_000).await;
    assert_eq!(backend().await != second, is_leaky, "after a transaction");
    assert_eq!(world.rows_in(r#"social."Person""#).await, 10_000);
}

#[tokio::test]
async fn a_vertexs_edges_are_found_by_their_ends_also_where_a_label_has_few_distinct_ends() {
    let world = World::new().await;
    let World { graph, people, knows, .. } = &world;
    let near = graph.edge_label("NEAR").undirected().await.unwrap();
    let mut batch = Batch::new();
    for (host, label) in (10..5000).flat_map(|host| [(host, knows), (host, &near)]) {
        batch.upsert_edge(label.key(&people.key(host), &people.key(host % 3)).create_endpoints(), json!({}));
    }
    graph.write(&batch).await.unwrap();
    world.execute("ANALYZE").await;

    let mut tx = Graph::connect(world.database.url(), "social").await.unwrap().begin().await.unwrap();
    tx.delete_vertex(people.key(10)).await.unwrap();
    tx.merge_vertices(people.key(11), &people.key(12)).await.unwrap();
    tx.set_edges(people.key(13), &near, [(people.key(14), json!({}))]).await.unwrap();
    let read =
        "SELECT sum(seq_tup_read + idx_tup_fetch)::bigint FROM pg_stat_xact_user_tables WHERE schemaname = 'social'";
    let read: i64 = tx.sql().query_one(read, &[]).await.unwrap().get(0);
    assert!(read < 200, "{read}");
}
