//! Declaring and listing labels with no Rust.

use serde_json::json;

use super::shell::Shell;

#[tokio::test]
async fn adding_sets_up_an_empty_database_and_declares_what_rust_would() {
    let shell = Shell::new().await;
    let seat = json!({"graph": "social", "name": "Seat", "is_edge": false, "is_undirected": false,
        "key": ["flight", "number"], "unique_keys": [], "guard": "guarded", "has_change_events": false, "has_match_index": false});
    for _ in 0..2 {
        let added = shell.run("label add social vertices Seat --key flight,number --json").await.expect(0, "");
        assert_eq!(added.json(), json!({"label": seat}));
        shell.run("label add social edges NEAR --undirected --key row").await.expect(0, "undirected edges  row");
    }
    let listed = shell.run("label list social --json").await.json();
    assert_eq!((&listed["labels"][0], &listed["labels"][1]["name"]), (&seat, &json!("NEAR")));
    let graph = shell.graph().await;
    graph.vertex_label("Seat", ["flight", "number"]).await.unwrap();
    graph.edge_label("NEAR").keyed_by(["row"]).undirected().await.unwrap();
    shell.run("doctor").await.expect(0, "no faults");
}

#[tokio::test]
async fn options_change_on_a_label_in_use_and_stay_when_left_out() {
    let shell = Shell::new().await;
    let steps = [("", false, false), ("--change-events on --match-index", true, true), ("", true, true)];
    for (n, (options, events, index)) in steps.into_iter().chain([("--change-events off", false, true)]).enumerate() {
        let added = shell.run(&format!("label add social vertices Town --key code --json {options}")).await.json();
        assert_eq!([&added["label"]["has_change_events"], &added["label"]["has_match_index"]], [events, index]);
        shell.execute(&format!(r#"SELECT graph_once.upsert_vertex('social', 'Town', '{{"code": {n}}}')"#)).await;
    }
    assert_eq!(shell.rows_in("graph_once.messages").await, 2);
}

#[tokio::test]
async fn mistakes_are_named_and_listing_makes_nothing() {
    let shell = Shell::with_plain_graph().await;
    shell.run("label list social").await.expect(0, "undeclared");
    shell.run("label list other").await.expect(4, "no graph \"other\"");
    shell.run("label add other vertices Town").await.expect(2, "--key");
    shell.run("label add other vertices Town --key code --undirected").await.expect(2, "cannot be --undirected");
    assert_eq!(shell.rows_in("pg_namespace WHERE nspname IN ('graph_once', 'other')").await, 0);

    shell.cypher("CREATE (:Town {code: 'a'})").await;
    shell.run("label add social vertices Town --key code").await.expect(4, "`adopt`");
    shell.run("label add social vertices 7up --key code").await.expect(3, "no label name");
    shell.run("label add social edges ROAD").await.expect(0, "guarded");
    shell.run("label add social edges ROAD --undirected").await.expect(4, "is declared as edge");
}
