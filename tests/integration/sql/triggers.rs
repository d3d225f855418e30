//! Calls from the user's own functions: triggers on a label's table, and those with their owner's rights.

use graph_once::testing::TestDatabase;
use serde_json::json;

use super::{refusal, row, start};
use crate::support::{World, bare_client};

#[tokio::test]
async fn a_trigger_that_a_guarded_write_fires_may_write_only_once_that_is_recorded() {
    let (world, client) = start().await;
    let [ada, bob] = ["ada", "bob"].map(|email| world.people.key(email));
    world.graph.upsert_edge(world.knows.key(&ada, &bob).create_endpoints(), json!({})).await.unwrap();
    let count = r#"CREATE FUNCTION count_loss() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM graph_once.upsert_vertex('social', 'Person', '{"email": "bob", "lost": 1}'); RETURN NULL; END $$"#;
    let on_edges = r#"counts AFTER DELETE ON social."KNOWS""#;
    world.execute(&format!("{count}; CREATE TRIGGER {on_edges} FOR EACH ROW EXECUTE FUNCTION count_loss()")).await;
    let delete = r#"delete_vertex('social', 'Person', '"ada"')"#;
    for call in [delete, r#"delete_edge('social', 'KNOWS', 'Person', '"ada"', 'Person', '"bob"')"#] {
        assert!(refusal(&client, call, &[]).await.starts_with("09000 a guarded write fired this trigger"));
    }

    let deferred = "INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION count_loss()";
    world
        .execute(&format!(r#"DROP TRIGGER counts ON social."KNOWS"; CREATE CONSTRAINT TRIGGER {on_edges} {deferred}"#))
        .await;
    world.graph.delete_vertex(&ada).await.unwrap();
    let stored = world.graph.vertex(&bob).await.unwrap().unwrap();
    assert_eq!(stored.properties, json!({"email": "bob", "lost": 1}));
    assert_eq!(stored.version, 2);
}

#[tokio::test]
async fn a_security_definer_writes_for_a_role_with_no_rights_also_under_a_policy() {
    // Made before the world, so that its role is dropped last.
    let home = TestDatabase::new().await.unwrap();
    let world = World::new().await;
    let setup = r#"
        ALTER TABLE social."Person" ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY open ON social."Person" USING (true);
        CREATE FUNCTION link(a jsonb, b jsonb) RETURNS text LANGUAGE sql SECURITY DEFINER AS $$
          SELECT graph_once.upsert_vertex_once('social', 'Person', a);
          SELECT outcome::text FROM graph_once.upsert_edge(
            'social', 'KNOWS', 'Person', a, 'Person', b, options => '{"create_endpoints": true}') $$"#;
    world.execute(setup).await;
    let guest = bare_client(&home.url().replacen(home.name(), world.database.name(), 1)).await;
    for _ in 0..2 {
        assert_eq!(row(&guest, r#"link('{"email": "ada"}', '"bob"')"#, &[]).await, "created");
        assert_eq!((world.count("()").await, world.count("()-[]->()").await), (2, 1));
        world.execute(r#"DELETE FROM social."KNOWS"; DELETE FROM social."Person""#).await;
    }

    world.graph.upsert_vertex(world.people.key("cy"), json!({})).await.unwrap();
    let hide = r#"ALTER POLICY open ON social."Person" USING (false);
        CREATE FUNCTION forget(key jsonb) RETURNS text LANGUAGE sql SECURITY DEFINER AS $$
          SELECT outcome::text FROM graph_once.delete_vertex('social', 'Person', key, '{"position": 9}') $$"#;
    world.execute(hide).await;
    assert_eq!(row(&guest, r#"forget('"nobody"')"#, &[]).await, "absent");
    let refused = guest.batch_execute(r#"SELECT forget('"cy"')"#).await.unwrap_err();
    assert!(refused.as_db_error().unwrap().message().contains("cannot take a position"), "{refused:?}");
}

#[tokio::test]
async fn a_trigger_that_is_newer_than_the_snapshot_may_not_write_either() {
    let (world, client) = start().await;
    world.graph.upsert_vertex(world.people.key("ada"), json!({})).await.unwrap();
    client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await.unwrap();
    let trigger = r#"CREATE FUNCTION greet() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        ASSERT current_setting('enable_seqscan')::boolean;
        PERFORM graph_once.upsert_vertex('social', 'Person', '{"email": "bob"}'); RETURN NULL; END $$;
        CREATE TRIGGER greets AFTER UPDATE ON social."Person" FOR EACH ROW EXECUTE FUNCTION greet()"#;
    world.execute(trigger).await;
    let refused = refusal(&client, r#"upsert_vertex('social', 'Person', '{"email": "ada", "n": 1}')"#, &[]).await;
    assert!(refused.starts_with("09000"), "{refused}");
}
