//! What declaring, adopting and migrating do to a label's table.

use graph_once::Graph;
use graph_once::testing::TestDatabase;

use crate::support::{World, eventually, plain_client, plain_cypher};

const WITHOUT_IDENTITY: &str = "pg_class c WHERE relnamespace = 'social'::regnamespace AND relkind = 'r' \
    AND relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)";

#[tokio::test]
async fn a_declared_or_adopted_label_has_a_replica_identity_and_refuses_a_repeated_id() {
    let database = TestDatabase::new().await.unwrap();
    let plain = plain_client(database.url()).await;
    plain.batch_execute("SELECT create_graph('social')").await.unwrap();
    plain_cypher(&plain, "CREATE (:Town {code: 'a'})-[:ROAD]->(:Town {code: 'b'})").await.unwrap();
    let world = World::in_database(database, Graph::builder()).await;
    world.graph.vertex_label("Town", ["code"]).adopt().await.unwrap();
    world.graph.edge_label("ROAD").adopt().await.unwrap();
    world.cypher("CREATE (:Person {email: 'a'})-[:KNOWS]->(:Person {email: 'b'})").await;

    assert_eq!(world.rows_in(WITHOUT_IDENTITY).await, 0);
    let (vertex, edge) = ("id, '{}'", "id, end_id, start_id, '{}'");
    for (label, columns) in [("Town", vertex), ("Person", vertex), ("ROAD", edge), ("KNOWS", edge)] {
        let repeat = format!("INSERT INTO social.\"{label}\" SELECT {columns} FROM social.\"{label}\"");
        assert_eq!(world.plain.batch_execute(&repeat).await.unwrap_err().code().unwrap().code(), "23505", "{label}");
    }
}

#[tokio::test]
async fn adoption_outwaits_a_long_reader_without_holding_up_writers() {
    let world = World::new().await;
    world.cypher("CREATE (:Town)-[:ROAD]->(:Town)").await;
    let reader = plain_client(world.database.url()).await;
    reader.batch_execute("BEGIN; LOCK social.\"ROAD\" IN ACCESS SHARE MODE").await.unwrap();

    let adoption = tokio::spawn(world.graph.edge_label("ROAD").adopt());
    let queued = "pg_locks WHERE relation = 'social.\"ROAD\"'::regclass AND mode = 'AccessExclusiveLock'";
    eventually("the ALTER to queue", async || world.rows_in(queued).await == 1).await;
    world.execute("SET lock_timeout = '10s'").await;
    world.cypher("CREATE (:Town)-[:ROAD]->(:Town)").await;
    assert!(!adoption.is_finished());
    reader.batch_execute("COMMIT").await.unwrap();
    assert_eq!(adoption.await.unwrap().unwrap().duplicates, None);
}
