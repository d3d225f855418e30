//! The log and its consumers (S10, S11, events).

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use graph_once::consumer::Start;
use graph_once::log::Draft;
use graph_once::{Batch, Graph};
use serde_json::Value;

use crate::data::Shape;
use crate::harness::{Bench, Contender, Sample};
use crate::queues::{Queue, Way};
use crate::store::{Call, Kind, Store, Work};

pub async fn run(bench: &mut Bench) {
    if bench.wants("S10") {
        let database = bench.database().await;
        queues(bench, database.url()).await;
    }
    if bench.wants("S11") {
        let database = bench.database().await;
        projections(bench, database.url()).await;
    }
    if bench.wants("events") {
        let database = bench.database().await;
        events(bench, database.url()).await;
    }
}

async fn queues(bench: &mut Bench, url: &str) {
    let mut queues = Vec::new();
    for way in [Way::Log, Way::Leasing, Way::Deleting] {
        queues.push(Queue::new(url, way).await);
    }
    let (time, batch) = (bench.time(), bench.by_size(20, 1000, 1000));
    for (title, batch, ours, theirs) in [
        ("one at a time, 64 callers", 1, &[64][..], &[8, 64][..]),
        ("one at a time, 8 callers", 1, &[8], &[8]),
        ("batches", batch, &[1, 2], &[1, 2]),
    ] {
        let mut contenders = vec![queues[0].contender(ours, batch, time).await];
        for queue in &queues[1..] {
            contenders.push(queue.contender(theirs, batch, time).await.target(2.0));
        }
        bench.compare("S10", &format!("publish to handled, {title}"), contenders).await;
    }
    let idle = queues[0].idle_delivery(bench.by_size(3, 100, 300)).await;
    let verdict = if idle.p99 < Duration::from_millis(20) { "met" } else { "MISSED" };
    bench.note(
        "S10",
        format!("idle delivery takes {:.2?} at p50 and {:.2?} at p99; under 20 ms {verdict}", idle.p50, idle.p99),
    );
}

async fn projections(bench: &mut Bench, url: &str) {
    let (size, batch) = (bench.by_size(100, 20_000, 100_000), bench.by_size(20, 1000, 1000));
    let (projected, direct) =
        (Store::new(url, None, Shape::Text, size).await, Store::new(url, None, Shape::Text, size).await);
    let backlog = bench.by_size(100, 10_000, 40_000);
    for callers in [1, 2] {
        let store = projected.clone();
        let ours = Contender::new(format!("**graph-once** projection ×{callers}"), move || {
            project(store.clone(), callers, backlog)
        });
        let work = |call| Work { kind: Kind::Create, call, batch, time: bench.time() };
        let with_receipts = direct.contender(&[callers], work(Call::SelfCommitting)).await;
        let without = direct.contender(&[callers], work(Call::WithoutReceipts)).await;
        let contenders = vec![
            ours,
            with_receipts.named(format!("batches ×{callers}")).target(0.7),
            without.named(format!("batches without receipts ×{callers}")),
        ];
        bench.compare("S11", "a vertex for each message", contenders).await;
    }
    projected.check().await;
    direct.check().await;
}

/// Times `consumers` projections through a backlog that is published first.
async fn project(store: Arc<Store>, consumers: usize, backlog: u64) -> Sample {
    let (graph, vertices): (&Graph, _) = (&store.guarded().graph, store.guarded().vertices.clone());
    let (topic, applied) = (graph.topic("vertices").await.unwrap(), Arc::new(AtomicU64::new(0)));
    let (counter, (batches, mut ended)) = (applied.clone(), tokio::sync::mpsc::unbounded_channel());
    let projection = graph.projection("vertices", &topic, Start::Beginning, async move |tx, messages| {
        let (mut batch, started) = (Batch::new(), Instant::now());
        for message in messages {
            let vertex: Value = message.payload()?;
            batch.upsert_vertex(vertices.key(&vertex["k"]), &vertex);
        }
        counter.fetch_add(tx.write(&batch).await?.len() as u64, Relaxed);
        Ok(batches.send(started.elapsed())?)
    });
    projection.subscribe().await.unwrap();
    graph.subscriptions().pause("vertices").await.unwrap();
    let mut running = Vec::new();
    for _ in 0..consumers {
        running.push(projection.start().await.unwrap());
    }
    let first = store.progress.vertices.fetch_add(backlog, Relaxed);
    let draft = |number: u64| Draft::new(&topic, &number.to_string(), "created", Shape::Text.vertex(number, 0));
    graph.publish_all(&(first..first + backlog).map(draft).collect::<Vec<_>>()).await.unwrap();

    let (started, mut latencies) = (Instant::now(), Vec::new());
    graph.subscriptions().resume("vertices").await.unwrap();
    while applied.load(Relaxed) < backlog {
        latencies.extend(ended.recv().await);
    }
    // Waits for the last commits.
    for consumer in running {
        consumer.shutdown().await.unwrap();
    }
    Sample::new(backlog as usize, started.elapsed(), latencies)
}

async fn events(bench: &mut Bench, url: &str) {
    let size = bench.by_size(100, 20_000, 100_000);
    let (loud, quiet) =
        (Store::new(url, None, Shape::Text, size).await, Store::new(url, None, Shape::Text, size).await);
    loud.guarded().graph.vertex_label("V", Shape::Text.key_names()).change_events(true).await.unwrap();
    for (title, kind, call, batch, callers) in [
        ("creates in transactions", Kind::Create, Call::InTransaction, 1, 8),
        ("updates that commit by themselves", Kind::Update, Call::SelfCommitting, 1, 64),
        ("batches of creates", Kind::Create, Call::SelfCommitting, bench.by_size(20, 1000, 1000), 2),
    ] {
        let work = Work { kind, call, batch, time: bench.time() };
        let contenders = vec![
            loud.contender(&[callers], work).await.named(format!("**graph-once** with change events ×{callers}")),
            quiet.contender(&[callers], work).await.named(format!("without ×{callers}")),
        ];
        bench.compare("events", title, contenders).await;
    }
    loud.check().await;
    let events: i64 = loud.checker.query_one("SELECT count(*) FROM graph_once.messages", &[]).await.unwrap().get(0);
    let writes = loud.progress.vertices.load(Relaxed) - size + loud.progress.updates.load(Relaxed);
    assert_eq!(events.unsigned_abs(), writes, "one event for each write");
}
