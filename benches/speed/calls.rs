//! Every other public call, from one caller (calls), writes to tables that are not plain (tables), and a long run (soak).

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use graph_once::{Batch, Direction, Error, Graph, Outcome};
use serde_json::json;

use crate::data::Shape;
use crate::harness::{Bench, timed};
use crate::store::{Kind, Store};

pub async fn run(bench: &mut Bench) {
    if bench.wants("calls") {
        calls(bench).await;
    }
    if bench.wants("tables") {
        tables(bench).await;
    }
    if bench.wants("soak") {
        soak(bench).await;
    }
}

async fn calls(bench: &mut Bench) {
    let database = bench.database().await;
    let store = Store::new(database.url(), None, Shape::Text, bench.by_size(2000, 10_000, 100_000)).await;
    store.fill(Kind::Edge, store.size).await;
    store.fill(Kind::HubEdge, 1000).await;
    let (guarded, time, nothing) = (store.guarded(), bench.time() / 3, async |_| ());
    let (graph, edges) = (&guarded.graph, &guarded.edges);
    let key = |number: u64| store.key(number * 7919 % (store.size - 1));
    let keys = |number: u64| (0..1000).map(|offset| key(number * 1000 + offset)).collect::<Vec<_>>();
    let edge = |number: u64| {
        let (from, to) = store.edge(number % store.size);
        edges.key(&store.key(from), &store.key(to))
    };
    let doomed = guarded.vertices.key("doomed");
    let with_edges = async |degree: u64| {
        let mut batch = Batch::new();
        batch.upsert_vertex(&doomed, json!({}));
        (0..degree).for_each(|number| _ = batch.upsert_edge(edges.key(&doomed, &key(number)), json!({})));
        graph.write(&batch).await.unwrap();
    };
    let delete = async |_| assert_eq!(graph.delete_vertex(&doomed).await.unwrap().outcome, Outcome::Deleted);
    let expire = "INSERT INTO graph_once.receipts (key, fingerprint, expires_at) SELECT gen_random_uuid(), gen_random_uuid(), now() FROM generate_series(1, 10000)";
    let ping = store.checker.prepare("SELECT 1").await.unwrap();
    let round_trip = || {
        timed("a bare round trip", 1, time, nothing, async |_| _ = store.checker.query_one(&ping, &[]).await.unwrap())
    };
    let mixed = async |number: u64| {
        let mut batch = Batch::new();
        for offset in 0..500 {
            let new = guarded.vertices.key(format!("mixed {number} {offset}"));
            batch.upsert_vertex(&new, json!({"n": offset})).upsert_edge(edges.key(&new, &key(offset)), json!({}));
        }
        graph.write(&batch).await.unwrap();
    };

    let contenders = vec![
        round_trip(),
        timed("vertex", 1, time, nothing, async |n| assert!(graph.vertex(&key(n)).await.unwrap().is_some())),
        timed("vertices, 1,000", 1000, time, nothing, async |n| {
            assert!(graph.vertices(&keys(n)).await.unwrap()[999].is_some())
        }),
        timed("edge", 1, time, nothing, async |n| assert!(graph.edge(&edge(n)).await.unwrap().is_some())),
        timed("edges, 1,000", 1000, time, nothing, async |n| {
            assert!(graph.edges(&(n..n + 1000).map(edge).collect::<Vec<_>>()).await.unwrap()[999].is_some());
        }),
        timed("edges_of, a few", 1, time, nothing, async |n| {
            assert!(!graph.edges_of(&key(n), edges, Direction::Both).await.unwrap().is_empty());
        }),
        timed("edges_of, 1,000", 1000, time, nothing, async |_| {
            assert_eq!(
                graph.edges_of(&store.key(store.size - 1), edges, Direction::Incoming).await.unwrap().len(),
                1000
            );
        }),
        timed("lock and commit", 1, time, nothing, async |n| {
            _ = graph.transact(async |tx| tx.lock([key(n)]).await).await.unwrap()
        }),
        timed("lock 1,000 and commit", 1000, time, nothing, async |n| {
            _ = graph.transact(async |tx| tx.lock(keys(n)).await).await.unwrap()
        }),
        timed("once", 1, time, nothing, async |n| {
            _ = graph.once("bench", &n.to_string(), &n, async |_| Ok::<_, Error>(n)).await.unwrap()
        }),
        timed("once, replayed", 1, time, nothing, async |_| {
            assert!(graph.once("bench", "0", &0, async |_| Ok::<_, Error>(0)).await.unwrap().replayed)
        }),
        timed("upsert_edge", 1, time, nothing, async |n| {
            _ = graph.upsert_edge(edge(n), json!({"weight": n + 2})).await.unwrap()
        }),
        timed("write, 500 vertices and their edges", 1000, time, nothing, mixed),
        timed("cypher, one row", 1, time, nothing, async |n| {
            assert_eq!(graph.cypher("RETURN $n", json!({"n": n})).await.unwrap().len(), 1)
        }),
        timed("cypher, 1,000 vertices", 1000, time, nothing, async |_| {
            assert_eq!(graph.cypher("MATCH (n:V) RETURN n LIMIT 1000", ()).await.unwrap().len(), 1000);
        }),
        timed("delete_vertex, no edge", 1, time, async |_| with_edges(0).await, delete),
        timed("delete_vertex, 2 edges", 1, time, async |_| with_edges(2).await, delete),
        timed("delete_vertex, 1,000 edges", 1000, time, async |_| with_edges(1000).await, delete),
        timed(
            "sweep, 10,000 receipts and the graph",
            10_000,
            time,
            async |_| store.checker.batch_execute(expire).await.unwrap(),
            async |_| {
                assert_eq!(graph.sweep().await.unwrap().receipts, 10_000);
            },
        ),
        timed("connect", 1, time, nothing, async |_| _ = Graph::connect(database.url(), graph.name()).await.unwrap()),
        timed("vertex_label, declared", 1, time, nothing, async |_| _ = graph.vertex_label("V", ["k"]).await.unwrap()),
    ];
    bench.compare("calls", "one caller", contenders).await;

    let (labels, started) = (bench.by_size(4, 200, 200), Instant::now());
    for number in 0..labels / 2 {
        graph.vertex_label(&format!("V{number}"), ["k"]).await.unwrap();
        graph.edge_label(&format!("E{number}")).await.unwrap();
    }
    bench.note("calls", format!("declaring a new label takes {:.1?}", started.elapsed() / labels));
    let contenders = vec![
        round_trip(),
        timed("upsert_vertex", 1, time, nothing, async |n| {
            _ = graph.upsert_vertex(key(n), json!({"n": n})).await.unwrap()
        }),
        timed("upsert_edge", 1, time, nothing, async |n| {
            _ = graph.upsert_edge(edge(n), json!({"n": n})).await.unwrap()
        }),
        timed("delete_vertex, 2 edges", 1, time, async |_| with_edges(2).await, delete),
    ];
    bench.compare("calls", &format!("with {labels} more labels"), contenders).await;
}

async fn tables(bench: &mut Bench) {
    let (database, time) = (bench.database().await, bench.time() / 3);
    let graph = Graph::connect(database.url(), "tables").await.unwrap();
    let mut labels = Vec::new();
    for (name, shape) in [
        ("plain", ""),
        ("column", r#"ALTER TABLE tables."column" ADD joined timestamptz DEFAULT now()"#),
        (
            "trigger",
            r#"CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
               CREATE TRIGGER pass BEFORE INSERT ON tables."trigger" FOR EACH ROW EXECUTE FUNCTION pass()"#,
        ),
    ] {
        labels.push(graph.vertex_label(name, ["k"]).await.unwrap());
        graph.transact(async |tx| tx.sql().batch_execute(shape).await).await.unwrap();
    }
    for (work, size) in [("one create", 1), ("batches of 1,000 creates", 1000)] {
        let graph = &graph;
        let contenders = labels.iter().map(|label| {
            let create = async move |number: u64| {
                let (key, mut batch) = (|offset| label.key(format!("{size} {number} {offset}")), Batch::new());
                if size == 1 {
                    return assert_eq!(graph.upsert_vertex_once(key(0), json!({})).await.unwrap().version, 1);
                }
                (0..size).for_each(|offset| _ = batch.upsert_vertex_once(key(offset), json!({})));
                assert_eq!(graph.write(&batch).await.unwrap().len(), size);
            };
            timed(label.name(), size, time, async |_| (), create)
        });
        bench.compare("tables", work, contenders.collect()).await;
    }
}

/// Churns a few thousand keys on one connection, with the sweep on, and watches what could grow.
async fn soak(bench: &mut Bench) {
    let database = bench.database().await;
    let second = Duration::from_secs(1);
    // A superuser, who may see the connection's memory.
    let graph = Graph::builder()
        .pool_size(1)
        .retention(second)
        .sweep_interval(second)
        .connect(database.admin_url(), "soak")
        .await
        .unwrap();
    let (vertices, edges) = (graph.vertex_label("V", ["k"]).await.unwrap(), graph.edge_label("E").await.unwrap());
    let (next, slice) = (Arc::new(AtomicU64::new(0)), bench.by_size(second / 20, second, 15 * second));
    for part in 1..=6 {
        let (writer, vertices, edges, next) = (graph.clone(), vertices.clone(), edges.clone(), next.clone());
        let sample = crate::harness::drive(1, slice, move |_| {
            let (graph, edges, number) = (writer.clone(), edges.clone(), next.fetch_add(1, Relaxed));
            let (a, b, request) =
                (vertices.key(number / 3 % 5000), vertices.key(number * 7 % 5000), number.to_string());
            async move {
                let written = match number % 10 {
                    0 => graph.delete_vertex_once(a.request(request)).await,
                    1..5 => {
                        graph
                            .upsert_edge_once(
                                edges.key(&a, &b).create_endpoints().request(request),
                                json!({"n": number}),
                            )
                            .await
                    }
                    _ => graph.upsert_vertex_once(a.request(request), json!({"n": number})).await,
                };
                written.map(|_| 1).unwrap()
            }
        })
        .await;
        let sizes = "SELECT (SELECT sum(total_bytes) FROM pg_backend_memory_contexts)::bigint >> 20, pg_database_size(current_database()) >> 20";
        let row = graph.transact(async |tx| tx.sql().query_one(sizes, &[]).await).await.unwrap();
        let (memory, disk): (i64, i64) = (row.get(0), row.get(1));
        bench.note(
            "soak",
            format!(
                "after {:?}: {:.0} writes a second, server process {memory} MB, database {disk} MB",
                slice * part,
                sample.rate
            ),
        );
    }
}
