//! Keys that are neither strings nor integers name nothing, so equal ones are no duplicates.

use graph_once::Outcome;
use graph_once::audit::Fault;
use serde_json::json;

use super::shell::Shell;
use crate::support::plain_cypher;

#[tokio::test]
async fn vertices_with_equal_unusable_keys_stay_apart_and_their_label_is_guarded() {
    let shell = Shell::with_plain_graph().await;
    let codes = "[false, [], toFloat('NaN'), 1.5, {a: 1}, 7::numeric, 'a', 7]";
    shell.cypher(&format!("UNWIND {codes} AS code CREATE (:Town {{code: code}}), (:Town {{code: code}})")).await;
    shell.run("adopt social vertices Town --key code").await.expect(1, "duplicated keys: 2, on 4 vertices");
    shell.run("repair social --apply").await.expect(1, "vertices merged: 2,");
    assert_eq!(shell.faults().await, [(Fault::MissingKeys, 12)]);

    let graph = shell.graph().await;
    let towns = graph.vertex_label("Town", ["code"]).await.unwrap();
    assert_eq!(graph.upsert_vertex(towns.key(7), json!({"n": 1})).await.unwrap().outcome, Outcome::Updated);
    let duplicate = plain_cypher(&shell.plain, "CREATE (:Town {code: 'a'})").await.unwrap_err();
    assert_eq!(duplicate.code().unwrap().code(), "23505");
}

#[tokio::test]
async fn edges_with_equal_unusable_keys_are_moved_and_never_merged() {
    let shell = Shell::with_plain_graph().await;
    shell
        .cypher(
            "CREATE (a:Town {code: 'a'}), (copy:Town {code: 'a'}), (b:Town {code: 'b'}), \
             (a)-[:ROAD {lane: false}]->(b), (copy)-[:ROAD {lane: false}]->(b), \
             (a)-[:ROAD {lane: 1}]->(b), (copy)-[:ROAD {lane: 1}]->(b), \
             (a)-[:BUS {line: []}]->(b), (a)-[:BUS {line: []}]->(b), (b)-[:BUS {line: 1}]->(b)",
        )
        .await;
    for label in ["ROAD --key lane", "BUS --key line"] {
        shell.run(&format!("adopt social edges {label}")).await.expect(0, "is guarded");
    }
    shell.run("adopt social vertices Town --key code").await.expect(1, "2 copies");
    shell.run("repair social").await.expect(1, "once their ends are merged: 1");
    shell.run("repair social --apply").await.expect(1, "vertices merged: 1, edges merged: 1, edges moved: 1");
    assert_eq!(shell.faults().await, [(Fault::MissingKeys, 2); 2]);
    assert_eq!(shell.cypher("MATCH (:Town {code: 'a'})-[e]->() RETURN count(e)").await, [5]);
}

#[tokio::test]
async fn a_stored_key_that_is_too_long_for_an_index_is_named() {
    let shell = Shell::with_plain_graph().await;
    let long = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) n)";
    shell
        .execute(&format!(r#"INSERT INTO social."Town" (properties) VALUES (agtype_build_map('code', {long}))"#))
        .await;
    shell.run("adopt social vertices Town --key code").await.expect(4, "too long for an index");
    shell.run("audit social").await.expect(1, "over 2,000 bytes: 1");
}
