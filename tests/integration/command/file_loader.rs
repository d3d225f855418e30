//! Graphs that AGE's own file loader filled. That of 1.5 leaves the sequence behind, and writes no index entries.

use graph_once::Outcome;
use graph_once::audit::Fault;
use graph_once::testing::{TestDatabase, TestServer};
use serde_json::{Value, json};

use super::restoring::{restore, start};
use super::shell::Shell;
use crate::support::container::{self, own_server};
use crate::support::{eventually, plain_client};

const ADOPT_TOWNS: &str = "adopt social vertices Town --key code";
const ADOPT_ROADS: &str = "adopt social edges ROAD";

async fn plain_graph_on_1_5() -> (TestServer, Shell) {
    let (server, shell) = start("1.5").await;
    (server, shell.and_plain_graph().await)
}

/// Loads towns with these ids, each with the code `T<id>`, and roads between ids.
async fn load(server: &TestServer, shell: &Shell, towns: &[u32], roads: &[(u32, u32)]) {
    let towns: String = towns.iter().map(|id| format!("{id},T{id}\n")).collect();
    let roads: String = roads.iter().map(|(start, end)| format!("{start},Town,{end},Town\n")).collect();
    let save = format!(
        "mkdir -p /tmp/age; cd /tmp/age; printf 'id,code\n{towns}' >towns.csv; \
         printf 'start_id,start_vertex_type,end_id,end_vertex_type\n{roads}' >roads.csv"
    );
    container::shell(server, &save);
    // Later versions put this folder before the path themselves.
    let is_1_5 = shell.rows_in("pg_extension WHERE extname = 'age' AND extversion LIKE '1.5%'").await == 1;
    let folder = if is_1_5 { "/tmp/age/" } else { "" };
    let load = format!(
        "SELECT load_labels_from_file('social', 'Town', '{folder}towns.csv'); \
         SELECT load_edges_from_file('social', 'ROAD', '{folder}roads.csv')"
    );
    plain_client(shell.database.admin_url()).await.batch_execute(&load).await.unwrap();
}

async fn roads(shell: &Shell) -> Value {
    shell.cypher("MATCH (a)-[:ROAD]->(b) RETURN a.code + b.code ORDER BY a.code, b.code").await.into()
}

/// Adds a town with a road and deletes it again, which must leave the rest as it was.
async fn assert_new_entities_get_their_own_ids(shell: &Shell) {
    let (graph, before) = (shell.graph().await, shell.contents().await);
    let (towns, roads) = (graph.vertex_label("Town", ["code"]).await.unwrap(), graph.edge_label("ROAD").await.unwrap());
    let new = towns.key("new");
    assert_eq!(graph.upsert_vertex(&new, json!({})).await.unwrap().outcome, Outcome::Created);
    assert_eq!(shell.cypher("MATCH ({code: 'new'})-[e]-() RETURN count(e)").await, [0]);
    assert_eq!(
        graph.upsert_edge(roads.key(&new, &towns.key("T1")), json!({})).await.unwrap().outcome,
        Outcome::Created
    );
    graph.delete_vertex(&new).await.unwrap();
    assert_eq!(shell.contents().await, before);
}

#[tokio::test]
async fn after_adoption_a_new_vertex_gets_no_id_that_a_loaded_vertex_or_edge_has() {
    let server = own_server(&["fsync=off"]).await;
    let shell = Shell::on(TestDatabase::on(&server.url()).await.unwrap()).await.and_plain_graph().await;
    // The last road ends at the id that would come next.
    load(&server, &shell, &[1, 2, 3], &[(1, 2), (2, 3), (3, 4)]).await;
    for adopt in [ADOPT_TOWNS, ADOPT_ROADS] {
        shell.run(adopt).await.expect(0, "is guarded");
    }
    assert_new_entities_get_their_own_ids(&shell).await;
    assert_eq!(shell.faults().await, [(Fault::DanglingEdges, 1)]);
}

#[tokio::test]
async fn a_sequence_left_behind_is_found_and_moved_also_after_a_restore() {
    let ((old_server, old), (new_server, mut new)) = tokio::join!(plain_graph_on_1_5(), start("1.8"));
    load(&old_server, &old, &[1, 2, 3], &[(1, 2), (2, 3)]).await;
    assert_eq!(old.faults().await, [(Fault::SequenceBehind, 1); 2]);
    old.run("migrate").await.expect(0, "applied");
    restore((&old_server, &old), (&new_server, &mut new)).await;

    old.run("repair social --apply").await.expect(0, "mended social.Town: the id sequence is at 0 and ids reach 3");
    for adopt in [ADOPT_TOWNS, ADOPT_ROADS] {
        new.run(adopt).await.expect(0, "is guarded");
    }
    new.run_as_superuser("repair social --apply").await.expect(0, "no faults");
    assert_new_entities_get_their_own_ids(&new).await;
    assert_eq!(new.contents().await, old.contents().await);
}

#[tokio::test]
async fn files_that_were_loaded_twice_are_repaired_to_one_load_adopted_or_not() {
    let (server, adopted) = plain_graph_on_1_5().await;
    let plain = Shell::on(TestDatabase::on(&server.url()).await.unwrap()).await.and_plain_graph().await;
    for shell in [&adopted, &plain, &adopted, &plain] {
        load(&server, shell, &[1, 2, 3], &[(1, 2), (2, 3)]).await;
    }
    adopted.run(ADOPT_TOWNS).await.expect(1, "duplicated keys: 3, on 6 vertices");
    adopted.run(ADOPT_ROADS).await.expect(1, "duplicated keys: 2, on 4 edges");
    for shell in [&adopted, &plain] {
        let plan = shell.run("repair social").await.expect(1, "duplicated ids: 3, on 6 rows");
        assert!(!plan.out.contains(" more"), "{plan:?}");
        let repaired = shell.run("repair social --apply").await.expect(0, "no faults");
        repaired.expect(0, "vertices merged: 3, edges merged: 2, edges moved: 0, dangling edges removed: 0 (");
        assert_eq!(roads(shell).await, json!(["T1T2", "T2T3"]));
    }
    assert_new_entities_get_their_own_ids(&adopted).await;
}

#[tokio::test]
async fn rows_loaded_past_the_indexes_are_audited_and_keep_their_edges() {
    let (server, shell) = plain_graph_on_1_5().await;
    load(&server, &shell, &[1, 2], &[(1, 2)]).await;
    for adopt in [ADOPT_TOWNS, ADOPT_ROADS] {
        shell.run(adopt).await.expect(0, "is guarded");
    }
    let graph = shell.graph().await;
    let towns = graph.vertex_label("Town", ["code"]).await.unwrap();
    graph.upsert_vertex(towns.key("T9"), json!({"n": 1})).await.unwrap();
    // The second T2 repeats an id and a key, T9 only a key, and the first road only an id.
    load(&server, &shell, &[2, 8, 9], &[(8, 9), (2, 8)]).await;
    shell.execute("ALTER ROLE CURRENT_USER SET enable_seqscan = off").await;

    let in_towns =
        [(Fault::DuplicateKeys, 2), (Fault::DuplicateIds, 1), (Fault::SequenceBehind, 1), (Fault::UnindexedRows, 3)];
    let in_roads = [(Fault::DuplicateIds, 1), (Fault::SequenceBehind, 1), (Fault::UnindexedRows, 2)];
    assert_eq!(shell.faults().await, [&in_towns[..], &in_roads].concat());
    let repaired = shell.run("repair social --apply").await.expect(0, "no faults");
    repaired
        .expect(0, "vertices merged: 2, edges merged: 0, edges moved: 1, dangling edges removed: 0, new ids given: 1");
    assert_eq!(roads(&shell).await, json!(["T1T2", "T2T8", "T8T9"]));
    assert_eq!(graph.upsert_vertex(towns.key("T8"), json!({"n": 1})).await.unwrap().outcome, Outcome::Updated);
    assert_new_entities_get_their_own_ids(&shell).await;
}

#[tokio::test]
async fn adopting_again_indexes_what_was_loaded_since_and_sees_its_duplicates() {
    let (server, shell) = plain_graph_on_1_5().await;
    let graph = shell.graph().await;
    let towns = graph.vertex_label("Town", ["code"]).await.unwrap();
    load(&server, &shell, &[1, 2], &[]).await;
    shell.run(ADOPT_TOWNS).await.expect(0, "is guarded");
    assert!(graph.vertex(&towns.key("T2")).await.unwrap().is_some());
    assert_eq!(shell.faults().await, []);

    load(&server, &shell, &[2], &[]).await;
    shell.run(ADOPT_TOWNS).await.expect(1, "\"T2\" (2 copies)");
    assert_eq!(graph.vertex(&towns.key("T2")).await.unwrap_err().kind(), graph_once::ErrorKind::DuplicateKey);
}

#[tokio::test]
async fn the_owners_indexes_are_rebuilt_and_a_unique_one_once_its_values_no_longer_repeat() {
    let (server, shell) = plain_graph_on_1_5().await;
    let indexes = r#"CREATE INDEX by_match ON social."Town" USING gin (properties);
        CREATE UNIQUE INDEX by_id ON social."Town" (id DESC);
        CREATE INDEX of_some ON social."ROAD" (end_id) WHERE start_id < end_id;
        CREATE UNIQUE INDEX one_loop ON social."ROAD" ((true)) WHERE start_id = end_id;
        CREATE INDEX by_hash ON social."ROAD" USING hash (start_id)"#;
    shell.execute(indexes).await;
    load(&server, &shell, &[1, 2, 2], &[(1, 2), (2, 1)]).await;
    let audit = shell.run("audit social").await.expect(1, r#"["by_id", "by_match"], so that lookups miss them: 3"#);
    audit.expect(1, r#"["of_some"], so that lookups miss them: 1"#);

    shell.run("repair social --apply").await.expect(0, "no faults");
    shell.execute("SET enable_seqscan = off").await;
    assert_eq!(shell.cypher("MATCH (n:Town {code: 'T2'}) RETURN count(n)").await, [1]);
}

#[tokio::test]
async fn a_label_that_the_loader_wrote_to_since_its_adoption_is_not_declared_until_it_is_repaired() {
    let (server, shell) = plain_graph_on_1_5().await;
    shell.run(ADOPT_TOWNS).await.expect(0, "is guarded");
    load(&server, &shell, &[1, 2, 3], &[(1, 2)]).await;
    let refusal = shell.graph().await.vertex_label("Town", ["code"]).await.unwrap_err();
    assert!(refusal.to_string().contains("file loader"), "{refusal}");
    shell.run("repair social --apply").await.expect(0, "no faults");
    shell.run(ADOPT_ROADS).await.expect(0, "is guarded");
    assert_new_entities_get_their_own_ids(&shell).await;
}

#[tokio::test]
async fn among_copies_with_one_id_the_last_written_wins_wherever_it_lies() {
    let shell = Shell::with_plain_graph().await;
    shell.execute(r#"ALTER TABLE social."Town" DROP CONSTRAINT IF EXISTS "Town_pkey""#).await;
    let id = shell.cypher("CREATE (n:Town {code: 'gap'}) RETURN id(n)").await.remove(0);
    let insert = |n| format!(r#"INSERT INTO social."Town" VALUES ('{id}', '{{"code": "a", "n": {n}}}')"#);
    shell.execute(&insert(1)).await;
    shell.execute(r#"DELETE FROM social."Town" WHERE agtype_object_field_text(properties, 'code') = 'gap'"#).await;
    let fills_a_gap = r#"social."Town" WHERE ctid = '(0,1)'"#;
    // Other tests' transactions may keep the vacuum from freeing the place for a while.
    eventually("a later row in an earlier place", async || {
        shell.execute(r#"DELETE FROM social."Town" WHERE agtype_object_field_text(properties, 'n') = '2'"#).await;
        shell.execute(r#"VACUUM (INDEX_CLEANUP ON) social."Town""#).await;
        shell.execute(&insert(2)).await;
        shell.rows_in(fills_a_gap).await == 1
    })
    .await;
    shell.run(ADOPT_TOWNS).await.expect(1, "duplicated");
    shell.run("repair social --apply").await.expect(0, "no faults");
    assert_eq!(shell.vertices("Town").await, json!([{"code": "a", "n": 2}]));
}
