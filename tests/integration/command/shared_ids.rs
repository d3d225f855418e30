//! Different entities that have one id.

use graph_once::audit::{Fault, Guard};
use serde_json::json;

use super::shell::Shell;

const ADOPT: &str = "adopt social vertices Town --key code";

/// Has Cypher create entities with ids from `next` on, as it does in a graph from AGE 1.5.
async fn create_from(shell: &Shell, next: u32, pattern: &str) {
    let rewind = |label| format!("SELECT setval('social.\"{label}_id_seq\"', {next}, false);");
    let drop_key = "ALTER TABLE social.\"Town\" DROP CONSTRAINT IF EXISTS \"Town_pkey\";";
    shell.execute(&format!("{drop_key} {} {}", rewind("Town"), rewind("ROAD"))).await;
    shell.cypher(&format!("CREATE {pattern}")).await;
}

#[tokio::test]
async fn vertices_with_no_edges_and_edges_get_ids_of_their_own() {
    let shell = Shell::with_plain_graph().await;
    create_from(&shell, 1, "(:Town {code: 'a'}), (b:Town {code: 'b'})-[:ROAD {km: 1}]->(b)").await;
    create_from(&shell, 1, "(:Town {code: 'c'})").await;
    shell.cypher("MATCH (b:Town {code: 'b'}) CREATE (b)-[:ROAD {km: 2}]->(b)").await;
    let first_id = shell.cypher("MATCH (n:Town {code: 'a'}) RETURN id(n)").await;
    shell.run(ADOPT).await.expect(1, "duplicated ids: 1, on 2 rows").expect(1, "\"c\" at ctid (0,3)");

    shell.run("repair social --apply").await.expect(0, "new ids given: 2").expect(0, "no faults");
    assert_eq!(shell.vertices("Town").await, json!([{"code": "a"}, {"code": "b"}, {"code": "c"}]));
    assert_eq!(shell.cypher("MATCH (n:Town {code: 'a'}) RETURN id(n)").await, first_id);
    assert_eq!(shell.cypher("MATCH ()-[e:ROAD]->() RETURN count(DISTINCT id(e))").await, [2]);
    assert_eq!(shell.rows_in("graph_once.repairs WHERE action = 'renumbered'").await, 2);
    shell.run("status").await.expect(0, "guarded");
}

#[tokio::test]
async fn vertices_whose_edges_could_be_eithers_are_left_alone_until_the_remedy_is_followed() {
    let shell = Shell::with_plain_graph().await;
    create_from(&shell, 1, "(:Town {code: 'a'})-[:ROAD]->(:Town {code: 'b'}), (:Town {code: 'c', n: 1})").await;
    create_from(&shell, 1, "(:Town {code: 'c'})").await;
    shell.run(ADOPT).await.expect(1, "\"c\" (2 copies)");
    let repaired = shell.run("repair social --apply").await.expect(1, "ids that different vertices share");
    repaired.expect(1, "\"c\" at ctid (0,4)").expect(1, r#"UPDATE "social"."Town" SET id = DEFAULT WHERE ctid"#);
    assert_eq!((shell.rows_in("social.\"Town\"").await, shell.rows_in("graph_once.repairs").await), (4, 0));

    shell.execute("UPDATE social.\"Town\" SET id = DEFAULT WHERE ctid = '(0,4)'").await;
    shell.run("repair social --apply").await.expect(0, "no faults");
    let towns = json!([{"code": "a"}, {"code": "b"}, {"code": "c", "n": 1}]);
    assert_eq!(shell.contents().await, [json!([["a", "b", {}]]), towns]);
}

#[tokio::test]
async fn migrate_makes_an_earlier_releases_labels_fit_and_reopens_one_with_a_repeated_id() {
    let shell = Shell::new().await;
    let graph = shell.graph().await;
    let towns = graph.vertex_label("Town", ["code"]).await.unwrap();
    graph.edge_label("ROAD").await.unwrap();
    let as_released = r#"DROP INDEX IF EXISTS social."graph_once:1:unique_id", social."graph_once:2:unique_id";
        CREATE INDEX "graph_once:2:id" ON social."ROAD" (id); ALTER TABLE social."ROAD" REPLICA IDENTITY DEFAULT;
        COMMENT ON SEQUENCE social."graph_once:1" IS NULL; COMMENT ON SEQUENCE social."graph_once:2" IS NULL"#;
    shell.execute(as_released).await;
    create_from(&shell, 1, "(:Town {code: 'a'}), (b:Town {code: 'b'})-[:ROAD]->(b)").await;
    create_from(&shell, 1, "(:Town {code: 'c'})").await;
    let doctor = shell.run("doctor").await.expect(1, "social.ROAD: the table has no replica identity");
    doctor.expect(1, "social.Town: id has no unique index");

    shell.run("migrate").await.expect(0, "applied functions");
    let status = shell.run("status --json").await.json();
    assert_eq!(
        json!([status["labels"][0]["guard"], status["labels"][1]["guard"]]),
        json!([Guard::Adopting, Guard::Guarded])
    );
    assert_eq!(shell.rows_in("pg_indexes WHERE indexname = 'graph_once:2:id'").await, 0);
    graph.upsert_vertex(towns.key("d"), json!({})).await.unwrap();
    assert_eq!(shell.faults().await, [(Fault::DuplicateIds, 1), (Fault::MissingIndex, 1)]);
    shell.run("repair social --apply").await.expect(0, "no faults");
}

#[tokio::test]
async fn edges_to_two_vertices_that_share_an_id_are_not_taken_for_copies() {
    let shell = Shell::with_plain_graph().await;
    create_from(&shell, 1, "(p:Town {code: 'p'}), (a:Town {code: 'a'}), (a)-[:ROAD {to: 'p'}]->(p)").await;
    shell.cypher("MATCH (a:Town {code: 'a'}), (p:Town {code: 'p'}) CREATE (a)-[:ROAD {to: 'q'}]->(p)").await;
    shell.execute(r#"ALTER TABLE social."Town" DROP CONSTRAINT IF EXISTS "Town_pkey""#).await;
    shell
        .execute(r#"INSERT INTO social."Town" SELECT min(id::text)::graphid, '{"code": "q"}' FROM social."Town""#)
        .await;
    shell.run(ADOPT).await.expect(1, "ids that different vertices share");
    shell.run("adopt social edges ROAD").await.expect(1, "duplicated keys: 1");
    shell.run("repair social --apply").await.expect(1, "ids that different vertices share");
    assert_eq!(shell.rows_in(r#"social."ROAD""#).await, 2);
}
