//! Bad input gets a clear error and writes nothing, and no error shows a secret.

use std::collections::BTreeMap;
use std::error::Error as _;

use graph_once::{Error, ErrorKind, Graph};
use serde_json::json;

use crate::support::World;

pub fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, mentions: &str) {
    let error = result.expect_err(mentions);
    assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::InvalidInput, false), "{error}");
    assert!(error.to_string().contains(mentions), "{error}");
}

#[tokio::test]
async fn bad_keys_and_props_are_refused_and_the_transaction_goes_on() {
    let world = World::new().await;
    let (people, ada) = (&world.people, world.people.key("ada"));
    let elsewhere = world.graph.sibling("other").await.unwrap().vertex_label("Person", ["email"]).await.unwrap();
    let mut tx = world.graph.begin().await.unwrap();
    for (key, mentions) in [
        (people.key(None::<&str>), "null"),
        (people.key(json!({"name": "Ada"})), "null or missing"),
        (people.key(1.5), "string or a 64-bit"),
        (people.key(u64::MAX), "string or a 64-bit"),
        (people.key(("a", "b")), "one value for each"),
        (people.key("a\0"), "NUL"),
        (elsewhere.key("ada"), "another graph"),
    ] {
        assert_refused(tx.upsert_vertex_once(&key, json!({})).await, mentions);
        assert_refused(tx.vertex(&key).await, mentions);
        assert_refused(tx.upsert_edge(world.knows.key(&ada, &key).create_endpoints(), json!({})).await, mentions);
    }
    for (props, mentions) in [
        (json!("text"), "must be an object"),
        (json!(null), "must be an object"),
        (json!({"email": "bob"}), "another value than the key"),
        (json!({"email": null}), "another value than the key"),
    ] {
        assert_refused(tx.upsert_vertex_once(&ada, &props).await, mentions);
        assert_refused(tx.upsert_vertex(ada.on_create(&props), json!({})).await, mentions);
    }
    for number in [f64::NAN, f64::INFINITY] {
        assert_refused(tx.upsert_vertex(&ada, BTreeMap::from([("v", number)])).await, "NaN or infinite");
        assert_refused(tx.upsert_vertex(&ada, BTreeMap::from([("v", [Some(number as f32)])])).await, "NaN or infinite");
    }
    assert_refused(tx.upsert_vertex_once(ada.request(""), json!({})).await, "1 to 512 bytes");
    assert_refused(tx.upsert_vertex(ada.request("r"), json!({})).await, "_once");
    assert_refused(tx.delete_vertex_once(&ada).await, "needs a request id");
    assert_refused(tx.delete_vertex(ada.replace()).await, "takes only the options");

    tx.upsert_vertex(&ada, json!({})).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!((world.count("()").await, world.rows_in("graph_once.claims").await), (1, 1));
}

#[tokio::test]
async fn bad_names_and_settings_are_refused() {
    let world = World::new().await;
    for name in ["", "ab", "1st", "a b c", "semi;colon", "quo'te", &"g".repeat(64)] {
        assert_refused(world.graph.sibling(name).await, "no graph name");
    }
    assert_refused(world.graph.sibling("graph_once").await, "reserved");
    for name in ["", "1st", "a-b", "back`tick", "a\0", &"é".repeat(32)] {
        assert_refused(world.graph.vertex_label(name, ["k"]).await, "no label name");
        assert_refused(world.graph.edge_label(name).await, "no label name");
    }
    assert_refused(world.graph.vertex_label("Thing", [""; 0]).await, "key properties");
    assert_refused(world.graph.vertex_label("Thing", ["k", "k"]).await, "twice");
    assert_refused(Graph::builder().pool_size(0).connect(world.database.url(), "social").await, "pool_size");
    assert_eq!((world.rows_in("graph_once.graphs").await, world.rows_in("graph_once.labels").await), (1, 2));
}

#[tokio::test]
async fn errors_and_debug_show_no_password_and_no_property_value() {
    let world = World::new().await;
    let (graph, key, props) = (&world.graph, world.people.key("SECRET"), json!({"pin": "SECRET"}));
    let written = graph.upsert_vertex_once(&key, &props).await.unwrap();
    world.execute("ALTER TABLE social.\"Person\" ADD CHECK (agtype_object_field(properties, 'bad') IS NULL)").await;
    let wrong_password = format!("{}&password=SECRET", world.database.url());
    let errors = [
        graph.upsert_vertex_once(&key, json!({"pin": "SECRET2"})).await.unwrap_err(),
        graph.upsert_vertex(&key, json!({"email": "SECRET2"})).await.unwrap_err(),
        graph.upsert_vertex(&key, json!({"bad": "SECRET"})).await.unwrap_err(),
        graph.upsert_edge(world.knows.key(&key, &world.people.key("SECRET2")), &props).await.unwrap_err(),
        graph.cypher("CREATE (:Person {email: $email})", json!({"email": "SECRET"})).await.unwrap_err(),
        graph.transact(async |tx| tx.sql().execute("SELECT $1::text::integer", &[&"SECRET"]).await).await.unwrap_err(),
        written.properties.parse::<BTreeMap<String, i64>>().unwrap_err(),
        Graph::connect(&wrong_password, "social").await.unwrap_err(),
        Graph::connect("host=127.0.0.1 password=a SECRET=b", "social").await.unwrap_err(),
    ];
    let rows = graph.cypher("MATCH (n) RETURN n, n.pin", ()).await.unwrap();
    let mut shown =
        format!("{graph:?} {key:?} {:?} {written:?} {:?} {rows:?}", key.on_create(&props), graph.vertex(&key).await);
    for error in errors {
        shown += &format!("\n{error} {error:?} {:?}", error.source());
    }
    assert!(!shown.contains("SECRET"), "{shown}");
}
