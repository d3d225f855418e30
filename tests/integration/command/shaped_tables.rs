//! Repairing tables that their owner has added to.

use serde_json::{Value, json};

use super::shell::Shell;
use crate::support::bare_client;

/// Two copies of a town, with a road that merges, a bus that moves, a road that dangles and one that repeats an id.
async fn damaged_graph() -> Shell {
    let shell = Shell::with_plain_graph().await;
    shell
        .cypher(
            "CREATE (a:Town {code: 'a'}), (copy:Town {code: 'a', n: 1}), (b:Town {code: 'b'}), (gone:Town {code: 'gone'}), \
             (a)-[:ROAD]->(b), (copy)-[:ROAD {km: 1}]->(b), (a)-[:ROAD]->(gone), (copy)-[:BUS]->(b)",
        )
        .await;
    shell
        .execute(
            r#"DELETE FROM social."Town" WHERE properties @> '{"code": "gone"}';
            INSERT INTO social."ROAD" SELECT id, end_id, start_id FROM social."ROAD" ORDER BY id LIMIT 1"#,
        )
        .await;
    shell
}

async fn adopt_and_repair(shell: &Shell) {
    shell.run("adopt social vertices Town --key code").await.expect(1, "2 copies");
    shell.run("adopt social edges ROAD").await.expect(1, "duplicated ids: 1");
    let repaired = shell.run("repair social --apply").await.expect(0, "no faults");
    repaired
        .expect(0, "vertices merged: 1, edges merged: 1, edges moved: 1, dangling edges removed: 1, new ids given: 1");
    let roads = json!([["a", "b", {"km": 1}], ["b", "a", {}]]);
    assert_eq!(shell.contents().await, [roads, json!([{"code": "a", "n": 1}, {"code": "b"}])]);
    assert_eq!(shell.cypher("MATCH (:Town {code: 'a'})-[e:BUS]->() RETURN count(e)").await, [1]);
}

#[tokio::test]
async fn further_columns_of_any_name_are_kept_and_saved() {
    const NAMES: &str =
        "n key kept home copies place label stored others sent row_id row_ids ends ids after found edge";
    let shell = damaged_graph().await;
    let columns: Vec<_> = NAMES.split(' ').map(|name| format!("ADD {name} text DEFAULT '{name}'")).collect();
    for table in ["Town", "_ag_label_edge"] {
        shell.execute(&format!("ALTER TABLE social.\"{table}\" {}", columns.join(", "))).await;
    }
    adopt_and_repair(&shell).await;

    assert_eq!(shell.rows_in("social.\"Town\" WHERE kept = 'kept'").await, 2);
    let saved = shell.plain.query("SELECT DISTINCT other_columns::text FROM graph_once.repairs", &[]).await.unwrap();
    let saved: Vec<Value> = saved.iter().map(|row| serde_json::from_str(row.get(0)).unwrap()).collect();
    assert_eq!(saved, [NAMES.split(' ').map(|name| (name, name)).collect::<Value>()]);
}

#[tokio::test]
async fn the_owners_triggers_run_under_the_sessions_own_settings() {
    let shell = damaged_graph().await;
    shell
        .execute(
            r#"CREATE TABLE seen (settings text);
            CREATE VIEW settings AS SELECT string_agg(setting, ' ' ORDER BY name) FROM pg_settings
            WHERE name ~ '^(enable_.*|jit|search_path|row_security|plan_cache_mode|extra_float_digits)$';
            CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO seen TABLE settings; RETURN NULL; END';
            CREATE TRIGGER noted AFTER UPDATE OR DELETE ON social."ROAD" FOR EACH ROW EXECUTE FUNCTION note();
            CREATE CONSTRAINT TRIGGER noted AFTER UPDATE OR DELETE ON social."Town" INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION note()"#,
        )
        .await;
    adopt_and_repair(&shell).await;
    let as_plain_sql = "SELECT count(*), bool_and(settings = (TABLE settings)) FROM seen";
    let row = bare_client(shell.database.url()).await.query_one(as_plain_sql, &[]).await.unwrap();
    assert_eq!((row.get(0), row.get(1)), (6_i64, true));
}

#[tokio::test]
async fn a_foreign_key_that_cascades_takes_no_edge_with_a_merged_vertex() {
    let shell = damaged_graph().await;
    shell
        .execute(
            r#"CREATE UNIQUE INDEX ON social."Town" (id);
            ALTER TABLE social."BUS" ADD FOREIGN KEY (start_id) REFERENCES social."Town" (id) ON DELETE CASCADE"#,
        )
        .await;
    adopt_and_repair(&shell).await;
}

#[tokio::test]
async fn a_publication_of_all_tables_refuses_no_repair() {
    let shell = damaged_graph().await;
    let superuser = bare_client(shell.database.admin_url()).await;
    superuser.batch_execute("CREATE PUBLICATION everything FOR ALL TABLES").await.unwrap();
    shell.run("audit social").await.expect(1, "social.BUS: the table has no replica identity");
    adopt_and_repair(&shell).await;
}

#[tokio::test]
async fn an_index_on_the_owners_function_does_not_stop_an_audit() {
    let shell = damaged_graph().await;
    shell
        .execute(
            r#"CREATE FUNCTION twice(n integer) RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT n * 2';
            CREATE FUNCTION weight(n integer) RETURNS integer LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN twice(n); END';
            ALTER TABLE social."Town" ADD size integer; CREATE TABLE towns AS TABLE social."Town";
            TRUNCATE social."Town"; CREATE INDEX ON social."Town" (weight(size)); INSERT INTO social."Town" TABLE towns"#,
        )
        .await;
    shell.run("audit social").await.expect(1, "edges that have lost an end: 1");
}

#[tokio::test]
async fn a_repair_stops_before_a_foreign_key_cascades_from_a_copy() {
    let shell = Shell::with_plain_graph().await;
    shell.cypher("CREATE (:Town {code: 'a'}), (:Town {code: 'a'})").await;
    shell.run("adopt social vertices Town --key code").await.expect(1, "duplicated keys");
    shell.execute(r#"CREATE TABLE orders (town graphid REFERENCES social."Town" (id) ON DELETE CASCADE)"#).await;
    shell.execute(r#"INSERT INTO orders SELECT id FROM social."Town""#).await;
    shell.run("repair social --apply").await.expect(4, "orders_town_fkey");
    assert_eq!((shell.rows_in("orders").await, shell.rows_in(r#"social."Town""#).await), (2, 2));

    shell.execute(r#"UPDATE orders SET town = (SELECT id FROM social."Town" ORDER BY id LIMIT 1)"#).await;
    shell.run("repair social --apply").await.expect(0, "no faults");
    assert_eq!((shell.rows_in("orders").await, shell.rows_in(r#"social."Town""#).await), (2, 1));
}

#[tokio::test]
async fn a_table_whose_whole_row_cannot_name_it_to_a_subscriber_gets_its_id_as_identity() {
    for shape in [
        r#"ALTER TABLE social."ROAD" ADD meta json"#,
        r#"ALTER TABLE social."ROAD" ADD one integer GENERATED ALWAYS AS (1) STORED"#,
        r#"CREATE PUBLICATION roads FOR TABLE social."ROAD" (id, properties)"#,
    ] {
        let shell = Shell::new().await;
        let graph = shell.graph().await;
        let town = graph.vertex_label("Town", ["code"]).await.unwrap().key("a");
        let road = graph.edge_label("ROAD").await.unwrap().key(&town, &town);
        shell.execute(shape).await;
        shell.run("doctor").await.expect(1, "replica identity");
        shell.run("repair social --apply").await.expect(0, "no faults");
        assert_eq!(shell.rows_in("pg_class WHERE relname = 'ROAD' AND relreplident = 'i'").await, 1);
        for km in [1, 2] {
            graph.upsert_edge(road.create_endpoints(), json!({"km": km})).await.unwrap();
        }
    }
}
