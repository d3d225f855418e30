//! Further unique keys, and unique indexes of the owner's. The model test holds their results in batches.

use graph_once::{Batch, ErrorKind, Outcome, VertexLabel};
use serde_json::json;

use crate::support::{World, race};

async fn users(world: &World) -> VertexLabel {
    world.graph.vertex_label("User", ["id"]).unique(["email"]).unique(["team", "login"]).await.unwrap()
}

#[tokio::test]
async fn an_address_that_a_batch_frees_can_be_given_on_and_one_that_it_frees_too_late_cannot() {
    let world = World::new().await;
    let with_own_index = world.graph.vertex_label("Own", ["id"]).await.unwrap();
    world.execute(r#"CREATE UNIQUE INDEX mail ON social."Own" (agtype_object_field_text(properties, 'email'))"#).await;
    for (label, subject) in [(users(&world).await, r#"key ["email"]"#), (with_own_index, r#"index "mail""#)] {
        // Many, so that no order of their claims is right by luck.
        let mut batch = Batch::new();
        (0..20).for_each(|id| _ = batch.upsert_vertex(label.key(id), json!({"email": id})));
        world.graph.write(&batch).await.unwrap();

        let mut batch = Batch::new();
        batch.delete_vertex(label.key(0));
        (1..20).for_each(|id| _ = batch.upsert_vertex(label.key(id), json!({"email": id - 1})));
        batch.upsert_vertex(label.key(20), json!({"email": 18})).upsert_vertex(label.key(19), json!({"email": null}));
        batch.upsert_vertex(label.key(21), json!({"email": 18}));
        let error = world.graph.write(&batch).await.unwrap_err();
        assert_eq!((error.kind(), error.write_index()), (ErrorKind::NotUnique, Some(20)));
        assert!(error.to_string().contains(subject), "{error}");

        let results = world.graph.write_each(&batch).await.unwrap();
        assert_eq!(Vec::from_iter((0..results.len()).filter(|&index| results[index].is_err())), [20]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_racers_for_one_value_one_wins_and_the_others_transactions_go_on() {
    let world = World::without_retries().await;
    let users = users(&world).await;
    let results = race(8, |racer, barrier| {
        let (graph, users) = (world.graph.clone(), users.clone());
        async move {
            let mut tx = graph.begin().await.unwrap();
            barrier.wait().await;
            let taken = tx.upsert_vertex_once(users.key(racer), json!({"email": "ada"})).await;
            tx.upsert_vertex(users.key(100 + racer), json!({})).await.unwrap();
            tx.commit().await.unwrap();
            taken.map_err(|error| error.kind())
        }
    })
    .await;
    assert_eq!(results.iter().filter(|result| **result == Err(ErrorKind::NotUnique)).count(), 7);
    assert_eq!((world.count("(:User)").await, world.rows_in("graph_once.receipts").await), (9, 1));
}

#[tokio::test]
async fn a_vertex_is_read_by_each_unique_key_of_any_length_and_a_missing_part_binds_nobody() {
    let world = World::new().await;
    let (graph, users) = (&world.graph, users(&world).await);
    let long: String = (0..20_000).map(|n| char::from_u32(0x4e00 + n).unwrap()).chain(['\\', '\'']).collect();
    graph.upsert_vertex(users.key(1), json!({"email": long, "team": "a", "login": "b"})).await.unwrap();
    for id in [2, 3] {
        graph.upsert_vertex(users.key(id), json!({"team": "a"})).await.unwrap();
    }
    for wanted in [json!({"email": long}), json!({"login": "b", "team": "a"})] {
        assert_eq!(graph.vertex_by(&users, wanted).await.unwrap().unwrap().properties["id"], 1);
    }
    assert_eq!(graph.vertex_by(&users, json!({"team": "a", "login": null})).await.unwrap(), None);
    assert_eq!(graph.vertex_by(&users, json!({"team": "a"})).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert!(graph.cypher("CREATE (:User {id: 4, team: 'a', login: 'b'})", ()).await.is_err());

    let mut tx = graph.begin().await.unwrap();
    tx.vertex_by(&users, json!({"email": "x"})).await.unwrap();
    let scans =
        "SELECT pg_stat_get_xact_numscans(indexrelid) FROM pg_index WHERE indexrelid::regclass::text ~ ':unique:'";
    let scans = tx.sql().query(scans, &[]).await.unwrap();
    assert!(scans.iter().any(|row| row.get::<_, i64>(0) > 0));
}

#[tokio::test]
async fn a_key_is_added_to_a_label_in_use_unless_vertices_share_it_and_ends_with_its_index() {
    let world = World::new().await;
    let World { graph, people, .. } = &world;
    let declare = async || graph.vertex_label("Person", ["email"]).unique(["phone"]).await;
    let unique_keys = async || graph.database().admin().labels("social").await.unwrap().remove(0).unique_keys;
    for email in ["ada", "bob"] {
        graph.upsert_vertex(people.key(email), json!({"phone": 1})).await.unwrap();
    }
    let error = declare().await.unwrap_err();
    assert!(error.kind() == ErrorKind::Setup && error.to_string().contains("phone"), "{error}");
    assert!(unique_keys().await.is_empty());

    graph.upsert_vertex(people.key("bob"), json!({"phone": 2})).await.unwrap();
    declare().await.unwrap();
    assert_eq!(unique_keys().await, [["phone"]]);
    let clash = async || graph.upsert_vertex(people.key("cy"), json!({"phone": 2})).await;
    assert_eq!(clash().await.unwrap_err().kind(), ErrorKind::NotUnique);

    let index = "SELECT indexname::text FROM pg_indexes WHERE indexname LIKE 'graph_once:%:unique:%'";
    let index: String = world.plain.query_one(index, &[]).await.unwrap().get(0);
    world.execute(&format!(r#"DROP INDEX social."{index}""#)).await;
    assert!(unique_keys().await.is_empty());
    assert_eq!(clash().await.unwrap().outcome, Outcome::Created);
}

#[tokio::test]
async fn an_edge_that_clashes_leaves_no_stub() {
    let world = World::new().await;
    let World { graph, people, knows, .. } = &world;
    world.execute(r#"CREATE UNIQUE INDEX ON social."KNOWS" (start_id)"#).await;
    let edge = |to| knows.key(&people.key("ada"), &people.key(to)).create_endpoints();
    graph.upsert_edge(edge("bob"), json!({})).await.unwrap();
    assert_eq!(graph.upsert_edge(edge("cy"), json!({})).await.unwrap_err().kind(), ErrorKind::NotUnique);
    assert_eq!(world.count("()").await, 2);
}

#[tokio::test]
async fn a_stub_that_clashes_refuses_its_edge_alone() {
    let world = World::new().await;
    let World { graph, people, knows, .. } = &world;
    world
        .execute(r#"CREATE UNIQUE INDEX ON social."Person" (lower(agtype_object_field_text(properties, 'email')))"#)
        .await;
    graph.upsert_vertex(people.key("ada"), json!({})).await.unwrap();
    let edge = |from, to| knows.key(&people.key(from), &people.key(to)).create_endpoints();
    let mut batch = Batch::new();
    for (from, to) in [("ADA", "new"), ("new", "Ada"), ("ada", "bob"), ("BOB", "ada")] {
        batch.upsert_edge(edge(from, to), json!({}));
    }
    let kinds = graph.write_each(&batch).await.unwrap().into_iter().map(|result| result.err().map(|it| it.kind()));
    let clash = Some(ErrorKind::NotUnique);
    assert_eq!(Vec::from_iter(kinds), [clash, clash, None, clash]);
    assert_eq!(graph.upsert_edge(edge("ADA", "ada"), json!({})).await.err().map(|it| it.kind()), clash);
    assert_eq!(world.count("()").await, 2);
}

#[tokio::test]
async fn a_float_is_unique_whatever_the_digits_that_a_session_prints() {
    let world = World::new().await;
    let users = users(&world).await;
    world.graph.upsert_vertex(users.key(1), json!({"email": 0.1 + 0.2})).await.unwrap();
    world.execute("SET extra_float_digits = 0").await;
    let write =
        |value| format!(r#"SELECT graph_once.upsert_vertex('social', 'User', '{{"id": 2, "email": {value}}}')"#);
    assert_eq!(world.plain.batch_execute(&write(0.1 + 0.2)).await.unwrap_err().code().unwrap().code(), "GO106");
    world.execute(&write(0.3)).await;
}
