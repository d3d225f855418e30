//! Sums, unique keys, merges, edge sets, erasure and neighborhoods (graphs), and snapshots of two sizes (snapshot).

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use graph_once::{Batch, Direction, Error, Graph, Outcome, VertexKey, VertexLabel};
use serde_json::json;

use crate::data::Shape;
use crate::harness::{Bench, Contender, client, drive, timed};
use crate::store::{Kind, Store};

pub async fn run(bench: &mut Bench) {
    if bench.wants("graphs") {
        sums(bench).await;
        unique_keys(bench).await;
        writes_and_reads(bench).await;
        erasures(bench).await;
    }
    if bench.wants("snapshot") {
        for size in bench.by_size([1000, 2000], [10_000, 100_000], [100_000, 1_000_000]) {
            snapshot(bench, size).await;
        }
    }
}

async fn add_in_server(graph: &Graph, page: &VertexKey, request: &str) {
    graph.upsert_vertex_once(page.request(request).add("visits", 1), json!({})).await.unwrap();
}

async fn add_under_lock(graph: &Graph, page: &VertexKey, request: &str) {
    let add = graph.once("visits", request, &(), async |tx| {
        let visits = tx.lock([page]).await?.remove(0).and_then(|page| page.properties["visits"].as_i64());
        tx.upsert_vertex(page, json!({"visits": visits.unwrap_or(0) + 1})).await?;
        Ok::<_, Error>(())
    });
    add.await.unwrap();
}

async fn sums(bench: &mut Bench) {
    let (database, time) = (bench.database().await, bench.time());
    let graph = Graph::connect(database.url(), "sums").await.unwrap();
    let page = graph.vertex_label("Page", ["path"]).await.unwrap().key("/");
    let requests = Arc::new(AtomicU64::new(0));
    let contender = |name, callers, is_in_server| {
        let (graph, page, requests) = (graph.clone(), page.clone(), requests.clone());
        let call = move |_| {
            let (graph, page, request) = (graph.clone(), page.clone(), requests.fetch_add(1, Relaxed).to_string());
            async move {
                match is_in_server {
                    true => add_in_server(&graph, &page, &request).await,
                    false => add_under_lock(&graph, &page, &request).await,
                }
                1
            }
        };
        Contender::new(format!("{name} ×{callers}"), move || drive(callers, time, call.clone()))
    };
    let contenders = vec![
        contender("**graph-once**", 64, true),
        contender("once with lock", 64, false).target(10.0),
        contender("once with lock", 2, false),
    ];
    bench.compare("graphs", "`add` on one key", contenders).await;
    assert_eq!(graph.vertex(&page).await.unwrap().unwrap().properties["visits"], requests.load(Relaxed));
}

async fn unique_keys(bench: &mut Bench) {
    let (database, time) = (bench.database().await, bench.time() / 3);
    let graph = Graph::connect(database.url(), "unique_keys").await.unwrap();
    let labels = [
        graph.vertex_label("plain", ["k"]).await.unwrap(),
        graph.vertex_label("unique_key", ["k"]).unique(["email"]).await.unwrap(),
        graph.vertex_label("own_index", ["k"]).await.unwrap(),
    ];
    let index = "CREATE UNIQUE INDEX ON unique_keys.own_index (agtype_object_field_text(properties, 'email'))";
    client(database.url()).await.batch_execute(index).await.unwrap();
    for (work, moves_value) in [("batches of 1,000 creates", false), ("the same, changing the unique value", true)] {
        let graph = &graph;
        let contenders = labels.iter().map(|label| {
            let write = async move |number: u64| {
                let mut batch = Batch::new();
                for offset in 0..1000 {
                    let key = label.key(if moves_value { offset } else { number * 1000 + offset });
                    batch.upsert_vertex(key, json!({"email": format!("{moves_value} {number} {offset}")}));
                }
                graph.write(&batch).await.unwrap();
            };
            timed(label.name(), 1000, time, async |_| (), write)
        });
        bench.compare("graphs", work, contenders.collect()).await;
    }
    let by_key = async |_| assert!(graph.vertex(&labels[1].key(0)).await.unwrap().is_some());
    let email = graph.vertex(&labels[1].key(0)).await.unwrap().unwrap().properties["email"].clone();
    let by_email = async |_| assert!(graph.vertex_by(&labels[1], json!({"email": email})).await.unwrap().is_some());
    let contenders =
        vec![timed("vertex", 1, time, async |_| (), by_key), timed("vertex_by", 1, time, async |_| (), by_email)];
    bench.compare("graphs", "one read", contenders).await;
}

async fn writes_and_reads(bench: &mut Bench) {
    let database = bench.database().await;
    let store = Store::new(database.url(), None, Shape::Text, bench.by_size(2000, 10_000, 100_000)).await;
    store.fill(Kind::Edge, store.size).await;
    store.fill(Kind::HubEdge, store.size / 10).await;
    let (guarded, time, nothing) = (store.guarded(), bench.time() / 3, async |_| ());
    let (graph, vertices, edges) = (&guarded.graph, &guarded.vertices, &guarded.edges);
    let (key, hub) = (|number: u64| store.key(number * 7919 % (store.size - 1)), store.key(store.size - 1));
    let owns = graph.edge_label("OWNS").await.unwrap();
    let [alias, target] = ["alias", "target"].map(|name| vertices.key(name));
    let with_edges = async |degree: u64| {
        let mut batch = Batch::new();
        batch.delete_vertex(&target).upsert_vertex(&alias, json!({})).upsert_vertex(&target, json!({}));
        (0..degree).for_each(|number| _ = batch.upsert_edge(edges.key(&alias, &key(number)), json!({})));
        graph.write(&batch).await.unwrap();
    };
    let merge = async |_| assert_eq!(graph.merge_vertices(&alias, &target).await.unwrap().outcome, Outcome::Merged);
    let move_owners = async |number: u64| {
        let mut batch = Batch::new();
        (0..100).for_each(|host| _ = batch.set_edges(key(host), &owns, [(key(200 + number % 2), json!({}))]));
        graph.write(&batch).await.unwrap();
    };
    let contenders = vec![
        timed("upsert_edge", 1, time, nothing, async |n| {
            _ = graph.upsert_edge(owns.key(&hub, &hub), json!({"n": n})).await.unwrap()
        }),
        timed("set_edges, moving one", 1, time, nothing, async |n| {
            _ = graph.set_edges(key(1000), &owns, [(key(n), json!({}))]).await.unwrap()
        }),
        timed("the same, 100 in a batch", 100, time, nothing, move_owners),
        timed("set_edges, moving 1,000", 1000, time, nothing, async |n| {
            let ends = (0..1000).map(|offset| (key(n * 1000 + offset), json!({})));
            graph.set_edges(key(1001), &owns, ends).await.unwrap();
        }),
        timed("merge_vertices, 2 edges", 1, time, async |_| with_edges(2).await, merge),
        timed("merge_vertices, 1,000 edges", 1000, time, async |_| with_edges(1000).await, merge),
        timed("scan, 1,000 vertices", 1000, time, nothing, async |_| {
            assert_eq!(graph.scan(vertices, None, 1000).await.unwrap().len(), 1000)
        }),
        timed("scan, 1,000 edges", 1000, time, nothing, async |_| {
            assert_eq!(graph.scan(edges, None, 1000).await.unwrap().len(), 1000)
        }),
        timed("count", 1, time, nothing, async |_| assert!(graph.count(vertices).await.unwrap() >= store.size)),
        timed("edges_of, 100 vertices", 100, time, nothing, async |n| {
            let keys = Vec::from_iter((0..100).map(|offset| key(n * 100 + offset)));
            assert!(graph.edges_of(&keys, &[], Direction::Both.limit(50)).await.unwrap().len() >= 100);
        }),
        timed("edges_of, 50 of a hub", 1, time, nothing, async |_| {
            assert_eq!(graph.edges_of(&hub, &[], Direction::Both.limit(50)).await.unwrap().len(), 50)
        }),
    ];
    bench.compare("graphs", "one caller", contenders).await;
}

/// In a graph in which each vertex has left a receipt and an event.
async fn erasures(bench: &mut Bench) {
    let (database, size, time) = (bench.database().await, bench.by_size(2000, 20_000, 200_000), bench.time() / 3);
    let graph = Graph::connect(database.url(), "erasures").await.unwrap();
    let people = graph.vertex_label("Person", ["id"]).change_events(true).await.unwrap();
    let write = async |first: u64, count: u64| {
        let mut batch = Batch::new();
        (first..first + count).for_each(|n| _ = batch.upsert_vertex_once(people.key(n).request("r"), json!({"n": n})));
        graph.write(&batch).await.unwrap();
    };
    for first in (0..size).step_by(1000) {
        write(first, 1000).await;
    }
    let erase = async |first: u64, count: u64| {
        let mut batch = Batch::new();
        (first..first + count).for_each(|n| _ = batch.erase_vertex(people.key(n)));
        assert!(graph.write(&batch).await.unwrap().iter().all(|written| written.outcome == Outcome::Deleted));
    };
    let contenders = vec![
        timed("one", 1, time, async |n| write(size + n, 1).await, async |n| erase(size + n, 1).await),
        timed(
            "1,000 in a batch",
            1000,
            time,
            async |n| write(2 * size + n * 1000, 1000).await,
            async |n| erase(2 * size + n * 1000, 1000).await,
        ),
    ];
    bench.compare("graphs", &format!("`erase_vertex` among {size} receipts and events"), contenders).await;
}

fn hosts_page(hosts: &VertexLabel, first: u64) -> Batch {
    let mut batch = Batch::new();
    (first..first + 1000)
        .for_each(|n| _ = batch.upsert_vertex(hosts.key(format!("host-{n}")), json!({"cores": n % 64})));
    batch
}

/// In kB, and known only on Linux.
fn private_memory(status: &str) -> u64 {
    status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.trim_end_matches("kB").trim().parse().ok())
        .unwrap_or(0)
}

/// A snapshot that mentions nine tenths of a label, unchanged, and the memory that both sides take for it.
async fn snapshot(bench: &mut Bench, size: u64) {
    let database = bench.database().await;
    let graph = Graph::builder().pool_size(1).connect(database.url(), "inventory").await.unwrap();
    let hosts = graph.vertex_label("Host", ["name"]).await.unwrap();
    for first in (0..size).step_by(1000) {
        graph.write(&hosts_page(&hosts, first)).await.unwrap();
    }
    let own_memory = || private_memory(&std::fs::read_to_string("/proc/self/status").unwrap_or_default());
    let (before, peaks, superuser) = (own_memory(), Cell::new((0, 0)), client(database.admin_url()).await);
    let watch = async {
        let statuses = "SELECT pg_read_file('/proc/' || pid || '/status', true) FROM pg_stat_activity \
                        WHERE datname = current_database() AND backend_type = 'client backend'";
        loop {
            let rows = superuser.query(statuses, &[]).await.unwrap();
            let server = rows.iter().filter_map(|row| row.get::<_, Option<&str>>(0)).map(private_memory).max();
            peaks.update(|(own, theirs)| (own_memory().max(own), server.unwrap_or(0).max(theirs)));
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let take = async {
        let (started, mentioned) = (Instant::now(), size / 10_000 * 9000);
        let snapshot = graph.snapshot(&hosts).await.unwrap();
        let began = started.elapsed();
        for first in (0..mentioned).step_by(1000) {
            snapshot.write(&hosts_page(&hosts, first)).await.unwrap();
        }
        let written = started.elapsed();
        assert_eq!(snapshot.finish().await.unwrap().removed, size - mentioned);
        [began, written - began, started.elapsed() - written]
    };
    let [begin, write, finish] = tokio::select! { times = take => times, times = watch => times };
    assert_eq!(graph.count(&hosts).await.unwrap(), size / 10_000 * 9000);
    let (client_kb, server_kb) = (peaks.get().0.saturating_sub(before), peaks.get().1);
    bench.note(
        "snapshot",
        format!(
            "{size} vertices: begin {begin:.1?}, write {write:.1?}, finish {finish:.1?}; \
             the client grew by {} MB, and the server process peaked at {} MB",
            client_kb >> 10,
            server_kb >> 10
        ),
    );
}
