//! Client processes write through faults, and a checker then holds the database against what they were told.
//!
//! `cargo test --test faults` is the short run. `-- --long` is the long one, and `-- --seed=N` picks other operations.

mod checker;
mod client;
#[allow(dead_code, reason = "the other tests use its PgBouncer")]
#[path = "../integration/support/container.rs"]
mod container;
mod fleet;
mod operation;
#[allow(dead_code, reason = "the other tests use its counters and outages")]
#[path = "../integration/support/proxy.rs"]
mod proxy;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use graph_once::testing::{TestDatabase, TestServer};
use graph_once::{Batch, Graph};

use crate::container::{docker, free_published_port, own_server, shell};
use crate::fleet::{Fleet, Journal};
use crate::proxy::{Fault, Proxy};

/// How long anything may take that must not hang.
const PATIENCE: Duration = Duration::from_secs(90);
/// A transaction whose client is cut off holds its claims until the server gives up on it.
const SETTINGS: &[&str] = &["idle_in_transaction_session_timeout=3s"];

/// The sweep trims the log during a long run, so the checker needs a record of what it took.
const TABLES: &str = "
    CREATE TABLE ledger (op text);
    CREATE TABLE trimmed (id text);
    CREATE FUNCTION note_trimmed() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO public.trimmed VALUES (OLD.id); RETURN NULL; END';
    CREATE TRIGGER note_trimmed AFTER DELETE ON graph_once.messages FOR EACH ROW EXECUTE FUNCTION note_trimmed()";

#[derive(Clone, Copy)]
struct Run {
    seed: u64,
    /// Each has one fault, and ends when the clients have got `stride` operations further.
    rounds: usize,
    stride: usize,
}

#[tokio::main]
async fn main() {
    if let Ok(orders) = std::env::var(fleet::ORDERS) {
        return client::run(serde_json::from_str(&orders).unwrap()).await;
    }
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    // Cargo passes on the name filters and `--list` that are meant for other test binaries.
    if arguments.iter().any(|it| it == "--list" || !(it.starts_with('-') || "faults".contains(it.as_str()))) {
        return;
    }
    let seed = arguments.iter().find_map(|it| it.strip_prefix("--seed=")).map_or(1, |seed| seed.parse().unwrap());
    let short = Run { seed, rounds: 16, stride: 60 };
    let run = if arguments.iter().any(|it| it == "--long") { Run { rounds: 112, stride: 400, ..short } } else { short };

    assert_eq!(one_server(run, false).await, 0);
    assert_eq!(failover(run).await, 0);
    assert!(does_plain_cypher_fail(short).await, "the checker found nothing wrong with plain Cypher");
    println!("3 passed, 0 failed");
}

/// It goes wrong only where a fault or a rival meets one of its own commits, so one short run can be lucky.
async fn does_plain_cypher_fail(run: Run) -> bool {
    for more in 0..6 {
        if one_server(Run { seed: run.seed.wrapping_add(more), ..run }, true).await > 0 {
            return true;
        }
    }
    false
}

async fn prepare(server: &TestServer) -> TestDatabase {
    let database = TestDatabase::on(&server.url()).await.unwrap();
    let model = client::connect(database.url(), 1).await;
    model.graph.transact(async |tx| tx.sql().batch_execute(TABLES).await).await.unwrap();
    database
}

async fn until_further(fleet: &Fleet, operations: usize) {
    let (goal, started) = (fleet.finished() + operations, Instant::now());
    while fleet.finished() < goal {
        assert!(started.elapsed() < PATIENCE, "the clients made no progress");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Gives the clients' sweeps something to remove all the time: receipts and claims that expire at once.
async fn feed_the_sweep(url: String) {
    let graph = Graph::builder().pool_size(1).retention(Duration::ZERO).connect(&url, "faults").await.unwrap();
    let (chaff, mut batch) = (graph.vertex_label("Chaff", ["k"]).await.unwrap(), Batch::new());
    (0..20).for_each(|k| _ = batch.delete_vertex_once(chaff.key(k).request("chaff")));
    loop {
        // The faults strike this too.
        let _ = graph.write(&batch).await;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn one_server(run: Run, is_plain: bool) -> usize {
    let server = own_server(SETTINGS).await;
    let database = prepare(&server).await;
    let proxy = Proxy::start(database.url(), Duration::ZERO);
    let feeder = tokio::spawn(feed_the_sweep(database.url().into()));
    let (mut fleet, mut rng, mut faults) =
        (Fleet::start(&proxy.url, is_plain, run.seed), fastrand::Rng::with_seed(run.seed), BTreeMap::new());
    until_further(&fleet, run.stride).await;

    let cuts = [Fault::CutBefore, Fault::CutDuring, Fault::CutAfter, Fault::StallBefore, Fault::StallAfter];
    let mut schedule: Vec<_> = (0..run.rounds).map(|round| round % 16).collect();
    rng.shuffle(&mut schedule);
    for kind in schedule {
        let name = match kind {
            0..10 => {
                // A self-committing write has no COMMIT of its own. Its props mark it.
                let (struck, self_committing) = (proxy.faults(), if is_plain { "n.v, 0" } else { "{\"k\":0,\"op\"" });
                proxy.arm(if kind < 5 { "COMMIT;" } else { self_committing }, cuts[kind % 5]);
                let started = Instant::now();
                while proxy.faults() == struck {
                    assert!(started.elapsed() < PATIENCE, "no client sent what the fault waits for");
                    until_further(&fleet, 1).await;
                }
                format!("{:?}", cuts[kind % 5])
            }
            10..12 => {
                shell(
                    &server,
                    "psql -c \"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'graph-once'\"",
                );
                "backends terminated".into()
            }
            12..15 => {
                fleet.kill_one(&mut rng);
                "client killed".into()
            }
            _ => {
                docker(&["kill", server.container()]);
                docker(&["start", server.container()]);
                "container killed".into()
            }
        };
        *faults.entry(name).or_insert(0) += 1;
        until_further(&fleet, run.stride).await;
    }
    let journal = fleet.stop();
    feeder.abort();
    report(if is_plain { "plain Cypher" } else { "one server" }, database.url(), &journal, &faults).await
}

async fn failover(run: Run) -> usize {
    let (primary, standby) = (own_server(SETTINGS).await, own_server(&[]).await);
    // It goes with the containers. Dropping it would wait for the frozen one.
    let database = std::mem::ManuallyDrop::new(prepare(&primary).await);
    let [ours, theirs] = [&primary, &standby].map(|server| server.url().parse::<tokio_postgres::Config>().unwrap());
    let address = docker(&[
        "inspect",
        "--format",
        "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}",
        primary.container(),
    ]);
    let source = format!(
        "host={} user=postgres password={}",
        address.trim(),
        String::from_utf8_lossy(ours.get_password().unwrap())
    );
    free_published_port(&standby);
    shell(
        &standby,
        &format!(
            "pg_basebackup -d '{source}' -D $PGDATA/standby -R -c fast; pg_ctl -D $PGDATA/standby -l /tmp/log -o '-c {}' start",
            SETTINGS[0]
        ),
    );
    shell(&primary, "psql -c \"ALTER SYSTEM SET synchronous_standby_names = '*'\" -c 'SELECT pg_reload_conf()'");
    shell(
        &primary,
        "timeout 60 sh -c 'until psql -Atc \"SELECT sync_state FROM pg_stat_replication\" | grep -qx sync; do sleep 0.1; done'",
    );

    let [first, second] = [ours, theirs].map(|config| format!("127.0.0.1:{}", config.get_ports()[0]));
    let url = format!("{}&connect_timeout=1", database.url().replace(&first, &format!("{first},{second}")));
    let (mut fleet, mut rng) = (Fleet::start(&url, false, run.seed), fastrand::Rng::with_seed(run.seed));
    let stretch = run.rounds * run.stride / 8;
    until_further(&fleet, stretch).await;
    fleet.kill_one(&mut rng);
    until_further(&fleet, stretch).await;
    // Frozen, it closes no connection and answers none, as behind a broken network.
    docker(&["pause", primary.container()]);
    shell(&standby, "pg_ctl -D $PGDATA/standby promote");
    until_further(&fleet, stretch).await;
    let journal = fleet.stop();
    report("failover", &url, &journal, &[("client killed".into(), 1), ("primary cut off".into(), 1)].into()).await
}

/// Checks the run, prints it, and gives the number of violations.
async fn report(name: &str, url: &str, journal: &Journal, faults: &BTreeMap<String, usize>) -> usize {
    let model = operation::Model::declare(Graph::connect(url, "faults").await.unwrap()).await.unwrap();
    let (_running, started) = (client::projection(&model).start().await.unwrap(), Instant::now());
    while model.graph.subscriptions().status("tally").await.unwrap().lag > 0 && started.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let violations = checker::violations(&model.graph, journal).await;
    let total: usize = faults.values().sum();
    println!("{name}: {} operations, {total} faults, {} violations\n  {faults:?}", journal.len(), violations.len());
    violations.iter().take(5).for_each(|violation| println!("  {violation}"));
    violations.len()
}
