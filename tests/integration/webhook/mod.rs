//! Webhooks, out and in. Every server here is the test's own, on 127.0.0.1.

mod addresses;
mod mirroring;
mod receiving;
mod sending;

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use graph_once::consumer::{Retry, Running, Start};
use graph_once::log::Topic;
use graph_once::webhook::{Allow, Endpoint, NewEndpoint, Secret, Sender, Webhooks};
use serde_json::Value;
use tokio::net::TcpListener;

use crate::log::Seen;
use crate::support::{World, eventually};

const QUICK: Retry = Sender::RETRY.min(Duration::from_millis(1)).max(Duration::from_millis(5));

/// Serves `app` until the test's runtime ends, and returns its URL.
pub async fn serve(app: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

#[derive(Clone)]
struct Received {
    headers: HeaderMap,
    body: Bytes,
}

impl Received {
    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// By the judgement of the specification's own library.
    fn is_signed_by(&self, secret: &Secret) -> bool {
        standardwebhooks::Webhook::new(&secret.expose()).unwrap().verify(&self.body, &self.headers).is_ok()
    }
}

/// A server that notes each request. `answer` gets the request's number, from 1, and the request.
async fn listener<F>(answer: impl Fn(usize, Received) -> F + Clone + Send + Sync + 'static) -> (String, Seen<Received>)
where
    F: Future<Output: IntoResponse> + Send,
{
    let (notes, seen) = Seen::pair();
    let handle = async move |headers, body| {
        let received = Received { headers, body };
        answer(notes.push(received.clone()), received).await.into_response()
    };
    (serve(Router::new().fallback(handle)).await, seen)
}

/// A world with the topic `events`, of one partition.
struct Outbox {
    world: World,
    topic: Topic,
    webhooks: Webhooks,
}

impl Outbox {
    async fn new() -> Self {
        let world = World::new().await;
        let topic = world.graph.topic("events").partitions(1).await.unwrap();
        Self { webhooks: world.graph.webhooks().allow(Allow::LOCAL), topic, world }
    }

    async fn add(&self, name: &str, url: &str) -> Secret {
        self.webhooks.add(NewEndpoint::new(name, url, [&self.topic], Start::Beginning)).await.unwrap()
    }

    async fn publish(&self, numbers: impl IntoIterator<Item = i64>) {
        crate::log::publish(&self.world.graph, &self.topic, numbers).await;
    }

    async fn send(&self) -> Running {
        self.webhooks.sender().retry(QUICK).poll_interval(Duration::from_millis(50)).start().await.unwrap()
    }

    /// The first endpoint, once `holds` is true of it.
    async fn endpoint_when(&self, holds: impl Fn(&Endpoint) -> bool) -> Endpoint {
        let mut endpoint = None;
        let look = async || holds(endpoint.insert(self.webhooks.list().await.unwrap().remove(0)));
        eventually("the endpoint", look).await;
        endpoint.unwrap()
    }
}
