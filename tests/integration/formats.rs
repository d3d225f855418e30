//! What is stored must mean the same in every build and release. CI also runs this with serde_json's
//! `preserve_order` and `arbitrary_precision`.

use graph_once::{Agtype, Error};
use serde::Serialize;
use serde_json::{Value, json};

use crate::support::World;

#[derive(Serialize)]
struct Props {
    zebra: f32,
    apple: Value,
}

#[tokio::test]
async fn claims_receipts_and_fingerprints_have_their_golden_values() {
    let world = World::new().await;
    let (graph, ada) = (&world.graph, world.people.key("ada"));
    let apple = r#"{"z": [1, 1.0, 1.10, -0.0, 1e300, 18446744073709551615, "é", true, null], "a": {}}"#;
    let props = Props { zebra: 0.1, apple: serde_json::from_str(apple).unwrap() };
    graph.upsert_vertex_once(&ada, &props).await.unwrap();
    let edge = world.knows.key(&ada, &world.people.key(7)).request("r").create_endpoints().position(3);
    graph.upsert_edge_once(edge.on_create(json!({"b": 1, "a": 2})), json!({"gone": null})).await.unwrap();
    graph.delete_vertex_once(ada.request("d").expect_version(1)).await.unwrap();
    graph.upsert_vertex_once(&ada, &props).await.unwrap();
    graph.once("scope", "r", &props, async |_| Ok::<_, Error>(json!({"b": 1, "a": 2}))).await.unwrap();

    // A block's key holds the graph's id, which is random.
    let stored = "SELECT concat_ws(' ', CASE WHEN label IS NOT NULL THEN key END, fingerprint, response, outcome, version, \
                    entity, start_id, end_id, graph_once.to_text(properties)) FROM graph_once.receipts \
                  UNION ALL SELECT concat_ws(' ', key, version) FROM graph_once.claims";
    let mut stored: Vec<String> = world.plain.query(stored, &[]).await.unwrap().iter().map(|row| row.get(0)).collect();
    stored.sort();
    assert_eq!(stored.join("\n"), include_str!("../fixtures/golden.txt").trim_end());
}

/// Whatever parses must print, and parse again to the same text. Nothing may panic.
fn check_parser(text: &str) -> bool {
    let Ok(value) = text.parse::<Agtype>() else { return false };
    let printed = value.to_string();
    assert_eq!(printed.parse::<Agtype>().map(|again| again.to_string()).ok(), Some(printed), "{text}");
    value.into_json();
    true
}

/// `GRAPH_ONCE_FUZZ` gives another number of inputs.
#[test]
fn the_agtype_parser_survives_mutated_input() {
    let seeds = [
        r#"[{"id": 1, "label": "V", "properties": {"a": [1.5, null]}}::vertex, {"id": 2, "label": "E", "end_id": 1, "start_id": 1, "properties": {}}::edge]::path"#,
        r#"{"a": [NaN, -Infinity, 1e+300, -9223372036854775808, 1.50::numeric], "é\u00e9\ud83d\ude00\n": true}"#,
    ];
    let pieces = [
        "::numeric",
        "::vertex",
        "::path",
        "::",
        "\\",
        "\\u",
        "\"",
        "[",
        "{",
        "}",
        "]",
        ",",
        "-",
        ".",
        "e",
        "0",
        "9999999999",
        "é",
        " ",
        "inf",
        "+",
    ];
    let (mut rng, mut parsed) = (fastrand::Rng::with_seed(1), 0);
    let inputs = std::env::var("GRAPH_ONCE_FUZZ").map_or(20_000, |count| count.parse().unwrap());
    let mut corpus: Vec<Vec<char>> = seeds.iter().map(|seed| seed.chars().collect()).collect();
    for _ in 0..inputs {
        let mut text = rng.choice(&corpus).unwrap().clone();
        for _ in 0..rng.u8(1..4) {
            let start = rng.usize(..=text.len());
            let end = text.len().min(start + rng.usize(..4));
            let piece = if rng.bool() { rng.choice(pieces).unwrap() } else { "" };
            text.splice(start..end, piece.chars());
        }
        if check_parser(&String::from_iter(&text)) {
            parsed += 1;
            corpus.push(text);
            if corpus.len() > 1000 {
                corpus.swap_remove(rng.usize(seeds.len()..1000));
            }
        }
    }
    assert!(parsed > inputs / 50, "only {parsed} inputs parsed, so little was tried");
}

#[test]
fn the_agtype_parser_refuses_what_is_no_agtype() {
    let too_deep = "[".repeat(1_000_000);
    for text in [
        "",
        "-",
        "1 2",
        "[1,]",
        "{1: 2}",
        "\"\\ud800\"",
        "9223372036854775808",
        "{}::vertex",
        "1::path",
        "x::numeric",
        &too_deep,
    ] {
        assert!(!check_parser(text), "{text:.20}");
    }
    assert!(check_parser(&format!("{}{}", "[".repeat(400), "]".repeat(400))));
}
