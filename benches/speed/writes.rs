//! Guarded writes beside the baselines (S1 to S5, S8, network, shapes).

use std::sync::Arc;
use std::time::Duration;

use crate::baselines::Baseline::{self, BareMerge, LockedMerge, OnConflict, PlainTable, Recipe, TunedRecipe};
use crate::data::Shape;
use crate::harness::Bench;
use crate::proxy::Proxy;
use crate::store::{Call, Kind, Store, Work};

/// Each contender's graph, made when it is first needed.
pub struct Field {
    url: String,
    shape: Shape,
    size: u64,
    stores: Vec<(Option<Baseline>, Arc<Store>)>,
    /// What the contenders connect through, if anything.
    pub proxy: Option<Proxy>,
}

pub struct Race<'a> {
    pub target: &'a str,
    pub title: String,
    pub work: Work,
    pub callers: &'a [usize],
    /// The numbers of connections to try each baseline with.
    pub connections: &'a [usize],
    pub baselines: &'a [(Baseline, Option<f64>)],
}

impl Field {
    pub fn new(url: &str, shape: Shape, size: u64) -> Self {
        Self { url: url.into(), shape, size, stores: Vec::new(), proxy: None }
    }

    pub async fn store(&mut self, baseline: Option<Baseline>) -> Arc<Store> {
        if !self.stores.iter().any(|(known, _)| *known == baseline) {
            self.stores.push((baseline, Store::new(&self.url, baseline, self.shape, self.size).await));
        }
        let (_, store) = self.stores.iter().find(|(known, _)| *known == baseline).unwrap();
        // Fresh connections each time, so that idle ones do not pile up.
        store.through(self.proxy.as_ref().map_or(&self.url, |proxy| &proxy.url)).await
    }

    pub async fn race(&mut self, bench: &mut Bench, race: Race<'_>) {
        let mut stores = vec![self.store(None).await];
        for &(baseline, _) in race.baselines {
            stores.push(self.store(Some(baseline)).await);
        }
        let mut contenders = vec![stores[0].contender(race.callers, race.work).await];
        for (store, &(_, ratio)) in stores[1..].iter().zip(race.baselines) {
            contenders.push(store.contender(race.connections, race.work).await.target(ratio));
        }
        bench.compare(race.target, &race.title, contenders).await;
        for store in stores {
            store.check().await;
        }
    }
}

pub fn single(bench: &Bench, kind: Kind, call: Call) -> Work {
    Work { kind, call, batch: 1, time: bench.time() }
}

fn batch(bench: &Bench, kind: Kind, call: Call) -> Work {
    Work { batch: bench.by_size(20, 1000, 1000), ..single(bench, kind, call) }
}

const VERTICES: [(Kind, &str); 2] = [(Kind::Create, "creates"), (Kind::Update, "updates")];

pub async fn run(bench: &mut Bench) {
    if !["S1", "S2", "S3", "S4", "S5", "S8", "network", "shapes"].iter().any(|target| bench.wants(target)) {
        return;
    }
    let database = bench.database().await;
    let mut field = Field::new(database.url(), Shape::Text, bench.by_size(2000, 20_000, 100_000));
    for target in ["S1", "S2", "S3"] {
        if bench.wants(target) {
            singles(bench, &mut field, target, &VERTICES).await;
        }
    }
    if bench.wants("network") {
        field.proxy = Some(Proxy::start(database.url(), Duration::from_millis(1)));
        for target in ["S1", "S2", "S3"] {
            singles(bench, &mut field, target, &[(Kind::Create, "creates, +1 ms")]).await;
        }
        field.proxy = None;
    }
    if bench.wants("S8") {
        for (kind, title) in [(Kind::HotUpdate, "updates of one key"), (Kind::HubEdge, "edges to one hub")] {
            let (work, baselines) = (single(bench, kind, Call::SelfCommitting), &[(LockedMerge, Some(5.0))]);
            field
                .race(
                    bench,
                    Race { target: "S8", title: title.into(), work, callers: &[64], connections: &[2, 8], baselines },
                )
                .await;
        }
    }
    if bench.wants("S5") {
        replays(bench, field.store(None).await).await;
    }
    if bench.wants("S4") {
        for (kind, title) in VERTICES.into_iter().chain([(Kind::Edge, "edges")]) {
            batches(bench, &mut field, "S4", kind, title).await;
        }
    }
    if bench.wants("shapes") {
        let all = [Shape::Integer, Shape::Composite, Shape::Wide, Shape::Embedding, Shape::Mixed];
        for shape in bench.by_size(&all[..], &all[2..3], &all[..]) {
            shapes(bench, *shape).await;
        }
    }
}

async fn singles(bench: &mut Bench, field: &mut Field, target: &str, kinds: &[(Kind, &str)]) {
    let many: &[_] = if field.proxy.is_some() { &[16, 64] } else { &[4, 8, 32] };
    let (call, callers, connections, baselines): (_, &[_], &[_], &[_]) = match target {
        "S1" => (
            Call::InTransaction,
            &[8],
            &[8],
            &[(Recipe, Some(3.0)), (TunedRecipe, Some(2.0)), (LockedMerge, None), (BareMerge, None)],
        ),
        "S2" => (Call::SelfCommitting, &[1], &[1], &[(BareMerge, Some(1.0)), (OnConflict, None)]),
        _ => (
            Call::SelfCommitting,
            &[64],
            many,
            &[(TunedRecipe, Some(6.0)), (OnConflict, Some(2.0)), (BareMerge, None), (PlainTable, None)],
        ),
    };
    for &(kind, title) in kinds {
        let work = single(bench, kind, call);
        field.race(bench, Race { target, title: title.into(), work, callers, connections, baselines }).await;
    }
}

async fn batches(bench: &mut Bench, field: &mut Field, target: &str, kind: Kind, title: &str) {
    for (call, receipts, baseline) in [
        (Call::SelfCommitting, "", (BareMerge, Some(4.0))),
        (Call::WithoutReceipts, ", no receipts", (OnConflict, Some(0.7))),
    ] {
        let (title, work) = (format!("{title}{receipts}"), batch(bench, kind, call));
        field
            .race(bench, Race { target, title, work, callers: &[2, 4], connections: &[2, 4], baselines: &[baseline] })
            .await;
    }
}

async fn replays(bench: &mut Bench, store: Arc<Store>) {
    let position = async || {
        store
            .checker
            .query_one("SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint", &[])
            .await
            .unwrap()
            .get::<_, i64>(0)
    };
    store.fill(Kind::Create, 1000).await;
    store.run(1, Work { batch: 1000, time: Duration::ZERO, ..single(bench, Kind::Replay, Call::SelfCommitting) }).await;
    for (callers, call, title) in [
        (1, Call::SelfCommitting, "replays"),
        (64, Call::SelfCommitting, "replays"),
        (8, Call::InTransaction, "replays in a transaction"),
    ] {
        let (replay, fresh) = (single(bench, Kind::Replay, call), single(bench, Kind::Create, call));
        let contenders = vec![
            store.contender(&[callers], replay).await,
            store.contender(&[callers], fresh).await.named("fresh writes").target(2.0),
        ];
        bench.compare("S5", title, contenders).await;
    }
    for (kind, title) in [(Kind::Replay, "replay"), (Kind::Create, "create"), (Kind::Update, "update")] {
        let (before, work) = (position().await, single(bench, kind, Call::SelfCommitting));
        let calls = store.run(1, work).await.rate * work.time.as_secs_f64();
        bench.note("S5", format!("{:.0} bytes of WAL per {title}", (position().await - before) as f64 / calls));
    }
    store.check().await;
}

async fn shapes(bench: &mut Bench, shape: Shape) {
    let database = bench.database().await;
    let size = if shape == Shape::Embedding { 200 } else { bench.by_size(200, 2000, 10_000) };
    let mut field = Field::new(database.url(), shape, size);
    let (title, work) = (format!("{shape:?}: S1 creates"), single(bench, Kind::Create, Call::InTransaction));
    field
        .race(
            bench,
            Race {
                target: "shapes",
                title,
                work,
                callers: &[8],
                connections: &[8],
                baselines: &[(TunedRecipe, Some(2.0))],
            },
        )
        .await;
    let mut work = batch(bench, Kind::Create, Call::SelfCommitting);
    // A thousand embeddings would keep the GIN index busy for most of a minute.
    work.batch = work.batch.min(if shape == Shape::Embedding { 20 } else { usize::MAX });
    let (title, baselines) =
        (format!("{shape:?}: batches of {}", work.batch), &[(BareMerge, Some(4.0)), (OnConflict, None)]);
    field.race(bench, Race { target: "shapes", title, work, callers: &[2], connections: &[2], baselines }).await;
}
