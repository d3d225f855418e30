//! Repeats of the `_once` writes.

use graph_once::{ErrorKind, Outcome};
use serde_json::json;

use crate::support::World;

#[tokio::test]
async fn a_replay_is_the_stored_response_even_after_the_vertex_changed() {
    for world in World::for_each_writer().await {
        let (graph, ada) = (&world.graph, world.people.key("ada"));
        let calls =
            [((&ada).into(), json!({"name": "Ada", "score": 1.0})), (ada.request("move"), json!({"city": "London"}))];
        let mut firsts = Vec::new();
        for (target, props) in calls.clone() {
            firsts.push(graph.upsert_vertex_once(target, props).await.unwrap());
        }
        assert_eq!(firsts[0].properties, json!({"email": "ada", "name": "Ada", "score": 1.0}));
        assert_eq!(firsts[1].properties, json!({"email": "ada", "name": "Ada", "score": 1.0, "city": "London"}));
        assert_eq!(world.cypher("MATCH (n:Person) RETURN id(n)").await, [firsts[0].id.unwrap()]);

        graph.upsert_vertex(&ada, json!({"name": "Countess", "city": null})).await.unwrap();
        for ((target, props), mut first) in calls.into_iter().zip(firsts) {
            assert!(!std::mem::replace(&mut first.replayed, true));
            assert_eq!(graph.upsert_vertex_once(target, props).await.unwrap(), first);
        }
        let stored = world.cypher("MATCH (n:Person) RETURN properties(n)").await;
        assert_eq!(stored, [json!({"email": "ada", "name": "Countess", "score": 1.0})]);
        assert_eq!(graph.vertex(&ada).await.unwrap().unwrap().version, 3);
    }
}

#[tokio::test]
async fn other_content_is_refused_and_the_transaction_goes_on() {
    let world = World::new().await;
    let ada = world.people.key("ada");
    let mut tx = world.graph.begin().await.unwrap();
    tx.upsert_vertex_once(&ada, json!({"n": 1})).await.unwrap();
    tx.upsert_vertex_once(ada.request("r"), json!({"n": 1})).await.unwrap();

    let reused = tx.upsert_vertex_once(&ada, json!({"n": 2})).await.unwrap_err();
    assert!(reused.kind() == ErrorKind::KeyReused && !reused.is_retryable());
    assert!(reused.to_string().contains("key.request(id)"), "{reused}");
    for (target, props) in [
        (ada.request("r"), json!({"n": 1.0})),
        (ada.request("r"), json!({"n": "1"})),
        (ada.request("r"), json!({"n": 1, "m": null})),
        (ada.request("r").replace(), json!({"n": 1})),
        (ada.request("r").on_create(json!({})), json!({"n": 1})),
        (ada.request("r").expect_version(1), json!({"n": 1})),
    ] {
        assert_eq!(tx.upsert_vertex_once(target, props).await.unwrap_err().kind(), ErrorKind::KeyReused);
    }
    assert_eq!(tx.delete_vertex_once(ada.request("r")).await.unwrap_err().kind(), ErrorKind::KeyReused);
    tx.commit().await.unwrap();
    assert_eq!(world.cypher("MATCH (n:Person) RETURN n.n").await, [1]);
}

#[tokio::test]
async fn one_request_id_may_write_many_entities() {
    let world = World::new().await;
    for email in ["ada", "bob"] {
        let written = world.graph.upsert_vertex_once(world.people.key(email).request("r"), json!({})).await.unwrap();
        assert_eq!((written.outcome, written.replayed), (Outcome::Created, false));
    }
}

#[tokio::test]
async fn a_request_outlives_a_delete_and_a_plain_key_does_not() {
    let world = World::new().await;
    let (graph, ada) = (&world.graph, world.people.key("ada"));
    graph.upsert_vertex_once(ada.request("r"), json!({})).await.unwrap();
    graph.upsert_vertex_once(&ada, json!({"n": 1})).await.unwrap();
    graph.delete_vertex_once(ada.request("d")).await.unwrap();

    assert!(graph.upsert_vertex_once(ada.request("r"), json!({})).await.unwrap().replayed);
    assert_eq!(world.count("(:Person)").await, 0);
    let again = graph.upsert_vertex_once(&ada, json!({"n": 2})).await.unwrap();
    assert_eq!((again.outcome, again.replayed, again.version), (Outcome::Created, false, 4));
    let delete = graph.delete_vertex_once(ada.request("d")).await.unwrap();
    assert_eq!((delete.outcome, delete.replayed), (Outcome::Deleted, true));
    assert_eq!(world.count("(:Person)").await, 1);
}

#[tokio::test]
async fn an_unchanged_write_leaves_the_row_and_the_version() {
    for world in World::for_each_writer().await {
        let ada = world.people.key("ada");
        let place = "SELECT hashtext(ctid::text)::bigint FROM social.\"Person\"";
        world.graph.upsert_vertex(&ada, json!({"n": 0.0, "m": {"a": [1, "x"]}})).await.unwrap();
        let before = world.number(place).await;
        let same = world.graph.upsert_vertex(&ada, json!({"m": {"a": [1, "x"]}, "gone": null})).await.unwrap();
        assert_eq!((same.outcome, same.version, world.number(place).await), (Outcome::Unchanged, 1, before));

        // agtype calls all of these equal.
        for (value, version) in [(json!(-0.0), 2), (json!(0), 3), (json!(0.0), 4)] {
            let written = world.graph.upsert_vertex(&ada, json!({"n": value})).await.unwrap();
            assert_eq!((written.outcome, written.version), (Outcome::Updated, version));
        }
    }
}
