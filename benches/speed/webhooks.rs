//! Webhook deliveries beside a bare HTTP client, to a server in this process.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use graph_once::Graph;
use graph_once::consumer::Start;
use graph_once::log::{Draft, Topic};
use graph_once::webhook::{Allow, NewEndpoint};
use tokio::sync::watch;

use crate::data::Shape;
use crate::harness::{Bench, Contender, Sample, drive};

/// What the server has been sent.
#[derive(Default)]
struct Inbox {
    count: usize,
    last_body: Bytes,
    goal: usize,
}

pub async fn run(bench: &mut Bench) {
    if !bench.wants("webhooks") {
        return;
    }
    let inbox = watch::Sender::new(Inbox::default());
    let notes = inbox.clone();
    let note = async move |body: Bytes| {
        // Wakes the clock only now and then, since that would slow the deliveries down.
        notes.send_if_modified(|it| {
            *it = Inbox { count: it.count + 1, last_body: body, goal: it.goal };
            it.count == it.goal
        });
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let server = tokio::spawn(axum::serve(listener, Router::new().fallback(note)).into_future());

    for (endpoints, deliveries) in [(1, bench.by_size(20, 3000, 10_000)), (100, bench.by_size(200, 20_000, 50_000))] {
        let database = bench.database().await;
        let graph = Graph::connect(database.url(), "hooks").await.unwrap();
        // As for change events: one partition, so each endpoint gets one request at a time.
        let topic = graph.topic("events").partitions(1).await.unwrap();
        let webhooks = graph.webhooks().allow(Allow::LOCAL);
        for number in 0..endpoints {
            webhooks.add(NewEndpoint::new(&number.to_string(), &url, [&topic], Start::Now)).await.unwrap();
        }
        let sending = webhooks.sender().start().await.unwrap();
        let (published, time) = (AtomicUsize::new(0), bench.time());
        let ours = || {
            let messages = deliveries / endpoints;
            let first = published.fetch_add(messages, Relaxed);
            deliver(&graph, &topic, first..first + messages, deliveries, &inbox)
        };
        let contenders = vec![
            Contender::new("**graph-once**", ours),
            Contender::new(format!("bare client ×{endpoints}"), || post_bare(&url, endpoints, time, &inbox)),
        ];
        let title = if endpoints == 1 { "deliveries to one endpoint" } else { "deliveries to 100 endpoints" };
        bench.compare("webhooks", title, contenders).await;
        sending.shutdown().await.unwrap();
        assert!(webhooks.list().await.unwrap().iter().all(|it| it.status.lag == 0 && it.status.dead_letters == 0));
    }
    server.abort();
}

/// From publishing a backlog to its last delivery. A latency is the mean time of one request over a hundredth of it.
async fn deliver(
    graph: &Graph,
    topic: &Topic,
    numbers: std::ops::Range<usize>,
    deliveries: usize,
    inbox: &watch::Sender<Inbox>,
) -> Sample {
    let draft = |number: usize| Draft::new(topic, "key", &number.to_string(), Shape::Text.vertex(number as u64, 0));
    let (endpoints, drafts) = (deliveries / numbers.len(), numbers.map(draft).collect::<Vec<_>>());
    let (before, mut watcher, started) = (inbox.borrow().count, inbox.subscribe(), Instant::now());
    graph.publish_all(&drafts).await.unwrap();
    let mut gaps = Vec::new();

    let stride = (deliveries / 100).max(1);
    for goal in (stride..=deliveries).step_by(stride) {
        let began = Instant::now();
        inbox.send_modify(|it| it.goal = before + goal);
        watcher.wait_for(|it| it.count >= before + goal).await.unwrap();
        gaps.push(began.elapsed() * endpoints as u32 / stride as u32);
    }
    let sample = Sample::new(deliveries, started.elapsed(), gaps);
    assert_eq!(inbox.borrow().count - before, deliveries, "each delivery comes once");
    sample
}

/// Posts the last delivery's body again and again, with no signature and no database.
async fn post_bare(url: &str, callers: usize, time: Duration, inbox: &watch::Sender<Inbox>) -> Sample {
    #[allow(deprecated, reason = "ring is the provider that the crate builds with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let (url, body): (Arc<str>, _) = (url.into(), inbox.borrow().last_body.clone());
    let post = move |_| {
        let request = client.post(&*url).body(body.clone()).send();
        async { usize::from(request.await.unwrap().status().is_success()) }
    };
    drive(callers, time, post).await
}
