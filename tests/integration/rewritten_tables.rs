//! A table that `ALTER TABLE` has rewritten looks empty to any snapshot from before.

use graph_once::audit::{Admin, Fault};
use graph_once::{Batch, Direction, EdgeKey, ErrorKind, Graph, Isolation, Outcome, VertexKey};
use serde_json::json;

use crate::support::{World, bare_client, eventually};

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
async fn an_entity_made_after_a_rewrite_does_not_vouch_for_the_older_ones() {
    let world = World::new().await;
    let (ada, edge) = two_friends(&world).await;
    // Some of these come before Ada and her edge in the order of locks, and some after.
    for number in 0..8 {
        let new = world.people.key(format!("new {number}"));
        let new_edge = world.knows.key(&new, &ada);
        for label in ["Person", "KNOWS"] {
            let mut tx = world.graph.begin_at(Isolation::RepeatableRead).await.unwrap();
            tx.sql().batch_execute("SELECT").await.unwrap();
            world.execute(&rewrite(label)).await;
            let own = format!(r#"INSERT INTO social."Person" (properties) VALUES ('{{"email": "new {number}"}}')"#);
            tx.sql().batch_execute(&own).await.unwrap();
            let mut batch = Batch::new();
            if label == "KNOWS" {
                let own = r#"INSERT INTO social."KNOWS" (start_id, end_id) SELECT a.id, b.id
                    FROM social."Person" a, social."Person" b WHERE pg_catalog.age(a.xmin) = 0"#;
                tx.sql().batch_execute(own).await.unwrap();
                batch.delete_edge(&edge);
            }
            batch.delete_edge(&new_edge);
            assert_eq!(tx.write(&batch).await.unwrap_err().kind(), ErrorKind::Conflict, "{label} {number}");
        }
    }
}

#[tokio::test]
async fn vacuum_full_hides_no_row_and_so_is_no_conflict() {
    let world = World::new().await;
    let (ada, _) = two_friends(&world).await;
    let mut tx = world.graph.begin_at(Isolation::RepeatableRead).await.unwrap();
    tx.sql().batch_execute("SELECT").await.unwrap();
    world.execute(r#"VACUUM FULL social."Person""#).await;
    let found = tx.vertices(&[ada, world.people.key("nobody")]).await.unwrap();
    std::assert_matches!(found[..], [Some(_), None]);
}

#[tokio::test]
async fn a_sweep_that_waited_for_a_rewrite_takes_no_entity_for_gone() {
    let world = World::new().await;
    two_friends(&world).await;
    let graph = Graph::connect(world.database.url(), "social").await.unwrap();
    for label in ["Person", "KNOWS"] {
        let swept = behind_a_rewrite(&world, label, graph.sweep()).await.unwrap();
        assert_eq!((swept.receipts, world.rows_in("graph_once.claims WHERE expires_at IS NOT NULL").await), (0, 0));
    }
}

#[tokio::test]
async fn an_audit_that_waited_for_a_rewrite_misses_no_fault() {
    let world = World::new().await;
    two_friends(&world).await;
    world.execute(r#"DROP INDEX social."graph_once:2:key""#).await;
    world.execute(r#"INSERT INTO social."KNOWS" (start_id, end_id) SELECT start_id, end_id FROM social."KNOWS""#).await;
    let admin = Admin::from(&world.graph);
    let expected = admin.audit("social").await.unwrap();
    assert_eq!(expected[0].fault, Fault::DuplicateKeys);

    // Stops the audit at the last of the vertices, so that what waits for the rewrite is its scan for duplicate edges.
    let (holder, owner) = (bare_client(world.database.url()).await, bare_client(world.database.url()).await);
    holder.batch_execute(r#"BEGIN; ALTER SEQUENCE social._ag_label_vertex_id_seq RENAME TO held"#).await.unwrap();
    let (found, ()) = tokio::join!(admin.audit("social"), async {
        world.until_blocked(1).await;
        owner.batch_execute(&format!("BEGIN; {}", rewrite("KNOWS"))).await.unwrap();
        holder.batch_execute("ROLLBACK").await.unwrap();
        let waiters = r#"pg_locks WHERE relation = 'social."KNOWS"'::regclass AND NOT granted
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"#;
        eventually("the scan to wait", async || world.rows_in(waiters).await > 0).await;
        owner.batch_execute("COMMIT").await.unwrap();
    });
    assert_eq!(found.unwrap(), expected);
}
