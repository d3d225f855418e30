//! Bad input gets a clear error with a SQLSTATE of ours, and writes nothing.

use graph_once::ErrorKind;
use serde_json::json;

use super::{refusal, row, rows, start};

#[tokio::test]
async fn bad_arguments_are_refused_by_name() {
    let (world, client) = start().await;
    let upsert = |rest: &str| format!(r#"upsert_vertex('social', 'Person', '{{"email": "SECRET"}}', {rest})"#);
    let batch = |second: &str| {
        format!(
            r#"write('social', '[{{"op": "upsert_vertex", "label": "Person", "props": {{"email": 1}}}}, {second}]')"#
        )
    };
    for (call, expected) in [
        ("upsert_vertex('social', 'Persno', '{}')".into(), "GO105 the graph 'social' has no declared label 'Persno'"),
        ("upsert_vertex(NULL, NULL, '{}')".into(), "GO105 there is no graph NULL"),
        ("upsert_vertex('social', 'KNOWS', '{}')".into(), "GO100 KNOWS is declared as edge"),
        ("upsert_vertex('social', 'Person', NULL)".into(), "GO100 the props must be a JSON object"),
        (r#"upsert_vertex('social', 'Person', '"SECRET"')"#.into(), "GO100 the props must be a JSON object"),
        (
            "upsert_vertex('social', 'Person', '{}')".into(),
            r#"GO100 the key property "email" of Person is null or missing"#,
        ),
        (r#"upsert_vertex('social', 'Person', '{"email": 1.0}')"#.into(), "of another type"),
        (r#"upsert_vertex('social', 'Person', '{"email": 9223372036854775808}')"#.into(), "of another type"),
        ("delete_vertex('social', 'Person', NULL)".into(), "null or missing"),
        ("delete_vertex('social', 'Person', '[1, 2]')".into(), "GO100 a key of Person needs one value for each"),
        (
            "delete_vertex('social', 'Person', to_jsonb(repeat('é', 1000)))".into(),
            "GO100 a key of Person is past the limit",
        ),
        ("delete_vertex_once('social', 'Person', '1', NULL)".into(), "GO100 this _once call needs a request id"),
        ("delete_vertex_once('social', 'Person', '1', '')".into(), "GO100 a request id must have 1 to 512 bytes"),
        (
            r#"delete_vertex('social', 'Person', '1', '{"replace": true}')"#.into(),
            r#"GO100 the options cannot have "replace""#,
        ),
        (upsert(r#"'{"replcae": true}'"#), r#"cannot have "replcae""#),
        (upsert(r#"'{"create_endpoints": true}'"#), r#"cannot have "create_endpoints""#),
        (upsert(r#"'{"replace": "yes"}'"#), r#"GO100 "replace" in the options must be of the type "boolean""#),
        (upsert(r#"'{"position": 1.5}'"#), r#"of the type "integer""#),
        (upsert(r#"'{"wait": "soon"}'"#), "GO100 the option wait must be"),
        (upsert(r#"'{"retention": -1}'"#), "GO100 the option retention must be"),
        (upsert(r#"'{"on_create": {"email": "other"}}'"#), "GO100 on_create gives a key property another value"),
        (upsert("'[]'"), "GO100 the options must be a JSON object"),
        (upsert(r#"'{"expect_version": 3}'"#), "GO103 this Person is at version 0, not 3"),
        (
            "upsert_edge('social', 'KNOWS', 'Person', '1', 'Person', '2')".into(),
            "GO102 the start of this KNOWS edge, a Person,",
        ),
        (r#"upsert_vertex_once('social', 'Person', '{"email": 1}', '{"replace": true}')"#.into(), "looks like options"),
        ("write('social', '{}')".into(), "GO100 the writes must be a JSON list"),
        (batch("7"), r#"GO100 write 1 of the batch: its "op" must be"#),
        (batch(r#"{"op": "delete_vertex", "label": "Persno", "key": 1}"#), "GO105 write 1 of the batch: "),
        (batch(r#"{"op": "delete_vertex", "label": "Person", "props": {}}"#), r#"the write cannot have "props""#),
        (batch(r#"{"op": "delete_vertex", "label": "Person", "key": 1, "request": "r"}"#), "use its _once form"),
        (
            batch(r#"{"op": "delete_vertex", "label": "Person", "key": 1, "options": {"expect_version": 7}}"#),
            "GO103 write 1 of",
        ),
        ("vertices('social', 'Person', '1')".into(), "GO100 the keys must be a JSON list"),
        ("edges_of('social', 'KNOWS', 'Person', '1', 'up')".into(), "GO100 the direction must be"),
        ("publish('orders', NULL, 'id', '{}')".into(), "GO100 a partition key must have"),
        ("publish('orders', 'key', 'id', NULL)".into(), "GO100 the payload is SQL's NULL"),
        ("refresh_paths('sosial')".into(), "GO105"),
    ] {
        let error = refusal(&client, &call, &[]).await;
        assert!(error.starts_with("GO1") && error.contains(expected) && !error.contains("SECRET"), "{call}: {error}");
    }
    assert_eq!(
        world.count("()").await + world.rows_in("graph_once.claims").await + world.rows_in("graph_once.topics").await,
        0
    );
}

#[tokio::test]
async fn the_limits_on_size_and_depth_are_those_of_rust() {
    let (world, client) = start().await;
    let upsert = "upsert_vertex_once('social', 'Person', $1::text::jsonb)";
    let nested =
        |depth: usize| format!(r#"{{"email": {depth}, "v": {}1.50{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert_eq!(row(&client, &format!("outcome FROM graph_once.{upsert}"), &[&nested(100)]).await, "created");
    assert!(refusal(&client, upsert, &[&nested(101)]).await.contains("nested more than 100 deep"));
    let long = |bytes: usize| json!({"email": bytes, "text": "x".repeat(bytes), "n": u64::MAX}).to_string();
    assert_eq!(row(&client, &format!("outcome FROM graph_once.{upsert}"), &[&long((16 << 20) - 100)]).await, "created");
    assert!(refusal(&client, upsert, &[&long(16 << 20)]).await.contains("16 MiB"));
    let read = "length(properties ->> 'text') FROM graph_once.vertex('social', 'Person', '16777116')";
    assert_eq!((row(&client, read, &[]).await, world.count("()").await), ("16777116".into(), 2));
}

#[tokio::test]
async fn a_dropped_label_a_duplicated_key_and_a_held_one_each_have_their_sqlstate() {
    let (world, client) = start().await;
    world.cypher("CREATE (:Town {code: 'x'}), (:Town {code: 'x'})").await;
    world.graph.vertex_label("Town", ["code"]).adopt().await.unwrap();
    for call in [r#"upsert_vertex('social', 'Town', '{"code": "x"}')"#, r#"vertex('social', 'Town', '"x"')"#] {
        assert!(refusal(&client, call, &[]).await.starts_with("GO104"), "{call}");
    }

    let mut holder = world.graph.begin().await.unwrap();
    holder.upsert_vertex(world.people.key(1), json!({})).await.unwrap();
    let waiting = r#"upsert_vertex('social', 'Person', '{"email": 1}', '{"wait": 0.05}')"#;
    assert!(refusal(&client, waiting, &[]).await.starts_with("55P03"));
    client.batch_execute("SET lock_timeout = 50").await.unwrap();
    assert!(refusal(&client, "delete_vertex('social', 'Person', '1')", &[]).await.starts_with("55P03"));
    holder.commit().await.unwrap();

    client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ").await.unwrap();
    assert!(refusal(&client, "delete_vertex('social', 'Person', '1')", &[]).await.contains("READ COMMITTED"));
    client.batch_execute("ROLLBACK").await.unwrap();

    let superuser = crate::support::plain_client(world.database.admin_url()).await;
    superuser.batch_execute("SELECT drop_label('social', 'Person')").await.unwrap();
    assert!(refusal(&client, "vertex('social', 'Person', '1')", &[]).await.starts_with("GO105"));
    world.graph.vertex_label("Person", ["email"]).await.unwrap();
    assert_eq!(rows(&client, "id FROM graph_once.vertex('social', 'Person', '1')", &[]).await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn options_in_the_place_of_an_edges_key_or_props_are_refused_and_a_request_may_be_other_json() {
    let (_world, client) = start().await;
    let edge = "'social', 'KNOWS', 'Person', '1', 'Person', '2'";
    for call in
        [format!("delete_edge({edge}, $1::text::jsonb)"), format!("delete_edge_once({edge}, 'r', $1::text::jsonb)")]
    {
        for options in [r#"{"position": 9}"#, r#"{"expect_version": 9, "wiat": 1}"#] {
            let refused = refusal(&client, &call, &[options]).await;
            assert!(refused.starts_with("GO100 the key looks like options"), "{refused}");
        }
    }
    let refused = refusal(&client, &format!(r#"upsert_edge({edge}, '{{"expect_version": 9}}')"#), &[]).await;
    assert!(refused.starts_with("GO100 the object of props looks like options"), "{refused}");
    let meant = format!(r#"upsert_edge({edge}, '{{"expect_version": 9}}', '{{}}')"#);
    assert!(refusal(&client, &meant, &[]).await.starts_with("GO102"), "with options, props may have any name");
    for request in [r#"{"position": 5, "file": "a"}"#, "{wait"] {
        let call = format!("outcome FROM graph_once.delete_edge_once({edge}, $1)");
        assert_eq!(super::row(&client, &call, &[request]).await, "absent");
    }
}

#[tokio::test]
async fn publish_waits_no_longer_than_it_is_told_for_a_rival_who_makes_the_topic() {
    let (world, client) = start().await;
    world.execute("BEGIN; SELECT graph_once.publish('orders', 'k', 'first', '1')").await;
    let call = r#"publish('orders', 'k', 'second', '1', options => '{"wait": 0.05}')"#;
    assert!(refusal(&client, call, &[]).await.starts_with("55P03"));
}

#[tokio::test]
async fn a_batch_of_no_rows_writes_nothing_but_still_needs_its_graph() {
    let (_world, client) = start().await;
    for writes in ["'[]'", "(SELECT jsonb_agg(1) WHERE false)"] {
        assert_eq!(super::row(&client, &format!("count(*) FROM graph_once.write('social', {writes})"), &[]).await, "0");
        assert!(refusal(&client, &format!("write('socail', {writes})"), &[]).await.starts_with("GO105"));
    }
}

#[tokio::test]
async fn a_request_whose_receipt_a_policy_hides_is_refused_as_used() {
    let (world, client) = start().await;
    let policy = r#"ALTER TABLE social."Person" ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY open ON social."Person" USING (true)"#;
    world.execute(policy).await;
    let ada = world.people.key("ada");
    let update = async || world.graph.upsert_vertex_once(ada.request("r"), json!({})).await;
    world.graph.upsert_vertex(&ada, json!({"born": 1815})).await.unwrap();
    update().await.unwrap();
    world.graph.delete_vertex(&ada).await.unwrap();

    let refused = refusal(&client, r#"upsert_vertex_once('social', 'Person', '{"email": "ada"}', 'r')"#, &[]).await;
    assert!(refused.starts_with("GO101") && refused.contains("row security hides"), "{refused}");
    assert_eq!(update().await.unwrap_err().kind(), ErrorKind::KeyReused);
    assert_eq!(world.count("()").await, 0);
}

#[tokio::test]
async fn arguments_from_columns_that_ignore_case_are_taken_as_any_text() {
    let (world, client) = start().await;
    let names = "CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TABLE names AS SELECT 'social' COLLATE any_case AS g, 'Person' COLLATE any_case AS v,
          'KNOWS' COLLATE any_case AS e, 'r' COLLATE any_case AS r";
    world.execute(names).await;
    for (call, rows) in [
        (r#"upsert_vertex_once(g, v, '{"email": 1}', r)"#, "1"),
        (r#"upsert_edge_once(g, e, v, '1', v, '2', request => r, options => '{"create_endpoints": true}')"#, "1"),
        (r#"write(g, '[{"op": "upsert_vertex_once", "label": "Person", "props": {"email": 3}}]')"#, "1"),
        ("vertices(g, v, '[1, 2, 3]')", "3"),
        ("edge(g, e, v, '1', v, '2')", "1"),
        ("edges_of(g, e, v, '1', 'both')", "1"),
        ("delete_vertex_once(g, v, '2', r)", "1"),
        ("publish(r, r, r, '1')", "1"),
        ("publish(upper(r), r, r, '1')", "1"),
        ("refresh_paths(g)", "1"),
    ] {
        assert_eq!(row(&client, &format!("count(*) FROM names, graph_once.{call}"), &[]).await, rows, "{call}");
    }
    assert_eq!(world.rows_in("graph_once.topics").await, 2);
    let mixed = r#"write(g, '[{"op": "delete_vertex", "label": "Person", "key": 1},
        {"op": "delete_vertex", "label": "person", "key": 1}]')"#;
    for call in ["vertex(g, lower(v), '1')", "refresh_paths(upper(g))", mixed] {
        let refused = rows(&client, &format!("count(*) FROM names, graph_once.{call}"), &[]).await.unwrap_err();
        assert_eq!(refused.code().unwrap().code(), "GO105", "{call}");
    }
}
