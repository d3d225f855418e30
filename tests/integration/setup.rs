//! Migrations, graphs and labels.

use graph_once::testing::TestDatabase;
use graph_once::{Error, ErrorKind, Graph, Outcome, migrations};
use serde_json::json;

use crate::support::{World, bare_client, plain_client, race};

fn assert_setup_error<T: std::fmt::Debug>(result: Result<T, Error>, mentions: &str) {
    let error = result.expect_err(mentions);
    assert!(error.kind() == ErrorKind::Setup && error.to_string().contains(mentions), "{error:?}");
}

#[tokio::test]
async fn tests_run_as_a_plain_role_on_the_default_search_path() {
    let database = TestDatabase::new().await.unwrap();
    let client = bare_client(database.url()).await;
    let row =
        client.query_one("SELECT current_setting('is_superuser'), current_setting('search_path')", &[]).await.unwrap();
    assert_eq!((row.get(0), row.get(1)), ("off", "\"$user\", public"));
}

#[tokio::test(flavor = "multi_thread")]
async fn many_processes_may_set_up_at_once() {
    let database = TestDatabase::new().await.unwrap();
    let written = race(12, |number, barrier| {
        let url = database.url().to_owned();
        async move {
            barrier.wait().await;
            let graph = Graph::connect(&url, ["first", "second"][number % 2]).await.unwrap();
            let people = graph.vertex_label("Person", ["email"]).await.unwrap();
            graph.upsert_vertex_once(people.key("ada"), json!({})).await.unwrap()
        }
    })
    .await;
    assert_eq!(written.iter().filter(|written| !written.replayed).count(), 2);
    assert!(Graph::migrate(database.url()).await.unwrap().is_empty());
}

#[tokio::test]
async fn the_migrations_text_installs_the_same_schema() {
    let database = TestDatabase::new().await.unwrap();
    let client = bare_client(database.url()).await;
    for migration in migrations() {
        client.batch_execute(migration.sql).await.unwrap();
    }
    assert!(Graph::migrate(database.url()).await.unwrap().is_empty());
    let world = World::in_database(database, Graph::builder()).await;
    world.graph.upsert_vertex_once(world.people.key("ada"), json!({})).await.unwrap();
}

#[tokio::test]
async fn a_schema_that_is_too_new_is_refused() {
    let world = World::new().await;
    world.execute("INSERT INTO graph_once.migrations (version) VALUES (1000)").await;
    assert_setup_error(Graph::connect(world.database.url(), "social").await, "upgrade graph-once");
    assert_setup_error(Graph::migrate(world.database.url()).await, "upgrade graph-once");
}

#[tokio::test]
async fn a_database_without_age_gets_advice_unless_a_superuser_connects() {
    let database = TestDatabase::new().await.unwrap();
    let admin = bare_client(database.admin_url()).await;
    admin.batch_execute("DROP EXTENSION age CASCADE").await.unwrap();
    assert_setup_error(Graph::connect(database.url(), "social").await, "CREATE EXTENSION age");
    assert!(admin.query("SELECT FROM pg_namespace WHERE nspname = 'graph_once'", &[]).await.unwrap().is_empty());
    Graph::connect(database.admin_url(), "social").await.unwrap().vertex_label("Person", ["email"]).await.unwrap();
}

#[tokio::test]
async fn connecting_and_declaring_again_write_nothing() {
    let world = World::new().await;
    world.execute("ALTER ROLE CURRENT_USER SET default_transaction_read_only = on").await;
    let graph = Graph::connect(world.database.url(), "social").await.unwrap();
    assert_eq!(graph.vertex_label("Person", ["email"]).await.unwrap().key("ada"), world.people.key("ada"));
}

#[tokio::test]
async fn a_label_cannot_be_declared_in_another_way_or_over_data() {
    let world = World::new().await;
    let graph = &world.graph;
    assert_setup_error(graph.vertex_label("Person", ["name"]).await, r#"with key ["email"]"#);
    assert_setup_error(graph.edge_label("Person").await, "declared as vertex");
    assert_setup_error(graph.edge_label("KNOWS").undirected().await, "not as undirected edge");
    world.cypher("CREATE (:Old {k: 1})").await;
    assert_setup_error(graph.vertex_label("Old", ["k"]).await, "adopt");
    assert_setup_error(graph.edge_label("Old").await, "no edge label");
    assert_setup_error(graph.sibling("public").await, "no graph");
    world.cypher("MATCH (n:Old) DELETE n").await;
    graph.vertex_label("Old", ["k"]).await.unwrap();
}

#[tokio::test]
async fn odd_but_legal_names_work() {
    for world in World::for_each_writer().await {
        let graph = world.graph.sibling("Tenant-7.größe").await.unwrap();
        for name in ["match", "Größe", &"L".repeat(63)] {
            let key = graph.vertex_label(name, ["order"]).await.unwrap().key(1);
            let edge = graph.edge_label(&format!("E{}", &name[1..])).await.unwrap().key(&key, &key);
            for n in [1, 2] {
                graph.upsert_vertex(&key, json!({"n": n})).await.unwrap();
                graph.upsert_edge(&edge, json!({"n": n})).await.unwrap();
            }
        }
        assert_eq!(graph.cypher("MATCH (a {n: 2})-[e {n: 2}]->(a) RETURN e", ()).await.unwrap().len(), 3);
    }
}

#[tokio::test]
async fn a_label_or_graph_that_was_made_again_replays_nothing() {
    for drop in ["SELECT drop_label('social', 'Person')", "SELECT drop_graph('social', true)"] {
        let world = World::new().await;
        let write = async |graph: &Graph, people: &graph_once::VertexLabel| {
            graph.upsert_vertex_once(people.key("ada").request("r"), json!({})).await
        };
        let block = async |graph: &Graph| graph.once("scope", "r", &(), async |_| Ok::<_, Error>(())).await;
        write(&world.graph, &world.people).await.unwrap();
        block(&world.graph).await.unwrap();
        plain_client(world.database.admin_url()).await.batch_execute(drop).await.unwrap();

        let graph = Graph::connect(world.database.url(), "social").await.unwrap();
        let again = write(&graph, &graph.vertex_label("Person", ["email"]).await.unwrap()).await.unwrap();
        assert_eq!((again.outcome, again.replayed, again.version), (Outcome::Created, false, 1));
        assert_setup_error(write(&world.graph, &world.people).await, "dropped");
        assert_eq!(block(&graph).await.unwrap().replayed, drop.contains("drop_label"));
        assert_eq!(block(&world.graph).await.is_ok(), drop.contains("drop_label"));
        assert_eq!(graph.sweep().await.unwrap().claims, 1);
        assert_eq!(world.rows_in("graph_once.claims").await, 1);
    }
}
