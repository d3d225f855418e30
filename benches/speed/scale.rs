//! Writes to large graphs (S6, S7).

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use graph_once::testing::Image;

use crate::baselines::Baseline;
use crate::data::Shape;
use crate::harness::{Bench, Contender, drive};
use crate::store::{Call, Kind, Store, Work};
use crate::writes::{Field, Race, single};

pub async fn run(bench: &mut Bench) {
    let (small, large) = bench.by_size((1000, 2000), (10_000, 100_000), (10_000, 1_000_000));
    for version in ["1.8", "1.5"] {
        let wants_s7 = version == "1.5" && bench.wants("S7");
        if !bench.wants("S6") && !wants_s7 {
            continue;
        }
        let database = bench.database_on(Image::Age(version.into())).await;
        let mut field = Field::new(database.url(), Shape::Text, large);
        if wants_s7 {
            for (kind, title) in [(Kind::Update, "updates"), (Kind::Edge, "edges")] {
                let (title, work) =
                    (format!("{title} at {large} vertices, AGE 1.5"), single(bench, kind, Call::SelfCommitting));
                let baselines = &[(Baseline::LockedMerge, Some(50.0))];
                field
                    .race(bench, Race { target: "S7", title, work, callers: &[8], connections: &[2, 8], baselines })
                    .await;
            }
        }
        if bench.wants("S6") {
            // Its own database, so that its claims and receipts are few too.
            let other = bench.database_on(Image::Age(version.into())).await;
            flat_cost(
                bench,
                version,
                [field.store(None).await, Store::new(other.url(), None, Shape::Text, small).await],
            )
            .await;
        }
    }
}

/// Each graph has as many edges as vertices. Runs are short, so that the small one stays small.
async fn flat_cost(bench: &mut Bench, version: &str, stores: [Arc<Store>; 2]) {
    for store in &stores {
        store.fill(Kind::Edge, store.size.saturating_sub(store.progress.edges.load(Relaxed))).await;
        store.checker.batch_execute("VACUUM ANALYZE").await.unwrap();
    }
    let name = |store: &Store| format!("at {}", store.size);
    let time = bench.time().min(Duration::from_millis(400));
    for (kind, batch, title) in [
        (Kind::Update, 1, "updates"),
        (Kind::Update, 200, "batched updates"),
        (Kind::Create, 1, "creates"),
        (Kind::Edge, 1, "edges"),
    ] {
        let (work, mut contenders) = (Work { kind, call: Call::SelfCommitting, batch, time }, Vec::new());
        for store in &stores {
            contenders.push(
                store.contender(&[2], work).await.named(name(store)).target((!contenders.is_empty()).then_some(0.7)),
            );
        }
        bench.compare("S6", &format!("{title}, AGE {version}"), contenders).await;
    }
    for store in &stores {
        store.check().await;
    }

    // Edges from the last one back, and then vertices, each with the edges that it has.
    let per_round = bench.by_size(20, 300, 600);
    for (are_edges, title) in [(true, "edge deletes"), (false, "vertex deletes")] {
        let contender = |store: &Arc<Store>| {
            let (deleted, store) = (Arc::new(AtomicU64::new(0)), store.clone());
            Contender::new(name(&store), move || {
                let (deleted, store) = (deleted.clone(), store.clone());
                let (end, edges) = (deleted.load(Relaxed) + per_round, store.progress.edges.load(Relaxed));
                drive(2, Duration::MAX, move |_| {
                    let (store, next) =
                        (store.clone(), deleted.try_update(Relaxed, Relaxed, |n| (n < end).then_some(n + 1)));
                    async move {
                        let (Ok(number), guarded) = (next, store.guarded()) else { return 0 };
                        let (from, to) = store.edge(edges - 1 - number);
                        let written = match are_edges {
                            true => {
                                guarded
                                    .graph
                                    .delete_edge_once(
                                        guarded.edges.key(&store.key(from), &store.key(to)).request("delete"),
                                    )
                                    .await
                            }
                            false => {
                                guarded
                                    .graph
                                    .delete_vertex_once(store.key(store.scattered(number)).request("delete"))
                                    .await
                            }
                        };
                        assert_eq!(written.unwrap().outcome, graph_once::Outcome::Deleted);
                        1
                    }
                })
            })
        };
        bench
            .compare(
                "S6",
                &format!("{title}, AGE {version}"),
                vec![contender(&stores[0]), contender(&stores[1]).target(0.7)],
            )
            .await;
    }
}
