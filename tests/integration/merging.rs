//! `merge_vertices`, beside other writers and on what the model test has not got.

use graph_once::{Batch, ErrorKind, Isolation, Outcome};
use serde_json::json;

use crate::support::{World, race};

#[tokio::test(flavor = "multi_thread")]
async fn merges_in_opposite_directions_beside_edge_writers_lose_no_edge_and_do_not_deadlock() {
    const STEPS: usize = 40;
    let world = World::without_retries().await;
    let cites = world.graph.edge_label("CITES").keyed_by(["n"]).await.unwrap();
    let merged = race(8, |racer, barrier| {
        let (graph, people, cites) = (world.graph.clone(), world.people.clone(), cites.clone());
        async move {
            let (mut rng, mut merged) = (fastrand::Rng::with_seed(racer as u64), 0);
            barrier.wait().await;
            for step in 0..STEPS {
                // 0 and 1 are merged into each other, as are 2 and 3. Edges also join the two pairs.
                if racer < 4 {
                    let (from, into) = (people.key(racer), people.key(racer ^ 1));
                    let written = match step % 2 {
                        0 => graph.merge_vertices(&from, &into).await,
                        _ => graph.transact(async |tx| tx.merge_vertices(&from, &into).await).await,
                    };
                    merged += usize::from(written.unwrap().outcome == Outcome::Merged);
                } else {
                    let edge = cites.key_with(&people.key(rng.u8(..5)), &people.key(rng.u8(..5)), racer * STEPS + step);
                    graph.upsert_edge(edge.create_endpoints(), json!({})).await.unwrap();
                }
            }
            merged
        }
    })
    .await;
    assert!(merged.iter().sum::<usize>() > 0);
    assert_eq!(
        world.cypher("MATCH ()-[e:CITES]->() RETURN e.n ORDER BY e.n").await,
        Vec::from_iter(4 * STEPS..8 * STEPS)
    );
    assert_eq!(world.graph.database().admin().audit("social").await.unwrap(), []);
}

#[tokio::test]
async fn an_edge_that_is_being_written_is_waited_for_and_moved() {
    let world = World::new().await;
    let World { graph, people, knows, .. } = &world;
    let [alias, ada, bob] = ["alias", "ada", "bob"].map(|email| people.key(email));
    graph.write(Batch::new().upsert_vertex(&alias, json!({})).upsert_vertex(&ada, json!({}))).await.unwrap();
    let mut writer = graph.begin().await.unwrap();
    writer.upsert_edge(knows.key(&bob, &alias).create_endpoints(), json!({})).await.unwrap();
    let commit_once_met = async {
        world.until_blocked(1).await;
        writer.commit().await.unwrap();
    };
    tokio::join!(graph.merge_vertices(&alias, &ada), commit_once_met).0.unwrap();
    assert_eq!(world.cypher("MATCH (a)-[]->(b) RETURN [a.email, b.email]").await, [json!(["bob", "ada"])]);
}

#[tokio::test]
async fn a_snapshot_from_before_a_rename_writes_no_edge_under_the_old_key_and_cannot_merge() {
    let World { graph, people, knows, .. } = &World::new().await;
    let (alias, ada) = (people.key("alias"), people.key("ada"));
    let id = graph.upsert_vertex(&alias, json!({})).await.unwrap().id;
    let mut stale = graph.begin_at(Isolation::RepeatableRead).await.unwrap();
    assert_eq!(stale.merge_vertices(&alias, &ada).await.unwrap_err().kind(), ErrorKind::InvalidInput);

    assert_eq!(graph.merge_vertices(&alias, &ada).await.unwrap().id, id);
    assert_eq!(stale.upsert_edge(knows.key(&alias, &alias), json!({})).await.unwrap_err().kind(), ErrorKind::Conflict);
}

#[tokio::test]
async fn edges_keep_their_ids_and_columns_under_any_label_and_foreign_keys_hold_throughout() {
    let world = World::new().await;
    let World { graph, people, knows, .. } = &world;
    let [alias, ada, bob] = ["alias", "ada", "bob"].map(|email| people.key(email));
    let edge = graph.upsert_edge(knows.key(&alias, &bob).create_endpoints(), json!({})).await.unwrap();
    graph.upsert_vertex(&ada, json!({})).await.unwrap();
    world
        .cypher("MATCH (a:Person) WHERE a.email = 'alias' CREATE (a)-[:LOOSE]->(t:Thing), (a)-[:LOOSE]->(t) RETURN 1")
        .await;
    world
        .execute(
            r#"ALTER TABLE social."KNOWS" ADD note text, ADD FOREIGN KEY (start_id) REFERENCES social."Person" (id) ON DELETE CASCADE;
               UPDATE social."KNOWS" SET note = 'kept'"#,
        )
        .await;
    graph.merge_vertices(&alias, &ada).await.unwrap();
    assert_eq!(graph.edge(&knows.key(&ada, &bob)).await.unwrap().map(|it| it.id), edge.id);
    assert_eq!(world.rows_in(r#"social."KNOWS" WHERE note = 'kept'"#).await, 1);
    assert_eq!(world.cypher("MATCH (a)-[:LOOSE]->() RETURN a.email").await, ["ada", "ada"]);
}

#[tokio::test]
async fn a_merge_that_would_clash_changes_nothing_and_the_transaction_goes_on() {
    let world = World::new().await;
    let World { graph, people, knows, .. } = &world;
    let users = graph.vertex_label("User", ["id"]).unique(["team", "login"]).await.unwrap();
    let mut tx = graph.begin().await.unwrap();
    for (id, props) in [(1, json!({"team": "a"})), (2, json!({"login": "b"})), (3, json!({"team": "a", "login": "b"}))]
    {
        tx.upsert_vertex(users.key(id), props).await.unwrap();
    }
    let edge = knows.key(&users.key(1), &users.key(3));
    tx.upsert_edge(&edge, json!({})).await.unwrap();
    assert_eq!(tx.merge_vertices(users.key(1), &users.key(2)).await.unwrap_err().kind(), ErrorKind::NotUnique);
    assert_eq!(tx.merge_vertices(users.key(1), &people.key(1)).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(
        tx.merge_vertices(users.key(1).replace(), &users.key(2)).await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    tx.commit().await.unwrap();
    assert_eq!((graph.edge(&edge).await.unwrap().unwrap().version, world.count("(:User)").await), (1, 3));
}

#[tokio::test]
async fn edges_too_large_for_one_part_all_move_and_fold() {
    let world = World::new().await;
    let World { graph, people, knows, .. } = &world;
    let (alias, ada, mut batch) = (people.key("alias"), people.key("ada"), Batch::new());
    for n in 0..12 {
        batch.upsert_edge(
            knows.key(&alias, &people.key(n)).create_endpoints(),
            json!({"text": "x".repeat(1 << 20), "owner": "alias"}),
        );
        batch.upsert_edge(knows.key(&ada, &people.key(n * 2)).create_endpoints(), json!({"owner": "ada"}));
    }
    graph.write(&batch).await.unwrap();
    graph.merge_vertices(&alias, &ada).await.unwrap();
    let counts = world.cypher("MATCH ()-[e]->() WITH e.owner AS who, count(e) AS n, count(e.text) AS texts RETURN [who, n, texts] ORDER BY who").await;
    assert_eq!(counts, [json!(["ada", 12, 6]), json!(["alias", 6, 6])]);
}
