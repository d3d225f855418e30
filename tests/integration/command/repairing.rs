//! Auditing, and merging what plain Cypher has duplicated.

use graph_once::audit::{Admin, Fault};
use graph_once::consumer::Start;
use graph_once::testing::drain;
use graph_once::{Agtype, Outcome};
use serde_json::{Value, json};

use super::shell::{LOAD_ROADS, LOAD_TOWNS, Shell, roads};
use crate::log::Seen;
use crate::support::{eventually, plain_client, plain_cypher, race};

#[tokio::test(flavor = "multi_thread")]
async fn a_graph_from_racing_merges_is_repaired_to_the_clean_one() {
    const TOWNS: usize = 24;
    let (clean, raced) = (Shell::new().await, Shell::with_plain_graph().await);
    clean.save_map(TOWNS);
    for load in [LOAD_TOWNS, LOAD_ROADS] {
        clean.run(load).await.expect(0, "0 refused");
    }
    let url = raced.database.url().to_owned();
    race(8, |client, barrier| {
        let url = url.clone();
        async move {
            let plain = plain_client(&url).await;
            let towns =
                (0..TOWNS).map(|n| format!("MERGE (:Town {{code: 'T{n}', name: 'Town {n}', people: {}}})", n * 7));
            let roads = roads(TOWNS).map(|(from, to, km)| {
                format!(
                    "MATCH (a:Town {{code: 'T{from}'}}), (b:Town {{code: 'T{to}'}}) MERGE (a)-[:ROAD {{km: {km}}}]->(b)"
                )
            });
            // All eight look before any commits, but each passes over some rows, so the copies vary in number.
            for (row, merge) in towns.chain(roads).enumerate() {
                plain.batch_execute("BEGIN").await.unwrap();
                if client <= row % 8 {
                    plain_cypher(&plain, &merge).await.unwrap();
                }
                barrier.wait().await;
                plain.batch_execute("COMMIT").await.unwrap();
                barrier.wait().await;
            }
        }
    })
    .await;
    raced.run("adopt social vertices Town --key code").await.expect(1, "duplicated keys: 21, on 105 vertices");
    raced.run("adopt social edges ROAD").await.expect(1, "duplicated keys");
    let edges = raced.rows_in("social.\"ROAD\"").await;
    raced.run("repair social").await.expect(1, "nothing was changed");
    assert_eq!(raced.rows_in("social.\"ROAD\"").await, edges);

    let repaired = raced.run("repair social --apply --json").await.expect(0, "").json();
    assert_eq!((&repaired["merged_vertices"], &repaired["merged_edges"]), (&json!(84), &json!(edges - 72)));
    assert_eq!(raced.contents().await, clean.contents().await);
    assert_eq!(raced.rows_in("graph_once.repairs WHERE action = 'merged'").await, 84 + edges - 72);
    raced.run("audit social").await.expect(0, "no faults");
}

#[tokio::test]
async fn a_merge_keeps_the_oldest_moves_every_edge_and_saves_what_it_changes() {
    let shell = Shell::with_plain_graph().await;
    shell
        .cypher(
            "CREATE (a:Town {code: 'a', old: 1, both: 'old'}), (copy:Town {code: 'a', new: 2, both: 'new'}), (b:Town {code: 'b'}), \
             (a)-[:ROAD {km: 1, lit: true}]->(b), (b)-[:ROAD {km: 2}]->(copy), (a)-[:ROAD {km: 0}]->(copy), \
             (a)-[:BUS {line: 1}]->(b), (copy)-[:BUS {line: 1}]->(b), (copy)-[:BUS {line: 2}]->(b), \
             (a)-[:SAW]->(b), (copy)-[:SAW]->(b)",
        )
        .await;
    let oldest = shell.cypher("MATCH (n:Town {old: 1}) RETURN id(n)").await;
    // These two have their unique indexes already, which the moves must not trip.
    shell.run("adopt social edges ROAD --undirected").await.expect(0, "guarded");
    shell.run("adopt social edges BUS --key line").await.expect(0, "guarded");
    shell.run("adopt social vertices Town --key code").await.expect(1, "2 copies");
    let paths = "MATCH (:Town {code: 'a'})-[:BUS*1..2]->(b) RETURN count(*)";
    assert_eq!(shell.cypher(paths).await, [3]);

    shell.run("repair social --apply").await.expect(0, "vertices merged: 1, edges merged: 2, edges moved: 3");
    let roads = json!([["a", "a", {"km": 0}], ["a", "b", {"km": 2, "lit": true}]]);
    assert_eq!(
        shell.contents().await,
        [roads, json!([{"code": "a", "old": 1, "new": 2, "both": "new"}, {"code": "b"}])]
    );
    assert_eq!(shell.cypher("MATCH (n:Town {code: 'a'}) RETURN id(n)").await, oldest);
    assert_eq!(shell.cypher(paths).await, [2]);
    assert_eq!(shell.cypher("MATCH (:Town {code: 'a'})-[e:SAW]->() RETURN count(e)").await, [2]);

    let saved = "SELECT action, properties FROM graph_once.repairs WHERE label = 'Town' ORDER BY entity";
    let saved = shell.plain.query(saved, &[]).await.unwrap();
    let saved: Value =
        saved.iter().map(|row| json!([row.get::<_, &str>(0), row.get::<_, Agtype>(1).into_json()])).collect();
    let (kept, merged) = (json!({"code": "a", "old": 1, "both": "old"}), json!({"code": "a", "new": 2, "both": "new"}));
    assert_eq!(saved, json!([["kept", kept], ["merged", merged]]));
    assert_eq!(shell.rows_in("graph_once.repairs WHERE start_id IS NOT NULL").await, 7);
}

#[tokio::test]
async fn receipts_replay_and_versions_rise_after_a_merge() {
    let shell = Shell::with_plain_graph().await;
    shell
        .cypher(
            "CREATE (:Town {code: 'x'}), (:Town {code: 'x'}), (:Town {code: 'soon a'})-[:ROAD]->(:Town {code: 'b'})",
        )
        .await;
    let graph = shell.graph().await;
    let towns = graph.vertex_label("Town", ["code"]).adopt().await.unwrap().label;
    let roads = graph.edge_label("ROAD").undirected().adopt().await.unwrap().label;
    let (a, road) = (towns.key("a"), roads.key(&towns.key("a"), &towns.key("b")));
    let vertex = graph.upsert_vertex_once(&a, json!({"n": 1})).await.unwrap();
    graph.upsert_edge_once(&road, json!({"km": 1})).await.unwrap();
    graph.upsert_edge(&road, json!({"km": 2})).await.unwrap();
    // The entities that the receipts name become the newer copies.
    shell.cypher("MATCH (n:Town {code: 'soon a'}) SET n.code = 'a'").await;

    assert_eq!(Admin::from(&graph).repair("social").await.unwrap().remaining, []);
    let replay = graph.upsert_vertex_once(&a, json!({"n": 1})).await.unwrap();
    assert!(replay.replayed && replay.id == vertex.id);
    assert!(graph.upsert_edge_once(&road, json!({"km": 1})).await.unwrap().replayed);
    let (vertex, edge) = (graph.vertex(&a).await.unwrap().unwrap(), graph.edge(&road).await.unwrap().unwrap());
    assert_eq!((vertex.version, edge.version, &edge.properties["km"]), (2, 3, &json!(2)));
    assert_eq!(
        graph.upsert_vertex(towns.key("x").expect_version(2), json!({"n": 1})).await.unwrap().outcome,
        Outcome::Updated
    );
}

#[tokio::test]
async fn a_merge_is_one_change_event_for_each_kept_entity() {
    let shell = Shell::with_plain_graph().await;
    shell
        .cypher(
            "CREATE (:Town {code: 'a'})-[:ROAD]->(b:Town {code: 'b'}), (:Town {code: 'a', n: 1})-[:ROAD {km: 1}]->(b)",
        )
        .await;
    let graph = shell.graph().await;
    graph.vertex_label("Town", ["code"]).change_events(true).adopt().await.unwrap();
    graph.edge_label("ROAD").change_events(true).adopt().await.unwrap();
    Admin::from(&graph).repair("social").await.unwrap();

    let (notes, seen) = Seen::pair();
    let reader = graph.worker("reader", &graph.change_topic().await.unwrap(), Start::Beginning, async move |message| {
        let change = message.change()?;
        let start = change.endpoints.map(|(start, _)| start.key);
        notes.push(json!([change.kind.as_str(), start, change.version, change.before, change.after]));
        Ok(())
    });
    drain(&reader).await.unwrap();
    let vertex = json!(["updated", null, 2, {"code": "a"}, {"code": "a", "n": 1}]);
    assert_eq!(seen.all(), [json!(["updated", {"code": "a"}, 2, {}, {"km": 1}]), vertex]);
}

#[tokio::test]
async fn a_graphs_owner_can_repair_it_and_only_the_schemas_owner_reads_what_was_saved() {
    let shell = Shell::with_plain_graph().await;
    shell.run_as_superuser("migrate").await.expect(0, "applied");
    let role = shell.database.name();
    let grants =
        format!("GRANT USAGE ON SCHEMA graph_once TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA graph_once TO {role}");
    let superuser = plain_client(shell.database.admin_url()).await;
    superuser.batch_execute(&grants).await.unwrap();
    shell.cypher("CREATE (:Town {code: 'a'}), (:Town {code: 'a'})-[:ROAD]->(:Town {code: 'gone'})").await;
    shell.execute("DELETE FROM social.\"Town\" WHERE properties @> '{\"code\": \"gone\"}'").await;
    shell.run("adopt social vertices Town --key code").await.expect(1, "2 copies");
    shell.run("repair social --apply").await.expect(0, "no faults");
    let saved = superuser.query("SELECT FROM graph_once.repairs", &[]).await.unwrap();
    assert_eq!((saved.len(), shell.rows_in("graph_once.repairs").await), (3, 0));
}

#[tokio::test]
async fn a_merge_waits_for_a_guarded_writer_and_takes_its_edge_along() {
    let shell = Shell::with_plain_graph().await;
    shell
        .cypher("CREATE (:Town {code: 'soon a'}), (:Town {code: 'a'}), (:Town {code: 'x'}), (:Town {code: 'x'})")
        .await;
    let graph = shell.graph().await;
    let towns = graph.vertex_label("Town", ["code"]).adopt().await.unwrap().label;
    let roads = graph.edge_label("ROAD").await.unwrap();
    let mut writer = graph.begin().await.unwrap();
    writer.upsert_edge(roads.key(&towns.key("a"), &towns.key("a")), json!({"km": 1})).await.unwrap();
    shell.cypher("MATCH (n:Town {code: 'soon a'}) SET n.code = 'a'").await;

    let admin = Admin::from(&graph);
    let repair = tokio::spawn(async move { admin.repair("social").await.unwrap() });
    let blocked = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '%claim_copies%'";
    eventually("the merge to wait", async || shell.rows_in(blocked).await == 1).await;
    writer.commit().await.unwrap();
    let repaired = repair.await.unwrap();
    assert_eq!((repaired.moved_edges, repaired.remaining), (1, vec![]));
    assert_eq!(shell.contents().await, [json!([["a", "a", {"km": 1}]]), json!([{"code": "a"}, {"code": "x"}])]);
}

#[tokio::test]
async fn audit_finds_each_fault_and_repair_leaves_only_what_it_cannot_know() {
    let shell = Shell::new().await;
    shell.save_map(10);
    for load in [LOAD_TOWNS, LOAD_ROADS] {
        shell.run(load).await.expect(0, "0 refused");
    }
    assert_eq!(shell.faults().await, []);
    shell.execute("DROP INDEX social.\"graph_once:1:key\", social.\"graph_once:2:unique_id\"").await;
    shell.execute("DELETE FROM social.\"Town\" WHERE properties @> '{\"code\": \"T0\"}'").await;
    shell.cypher("CREATE (:Town {code: 'T1'}), (:Town {name: 'Nowhere'}), (:Town {code: 1.5})").await;

    let expected =
        [Fault::DuplicateKeys, Fault::MissingKeys, Fault::DanglingEdges, Fault::MissingIndex, Fault::MissingIndex];
    assert_eq!(shell.faults().await, expected.into_iter().zip([1, 2, 6, 1, 1]).collect::<Vec<_>>());
    shell.run("audit social").await.expect(1, "5 faults");
    shell.run("repair social --apply").await.expect(1, "dangling edges removed: 6");
    assert_eq!(shell.faults().await, [(Fault::MissingKeys, 2)]);
    assert_eq!(
        (shell.rows_in("social.\"ROAD\"").await, shell.rows_in("graph_once.repairs WHERE action = 'dangling'").await),
        (24, 6)
    );
}

#[tokio::test]
async fn vertices_that_a_row_policy_hides_never_make_edges_look_dangling() {
    let shell = Shell::with_plain_graph().await;
    shell.cypher("CREATE (:Town {code: 'a'})-[:ROAD]->(:Town {code: 'b'})").await;
    shell.execute("ALTER TABLE social._ag_label_vertex ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY").await;
    shell.run("repair social --apply").await.expect(4, "row-level security");
    assert_eq!(shell.rows_in("social.\"ROAD\"").await, 1);
}

#[tokio::test]
async fn the_plan_counts_the_edges_that_moving_will_merge() {
    let shell = Shell::with_plain_graph().await;
    shell
        .cypher(
            "CREATE (a:Town {code: 'a'}), (a2:Town {code: 'a'}), (f:Farm {code: 'f'}), (f2:Farm {code: 'f'}), \
             (a)-[:ROAD]->(f), (a)-[:ROAD]->(f), (f2)-[:ROAD]->(a), (a2)-[:ROAD]->(f2), (a)-[:SAW]->(f), (a2)-[:SAW]->(f)",
        )
        .await;
    for label in ["vertices Town --key code", "vertices Farm --key code", "edges ROAD --undirected"] {
        shell.run(&format!("adopt social {label}")).await.expect(1, "duplicated keys: 1");
    }
    let plan = shell.run("repair social").await.expect(1, "into the oldest, which removes 1");
    plan.expect(1, "social.ROAD: edges that become duplicates once their ends are merged: 2");
    shell.run("repair social --apply").await.expect(0, "vertices merged: 2, edges merged: 3");
}

#[tokio::test]
async fn entities_that_are_too_large_for_one_array_together_are_repaired() {
    let shell = Shell::with_plain_graph().await;
    shell.cypher("UNWIND range(1, 140) AS n CREATE (:Town {code: n}), (:Town {code: n})").await;
    // Each town gets a loop of 4 MB, which is stored compressed.
    shell
        .execute(
            r#"CREATE TABLE large AS SELECT agtype_in(textout('{"text": "' || repeat('x', 4000000) || '"}')) AS properties;
            INSERT INTO social."ROAD" (start_id, end_id, properties) SELECT id, id, large.properties FROM social."Town", large;
            INSERT INTO social."ROAD" (start_id, end_id, properties)
            SELECT id, '1', large.properties FROM social."Town", large"#,
        )
        .await;
    shell.run("adopt social vertices Town --key code").await.expect(1, "duplicated keys: 140");
    shell.run("adopt social edges ROAD").await.expect(0, "guarded");
    shell
        .run("repair social --apply")
        .await
        .expect(0, "edges merged: 140, edges moved: 0, dangling edges removed: 280");
}

#[tokio::test]
async fn debug_of_what_an_audit_finds_shows_no_key() {
    let shell = Shell::with_plain_graph().await;
    shell.cypher("CREATE (:Town {code: 'secret'}), (:Town {code: 'secret'})").await;
    let graph = shell.graph().await;
    let adopted = graph.vertex_label("Town", ["code"]).adopt().await.unwrap();
    let repaired = Admin::from(&graph).repair("social").await.unwrap();
    assert_eq!(repaired.found[0].examples, [r#""secret" (2 copies)"#]);
    let shown = format!("{adopted:?} {repaired:#?}");
    assert!(shown.contains("DuplicateKeys") && !shown.contains("secret"), "{shown}");
}
