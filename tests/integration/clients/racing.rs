//! Python processes, a sqlx service and a `Graph` on the same keys.

use std::process::Stdio;

use futures_util::future::join_all;
use graph_once::Graph;
use serde::Deserialize;
use serde_json::{Value, json};
use sqlx::PgPool;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;

use super::python::python;
use crate::support::World;

const KEYS: i64 = 20;

struct Request {
    id: String,
    props: Value,
}

impl Request {
    /// It sets the property `id`, to values that each client encodes in its own way.
    fn new(email: &str, id: &str) -> Self {
        let props = json!({"email": email, id: [i64::MIN, 0.1, 2.0, 1e-7, "é\n\"😀", {"b": null, "aa": true}]});
        Self { id: id.into(), props }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
struct Answer {
    id: i64,
    outcome: String,
    version: i64,
    replayed: bool,
    properties: Value,
}

enum Client {
    Python(Box<Child>),
    Sqlx(Graph, PgPool),
    Rust(Graph),
}

impl Client {
    async fn one_of_each_and_more_python(world: &World) -> Vec<Self> {
        let url = world.database.url();
        let connect = async || Graph::connect(url, "social").await.unwrap();
        let mut clients =
            vec![Self::Rust(connect().await), Self::Sqlx(connect().await, PgPool::connect(url).await.unwrap())];
        for _ in 0..3 {
            let mut racer = python(include_str!("racer.py"), &world.database);
            clients.push(Self::Python(racer.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap().into()));
        }
        clients
    }

    async fn send(&mut self, world: &World, Request { id, props }: &Request) -> Answer {
        let target = world.people.key(&props["email"]).request(id);
        let written = match self {
            Self::Python(process) => return ask(process, json!([id, props])).await,
            Self::Rust(graph) => graph.upsert_vertex_once(target, props).await.unwrap(),
            Self::Sqlx(graph, pool) => {
                let mut transaction = pool.begin().await.unwrap();
                let joined = graph.join(&mut transaction, async |tx| tx.upsert_vertex_once(target, props).await);
                let written = joined.await.unwrap();
                transaction.commit().await.unwrap();
                written
            }
        };
        let answer = json!({"id": written.id, "outcome": written.outcome.as_str(), "version": written.version,
            "replayed": written.replayed, "properties": written.properties});
        serde_json::from_value(answer).unwrap()
    }
}

async fn ask(process: &mut Child, question: Value) -> Answer {
    process.stdin.as_mut().unwrap().write_all(format!("{question}\n").as_bytes()).await.unwrap();
    let mut line = String::new();
    BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).await.unwrap();
    serde_json::from_str(&line).expect("Python failed, and printed why")
}

/// The barrier is the key's claim: it is held until every client waits for it in the server, and then rolled back.
async fn race(world: &World, clients: &mut [Client], requests: &[Request]) -> Vec<Answer> {
    let mut barrier = world.graph.begin().await.unwrap();
    barrier.upsert_vertex(world.people.key(&requests[0].props["email"]), json!({})).await.unwrap();
    let release = async {
        world.until_blocked(requests.len() as i64).await;
        barrier.rollback().await.unwrap();
    };
    let sends = clients.iter_mut().zip(requests).map(|(client, request)| client.send(world, request));
    tokio::join!(join_all(sends), release).0
}

#[tokio::test]
async fn every_clients_request_applies_to_one_vertex_and_replays_from_the_others() {
    let world = World::new().await;
    let mut clients = Client::one_of_each_and_more_python(&world).await;
    for key in 0..KEYS {
        let email = format!("{key}@example.org");
        let requests: Vec<_> = (0..clients.len()).map(|n| Request::new(&email, &format!("client{n}"))).collect();
        let answers = race(&world, &mut clients, &requests).await;
        let mut effects: Vec<_> = answers.iter().map(|it| (it.version, &*it.outcome)).collect();
        effects.sort();
        assert_eq!(effects, [(1, "created"), (2, "updated"), (3, "updated"), (4, "updated"), (5, "updated")]);
        assert!(answers.iter().all(|it| it.id == answers[0].id && !it.replayed), "{answers:?}");

        for (request, first) in requests.iter().zip(answers) {
            for client in &mut clients {
                assert_eq!(client.send(&world, request).await, Answer { replayed: true, ..first.clone() });
            }
        }
        let stored = world.cypher(&format!("MATCH (p:Person {{email: '{email}'}}) RETURN properties(p)")).await;
        assert!(requests.iter().all(|it| stored[0][&it.id] == it.props[&it.id]), "{stored:?}");
    }
    assert_eq!(world.count("(:Person)").await, KEYS);
}

#[tokio::test]
async fn a_request_that_all_clients_send_at_once_applies_once() {
    let world = World::new().await;
    let mut clients = Client::one_of_each_and_more_python(&world).await;
    for key in 0..KEYS {
        let requests: Vec<_> = clients.iter().map(|_| Request::new(&format!("{key}@example.org"), "signup")).collect();
        let answers = race(&world, &mut clients, &requests).await;
        let (applied, replays): (Vec<_>, Vec<_>) = answers.into_iter().partition(|it| !it.replayed);
        assert_eq!((applied.len(), &*applied[0].outcome, applied[0].version), (1, "created", 1));
        assert_eq!(replays, vec![Answer { replayed: true, ..applied[0].clone() }; clients.len() - 1]);
    }
    assert_eq!(world.count("(:Person)").await, KEYS);
}
