//! `migrate` keeps the server's functions this build's, unless a later release made them.

use graph_once::testing::TestDatabase;
use graph_once::{ErrorKind, Graph};
use serde_json::json;

use super::{assert_functions, functions, migrate};
use crate::support::{World, bare_client};

/// Conditions on `pg_proc` for the functions of the schema, of the graph and of a label.
const SETS: [&str; 3] = [
    "pronamespace = 'graph_once'::regnamespace",
    "pronamespace = 'social'::regnamespace AND proname ~ '^graph_once:[a-z]'",
    "pronamespace = 'social'::regnamespace AND proname ~ '^graph_once:1:'",
];

/// Runs `statement` with one function of the set for its `%s`. Its `%2$s` gives that function another body.
async fn tamper(world: &World, set: &str, statement: &str) {
    let one = format!(
        "SELECT format($1, oid::regprocedure, replace(pg_get_functiondef(oid), prosrc, 'BEGIN END')) \
         FROM pg_proc WHERE {set} \
         AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql') \
         AND oid NOT IN (SELECT refobjid FROM pg_depend) ORDER BY proname LIMIT 1"
    );
    world.execute(world.plain.query_one(&one, &[&statement]).await.unwrap().get(0)).await;
}

async fn assert_connects_and_writes(world: &World, email: &str) {
    let graph = Graph::connect(world.database.url(), "social").await.unwrap();
    let key = graph.vertex_label("Person", ["email"]).await.unwrap().key(email);
    assert_eq!(graph.upsert_vertex_once(&key, json!({})).await.unwrap().version, 1);
}

#[tokio::test]
async fn a_function_that_was_changed_or_dropped_by_hand_is_remade_once() {
    let world = World::new().await;
    let (url, original) = (world.database.url(), functions(&world.database).await);
    assert_eq!(migrate(url).await, [""; 0]);
    for set in SETS {
        for statement in ["DROP FUNCTION %s", "%2$s", "ALTER FUNCTION %s COST 7", "ALTER FUNCTION %s SET work_mem = 99"]
        {
            tamper(&world, set, statement).await;
            assert_eq!(migrate(url).await, ["functions"], "{statement} where {set}");
            assert_functions(&world.database, &original).await;
            assert_eq!(migrate(url).await, [""; 0]);
        }
    }
    assert_connects_and_writes(&world, "ada").await;
}

#[tokio::test]
async fn a_superusers_migrate_leaves_the_functions_to_their_owner() {
    let world = World::new().await;
    let original = functions(&world.database).await;
    for set in SETS {
        tamper(&world, set, "DROP FUNCTION %s").await;
    }
    assert_eq!(migrate(world.database.admin_url()).await, ["functions"]);
    assert_functions(&world.database, &original).await;
    assert_eq!(migrate(world.database.url()).await, [""; 0]);
}

#[tokio::test]
async fn migrate_drops_a_function_that_has_no_successor_and_none_of_the_users() {
    let world = World::new().await;
    world.execute("CREATE FUNCTION social.mine() RETURNS integer LANGUAGE sql AS 'SELECT 1'").await;
    let original = functions(&world.database).await;
    for name in ["graph_once.dead", "social.\"graph_once:dead\"", "social.\"graph_once:1:dead\""] {
        world.execute(&format!("CREATE FUNCTION {name}() RETURNS integer LANGUAGE sql AS 'SELECT 1'")).await;
    }
    assert_eq!(migrate(world.database.url()).await, ["functions"]);
    assert_functions(&world.database, &original).await;
}

#[tokio::test]
async fn a_later_release_that_only_adds_neither_locks_us_out_nor_is_downgraded() {
    let world = World::new().await;
    for set in SETS {
        tamper(&world, set, "ALTER FUNCTION %s SET work_mem = 99").await;
    }
    let restamp = "SELECT format('COMMENT ON %s IS %L', type || ' ' || identity,
                     regexp_replace(description, '^graph-once \\S+', 'graph-once 10.0.0'))
                   FROM pg_description, pg_identify_object(classoid, objoid, 0) WHERE description ^@ 'graph-once '";
    for statement in world.plain.query(restamp, &[]).await.unwrap() {
        world.execute(statement.get(0)).await;
    }
    let later = functions(&world.database).await;
    assert_connects_and_writes(&world, "ada").await;
    assert_eq!(migrate(world.database.url()).await, [""; 0]);

    world.execute("INSERT INTO graph_once.migrations (version, is_breaking) VALUES (998, false)").await;
    assert_connects_and_writes(&world, "bob").await;
    assert_eq!(migrate(world.database.url()).await, [""; 0]);
    assert_functions(&world.database, &later).await;

    world.execute("INSERT INTO graph_once.migrations (version) VALUES (999)").await;
    let url = world.database.url();
    for error in [Graph::connect(url, "social").await.unwrap_err(), Graph::migrate(url).await.unwrap_err()] {
        assert!(error.kind() == ErrorKind::Setup && error.to_string().contains("upgrade graph-once"), "{error:?}");
    }
}

#[tokio::test]
async fn setting_a_labels_option_does_not_downgrade_a_later_releases_functions() {
    let world = World::new().await;
    world.execute("COMMENT ON SEQUENCE social.\"graph_once:1\" IS 'graph-once 10.0.0 source digest'").await;
    let later = functions(&world.database).await;
    let error = world.graph.vertex_label("Person", ["email"]).change_events(true).await.unwrap_err();
    assert!(error.to_string().contains("upgrade graph-once"), "{error:?}");
    assert_functions(&world.database, &later).await;
}

#[tokio::test]
async fn each_owner_upgrades_its_own_graphs() {
    let other = TestDatabase::new().await.unwrap();
    let world = World::new().await;
    let (role, database) = (other.name(), world.database.name());
    let grants = format!(
        "GRANT CREATE ON DATABASE {database} TO {role}; GRANT USAGE ON SCHEMA ag_catalog, graph_once TO {role}; \
         GRANT ALL ON ALL TABLES IN SCHEMA graph_once TO {role}"
    );
    bare_client(world.database.admin_url()).await.batch_execute(&grants).await.unwrap();
    let url = other.url().replace(&format!("dbname={role}"), &format!("dbname={database}"));
    Graph::connect(&url, "theirs").await.unwrap().vertex_label("Town", ["code"]).await.unwrap();
    let unstamp =
        r#"COMMENT ON SEQUENCE social."graph_once:1" IS NULL; COMMENT ON SEQUENCE theirs."graph_once:3" IS NULL"#;
    bare_client(world.database.admin_url()).await.batch_execute(unstamp).await.unwrap();

    let rest = Graph::migrate(world.database.url()).await.unwrap_err();
    assert!(rest.kind() == ErrorKind::Setup && rest.to_string().contains(role), "{rest}");
    assert_connects_and_writes(&world, "ada").await;
    assert_eq!(migrate(&url).await, ["functions"]);
    assert_eq!(migrate(world.database.url()).await, [""; 0]);
}
