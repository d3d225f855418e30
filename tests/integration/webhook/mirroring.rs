//! One graph kept equal to another.

use std::time::Duration;

use axum::http::StatusCode;
use graph_once::Graph;
use graph_once::consumer::{Letters, Start};
use graph_once::webhook::{Mirror, NewEndpoint, Secret, Verifier};
use serde_json::json;

use super::{Outbox, Received, listener};
use crate::log::caught_up;
use crate::log::changes::emit_changes;
use crate::support::{World, race};

/// Sends the source's changes to a mirror in `copy`. `fault` may give a status in place of applying a request.
async fn mirror_into(source: &Outbox, copy: &World, fault: fn(usize) -> Option<u16>) {
    let secret = Secret::generate().unwrap();
    let mirror = Mirror::new().vertices(&copy.people).edges(&copy.knows);
    let receiver = mirror.into_receiver(&copy.graph, "source", Verifier::new([secret.clone()]).unwrap());
    let (url, _) = listener(move |number, Received { headers, body }| {
        let receiver = receiver.clone();
        async move {
            if let Some(status) = fault(number) {
                return (StatusCode::from_u16(status).unwrap(), String::new());
            }
            let reply = receiver.receive(|name| headers.get(name)?.to_str().ok(), &body).await;
            // Now and then the answer is lost.
            (StatusCode::from_u16(if number % 7 == 6 { 502 } else { reply.status() }).unwrap(), reply.text())
        }
    })
    .await;
    let endpoint = NewEndpoint::new("mirror", &url, ["changes:social"], Start::Beginning).secret(secret);
    source.webhooks.add(endpoint).await.unwrap();
}

async fn contents(world: &World) -> Vec<String> {
    let vertices = world.cypher("MATCH (n:Person) RETURN properties(n)").await;
    let edges = world.cypher("MATCH (a)-[e:KNOWS]->(b) RETURN [a.email, b.email, properties(e)]").await;
    let mut all: Vec<_> = vertices.iter().chain(&edges).map(|it| it.to_string()).collect();
    all.sort();
    all
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mirror_ends_equal_under_racing_writers_deletes_and_swept_claims() {
    let (source, copy) = (Outbox::new().await, World::new().await);
    emit_changes(&source.world.graph).await;
    mirror_into(&source, &copy, |number| number.is_multiple_of(11).then_some(503)).await;
    let _sending = [source.send().await, source.send().await];
    // With no retention a sweep takes the claims of what was deleted, so versions start again.
    let graph =
        Graph::builder().retention(Duration::ZERO).connect(source.world.database.url(), "social").await.unwrap();
    race(4, |racer, barrier| {
        let (graph, people, knows) = (graph.clone(), source.world.people.clone(), source.world.knows.clone());
        async move {
            let mut random = fastrand::Rng::with_seed(racer as u64);
            barrier.wait().await;
            for step in 0..60 {
                let (a, b) = (people.key(random.u8(..6)), people.key(random.u8(..6)));
                let props = json!({format!("p{}", random.u8(..3)): random.bool().then_some(step)});
                let written = match random.u8(..10) {
                    ..3 => graph.upsert_vertex(a, props).await.map(drop),
                    3..7 => graph.upsert_edge(knows.key(&a, &b).create_endpoints(), props).await.map(drop),
                    7 => graph.delete_edge(knows.key(&a, &b)).await.map(drop),
                    _ => graph.delete_vertex(a).await.and(graph.sweep().await).map(drop),
                };
                written.unwrap();
            }
        }
    })
    .await;
    // In some orders the deletes leave no edge to compare.
    let last = source.world.knows.key(&source.world.people.key(0), &source.world.people.key(1));
    graph.upsert_edge(last.create_endpoints(), json!({})).await.unwrap();
    let endpoint = source.endpoint_when(|it| it.status.lag == 0).await;
    assert_eq!(endpoint.status.dead_letters, 0);
    assert_eq!(contents(&copy).await, contents(&source.world).await);
}

#[tokio::test]
async fn a_dead_letter_that_is_sent_again_undoes_nothing_newer() {
    let (source, copy) = (Outbox::new().await, World::new().await);
    let World { graph, people, knows, .. } = &source.world;
    emit_changes(graph).await;
    mirror_into(&source, &copy, |number| (number <= 3).then_some(404)).await;
    let (ada, bob) = (people.key("ada"), people.key("bob"));
    graph.upsert_edge(knows.key(&ada, &bob).create_endpoints(), json!({})).await.unwrap();
    graph.upsert_vertex(&ada, json!({"name": "Ada"})).await.unwrap();
    graph.delete_vertex(&bob).await.unwrap();
    let _sending = source.send().await;
    assert_eq!(source.endpoint_when(|it| it.status.lag == 0).await.status.dead_letters, 3);

    source.webhooks.subscriptions().retry_dead_letters("mirror", Letters::All).await.unwrap();
    source.endpoint_when(|it| it.status.dead_letters == 0).await;
    assert_eq!(contents(&copy).await, [json!({"email": "ada", "name": "Ada"}).to_string()]);
}

#[tokio::test]
async fn a_label_that_the_mirror_lacks_or_keys_differently_is_a_dead_letter_that_says_so() {
    let (source, copy) = (Outbox::new().await, World::new().await);
    let graph = source.world.graph.sibling("other").await.unwrap();
    for (name, key) in [("Person", ["email", "tenant"]), ("Secret", ["a", "b"])] {
        let label = graph.vertex_label(name, key).change_events(true).await.unwrap();
        graph.upsert_vertex(label.key((1, 2)), json!({})).await.unwrap();
    }
    source.publish([1]).await;
    let secret = Secret::generate().unwrap();
    let receiver = Mirror::new().vertices(&copy.people).into_receiver(
        &copy.graph,
        "other",
        Verifier::new([secret.clone()]).unwrap(),
    );
    let url = super::serve(axum::Router::new().route("/", receiver.into_route())).await;
    let endpoint = NewEndpoint::new("mirror", &url, ["changes:other", "events"], Start::Beginning).secret(secret);
    source.webhooks.add(endpoint).await.unwrap();
    let _sending = source.send().await;
    caught_up(&graph, "mirror").await;

    let letters = source.webhooks.subscriptions().dead_letters("mirror", 0, 10).await.unwrap();
    for says in ["no label \"Person\" keyed by", "no label \"Secret\"", "only change events"] {
        assert!(letters.iter().any(|it| it.error.contains("422") && it.error.contains(says)), "{says}");
    }
    assert_eq!(copy.count("()").await, 0);
}

#[tokio::test]
async fn a_mirror_erases_its_copy_under_each_key_that_it_had_however_far_it_had_come() {
    for (vertices_have_events, sees_merge) in [(true, false), (false, false), (true, true)] {
        let (source, copy) = (Outbox::new().await, World::new().await);
        let World { graph, people, knows, .. } = &source.world;
        emit_changes(graph).await;
        emit_changes(&copy.graph).await;
        graph.vertex_label("Person", ["email"]).change_events(vertices_have_events).await.unwrap();
        mirror_into(&source, &copy, |_| None).await;
        let [alias, ada, bob, cy] = ["alias", "ada", "bob", "cy"].map(|email| people.key(email));
        graph.upsert_edge(knows.key(&alias, &bob).create_endpoints(), json!({"secret": 1})).await.unwrap();
        if sees_merge {
            graph.merge_vertices(&alias, &ada).await.unwrap();
        }
        let sending = source.send().await;
        source.endpoint_when(|it| it.status.lag == 0).await;
        sending.shutdown().await.unwrap();
        assert_eq!(contents(&copy).await.len(), 3);

        graph.merge_vertices(&alias, &ada).await.unwrap();
        graph.upsert_edge(knows.key(&cy, &ada).create_endpoints(), json!({"secret": 2})).await.unwrap();
        graph.erase_vertex(&ada).await.unwrap();
        graph.upsert_edge(knows.key(&bob, &cy), json!({})).await.unwrap();
        let _sending = source.send().await;
        assert_eq!(source.endpoint_when(|it| it.status.lag == 0).await.status.dead_letters, 0);
        assert_eq!(contents(&copy).await, contents(&source.world).await);
        assert_eq!(
            copy.rows_in("graph_once.messages WHERE concat(change, before, after) ~ 'ada|alias|secret'").await,
            0
        );
    }
}
