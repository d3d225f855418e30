//! One contender's graph: what to write to it next, and whether it came out right.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use graph_once::{Batch, EdgeLabel, Graph, VertexKey, VertexLabel};
use serde_json::json;
use tokio::sync::Mutex;
use tokio_postgres::Client;

use crate::baselines::{Baseline, Connection};
use crate::data::{Item, Shape};
use crate::harness::{Contender, Sample, client, drive};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Create,
    Update,
    /// Every caller updates one vertex.
    HotUpdate,
    /// The same requests again and again.
    Replay,
    Edge,
    /// Every edge ends at one vertex.
    HubEdge,
}

/// How the product is called.
#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    InTransaction,
    SelfCommitting,
    WithoutReceipts,
}

#[derive(Clone, Copy)]
pub struct Work {
    pub kind: Kind,
    pub call: Call,
    /// Writes in one call.
    pub batch: usize,
    pub time: Duration,
}

#[derive(Clone)]
pub struct Guarded {
    pub graph: Graph,
    pub vertices: VertexLabel,
    pub edges: EdgeLabel,
}

impl Guarded {
    pub async fn connect(url: &str, name: &str, shape: Shape) -> Self {
        let graph = Graph::connect(url, name).await.unwrap();
        let vertices = graph.vertex_label("V", shape.key_names()).await.unwrap();
        Self { edges: graph.edge_label("E").await.unwrap(), vertices, graph }
    }
}

enum Way {
    Guarded(Guarded),
    Baseline(Baseline, Vec<Mutex<Option<Connection>>>),
}

/// What has been written to a graph.
#[derive(Default)]
pub struct Progress {
    pub vertices: AtomicU64,
    pub edges: AtomicU64,
    hub_edges: AtomicU64,
    pub updates: AtomicU64,
    requests: AtomicU64,
    replays: AtomicU64,
}

pub struct Store {
    way: Way,
    url: String,
    name: String,
    shape: Shape,
    /// How many vertices it had at first. The last is the hub and the hot key.
    pub size: u64,
    is_old_age: bool,
    pub progress: Arc<Progress>,
    pub checker: Arc<Client>,
}

impl Store {
    /// A graph of `size` vertices, for `baseline` or else for the product.
    pub async fn new(url: &str, baseline: Option<Baseline>, shape: Shape, size: u64) -> Arc<Self> {
        static STORES: AtomicU64 = AtomicU64::new(0);
        let (name, checker) = (format!("graph{}", STORES.fetch_add(1, Relaxed)), Arc::new(client(url).await));
        let is_old_age = checker
            .query_one("SELECT extversion < '1.6' FROM pg_extension WHERE extname = 'age'", &[])
            .await
            .unwrap()
            .get(0);
        let way = Self::way(url, &name, baseline, shape).await;
        let store =
            Arc::new(Self { way, url: url.into(), name, shape, size, is_old_age, progress: Arc::default(), checker });
        match baseline {
            Some(baseline) => {
                baseline.install(&store.checker, &store.name, shape, size, is_old_age).await;
                store.progress.vertices.store(size, Relaxed);
            }
            None => store.fill(Kind::Create, size).await,
        }
        store.settle().await;
        store
    }

    async fn way(url: &str, name: &str, baseline: Option<Baseline>, shape: Shape) -> Way {
        match baseline {
            Some(baseline) => Way::Baseline(baseline, (0..64).map(|_| Mutex::default()).collect()),
            None => Way::Guarded(Guarded::connect(url, name, shape).await),
        }
    }

    /// The same graph, reached at another address.
    pub async fn through(&self, url: &str) -> Arc<Self> {
        let way = Self::way(url, &self.name, self.baseline(), self.shape).await;
        Arc::new(Self {
            way,
            url: url.into(),
            name: self.name.clone(),
            progress: self.progress.clone(),
            checker: self.checker.clone(),
            ..*self
        })
    }

    fn baseline(&self) -> Option<Baseline> {
        if let Way::Baseline(baseline, _) = self.way { Some(baseline) } else { None }
    }

    pub fn guarded(&self) -> &Guarded {
        let Way::Guarded(guarded) = &self.way else { panic!("a baseline has no guard") };
        guarded
    }

    pub fn key(&self, number: u64) -> VertexKey {
        self.guarded().vertices.key(self.shape.key(number))
    }

    /// Writes `count` more vertices or edges, untimed.
    pub async fn fill(self: &Arc<Self>, kind: Kind, count: u64) {
        let (store, taken) = (self.clone(), Arc::new(AtomicU64::new(0)));
        let fill = move |caller| {
            let (store, batch) =
                (store.clone(), count.saturating_sub(taken.fetch_add(1000, Relaxed)).min(1000) as usize);
            async move { store.call(caller, Work { kind, call: Call::WithoutReceipts, batch, time: Duration::MAX }).await }
        };
        drive(2, Duration::MAX, fill).await;
    }

    /// Does now what autovacuum would otherwise do during somebody's turn.
    pub async fn settle(&self) {
        let claims = if self.baseline().is_none() { ", graph_once.claims" } else { "" };
        self.checker.batch_execute(&format!(r#"VACUUM ANALYZE {}."V"{claims}"#, self.name)).await.unwrap();
    }

    /// The ends of the `number`th edge. None touches the hub.
    pub fn edge(&self, number: u64) -> (u64, u64) {
        let from = self.scattered(number);
        (from, self.scattered(from + number / (self.size - 1) + 1))
    }

    /// Each of the first vertices but the hub in turn, in steps that jump across the whole table.
    pub fn scattered(&self, number: u64) -> u64 {
        const PRIME: u64 = 2_654_435_761;
        number * PRIME % (self.size - 1)
    }

    fn next_item(&self, kind: Kind) -> Item {
        let (Progress { vertices, edges, hub_edges, updates, requests, replays }, hub) =
            (&*self.progress, self.size - 1);
        let next = |counter: &AtomicU64| counter.fetch_add(1, Relaxed);
        match kind {
            Kind::Create => Item::Vertex { number: next(vertices), stamp: 0 },
            Kind::Update => {
                let update = next(updates);
                Item::Vertex { number: self.scattered(update), stamp: update + 1 }
            }
            Kind::HotUpdate => Item::Vertex { number: hub, stamp: next(requests) + 1 },
            Kind::Replay => Item::Vertex { number: self.size + next(replays) % 1000, stamp: 0 },
            Kind::Edge => {
                let (from, to) = self.edge(next(edges));
                Item::Edge { from, to }
            }
            Kind::HubEdge => Item::Edge { from: self.scattered(next(hub_edges)), to: hub },
        }
    }

    async fn call(&self, caller: usize, work: Work) -> usize {
        let items: Vec<_> = (0..work.batch).map(|_| self.next_item(work.kind)).collect();
        let number = if work.kind == Kind::Replay { u64::MAX } else { self.progress.requests.fetch_add(1, Relaxed) };
        let request = format!("{:016x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        match &self.way {
            _ if items.is_empty() => {}
            Way::Guarded(guarded) => self.write_guarded(guarded, work.call, &items, &request).await.unwrap(),
            Way::Baseline(baseline, connections) => {
                let mut connection = connections[caller].lock().await;
                if connection.is_none() {
                    *connection =
                        Some(Connection::new(*baseline, &self.url, &self.name, self.shape, self.is_old_age).await);
                }
                connection.as_mut().unwrap().write(&items, &request).await;
            }
        }
        items.len()
    }

    async fn write_guarded(
        &self,
        guarded: &Guarded,
        call: Call,
        items: &[Item],
        request: &str,
    ) -> graph_once::Result<()> {
        let Guarded { graph, edges, .. } = guarded;
        let edge = |from, to| edges.key(&self.key(from), &self.key(to));
        match (items, call) {
            (&[Item::Vertex { number, stamp }], Call::InTransaction) => {
                let mut tx = graph.begin().await?;
                tx.upsert_vertex_once(self.key(number).request(request), self.shape.vertex(number, stamp)).await?;
                tx.commit().await
            }
            (&[Item::Vertex { number, stamp }], Call::SelfCommitting) => graph
                .upsert_vertex_once(self.key(number).request(request), self.shape.vertex(number, stamp))
                .await
                .map(drop),
            (&[Item::Edge { from, to }], Call::SelfCommitting) => {
                graph.upsert_edge_once(edge(from, to).request(request), json!({"weight": 1})).await.map(drop)
            }
            _ => {
                let mut batch = Batch::new();
                for &item in items {
                    match (item, call == Call::WithoutReceipts) {
                        (Item::Vertex { number, stamp }, true) => {
                            batch.upsert_vertex(self.key(number), self.shape.vertex(number, stamp))
                        }
                        (Item::Vertex { number, stamp }, false) => batch
                            .upsert_vertex_once(self.key(number).request(request), self.shape.vertex(number, stamp)),
                        (Item::Edge { from, to }, true) => batch.upsert_edge(edge(from, to), json!({"weight": 1})),
                        (Item::Edge { from, to }, false) => {
                            batch.upsert_edge_once(edge(from, to).request(request), json!({"weight": 1}))
                        }
                    };
                }
                graph.write(&batch).await.map(drop)
            }
        }
    }

    pub async fn run(self: &Arc<Self>, callers: usize, work: Work) -> Sample {
        let store = self.clone();
        drive(callers, work.time, move |caller| {
            let store = store.clone();
            async move { store.call(caller, work).await }
        })
        .await
    }

    /// This store at `work`, with whichever number of `callers` serves it best. Trying them also warms it up.
    pub async fn contender(self: &Arc<Self>, callers: &[usize], work: Work) -> Contender<'static> {
        let mut best = (0.0, callers[0]);
        for &count in callers {
            self.run(count, Work { time: Duration::ZERO, ..work }).await;
            let rate = self.run(count, Work { time: work.time / 3, ..work }).await.rate;
            best = if rate > best.0 { (rate, count) } else { best };
        }
        let (store, callers) = (self.clone(), best.1);
        let name = format!("{} ×{callers}", self.baseline().map_or("**graph-once**", Baseline::name));
        Contender::new(name, move || {
            let store = store.clone();
            async move { store.run(callers, work).await }
        })
    }

    /// A fast wrong answer is no result.
    pub async fn check(&self) {
        let count = async |rows: String| {
            self.checker.query_one(&format!("SELECT count(*) FROM {rows}"), &[]).await.unwrap().get::<_, i64>(0) as u64
        };
        let (Progress { vertices, edges, hub_edges, updates, .. }, name, others) =
            (&*self.progress, &self.name, self.size - 1);
        let who = self.baseline().map_or("graph-once", Baseline::name);
        assert_eq!(count(format!(r#"{name}."V""#)).await, vertices.load(Relaxed), "{who}: vertices");
        let stamp = if self.baseline() == Some(Baseline::PlainTable) {
            "properties ->> 'stamp'"
        } else {
            "agtype_object_field_text(properties, 'stamp')"
        };
        // The hot key may have a stamp too.
        let stamped = count(format!(r#"{name}."V" WHERE {stamp} <> '0'"#)).await;
        assert!(stamped.checked_sub(updates.load(Relaxed).min(others)).is_some_and(|more| more <= 1), "{who}: updates");
        if self.baseline() != Some(Baseline::PlainTable) {
            let expected = edges.load(Relaxed) + hub_edges.load(Relaxed).min(others);
            assert_eq!(count(format!(r#"{name}."E""#)).await, expected, "{who}: edges");
        }
    }
}
