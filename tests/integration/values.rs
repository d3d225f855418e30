//! Values are stored exactly, or refused.

use std::collections::BTreeMap;

use fastrand::Rng;
use graph_once::{Agtype, ErrorKind, Numeric, Outcome};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::World;
use crate::support::random::{any_agtype, any_text};

/// Stores `props` by a create, a merge and an edge, and reads each back in other ways.
async fn assert_stored_exactly(world: &World, case: &str, props: &Value) {
    let (created, merged) = (world.people.key(format!("created {case}")), world.people.key(format!("merged {case}")));
    world.graph.upsert_vertex(&merged, json!({"first": 1})).await.unwrap();
    for (key, mut expected) in [(&created, json!({})), (&merged, json!({"first": 1}))] {
        expected["email"] = key.values().unwrap()[0].clone();
        expected.as_object_mut().unwrap().extend(props.as_object().unwrap().clone());
        expected.sort_all_objects();
        let written = world.graph.upsert_vertex_once(key, props).await.unwrap();
        let replayed = world.graph.upsert_vertex_once(key, props).await.unwrap();
        let read = world.graph.vertex(key).await.unwrap().unwrap();
        let plain =
            world.cypher(&format!("MATCH (n:Person) WHERE id(n) = {} RETURN properties(n)", read.id)).await.remove(0);
        for got in [written.properties.into(), replayed.properties.into(), read.properties.into(), plain] {
            // As text, which tells -0.0 from 0.0.
            assert_eq!(got.to_string(), expected.to_string(), "{case}");
        }
        assert_eq!(world.graph.upsert_vertex(key, props).await.unwrap().outcome, Outcome::Unchanged, "{case}");
    }
    let edge = world.knows.key(&created, &merged);
    world.graph.upsert_edge(&edge, props).await.unwrap();
    assert_eq!(Value::from(world.graph.edge(&edge).await.unwrap().unwrap().properties), *props, "{case}");
}

#[tokio::test]
async fn every_listed_case_is_stored_exactly_or_refused() {
    for world in World::for_each_writer().await {
        for line in include_str!("../fixtures/values.jsonl").lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            let (name, props) = (case["case"].as_str().unwrap(), &case["props"]);
            if case["expect"] == "refused" {
                let error = world.graph.upsert_vertex(world.people.key(name), props).await.unwrap_err();
                assert_eq!(error.kind(), ErrorKind::InvalidInput, "{name}");
                assert_eq!(world.count(&format!("(:Person {{email: '{name}'}})")).await, 0);
            } else {
                assert_stored_exactly(&world, name, props).await;
            }
        }
    }
}

#[tokio::test]
async fn any_agtype_survives_a_round_trip_through_the_server() {
    let (world, mut rng) = (World::new().await, Rng::with_seed(1));
    let echo = world.plain.prepare("SELECT $1::agtype").await.unwrap();
    for _ in 0..2000 {
        let value = any_agtype(&mut rng, 3);
        let back: Agtype = world.plain.query_one(&echo, &[&value]).await.unwrap().get(0);
        assert_eq!(back.to_string(), value.to_string());
    }
}

#[tokio::test]
async fn any_props_are_stored_exactly() {
    for world in World::for_each_writer().await {
        let mut rng = Rng::with_seed(2);
        for case in 0..40 {
            let props = (0..rng.u8(..6)).map(|_| (any_text(&mut rng), any_agtype(&mut rng, 3).into_json()));
            assert_stored_exactly(&world, &case.to_string(), &props.filter(|(_, value)| !value.is_null()).collect())
                .await;
        }
    }
}

#[tokio::test]
async fn any_key_finds_its_own_vertex_and_no_other() {
    let (world, mut rng) = (World::new().await, Rng::with_seed(3));
    let pairs = world.graph.vertex_label("Pair", ["it's \\ $write$ {{table}}", "b"]).await.unwrap();
    let mut keys = vec![
        json!([1, 2]),
        json!(["1", 2]),
        json!(["a", "b,c"]),
        json!(["a,b", "c"]),
        json!(["A", "b,c"]),
        json!(["null", ""]),
    ];
    keys.extend((0..200).map(|n| json!([any_text(&mut rng), n + 1000])));
    keys.push(json!([i64::MIN, i64::MAX]));
    for outcome in [Outcome::Created, Outcome::Unchanged] {
        for key in &keys {
            assert_eq!(world.graph.upsert_vertex(pairs.key(key), json!({})).await.unwrap().outcome, outcome, "{key}");
        }
    }
    assert_eq!(world.count("(:Pair)").await, 207);
}

#[tokio::test]
async fn vertices_edges_and_paths_decode_and_bind_again() {
    let world = World::new().await;
    let edge = world.knows.key(&world.people.key("ada"), &world.people.key("bob"));
    let written = world.graph.upsert_edge(edge.create_endpoints(), json!({"since": 1843})).await.unwrap();
    let path = world.graph.cypher("MATCH p = ()-[]->() RETURN p", ()).await.unwrap()[0].values()[0].clone();
    let Agtype::Path(parts) = &path else { panic!("{path}") };
    let [Agtype::Vertex(ada), Agtype::Edge(knows), Agtype::Vertex(bob)] = &parts[..] else { panic!("{path}") };
    assert_eq!(
        (ada.label.as_str(), &ada.properties["email"], &bob.properties["email"]),
        ("Person", &json!("ada"), &json!("bob"))
    );
    assert_eq!((Some(knows.id), Some((knows.start_id, knows.end_id))), (written.id, written.endpoints));
    assert_eq!(written.endpoints, Some((ada.id, bob.id)));
    assert_eq!(world.plain.query_one("SELECT $1::agtype", &[&path]).await.unwrap().get::<_, Agtype>(0), path);
}

#[tokio::test]
async fn the_users_own_types_go_in_and_come_out() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Person {
        email: String,
        nickname: Option<String>,
        embedding: Vec<f32>,
        scores: BTreeMap<u32, u64>,
    }
    let world = World::new().await;
    let ada =
        Person { email: "ada".into(), nickname: None, embedding: vec![0.1, -3.4e38], scores: [(1, u64::MAX)].into() };
    world.graph.upsert_vertex(world.people.key(&ada), &ada).await.unwrap();
    let stored = world.graph.vertex(&world.people.key("ada")).await.unwrap().unwrap();
    assert_eq!(stored.properties.parse::<Person>().unwrap(), ada);
}

#[tokio::test]
async fn a_numeric_keeps_its_digits_in_props_and_parameters_and_is_a_string_in_a_payload() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Account {
        price: Numeric,
        ledger: Vec<Numeric>,
    }
    const LONG: &str = "-12345678901234567890.123456789012345678901";
    let world = World::new().await;
    let (graph, ada) = (&world.graph, world.people.key("ada"));
    let account = Account { price: "19.90".parse().unwrap(), ledger: vec![LONG.parse().unwrap()] };
    let written = graph.upsert_vertex(&ada, &account).await.unwrap();
    assert_eq!(written.properties, json!({"email": "ada", "price": 19.9, "ledger": [LONG]}));
    assert_eq!(graph.vertex(&ada).await.unwrap().unwrap().properties, written.properties);
    assert_eq!(written.properties.parse::<Account>().unwrap().ledger, account.ledger);

    let rows = graph.cypher("MATCH (n) RETURN [n.price, n.ledger[0], n.price + $price]", &account).await.unwrap();
    assert_eq!(rows[0].values()[0].to_string(), format!("[19.90::numeric, {LONG}::numeric, 39.80::numeric]"));

    let topic = graph.topic("prices").await.unwrap();
    graph.publish(&topic, "ada", "first", &account).await.unwrap();
    let payload: String = world.plain.query_one("SELECT payload FROM graph_once.messages", &[]).await.unwrap().get(0);
    assert_eq!(payload, json!({"ledger": [LONG], "price": "19.90"}).to_string());

    let forged = json!({"price": {"\0numeric": "1::numeric, \"admin\": true, \"n\": 1"}});
    assert_eq!(graph.upsert_vertex(&ada, forged).await.unwrap_err().kind(), ErrorKind::InvalidInput);
}
