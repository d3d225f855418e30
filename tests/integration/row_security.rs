//! Under a row policy every call still finds its rows by index, with no function marked leakproof.

use graph_once::testing::TestDatabase;
use graph_once::{Batch, Direction, Graph, Outcome};
use serde_json::json;

use crate::support::{World, bare_client};

/// Rows that this transaction has read by scanning one of the graph's tables or indexes.
const ROWS_READ: &str = "SELECT sum(pg_stat_get_xact_tuples_returned(c.oid))::bigint FROM pg_class c \
     WHERE c.relnamespace = 'social'::regnamespace";

/// Has 3,000 vertices in a chain, of which a policy hides those that are `secret`.
async fn world_under_policies(mode: &str) -> World {
    let world = World::new().await;
    let mut batch = Batch::new();
    for number in 0..3000 {
        batch.upsert_vertex(world.people.key(number), json!({"secret": (number == 2999).then_some(true)}));
        batch.upsert_edge(world.knows.key(&world.people.key(number), &world.people.key(number / 2)), json!({}));
    }
    world.graph.write(&batch).await.unwrap();
    for table in [r#"social."Person""#, r#"social."KNOWS""#] {
        let policy = format!("CREATE POLICY own ON {table} USING (agtype_object_field(properties, 'secret') IS NULL)");
        world
            .execute(&format!("ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, {mode} ROW LEVEL SECURITY; {policy}"))
            .await;
    }
    world
}

async fn assert_flat(world: &World, graph: &Graph) {
    let ([a, b, new, hidden], mut tx) =
        ([10, 20, -1, 2999].map(|number| world.people.key(number)), graph.begin().await.unwrap());
    let before: i64 = tx.sql().query_one(ROWS_READ, &[]).await.unwrap().get(0);
    let (edge, mut batch) = (world.knows.key(&a, &new), Batch::new());
    for is_repeat in [false, true] {
        assert_eq!(tx.upsert_vertex_once(&new, json!({})).await.unwrap().replayed, is_repeat);
        assert_eq!(tx.upsert_vertex_once(a.request("r"), json!({"n": 1})).await.unwrap().replayed, is_repeat);
        assert_eq!(tx.upsert_edge_once(&edge, json!({})).await.unwrap().replayed, is_repeat);
    }
    batch.upsert_vertex(&a, json!({"n": 2})).upsert_vertex(&b, json!({"n": 2})).upsert_edge(&edge, json!({"n": 2}));
    assert!(tx.write(&batch).await.unwrap().iter().all(|written| written.outcome == Outcome::Updated));
    assert!(tx.lock([&edge]).await.unwrap()[0].is_some());
    assert_eq!(tx.edges_of(&a, &world.knows, Direction::Both).await.unwrap().len(), 4);
    assert_eq!(tx.vertex(&hidden).await.unwrap(), None);
    assert_eq!(tx.delete_vertex(hidden.position(9)).await.unwrap().outcome, Outcome::Absent);
    assert_eq!(tx.delete_edge(&edge).await.unwrap().outcome, Outcome::Deleted);
    assert_eq!(tx.delete_vertex(&b).await.unwrap().outcome, Outcome::Deleted);
    let read = tx.sql().query_one(ROWS_READ, &[]).await.unwrap().get::<_, i64>(0) - before;
    assert!((10..500).contains(&read), "{read} rows");
    tx.commit().await.unwrap();
    assert_eq!(
        world.rows_in("graph_once.claims WHERE source_position IS NOT NULL").await,
        0,
        "a hidden entity took a position"
    );
}

#[tokio::test]
async fn a_role_that_a_policy_binds_scans_no_label() {
    // Made before the world, so that its role is dropped after what it was granted.
    let home = TestDatabase::new().await.unwrap();
    let world = world_under_policies("NO FORCE").await;
    let (role, database) = (home.name(), world.database.name());
    let grants = format!(
        "GRANT USAGE ON SCHEMA ag_catalog, graph_once, social TO {role}; GRANT USAGE ON ALL SEQUENCES IN SCHEMA social TO {role}; \
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA graph_once, social TO {role}"
    );
    bare_client(world.database.admin_url()).await.batch_execute(&grants).await.unwrap();
    let url = home.url().replace(&format!("dbname={role}"), &format!("dbname={database}"));
    assert_flat(&world, &Graph::connect(&url, "social").await.unwrap()).await;

    // Where the hidden rows are is told only to a role that could learn as much from the claims.
    let locate = r#"SELECT social."graph_once:1:locate_keys"(ARRAY[graph_once.to_key(1, NULL, '2999')], NULL) IS NULL"#;
    let client = bare_client(&url).await;
    assert!(!client.query_one(locate, &[]).await.unwrap().get::<_, bool>(0));
    // And which vertices they join, only to one that could learn that from the unique index.
    let locate_edges = r#"SELECT social."graph_once:2:locate_ids"('{start_id}', '{1}') IS NULL"#;
    assert!(!client.query_one(locate_edges, &[]).await.unwrap().get::<_, bool>(0));
    world.execute(&format!(r#"REVOKE INSERT ON social."KNOWS" FROM {role}"#)).await;
    assert!(client.query_one(locate_edges, &[]).await.unwrap().get::<_, bool>(0));
    world.execute(&format!("REVOKE SELECT ON graph_once.claims FROM {role}")).await;
    assert!(client.query_one(locate, &[]).await.unwrap().get::<_, bool>(0));
}

#[tokio::test]
async fn nor_does_an_owner_under_a_forced_policy() {
    let world = world_under_policies("FORCE").await;
    assert_flat(&world, &world.graph).await;
}

#[tokio::test]
async fn a_write_under_a_policy_follows_a_row_that_another_client_moves() {
    let world = world_under_policies("FORCE").await;
    let other = crate::support::plain_client(world.database.url()).await;
    let update = r#"UPDATE social."Person" SET properties = properties || '{"a": 1}'
        WHERE agtype_object_field_text(properties, 'email') = '7'"#;
    other.batch_execute(&format!("BEGIN; {update}")).await.unwrap();
    let write = world.graph.transact(async |tx| tx.upsert_vertex(world.people.key(7), json!({"b": 2})).await);
    let (written, ()) = tokio::join!(write, async {
        world.until_blocked(1).await;
        other.batch_execute("COMMIT").await.unwrap();
    });
    assert_eq!(written.unwrap().properties, json!({"email": 7, "a": 1, "b": 2}));
}
