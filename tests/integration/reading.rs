//! Pages, neighborhoods and labels by name. The model test holds their results on small graphs.

use graph_once::{Batch, Direction, EdgeLabel, ErrorKind, VertexLabel};
use serde_json::json;

use crate::support::World;

#[tokio::test]
async fn a_label_is_had_by_name_and_a_wrong_name_or_kind_declares_nothing() {
    let world = World::new().await;
    let graph = &world.graph;
    let people: VertexLabel = graph.label("Person").await.unwrap();
    assert_eq!(people.key("ada"), world.people.key("ada"));
    assert_eq!(graph.label::<EdgeLabel>("KNOWS").await.unwrap().name(), "KNOWS");
    for name in ["person", "KNOWS"] {
        assert_eq!(graph.label::<VertexLabel>(name).await.unwrap_err().kind(), ErrorKind::Setup);
    }
    assert_eq!(world.rows_in("graph_once.labels").await, 2);
}

#[tokio::test]
async fn a_page_ends_early_at_large_entities_and_has_those_of_other_clients() {
    let world = World::new().await;
    let World { graph, people, .. } = &world;
    for n in 0..5 {
        graph.upsert_vertex(people.key(n), json!({"text": "x".repeat(12 << 20)})).await.unwrap();
    }
    world.cypher("CREATE (:Person {name: 'no key'}) RETURN 1").await;
    let first = graph.scan(people, None, 100).await.unwrap();
    let rest = graph.scan(people, first.last().map(|it| it.id), 100).await.unwrap();
    assert_eq!((first.len(), rest.len(), rest[2].version), (3, 3, 1));
    for size in [0, 10_001] {
        assert_eq!(graph.scan(people, None, size).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[tokio::test]
async fn a_limit_on_a_hub_and_a_late_page_read_only_their_own_rows() {
    let world = World::new().await;
    let World { graph, people, knows, .. } = &world;
    let (hub, mut batch) = (people.key("hub"), Batch::new());
    (0..3000).for_each(|n| _ = batch.upsert_edge(knows.key(&people.key(n), &hub).create_endpoints(), json!({})));
    let late = graph.write(&batch).await.unwrap().iter().filter_map(|it| it.id).max().map(|id| id - 100);
    world.execute(r#"ANALYZE social."KNOWS""#).await;

    let mut tx = graph.begin().await.unwrap();
    let rows_read = r#"SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'KNOWS'"#;
    let before: i64 = tx.sql().query_one(rows_read, &[]).await.unwrap().get(0);
    assert_eq!(tx.edges_of(&[hub.clone(), people.key(1), hub], &[], Direction::Both.limit(5)).await.unwrap().len(), 11);
    assert_eq!(tx.scan(knows, late, 10).await.unwrap().len(), 10);
    assert_eq!(tx.edges_of(&[], knows, Direction::Both).await.unwrap(), []);
    assert!(tx.sql().query_one(rows_read, &[]).await.unwrap().get::<_, i64>(0) - before < 50);
}
