//! A value is the same from SQL and from Rust: as it is stored, and in a fingerprint.

use fastrand::Rng;
use graph_once::log::Published;
use graph_once::{Numeric, Outcome};
use serde_json::{Value, json};

use super::{refusal, row, rows, start};
use crate::support::random::{any_agtype, any_text};

const UPSERT_ONCE: &str = "outcome, replayed FROM graph_once.upsert_vertex_once('social', 'Person', $1::text::jsonb)";

#[tokio::test]
async fn every_listed_case_is_stored_as_from_rust_or_refused() {
    let (world, client) = start().await;
    for line in include_str!("../../fixtures/values.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let (name, mut props) = (case["case"].as_str().unwrap(), case["props"].clone());
        if let Some(props) = props.as_object_mut() {
            props.insert("email".into(), name.into());
        }
        let (key, text) = (world.people.key(name), props.to_string());
        if case["expect"] == "refused" {
            let error = rows(&client, UPSERT_ONCE, &[&text]).await.unwrap_err();
            // jsonb itself holds no NUL.
            assert!(["GO100", "22P05"].contains(&error.code().unwrap().code()), "{name}: {error:?}");
            assert_eq!(world.graph.vertex(&key).await.unwrap(), None);
            continue;
        }
        assert_eq!(row(&client, UPSERT_ONCE, &[&text]).await, "created false", "{name}");
        assert!(world.graph.upsert_vertex_once(&key, &props).await.unwrap().replayed, "{name}");
        // That compares the stored bytes.
        assert_eq!(world.graph.upsert_vertex(&key, &props).await.unwrap().outcome, Outcome::Unchanged, "{name}");
        let read = "properties = $1::text::jsonb FROM graph_once.vertex('social', 'Person', $1::text::jsonb)";
        assert_eq!(row(&client, read, &[&text]).await, "true", "{name}");
    }
}

/// A value as Rust sends it, and as JSON text.
fn any_value(rng: &mut Rng, depth: u8) -> (Value, String) {
    let digits = |rng: &mut Rng, most| -> String { (0..rng.usize(1..=most)).map(|_| rng.digit(10)).collect() };
    match rng.u8(..if depth == 0 { 7 } else { 9 }) {
        0 | 1 => {
            let floats = [f64::from_bits(rng.u64(..)), rng.f64() * 10_f64.powi(rng.i32(-20..45)), f64::from(rng.f32())];
            let edges = [1e15, 1e16, 1e23, 9.5e22, 1e40, 5e-324, f64::MAX, f64::MIN_POSITIVE, 0.0, 3.0, 19.9];
            let float = if rng.u8(..4) == 0 { rng.choice(edges) } else { rng.choice(floats) };
            let float = float.filter(|float| float.is_finite()).unwrap_or(0.5);
            // jsonb forgets an exponent, so a whole float is written out with its point.
            let text = if float.fract() == 0.0 && float.abs() < 1e40 {
                format!("{float}.0")
            } else {
                json!(float).to_string()
            };
            (json!(float), text)
        }
        2 => {
            let fraction = if rng.bool() { format!(".{}", digits(rng, 25)) } else { String::new() };
            let zeros = "0".repeat(rng.choice([0, 0, 1, 3, 42]).unwrap());
            let numeric: Numeric =
                format!("{}{}{fraction}{zeros}", rng.choice(["", "-"]).unwrap(), digits(rng, 22)).parse().unwrap();
            (json!(numeric), numeric.as_str().into())
        }
        3 => {
            let wide = rng.u64(..);
            (json!(wide), wide.to_string())
        }
        4..7 => {
            let scalar = any_agtype(rng, 0).into_json();
            let scalar = if scalar.is_f64() { json!(null) } else { scalar };
            (scalar.clone(), scalar.to_string())
        }
        7 => {
            let (values, texts): (Vec<_>, Vec<_>) = (0..rng.u8(..4)).map(|_| any_value(rng, depth - 1)).unzip();
            (values.into(), format!("[{}]", texts.join(",")))
        }
        _ => any_object(rng, depth - 1, Vec::new()),
    }
}

fn any_object(rng: &mut Rng, depth: u8, last: Vec<(String, Value)>) -> (Value, String) {
    let mut members: Vec<_> = (0..rng.u8(..6)).map(|_| (any_text(rng), any_value(rng, depth))).collect();
    members.extend(last.into_iter().map(|(name, value)| (name, (value.clone(), value.to_string()))));
    let texts: Vec<_> = members.iter().map(|(name, (_, text))| format!("{}:{text}", json!(name))).collect();
    (members.into_iter().map(|(name, (value, _))| (name, value)).collect(), format!("{{{}}}", texts.join(",")))
}

#[tokio::test]
async fn both_fingerprint_any_props_alike_and_sql_keeps_every_digit() {
    let ((world, client), mut rng) = (start().await, Rng::with_seed(4));
    for number in 0..600 {
        let email = format!("{}{number}", any_text(&mut rng));
        let (props, text) = any_object(&mut rng, 2, vec![("email".into(), json!(email))]);
        let from_rust = async || world.graph.upsert_vertex_once(world.people.key(&email), &props).await;
        if number % 2 == 0 {
            assert!(!from_rust().await.unwrap().replayed);
            assert_eq!(row(&client, UPSERT_ONCE, &[&text]).await, "created true", "{text}");
            continue;
        }
        assert_eq!(row(&client, UPSERT_ONCE, &[&text]).await, "created false", "{text}");
        assert!(from_rust().await.is_ok_and(|written| written.replayed), "{text}");
        let lost = "count(*) FROM graph_once.vertex('social', 'Person', $1::text::jsonb) v, jsonb_each($1::text::jsonb) sent \
                    WHERE sent.value <> 'null' AND sent.value IS DISTINCT FROM v.properties -> sent.key";
        assert_eq!(row(&client, lost, &[&text]).await, "0", "{text}");
    }
}

#[tokio::test]
async fn both_name_partition_and_fingerprint_any_message_alike() {
    let ((world, client), mut rng) = (start().await, Rng::with_seed(5));
    let publish = "graph_once.publish('orders', $1, $2, $3::text::jsonb)";
    assert_eq!(row(&client, publish, &["first", "id", "1"]).await, "new");
    let orders = world.graph.topic("orders").partitions(8).await.unwrap();
    for number in 0..100 {
        let (key, id) = (format!("{}{number}", any_text(&mut rng)), format!("{}.", any_text(&mut rng)));
        let payload = json!({any_text(&mut rng): [number, 0.1 * f64::from(number), any_text(&mut rng), null, true]});
        assert_eq!(row(&client, publish, &[&key, &id, &payload.to_string()]).await, "new");
        let repeat = world.graph.publish(&orders, &key, &id, &payload).await.unwrap();
        assert_eq!(repeat, Published::Duplicate { payload_differs: false }, "{payload}");
        let partition = "p.number FROM graph_once.messages m JOIN graph_once.arrivals a ON m.key = ANY (a.keys) \
                         JOIN graph_once.partitions p ON p.id = a.partition WHERE m.partition_key = $1";
        assert_eq!(row(&client, partition, &[&key]).await, orders.partition_of(&key).to_string());
    }
    assert_eq!(row(&client, publish, &["first", "id", "1"]).await, "duplicate");
    assert_eq!(row(&client, publish, &["first", "id", "2"]).await, "payload_differs");
    assert!(refusal(&client, "publish('changes:social', 'k', 'id', '{}')", &[]).await.starts_with("GO100"));
}

#[tokio::test]
async fn both_store_an_undirected_edge_from_the_same_end() {
    let ((world, client), mut rng) = (start().await, Rng::with_seed(6));
    let labels = [
        world.graph.vertex_label("Zoë", ["a", "b"]).await.unwrap(),
        world.graph.vertex_label("ant", ["a", "b"]).await.unwrap(),
    ];
    let near = world.graph.edge_label("NEAR").undirected().await.unwrap();
    for _ in 0..100 {
        let mut any_vertex = || {
            let parts = [
                json!(-3),
                json!(9),
                json!(10),
                json!("10"),
                json!("9"),
                json!("a"),
                json!("B"),
                json!("é"),
                json!("\""),
            ];
            (&labels[rng.usize(..4) / 3], json!([rng.choice(&parts), rng.choice(&parts)]))
        };
        let [(a_label, a), (b_label, b)] = [any_vertex(), any_vertex()];
        let edge = near.key(&a_label.key(&a), &b_label.key(&b));
        let from_rust = world.graph.upsert_edge(edge.create_endpoints(), json!({})).await.unwrap().endpoints;
        world.graph.delete_edge(&edge).await.unwrap();
        let upsert = "outcome FROM graph_once.upsert_edge('social', 'NEAR', $1, $2::text::jsonb, $3, $4::text::jsonb)";
        assert_eq!(
            row(&client, upsert, &[a_label.name(), &a.to_string(), b_label.name(), &b.to_string()]).await,
            "created"
        );
        assert_eq!(world.graph.delete_edge(&edge).await.unwrap().endpoints, from_rust, "{a} {b}");
    }
}

#[tokio::test]
async fn a_numeric_column_keeps_its_digits_through_a_trigger() {
    let (world, client) = start().await;
    let setup = "CREATE TABLE accounts (email text, price numeric(10, 2), balance numeric, wei numeric, rate float8, note text);
        CREATE FUNCTION mirror() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          PERFORM graph_once.upsert_vertex('social', 'Person', to_jsonb(NEW)); RETURN NULL; END $$;
        CREATE TRIGGER mirror AFTER INSERT ON accounts FOR EACH ROW EXECUTE FUNCTION mirror();
        INSERT INTO accounts VALUES ('ada', 19.9, 12345678901234567890.123456789, 1e23, 0.1::float8 + 0.2, '1.50, 2::numeric')";
    client.batch_execute(setup).await.unwrap();
    let stored = world.graph.cypher("MATCH (n) RETURN [n.price, n.balance, n.wei, n.rate, n.note]", ()).await.unwrap();
    assert_eq!(
        stored[0].values()[0].to_string(),
        r#"[19.90::numeric, 12345678901234567890.123456789::numeric, 100000000000000000000000::numeric, 0.30000000000000004, "1.50, 2::numeric"]"#
    );
    let same =
        "v.properties::text = to_jsonb(a)::text FROM accounts a, graph_once.vertex('social', 'Person', to_jsonb(a)) v";
    assert_eq!(row(&client, same, &[]).await, "true");
}

#[tokio::test]
async fn what_json_cannot_hold_reads_as_text() {
    let (world, client) = start().await;
    let properties = r#"{"email": "ada", "a": [NaN, -Infinity, 1.50::numeric], "b": "NaN \"::path\\"}"#;
    world.execute(&format!(r#"INSERT INTO social."Person" (properties) VALUES ('{properties}')"#)).await;
    assert_eq!(
        row(&client, r#"properties FROM graph_once.vertex('social', 'Person', '"ada"')"#, &[]).await,
        r#"{"a": ["NaN", "-Infinity", 1.50], "b": "NaN \"::path\\", "email": "ada"}"#
    );
}

#[tokio::test]
async fn properties_that_are_read_and_written_back_are_unchanged() {
    let (world, client) = start().await;
    let props = json!({"floats": [1e15, -1.5e18, 1234567890123456.5, 1e300, 2e-20, 3.0], "text": "1e+15", "n": 10});
    world.graph.upsert_vertex(world.people.key(1), props).await.unwrap();
    let read = "(SELECT properties FROM graph_once.vertex('social', 'Person', '1'))";
    let write = format!("outcome FROM graph_once.upsert_vertex('social', 'Person', {read})");
    assert_eq!(row(&client, &write, &[]).await, "unchanged");
}
