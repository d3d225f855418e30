//! A table that `ALTER TABLE` has rewritten looks empty to any snapshot from before.

use graph_once::audit::{Admin, Fault};
use graph_once::{Direction, EdgeKey, ErrorKind, Graph, Isolation, Outcome, VertexKey};
use serde_json::json;

use crate::support::{World, bare_client};

/// Ada knows Bob.
async fn two_friends(world: &World) -> (VertexKey, EdgeKey) {
    let (ada, bob) = (world.people.key("ada"), world.people.key("bob"));
    let edge = world.knows.key(&ada, &bob);
    world.graph.upsert_vertex_once(&ada, json!({})).await.unwrap();
    world.graph.upsert_edge_once(edge.create_endpoints(), json!({})).await.unwrap();
    (ada, edge)
}

fn rewrite(label: &str) -> String {
    format!(r#"ALTER TABLE social."{label}" ADD "{}" uuid DEFAULT gen_random_uuid()"#, fastrand::u64(..))
}

/// Has `call` wait for a rewrite of the label's table.
async fn behind_a_rewrite<T>(world: &World, label: &str, call: impl Future<Output = T>) -> T {
    let owner = bare_client(world.database.url()).await;
    owner.batch_execute(&format!("BEGIN; {}", rewrite(label))).await.unwrap();
    let commit = async {
        world.until_blocked(1).await;
        owner.batch_execute("COMMIT").await.unwrap();
    };
    tokio::join!(call, commit).0
}

#[tokio::test]
async fn a_read_that_waited_for_a_rewrite_finds_its_entities() {
    let world = World::new().await;
    let (graph, (ada, edge)) = (&world.graph, two_friends(&world).await);
    assert!(behind_a_rewrite(&world, "Person", graph.vertex(&ada)).await.unwrap().is_some());
    for label in ["Person", "KNOWS"] {
        assert!(behind_a_rewrite(&world, label, graph.edge(&edge)).await.unwrap().is_some(), "{label}");
        let edges = behind_a_rewrite(&world, label, graph.edges_of(&ada, &world.knows, Direction::Both)).await;
        assert_eq!(edges.unwrap().len(), 1, "{label}");
    }
    let london = graph.vertex_label("City", ["name"]).await.unwrap().key("London");
    graph.upsert_edge(world.knows.key(&ada, &london).create_endpoints(), json!({})).await.unwrap();
    let edges = behind_a_rewrite(&world, "City", graph.edges_of(&ada, &world.knows, Direction::Both)).await;
    assert_eq!(edges.unwrap().iter().filter(|adjacent| adjacent.neighbor.is_some()).count(), 2);
}

#[tokio::test]
async fn a_write_that_waited_for_a_rewrite_finds_its_endpoints() {
    let world = World::new().await;
    let (graph, (_, edge)) = (&world.graph, two_friends(&world).await);
    let update = graph.transact(async |tx| tx.upsert_edge(&edge, json!({"n": 1})).await);
    assert_eq!(behind_a_rewrite(&world, "Person", update).await.unwrap().outcome, Outcome::Updated);
    let delete = graph.transact(async |tx| tx.delete_edge(&edge).await);
    assert_eq!(behind_a_rewrite(&world, "Person", delete).await.unwrap().outcome, Outcome::Deleted);
}

#[tokio::test]
async fn a_transaction_whose_snapshot_is_older_than_a_rewrite_is_a_conflict() {
    let world = World::new().await;
    let (_, edge) = two_friends(&world).await;
    let mut tx = world.graph.begin_at(Isolation::RepeatableRead).await.unwrap();
    tx.sql().batch_execute("SELECT").await.unwrap();
    world.execute(&rewrite("KNOWS")).await;
    // It sees the rows that it adds itself.
    let own = r#"INSERT INTO social."KNOWS" (start_id, end_id) SELECT id, id FROM social."Person""#;
    tx.sql().batch_execute(own).await.unwrap();
    assert_eq!(tx.delete_edge(&edge).await.unwrap_err().kind(), ErrorKind::Conflict);
}

#[tokio::test]
async fn vacuum_full_hides_no_row_and_so_is_no_conflict() {
    let world = World::new().await;
    let (ada, _) = two_friends(&world).await;
    let mut tx = world.graph.begin_at(Isolation::RepeatableRead).await.unwrap();
    tx.sql().batch_execute("SELECT").await.unwrap();
    world.execute(r#"VACUUM FULL social."Person""#).await;
    let found = tx.vertices(&[ada, world.people.key("nobody")]).await.unwrap();
    assert!(matches!(found[..], [Some(_), None]));
}

#[tokio::test]
async fn a_sweep_or_an_audit_that_waited_for_a_rewrite_takes_no_entity_for_gone() {
    let world = World::new().await;
    two_friends(&world).await;
    let graph = Graph::connect(world.database.url(), "social").await.unwrap();
    for label in ["Person", "KNOWS"] {
        let swept = behind_a_rewrite(&world, label, graph.sweep()).await.unwrap();
        assert_eq!((swept.receipts, world.rows_in("graph_once.claims WHERE expires_at IS NOT NULL").await), (0, 0));
    }
    // The audit looks for duplicates first, so that is the scan which waits.
    world.execute(r#"DROP INDEX social."graph_once:1:key""#).await;
    world.execute(r#"INSERT INTO social."Person" (properties) VALUES ('{"email": "ada"}')"#).await;
    let admin = Admin::from(&graph);
    let expected = admin.audit("social").await.unwrap();
    assert_eq!(expected[0].fault, Fault::DuplicateKeys);
    assert_eq!(behind_a_rewrite(&world, "Person", admin.audit("social")).await.unwrap(), expected);
}
