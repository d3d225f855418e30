//! Writes from an SQL client (sql), and what the shortcut for a lone write gains (shortcut).

use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use graph_once::testing::{Image, TestDatabase};
use graph_once::{Batch, Outcome};
use serde_json::{Value, json};

use crate::baselines::Baseline;
use crate::data::Shape;
use crate::harness::{Bench, Contender, Sample, client, timed};
use crate::store::{Guarded, Store};

/// The props of a new vertex, for pgbench.
const PROPS: &str =
    r#"'{"k": "' || :n || '@example.org", "name": "Person", "score": 1.125, "active": true, "stamp": 0}'"#;

/// The least that any function must do to share claims and receipts with Rust: three hashes and three inserts.
/// It knows one label, checks nothing, and can neither update nor replay.
const BARE_FUNCTION: &str = r#"
    CREATE FUNCTION create_barely(props jsonb, request text, OUT id bigint) LANGUAGE plpgsql AS $$
    DECLARE
      claim uuid := graph_once.vertex_claim(0, (props -> 'k')::text);
      fingerprint uuid := graph_once.digest(graph_once.hashed_container(props));
    BEGIN
      INSERT INTO graph_once.claims (key, label, version) VALUES (claim, 0, 1) ON CONFLICT DO NOTHING;
      INSERT INTO barely."V" AS v (properties) VALUES (graph_once.to_agtype(props::text))
      RETURNING graph_once.to_bigint(v.id) INTO id;
      INSERT INTO graph_once.receipts (key, fingerprint, label, expires_at, outcome, entity, version)
      VALUES (graph_once.request_receipt(claim, request), fingerprint, 0, now() + '1 day', 'created', id, 1);
    END $$"#;

pub async fn run(bench: &mut Bench) {
    if bench.wants("sql") {
        for version in ["1.8", "1.5"] {
            under_pgbench(bench, version).await;
        }
        batches(bench).await;
    }
    if bench.wants("shortcut") {
        shortcut(bench).await;
    }
}

/// Runs `statement` with a new `:n` each time. pgbench is in the server's container, so it connects directly.
fn pgbench(container: &str, database: &TestDatabase, clients: usize, transactions: usize, statement: &str) -> Sample {
    let script = r#"cd "$(mktemp -d)"; printf '%s\n' '\set n random(1, 1000000000000000)' "$3" >script
        pgbench -n -M prepared -c "$1" -j "$1" -t "$2" -f script --log -U "$0" "$0" >report
        awk '/^tps/ {print $3}' report; cut -d' ' -f3 pgbench_log*"#;
    let (clients, each) = (clients.to_string(), transactions.div_ceil(clients).to_string());
    let arguments = ["exec", container, "sh", "-ec", script, database.name(), &clients, &each, statement];
    let output = Command::new("docker").args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let output = String::from_utf8(output.stdout).unwrap();
    let mut numbers = output.lines().map(|line| line.parse::<f64>().unwrap());
    let rate = numbers.next().unwrap();
    let latencies: Vec<_> = numbers.map(|micros| Duration::from_secs_f64(micros / 1e6)).collect();
    Sample::new(latencies.len(), Duration::from_secs_f64(latencies.len() as f64 / rate), latencies)
}

async fn under_pgbench(bench: &mut Bench, version: &str) {
    let image = Image::Age(version.into());
    let (database, size) = (bench.database_on(image.clone()).await, bench.by_size(2000, 20_000, 100_000));
    let container = bench.container_of(&image).to_owned();
    let ours = Store::new(database.url(), None, Shape::Text, size).await.guarded().graph.name().to_owned();
    let checker = client(database.url()).await;
    Baseline::OnConflict.install(&checker, "by_hand", Shape::Text, size, version == "1.5").await;
    Baseline::OnConflict.install(&checker, "barely", Shape::Text, size, version == "1.5").await;
    checker.batch_execute(BARE_FUNCTION).await.unwrap();

    let bare = format!("SELECT create_barely(({PROPS})::jsonb, 'r' || :n)");
    let guarded =
        format!("SELECT * FROM graph_once.upsert_vertex_once('{ours}', 'V', ({PROPS})::jsonb, request => 'r' || :n)");
    let one_statement = format!(
        r#"WITH written AS (
             INSERT INTO by_hand."V" AS v (properties) VALUES (ag_catalog.agtype_in(textout({PROPS})))
             ON CONFLICT ((textin(ag_catalog.agtype_out(ag_catalog.agtype_object_field(properties, 'k'::text)))) COLLATE "C")
             DO UPDATE SET properties = v.properties OPERATOR(ag_catalog.||) excluded.properties RETURNING id)
           INSERT INTO by_hand.requests (id, response, done_at) SELECT 'r' || :n, id::text, now() FROM written RETURNING response"#
    );
    let (container, database, transactions) = (&container, &database, bench.by_size(16, 800, 3000));
    for clients in [1, 8] {
        let contender = |name: &str, statement: &str| {
            let statement = statement.to_owned();
            let sample = move || {
                std::future::ready(pgbench(container, database, clients, transactions * clients.min(2), &statement))
            };
            Contender::new(format!("{name} ×{clients}"), sample)
        };
        let contenders = vec![
            contender("**graph-once**", &guarded),
            contender("one statement", &one_statement).target(0.8),
            contender("bare function", &bare),
        ];
        bench.compare("sql", &format!("creates under pgbench, AGE {version}"), contenders).await;
    }
    let mut counts = Vec::new();
    for graph in [&ours, "by_hand", "barely"] {
        let count = checker.query_one(&format!(r#"SELECT count(*) FROM {graph}."V""#), &[]).await.unwrap();
        counts.push(count.get::<_, i64>(0));
    }
    assert!(counts[0] > size as i64 && counts == [counts[0]; 3], "{counts:?}");
}

async fn batches(bench: &mut Bench) {
    let (database, time, size) = (bench.database().await, bench.time(), bench.by_size(20, 1000, 1000));
    let Guarded { graph, vertices, .. } = Guarded::connect(database.url(), "batches", Shape::Text).await;
    let (sql, next) = (client(database.url()).await, AtomicU64::new(0));
    let new_vertices = || (0..size).map(|_| Shape::Text.vertex(next.fetch_add(1, Relaxed), 0));

    let from_sql = async |_| {
        let write = |props| json!({"op": "upsert_vertex_once", "label": "V", "props": props, "request": "r"});
        let writes = new_vertices().map(write).collect::<Value>().to_string();
        let written = sql.query("SELECT * FROM graph_once.write('batches', $1::text::jsonb)", &[&writes]).await;
        assert_eq!(written.unwrap().len(), size);
    };
    let from_rust = async |_| {
        let mut batch = Batch::new();
        new_vertices().for_each(|props| _ = batch.upsert_vertex_once(vertices.key(&props).request("r"), props));
        assert_eq!(graph.write(&batch).await.unwrap().len(), size);
    };
    let nothing = async |_| ();
    let contenders =
        vec![timed("from SQL", size, time, nothing, from_sql), timed("from Rust", size, time, nothing, from_rust)];
    bench.compare("sql", "batches of 1,000 creates, one caller", contenders).await;
}

/// Expecting a version changes nothing for a new vertex, and sends its write the usual way.
async fn shortcut(bench: &mut Bench) {
    let (database, time) = (bench.database().await, bench.time());
    let Guarded { graph, vertices, .. } = Guarded::connect(database.url(), "shortcut", Shape::Text).await;
    let next = AtomicU64::new(0);
    let create = async |expected_version: Option<i64>| {
        let props = Shape::Text.vertex(next.fetch_add(1, Relaxed), 0);
        let target = expected_version
            .into_iter()
            .fold(vertices.key(&props).request("r"), |target, version| target.expect_version(version));
        assert_eq!(graph.upsert_vertex_once(target, props).await.unwrap().outcome, Outcome::Created);
    };
    let contenders = vec![
        timed("by the shortcut", 1, time, async |_| (), async |_| create(None).await),
        timed("the usual way", 1, time, async |_| (), async |_| create(Some(0)).await),
    ];
    bench.compare("shortcut", "one create, one caller", contenders).await;
}
