//! Where SQL clients call from: many at once, a query, a pooler.

use graph_once::Graph;
use graph_once::consumer::Start;
use graph_once::testing::{TestDatabase, drain};
use serde_json::{Value, json};

use super::{row, rows, start};
use crate::log::Seen;
use crate::support::container::{own_server, put_behind_pgbouncer};
use crate::support::{World, bare_client, plain_client, race};

fn knows(from: i64, to: i64) -> Value {
    json!({"op": "upsert_edge", "label": "KNOWS", "start_label": "Person", "start_key": from,
        "end_label": "Person", "end_key": to, "options": {"create_endpoints": true}})
}

fn person(email: i64, props: Value) -> Value {
    let mut write = json!({"op": "upsert_vertex", "label": "Person", "props": props});
    write["props"]["email"] = email.into();
    write
}

const WRITE: &str = "outcome FROM graph_once.write('social', $1::text::jsonb)";

#[tokio::test(flavor = "multi_thread")]
async fn batches_in_opposite_orders_beside_deletes_do_not_deadlock() {
    let world = World::new().await;
    race(6, |racer, barrier| {
        let url = world.database.url().to_owned();
        async move {
            let client = bare_client(&url).await;
            for round in 0..8 {
                let mut writes: Vec<_> =
                    (0..6).flat_map(|n| [person(n, json!({"by": racer})), knows(n, (n + 1) % 6)]).collect();
                writes.insert(3, json!({"op": "delete_vertex", "label": "Person", "key": (racer + round) % 6}));
                writes.push(json!({"op": "delete_vertex", "label": "Person", "key": (racer + 1) % 6}));
                if racer % 2 == 0 {
                    writes.reverse();
                }
                barrier.wait().await;
                assert_eq!(rows(&client, WRITE, &[&json!(writes).to_string()]).await.unwrap().len(), 14);
            }
        }
    })
    .await;
    assert_eq!(world.dangling_edges().await, 0);
}

#[tokio::test]
async fn a_batch_of_many_statements_answers_in_order_and_replays_with_no_transaction_id() {
    let (world, client) = start().await;
    let mut writes: Vec<_> =
        (0..2100).map(|n| person(n % 2050, json!({"n": n}))).chain((0..50).map(|n| knows(n, n + 1))).collect();
    for (place, write) in writes.iter_mut().enumerate() {
        write["op"] = format!("{}_once", write["op"].as_str().unwrap()).into();
        write["request"] = place.to_string().into();
    }
    let sql = "properties ->> 'n', version, replayed FROM graph_once.write('social', $1::text::jsonb)";
    for is_replay in [false, true] {
        client.batch_execute("BEGIN").await.unwrap();
        let written = rows(&client, sql, &[&json!(writes).to_string()]).await.unwrap();
        assert_eq!(written[..2100], Vec::from_iter((0..2100).map(|n| format!("{n} {} {is_replay}", 1 + n / 2050))));
        assert_eq!(row(&client, "pg_current_xact_id_if_assigned() IS NULL", &[]).await, is_replay.to_string());
        client.batch_execute("COMMIT").await.unwrap();
    }
    assert_eq!((world.count("()").await, world.count("()-[]->()").await), (2050, 50));
}

#[tokio::test]
async fn a_query_writes_once_for_each_row_with_events_and_leaves_the_settings_alone() {
    let (world, client) = start().await;
    world.graph.vertex_label("Person", ["email"]).change_events(true).await.unwrap();
    let settings =
        "string_agg(name || setting, ' ') FROM pg_settings WHERE name NOT LIKE 'age.%' AND name NOT LIKE 'plpgsql.%'";
    client.batch_execute("BEGIN; SET LOCAL search_path = ''").await.unwrap();
    let before = row(&client, settings, &[]).await;
    let each = "w.version FROM generate_series(1, 6) n, \
                graph_once.upsert_vertex('social', 'Person', jsonb_build_object('email', n % 2, 'n', n)) w";
    assert_eq!(rows(&client, each, &[]).await.unwrap(), ["1", "1", "2", "2", "3", "3"]);
    let found = r#"place, properties FROM graph_once.vertices('social', 'Person', '[7, {"email": 0}]')"#;
    assert_eq!(row(&client, found, &[]).await, r#"1 {"n": 6, "email": 0}"#);
    row(&client, WRITE, &[&json!([knows(1, 0)]).to_string()]).await;
    let adjacent = |direction| {
        format!(
            "neighbor_label, neighbor_properties -> 'n' FROM graph_once.edges_of('social', 'KNOWS', 'Person', '0', '{direction}')"
        )
    };
    assert_eq!(row(&client, &adjacent("incoming"), &[]).await, "Person 5");
    assert_eq!(rows(&client, &adjacent("outgoing"), &[]).await.unwrap(), [""; 0]);
    assert_eq!(row(&client, settings, &[]).await, before);
    client.batch_execute("COMMIT; SELECT graph_once.refresh_paths('social')").await.unwrap();

    let ((notes, seen), topic) = (Seen::pair(), world.graph.change_topic().await.unwrap());
    let worker = world.graph.worker("watch", &topic, Start::Beginning, async move |message| {
        notes.push(message.change()?.after.unwrap()["n"].clone());
        Ok(())
    });
    drain(&worker).await.unwrap();
    assert_eq!(seen.all(), [1, 2, 3, 4, 5, 6]);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_clients_write_through_pgbouncer() {
    let server = own_server(&["fsync=off"]).await;
    let database = TestDatabase::on(&server.url()).await.unwrap();
    let graph = Graph::connect(database.url(), "social").await.unwrap();
    graph.vertex_label("Person", ["email"]).await.unwrap();
    graph.edge_label("KNOWS").await.unwrap();
    put_behind_pgbouncer(&server, 3).await;

    let fresh = race(8, |racer, barrier| {
        let url = database.url().to_owned();
        async move {
            let (client, mut fresh) = (bare_client(&url).await, 0);
            for number in 0..10 {
                barrier.wait().await;
                let once =
                    "replayed FROM graph_once.upsert_vertex_once('social', 'Person', $1::text::jsonb, request => 'r')";
                fresh += usize::from(row(&client, once, &[&json!({"email": number}).to_string()]).await == "false");
                let own = 100 + racer as i64;
                let writes = json!([knows(number, own), {"op": "delete_vertex", "label": "Person", "key": own}]);
                assert_eq!(rows(&client, WRITE, &[&writes.to_string()]).await.unwrap(), ["created", "deleted"]);
                let published =
                    row(&client, "graph_once.publish('visits', 'key', $1, '{}')", &[&number.to_string()]).await;
                fresh += usize::from(published == "new");
            }
            fresh
        }
    });
    assert_eq!(fresh.await.iter().sum::<usize>(), 20);
    let count = r#"count(*) FROM social."Person""#;
    assert_eq!(row(&bare_client(database.url()).await, count, &[]).await, "10");
}

#[tokio::test]
async fn a_read_of_thousands_of_keys_gives_each_its_place() {
    let (_world, client) = start().await;
    rows(&client, WRITE, &[&json!([0, 999, 1000, 2499].map(|n| person(n, json!({})))).to_string()]).await.unwrap();
    let read = "place, properties ->> 'email' FROM graph_once.vertices('social', 'Person', $1::text::jsonb)";
    let found = rows(&client, read, &[&json!(Vec::from_iter(0..2500)).to_string()]).await.unwrap();
    assert_eq!(found, ["0 0", "999 999", "1000 1000", "2499 2499"]);
    assert!(rows(&client, read, &["[]"]).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_prepared_call_follows_its_label_from_before_it_is_declared_to_its_next_life() {
    let (world, client) = start().await;
    let superuser = plain_client(world.database.admin_url()).await;
    let write = r#"SELECT outcome FROM graph_once.upsert_vertex('social', 'Town', '{"code": "x", "name": "y"}')"#;
    let read = r#"SELECT count(*) FROM graph_once.vertex('social', 'Town', '"x"')"#;
    // Each pair is planned in one life of the label, and run in all that follow.
    let mut prepared = Vec::new();
    for key in [None, Some("code"), None, Some("name")] {
        prepared.push((client.prepare(write).await.unwrap(), client.prepare(read).await.unwrap()));
        match key {
            Some(key) => _ = world.graph.vertex_label("Town", [key]).await.unwrap(),
            None if prepared.len() > 1 => superuser.batch_execute("SELECT drop_label('social', 'Town')").await.unwrap(),
            None => {}
        }
        for (place, (write, read)) in prepared.iter().enumerate() {
            let (written, found) = (client.query_one(write, &[]).await, client.query_one(read, &[]).await);
            if key.is_none() {
                assert_eq!([written, found].map(|it| it.unwrap_err().code().unwrap().code().to_owned()), ["GO105"; 2]);
                continue;
            }
            assert_eq!(written.unwrap().get::<_, &str>(0), if place == 0 { "created" } else { "unchanged" });
            assert_eq!(found.unwrap().get::<_, i64>(0), i64::from(key == Some("code")));
        }
    }
}

#[tokio::test]
async fn a_call_that_spells_its_label_out_has_it_in_its_plan() {
    let (_world, client) = start().await;
    for call in ["upsert_vertex_once('social', 'Person', '{}')", "vertex('social', 'Person', '1')"] {
        let plan = client.query(&format!("EXPLAIN VERBOSE SELECT * FROM graph_once.{call}"), &[]).await.unwrap();
        let plan: String = plan.iter().map(|line| line.get::<_, &str>(0)).collect();
        assert!(plan.contains("Person,vertex,{email}"), "{plan}");
    }
}
