//! `add`, `max`, `min`, `union` and `without`.

use graph_once::{Batch, ErrorKind, Numeric, Outcome};
use serde_json::json;

use crate::support::{World, bare_client, race};

#[tokio::test]
async fn each_pair_of_values_gives_its_exact_result_or_a_refusal() {
    let world = World::new().await;
    world.execute("SET extra_float_digits = 0").await;
    let cases = [
        ("9223372036854775806", "add", "1", "9223372036854775807"),
        ("9223372036854775807", "add", "1", "overflow"),
        ("-9223372036854775808", "add", "-1", "overflow"),
        ("1", "add", "2.0", "3.0"),
        ("0.1", "add", "0.2", "0.30000000000000004"),
        ("0.30000000000000004", "add", "0", "0.30000000000000004"),
        ("1.7976931348623157e308", "add", "1e308", "overflow"),
        ("19.90::numeric", "add", "0.1", "20.00::numeric"),
        ("1", "add", "18446744073709551615", "18446744073709551616::numeric"),
        ("null", "add", "5", "5"),
        ("NaN", "add", "1", "type"),
        ("Infinity", "max", "1", "type"),
        ("\"1\"", "add", "1", "type"),
        ("true", "add", "1", "type"),
        ("9", "max", "10", "10"),
        ("1", "max", "1.0", "1"),
        ("9007199254740993", "min", "9007199254740992", "9007199254740992"),
        ("\"Z\"", "max", "\"a\"", "\"a\""),
        ("\"a\"", "min", "\"a b\"", "\"a\""),
        ("\"a\"", "max", "1", "type"),
        ("[2, 2, 1]", "union", "[3, 1, 0, 3]", "[2, 2, 1, 3, 0]"),
        ("[1.0, [1], \"1\"]", "union", "[1]", "[1.0, [1], \"1\", 1]"),
        ("[{\"a\": 1, \"b\": 2}]", "union", "[{\"a\": 1}]", "[{\"a\": 1, \"b\": 2}, {\"a\": 1}]"),
        ("\"a\"", "union", "[\"a\"]", "type"),
        ("[1, 0.30000000000000004, 1, 1.50::numeric]", "without", "[1]", "[0.30000000000000004, 1.50::numeric]"),
        ("[1]", "without", "[1]", "[]"),
        ("{}", "without", "[1]", "type"),
    ];
    for (n, (stored, option, sent, expected)) in cases.into_iter().enumerate() {
        world
            .execute(&format!(r#"INSERT INTO social."Person" (properties) VALUES ('{{"email": {n}, "v": {stored}}}')"#))
            .await;
        let write = format!(
            r#"SELECT graph_once.upsert_vertex('social', 'Person', '{{"email": {n}}}', '{{"{option}": {{"v": {sent}}}}}')"#
        );
        let read = r#"SELECT graph_once.to_text(agtype_object_field(properties, 'v')) FROM social."Person" ORDER BY id DESC LIMIT 1"#;
        match world.plain.batch_execute(&write).await {
            Ok(()) => {
                assert_eq!(world.plain.query_one(read, &[]).await.unwrap().get::<_, &str>(0), expected, "{write}")
            }
            Err(error) => assert!(error.as_db_error().unwrap().message().contains(expected), "{write}: {error:?}"),
        }
    }
}

#[tokio::test]
async fn a_refusal_names_its_property_and_leaves_the_rest_of_a_batch() {
    let World { graph, people, .. } = &World::new().await;
    let (ada, fee) = (people.key("ada"), "0.10".parse::<Numeric>().unwrap());
    let mut batch = Batch::new();
    batch.upsert_vertex(
        ada.on_create(json!({"credit": 100})).add("credit", -5).add("fees", &fee),
        json!({"name": "Ada"}),
    );
    batch.upsert_vertex(ada.add("credit", 1).union("name", ["x"]), json!({"lost": true}));
    batch.upsert_vertex(ada.replace().add("credit", 1).add("fees", &fee).without("tags", ["x"]), json!({}));
    let results = graph.write_each(&batch).await.unwrap();
    let error = results[1].as_ref().unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("\"name\""), "{error}");
    let last = results[2].as_ref().unwrap();
    assert_eq!((last.version, &last.properties["credit"], &last.properties["fees"]), (2, &json!(96), &json!(0.2)));
    assert_eq!(Vec::from_iter(last.properties.keys()), ["credit", "email", "fees"]);

    let retagged = graph.upsert_vertex(ada.union("tags", ["a", "b"]).without("tags", ["c"]), json!({})).await.unwrap();
    assert_eq!(retagged.properties["tags"], json!(["a", "b"]));
    assert_eq!(graph.upsert_vertex(ada.union("tags", ["b"]), json!({})).await.unwrap().outcome, Outcome::Unchanged);
}

#[tokio::test]
async fn options_that_contradict_or_have_the_wrong_type_are_refused_from_rust_and_from_sql() {
    let world = World::new().await;
    let ada = world.people.key("ada");
    let cases = [
        (ada.add("n", "1"), json!({"add": {"n": "1"}})),
        (ada.add("n", f64::NAN), json!({"add": {"n": null}})),
        (ada.max("n", [1]), json!({"max": {"n": [1]}})),
        (ada.add("email", 1), json!({"add": {"email": 1}})),
        (ada.add("name", 1), json!({"add": {"name": 1}})),
        (ada.add("n", 1).max("n", 1), json!({"add": {"n": 1}, "max": {"n": 1}})),
        (ada.union("n", [1]).union("n", [2]), json!({"union": {"n": 1}})),
        (ada.add("\0", 1), json!({"add": 1})),
    ];
    for (target, options) in cases {
        let error = world.graph.upsert_vertex(target, json!({"name": null})).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{options}");
        let call = format!(
            r#"SELECT graph_once.upsert_vertex('social', 'Person', '{{"email": "ada", "name": null}}', '{options}')"#
        );
        assert_eq!(world.plain.batch_execute(&call).await.unwrap_err().code().unwrap().code(), "GO100", "{options}");
    }
    assert_eq!(world.graph.delete_vertex(ada.add("n", 1)).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(world.count("()").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_sum_is_lost_or_doubled_when_every_request_is_sent_twice_in_different_ways() {
    const REQUESTS: usize = 60;
    let world = World::without_retries().await;
    // Two racers send each series of requests.
    let fresh = race(12, |racer, barrier| {
        let (graph, people, url) = (world.graph.clone(), world.people.clone(), world.database.url().to_owned());
        async move {
            let (client, mut fresh) = (bare_client(&url).await, 0);
            barrier.wait().await;
            for step in 0..REQUESTS {
                let (key, request) = (step % 2, format!("{} {step}", racer / 2));
                let target = people.key(key).request(&request).add("n", 1).add("half", 0.5).union("from", [&request]);
                let replayed = match (racer + step) % 4 {
                    0 => graph.upsert_vertex_once(target, json!({})).await.unwrap().replayed,
                    1 => graph.write(Batch::new().upsert_vertex_once(target, json!({}))).await.unwrap()[0].replayed,
                    2 => graph.transact(async |tx| tx.upsert_vertex_once(target, json!({})).await).await.unwrap().replayed,
                    _ => {
                        let options = json!({"add": {"n": 1, "half": 0.5}, "union": {"from": [request]}});
                        let call = format!(r#"graph_once.upsert_vertex_once('social', 'Person', '{{"email": {key}}}', '{request}', '{options}')"#);
                        client.query_one(&format!("SELECT replayed FROM {call}"), &[]).await.unwrap().get(0)
                    }
                };
                fresh += usize::from(!replayed);
            }
            fresh
        }
    })
    .await;
    assert_eq!(fresh.iter().sum::<usize>(), 6 * REQUESTS);
    let each = 3 * REQUESTS;
    let totals = world.cypher("MATCH (p:Person) RETURN [p.n, p.half, size(p.`from`)]").await;
    assert_eq!(totals, vec![json!([each, each as f64 / 2.0, each]); 2]);
}
