//! Loading, auditing and adopting (S9, adopt).

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use graph_once::audit::Admin;
use graph_once::testing::TestDatabase;
use graph_once::{Batch, Graph};
use serde_json::json;
use tokio::process::Command;

use crate::data::Shape;
use crate::harness::{Bench, Contender, Sample, client, drive};
use crate::store::Guarded;

const GRAPH: &str = "loaded";

#[derive(Clone, Copy, PartialEq)]
enum Rows {
    Vertices,
    Edges,
}

#[derive(Clone, Copy)]
enum Way {
    Command,
    Batches,
    AgeLoader,
}

pub async fn run(bench: &mut Bench) {
    if bench.wants("S9") {
        loads(bench).await;
    }
    if bench.wants("adopt") {
        adoptions(bench).await;
    }
}

/// Where the edge from vertex `number` ends.
fn neighbor(number: u64, count: u64) -> u64 {
    (number * 1_000_003 + 1) % count
}

fn sample(count: u64, started: Instant) -> Sample {
    Sample::new(count as usize, started.elapsed(), Vec::new())
}

async fn count_of(url: &str, label: &str) -> u64 {
    let sql = format!("SELECT count(*) FROM {GRAPH}.\"{label}\"");
    client(url).await.query_one(&sql, &[]).await.unwrap().get::<_, i64>(0) as u64
}

/// Each run of vertices gets an empty database, and leaves it to a run of edges.
async fn loads(bench: &mut Bench) {
    let (count, server, folder) =
        (bench.by_size(200, 100_000, 1_000_000), bench.database().await, tempfile::tempdir().unwrap());
    let file = folder.path().join("rows.csv");
    let filled: [RefCell<Vec<TestDatabase>>; 3] = Default::default();
    for (rows, title, label) in [(Rows::Vertices, "vertices", "V"), (Rows::Edges, "edges", "E")] {
        save(&file, rows, count);
        let peak_kb = Cell::new(0);
        let run = async |way: Way| {
            let waiting = filled[way as usize].borrow_mut().pop_if(|_| rows == Rows::Edges);
            let database = match waiting {
                Some(database) => database,
                None => TestDatabase::on(server.admin_url()).await.unwrap(),
            };
            let sample = match way {
                Way::Command => by_command(database.url(), rows, count, &file, &peak_kb).await,
                Way::Batches => by_batches(database.url(), rows, count).await,
                Way::AgeLoader => by_age_loader(database.admin_url(), rows, count).await,
            };
            assert_eq!(count_of(database.admin_url(), label).await, count);
            if rows == Rows::Vertices {
                // Now, so that autovacuum does not do it in another's turn.
                client(database.admin_url()).await.batch_execute("VACUUM ANALYZE").await.unwrap();
                filled[way as usize].borrow_mut().push(database);
            }
            sample
        };
        let contenders = vec![
            Contender::new("**graph-once load**", || run(Way::Command)),
            Contender::new("batches of 1,000 without receipts ×3", || run(Way::Batches)).target(0.8),
            Contender::new("AGE's file loader, with no keys", || run(Way::AgeLoader)),
        ];
        bench.compare("S9", &format!("{count} {title}"), contenders).await;
        if peak_kb.get() > 0 {
            bench.note("S9", format!("loading {count} {title} took at most {} MB", peak_kb.get().div_ceil(1024)));
        }
    }
}

fn save(path: &Path, rows: Rows, count: u64) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    let header =
        if rows == Rows::Vertices { "k,name,score:double,active:bool,stamp:int" } else { "from,to,weight:int" };
    writeln!(file, "{header}").unwrap();
    for number in 0..count {
        let (vertex, to) = (Shape::Text.vertex(number, 0), Shape::Text.key(neighbor(number, count)));
        let [k, name, score, active] = ["k", "name", "score", "active"].map(|name| &vertex[name]);
        match rows {
            Rows::Vertices => writeln!(file, "{k},{name},{score},{active},0").unwrap(),
            Rows::Edges => writeln!(file, "{k},{},1", to["k"]).unwrap(),
        }
    }
    file.flush().unwrap();
}

/// The whole process is timed. Its peak memory is known only on Linux.
async fn by_command(url: &str, rows: Rows, count: u64, file: &Path, peak_kb: &Cell<u64>) -> Sample {
    Guarded::connect(url, GRAPH, Shape::Text).await;
    let what = if rows == Rows::Vertices { "vertices V --key k" } else { "edges E --from V:from --to V:to" };
    let mut command = Command::new(env!("CARGO_BIN_EXE_graph-once"));
    command.args(["load", GRAPH]).args(what.split(' ')).arg(file).env("DATABASE_URL", url).stdout(Stdio::null());
    let (started, mut load) = (Instant::now(), command.spawn().unwrap());
    let status_file = format!("/proc/{}/status", load.id().unwrap());
    loop {
        if let Ok(status) = tokio::time::timeout(Duration::from_millis(100), load.wait()).await {
            assert!(status.unwrap().success());
            return sample(count, started);
        }
        let status = std::fs::read_to_string(&status_file).unwrap_or_default();
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
        peak_kb.set(peak_kb.get().max(peak.unwrap_or(0)));
    }
}

async fn by_batches(url: &str, rows: Rows, count: u64) -> Sample {
    let (guarded, taken) = (Guarded::connect(url, GRAPH, Shape::Text).await, Arc::new(AtomicU64::new(0)));
    let write = move |_| {
        let (Guarded { graph, vertices, edges }, first) = (guarded.clone(), taken.fetch_add(1000, Relaxed));
        async move {
            let (mut batch, key) = (Batch::new(), |number| vertices.key(Shape::Text.key(number)));
            for number in first..count.min(first + 1000) {
                match rows {
                    Rows::Vertices => batch.upsert_vertex(key(number), Shape::Text.vertex(number, 0)),
                    Rows::Edges => {
                        batch.upsert_edge(edges.key(&key(number), &key(neighbor(number, count))), json!({"weight": 1}))
                    }
                };
            }
            graph.write(&batch).await.unwrap().len()
        }
    };
    drive(3, Duration::MAX, write).await
}

/// It reads only the server's own files, and names endpoints by id. Writing its file is not timed.
async fn by_age_loader(superuser_url: &str, rows: Rows, count: u64) -> Sample {
    let client = client(superuser_url).await;
    let (setup, columns, load) = match rows {
        Rows::Vertices => (
            format!("SELECT create_graph('{GRAPH}'); SELECT create_vlabel('{GRAPH}', 'V')"),
            "n AS id, left(md5(n::text), 6) || '.' || n || '@example.org' AS k, 'Person ' || n AS name, \
             n / 8.0::float AS score, n % 2 = 0 AS active, 0 AS stamp"
                .into(),
            format!("load_labels_from_file('{GRAPH}', 'V'"),
        ),
        Rows::Edges => (
            format!("SELECT create_elabel('{GRAPH}', 'E')"),
            format!(
                "n AS start_id, 'V' AS start_vertex_type, n * 1000003 % {count} + 1 AS end_id, 'V' AS end_vertex_type, 1 AS weight"
            ),
            format!("load_edges_from_file('{GRAPH}', 'E'"),
        ),
    };
    // From 1.7 a file must lie in /tmp/age and be named from there.
    let is_confined = "SELECT extversion >= '1.7' FROM pg_extension WHERE extname = 'age'";
    let folder = if client.query_one(is_confined, &[]).await.unwrap().get(0) { "" } else { "/tmp/age/" };
    let save = format!(
        "{setup}; COPY (SELECT {columns} FROM generate_series(1::bigint, {count}) n) \
         TO PROGRAM 'mkdir -p /tmp/age && cat > /tmp/age/graph_once_bench.csv' (FORMAT csv, HEADER)"
    );
    client.batch_execute(&save).await.unwrap();
    let started = Instant::now();
    client.batch_execute(&format!("SELECT {load}, '{folder}graph_once_bench.csv')")).await.unwrap();
    sample(count, started)
}

/// The rate at two sizes, which is the same if the time is in proportion to the label.
async fn adoptions(bench: &mut Bench) {
    let (small, large) = bench.by_size((100, 1000), (10_000, 100_000), (100_000, 1_000_000));
    let mut labels = Vec::new();
    for count in [large, small] {
        let database = bench.database().await;
        let plain = client(database.url()).await;
        let fill = format!(
            "SELECT create_graph('{GRAPH}'); SELECT create_vlabel('{GRAPH}', 'V'); SELECT create_elabel('{GRAPH}', 'E'); \
             INSERT INTO {GRAPH}.\"V\" (properties) \
             SELECT agtype_build_map('k', md5((n - (n % 1000 = 0)::int)::text), 'n', n) FROM generate_series(1, {count}) n; \
             INSERT INTO {GRAPH}.\"V\" (properties) SELECT properties FROM {GRAPH}.\"V\" LIMIT 1; \
             INSERT INTO {GRAPH}.\"E\" (start_id, end_id) SELECT id, lead(id, 1, id) OVER () FROM {GRAPH}.\"V\""
        );
        plain.batch_execute(&fill).await.unwrap();
        plain.batch_execute(&format!("VACUUM ANALYZE {GRAPH}.\"V\", {GRAPH}.\"E\"")).await.unwrap();
        labels.push((count, Graph::connect(database.url(), GRAPH).await.unwrap(), database));
    }

    // Duplicates keep the label from being adopted for good, so each run can start afresh.
    let adopt = async |count: u64, graph: &Graph| {
        let _ = graph.abandon_adoption("V").await;
        let started = Instant::now();
        let adopted = graph.vertex_label("V", ["k"]).adopt().await.unwrap();
        assert_eq!(adopted.duplicates.unwrap().count, count / 1000 + 1);
        sample(count, started)
    };
    let audit = async |count: u64, graph: &Graph| {
        let started = Instant::now();
        assert_eq!(Admin::from(graph).audit(GRAPH).await.unwrap()[0].count, count / 1000 + 1);
        sample(count, started)
    };
    let name = |count| format!("{count} vertices, 1 in 1,000 duplicated");
    let adopts = labels.iter().map(|(count, graph, _)| Contender::new(name(count), || adopt(*count, graph)));
    bench.compare("adopt", "adopt", adopts.collect()).await;
    let audits = labels.iter().map(|(count, graph, _)| Contender::new(name(count), || audit(*count, graph)));
    bench.compare("adopt", "audit, with as many edges", audits.collect()).await;

    for (count, graph, _) in &labels {
        let started = Instant::now();
        let repaired = Admin::from(graph).repair(GRAPH).await.unwrap();
        assert_eq!((repaired.merged_vertices, repaired.remaining.len()), (count / 1000 + 1, 0));
        let seconds = started.elapsed().as_secs_f64();
        bench.note(
            "adopt",
            format!("one repair of {}, with its two audits and the unique index: {seconds:.1} s", name(count)),
        );
    }
}
