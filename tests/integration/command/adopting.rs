//! Bringing a label that is in use under guard.

use graph_once::{ErrorKind, Outcome};
use serde_json::json;

use super::shell::{Ran, Shell};
use crate::support::{eventually, plain_client, plain_cypher};

const ADOPT: &str = "adopt social vertices Town --key code";
const INVALID: &str = "pg_index WHERE NOT indisvalid";
const BUILD_WAITS: &str =
    "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE 'CREATE %'";

#[tokio::test]
async fn a_clean_label_is_guarded_at_once_and_keeps_its_entities() {
    let shell = Shell::with_plain_graph().await;
    shell.cypher("CREATE (:Town {code: 'a'})-[:ROAD]->(:Town {code: 'b'}), (:Town), (:Town)").await;
    let graph = shell.graph().await;
    assert!(graph.vertex_label("Town", ["code"]).await.unwrap_err().to_string().contains("adopt"));

    let towns = graph.vertex_label("Town", ["code"]).match_index().adopt().await.unwrap();
    assert_eq!(towns.duplicates, None);
    shell.run("adopt social edges ROAD").await.expect(0, "ROAD is guarded");
    let road = graph.edge_label("ROAD").await.unwrap().key(&towns.label.key("a"), &towns.label.key("b"));
    assert_eq!(graph.upsert_edge(road, json!({"km": 1})).await.unwrap().outcome, Outcome::Updated);
    let duplicate = plain_cypher(&shell.plain, "CREATE (:Town {code: 'a'})").await.unwrap_err();
    assert_eq!(duplicate.code().unwrap().code(), "23505");
    assert_eq!(shell.rows_in("pg_indexes WHERE indexname LIKE '%:lookup'").await, 0);
    shell
        .run("audit social")
        .await
        .expect(1, "entities with no string or integer in each of [\"code\"], or a key of over 2,000 bytes: 2");
}

#[tokio::test]
async fn while_duplicates_remain_clean_keys_are_written_and_duplicated_ones_refused() {
    let shell = Shell::with_plain_graph().await;
    shell.cypher("CREATE (:Town {code: 'twin'}), (:Town {code: 'twin'}), (a:Town {code: 'a'})-[:ROAD]->(b:Town {code: 'b'}), (a)-[:ROAD]->(b)").await;
    shell.run(ADOPT).await.expect(1, "\"twin\" (2 copies)");
    shell.run("adopt social edges ROAD").await.expect(1, "duplicated keys: 1, on 2 edges");

    let graph = shell.graph().await;
    let (towns, roads) = (graph.vertex_label("Town", ["code"]).await.unwrap(), graph.edge_label("ROAD").await.unwrap());
    let [twin, a, b, new] = ["twin", "a", "b", "new"].map(|code| towns.key(code));
    assert_eq!(graph.upsert_vertex(&a, json!({"n": 1})).await.unwrap().outcome, Outcome::Updated);
    assert_eq!(graph.upsert_vertex_once(&new, json!({})).await.unwrap().outcome, Outcome::Created);
    assert_eq!(graph.upsert_edge(roads.key(&b, &a), json!({})).await.unwrap().outcome, Outcome::Created);
    assert_eq!(graph.vertex(&a).await.unwrap().unwrap().properties["n"], 1);

    let before = shell.contents().await;
    let refusals = [
        graph.upsert_vertex(&twin, json!({"n": 1})).await.err(),
        graph.delete_vertex(&twin).await.err(),
        graph.vertex(&twin).await.err(),
        graph.upsert_edge(roads.key(&a, &twin).create_endpoints(), json!({})).await.err(),
        graph.upsert_edge(roads.key(&a, &b), json!({"km": 1})).await.err(),
        graph.delete_edge(roads.key(&a, &b)).await.err(),
        graph.edge(&roads.key(&a, &b)).await.err(),
    ];
    assert_eq!(refusals.map(|error| error.map(|it| it.kind())), [Some(ErrorKind::DuplicateKey); 7]);
    assert_eq!(shell.contents().await, before);
}

#[tokio::test]
async fn adoption_blocks_no_writer_and_survives_being_interrupted() {
    let shell = Shell::with_plain_graph().await;
    let open = plain_client(shell.database.url()).await;
    shell.cypher("CREATE (:Town {code: 'a'})").await;
    open.batch_execute("BEGIN").await.unwrap();
    plain_cypher(&open, "CREATE (:Town {code: 'b'})").await.unwrap();

    let adopt = shell.command(ADOPT).spawn().unwrap();
    eventually("the build to wait", async || shell.rows_in(BUILD_WAITS).await == 1).await;
    shell.execute("SET lock_timeout = '5s'").await;
    shell.cypher("CREATE (:Town {code: 'c'})").await;
    shell.execute(&format!("SELECT pg_terminate_backend(pid) FROM {BUILD_WAITS}")).await;
    Ran::from(adopt.wait_with_output().await.unwrap()).expect(4, "error");
    open.batch_execute("COMMIT").await.unwrap();

    assert_eq!(shell.rows_in(INVALID).await, 1);
    shell.run("doctor").await.expect(1, "is invalid");
    let graph = shell.graph().await;
    assert!(graph.vertex_label("Town", ["code"]).await.unwrap_err().to_string().contains("not indexed yet"));
    let (first, second) = tokio::join!(shell.run(ADOPT), shell.run(ADOPT));
    for ran in [first, second] {
        ran.expect(0, "Town is guarded");
    }
    shell.run("audit social").await.expect(0, "no faults");
}

#[tokio::test]
async fn a_duplicate_that_arrives_during_the_unique_build_leaves_no_invalid_index() {
    let shell = Shell::with_plain_graph().await;
    shell.cypher("CREATE (:Town {code: 'a'}), (:Town {code: 'a', extra: true})").await;
    shell.run(ADOPT).await.expect(1, "2 copies");
    shell.cypher("MATCH (n:Town {extra: true}) DELETE n").await;

    let open = plain_client(shell.database.url()).await;
    open.batch_execute("BEGIN").await.unwrap();
    plain_cypher(&open, "CREATE (:Town {code: 'a'})").await.unwrap();
    let adopt = shell.command(ADOPT).spawn().unwrap();
    eventually("the build to wait", async || shell.rows_in(BUILD_WAITS).await == 1).await;
    open.batch_execute("COMMIT").await.unwrap();
    Ran::from(adopt.wait_with_output().await.unwrap()).expect(1, "\"a\" (2 copies)");
    assert_eq!(shell.rows_in(INVALID).await, 0);
}

#[tokio::test]
async fn a_wrong_name_is_refused_and_a_wrong_key_can_be_taken_back() {
    let shell = Shell::with_plain_graph().await;
    shell.cypher("CREATE (:Town {code: 'a', name: 'Springfield'}), (:Town {code: 'b', name: 'Springfield'})").await;
    shell.run("adopt sociol vertices Town --key code").await.expect(4, "no graph \"sociol\"");
    shell.run("adopt social vertices Twon --key code").await.expect(3, "no vertex label \"Twon\"");
    shell.run("adopt social vertices Town --key Code").await.expect(3, "check the key's spelling");
    shell.run("adopt social vertices Town --key name").await.expect(1, "Springfield");
    shell.run(ADOPT).await.expect(4, "is declared as vertex with key [\"name\"]");
    shell.run("adopt social vertices Town --abandon").await.expect(0, "no longer declared");
    shell.run(ADOPT).await.expect(0, "guarded");
    shell.run("adopt social vertices Town --abandon").await.expect(4, "not being adopted");
    assert_eq!(shell.rows_in("social.\"Town\"").await, 2);
}
