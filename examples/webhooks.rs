//! One graph is mirrored into another over HTTP, through a receiver that fails, stalls and loses replies.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use graph_once::consumer::Start;
use graph_once::testing::TestDatabase;
use graph_once::webhook::{Allow, Mirror, NewEndpoint, Secret, Sender, Verifier};
use graph_once::{EdgeLabel, Graph, Result, VertexLabel};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const WRITES: u32 = 300;
const TIMEOUT: Duration = Duration::from_millis(100);

type Tally = Arc<Mutex<BTreeMap<&'static str, usize>>>;

async fn misbehave(State(tally): State<Tally>, request: Request, next: Next) -> Response {
    let note = |what| *tally.lock().unwrap().entry(what).or_default() += 1;
    match fastrand::u8(..20) {
        0 | 1 => {
            note("failed");
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        }
        2 => {
            note("stalled, and applied after the sender had given up");
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, 1 << 20).await.unwrap_or_default();
            tokio::spawn(async {
                tokio::time::sleep(TIMEOUT * 2).await;
                next.run(Request::from_parts(head, body.into())).await
            });
            std::future::pending().await
        }
        3 => {
            note("applied, and the reply was lost");
            next.run(request).await;
            std::future::pending().await
        }
        _ => {
            note("answered");
            next.run(request).await
        }
    }
}

async fn declare(graph: &Graph, change_events: bool) -> Result<(VertexLabel, EdgeLabel)> {
    let people = graph.vertex_label("Person", ["id"]).change_events(change_events).await?;
    Ok((people, graph.edge_label("KNOWS").change_events(change_events).await?))
}

async fn write_at_random(graph: &Graph, people: &VertexLabel, knows: &EdgeLabel) -> Result<()> {
    for step in 0..WRITES {
        let (a, b) = (people.key(fastrand::u8(..12)), people.key(fastrand::u8(..12)));
        match fastrand::u8(..10) {
            ..3 => graph.upsert_vertex(a, json!({"step": step})).await?,
            3..8 => graph.upsert_edge(knows.key(&a, &b).create_endpoints(), json!({"step": step})).await?,
            8 => graph.delete_edge(knows.key(&a, &b)).await?,
            _ => graph.delete_vertex(a).await?,
        };
    }
    Ok(())
}

async fn rows(graph: &Graph, query: &str) -> Result<Vec<String>> {
    let rows = graph.cypher(query, ()).await?;
    let mut rows = rows.iter().map(|row| Ok(row.get::<Value>(0)?.to_string())).collect::<Result<Vec<_>>>()?;
    rows.sort();
    Ok(rows)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("Starting Apache AGE...");
    let database = TestDatabase::for_example().await?;
    let (source, copy) =
        (Graph::connect(database.url(), "source").await?, Graph::connect(database.url(), "copy").await?);
    let (secret, tally) = (Secret::generate()?, Tally::default());

    let (people, knows) = declare(&copy, false).await?;
    let mirror = Mirror::new().vertices(&people).edges(&knows);
    let receiver = mirror.into_receiver(&copy, "source", Verifier::new([secret.clone()])?);
    let faults = middleware::from_fn_with_state(tally.clone(), misbehave);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/hooks", listener.local_addr()?);
    tokio::spawn(
        axum::serve(listener, Router::new().route("/hooks", receiver.into_route()).layer(faults)).into_future(),
    );

    let (people, knows) = declare(&source, true).await?;
    let webhooks = source.webhooks().allow(Allow::LOCAL);
    webhooks
        .add(NewEndpoint::new("copy", &url, [source.change_topic().await?], Start::Beginning).secret(secret))
        .await?;
    let retry = Sender::RETRY.min(TIMEOUT / 20).max(TIMEOUT);
    let sending = webhooks.sender().retry(retry).timeout(TIMEOUT).start().await?;

    println!("\n{WRITES} random upserts and deletes go to the source. The receiver's requests were:");
    write_at_random(&source, &people, &knows).await?;
    while webhooks.subscriptions().status("copy").await?.lag > 0 {
        tokio::time::sleep(TIMEOUT).await;
    }
    sending.shutdown().await?;
    // The stalled requests have yet to land.
    tokio::time::sleep(TIMEOUT * 3).await;
    tally.lock().unwrap().iter().for_each(|(what, count)| println!("{count:>5} {what}"));

    println!();
    for (what, query) in [
        ("vertices", "MATCH (n:Person) RETURN properties(n)"),
        ("edges", "MATCH (a)-[e:KNOWS]->(b) RETURN [a.id, b.id, properties(e)]"),
    ] {
        let original = rows(&source, query).await?;
        assert_eq!(rows(&copy, query).await?, original);
        println!("Both graphs have the same {} {what}.", original.len());
    }
    assert_eq!(webhooks.subscriptions().status("copy").await?.dead_letters, 0);
    Ok(())
}
