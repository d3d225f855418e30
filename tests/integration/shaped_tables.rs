//! Tables that their owner has added to. A write does there what plain SQL would, alone or grouped.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use graph_once::consumer::Start;
use graph_once::testing::drain;
use graph_once::{Batch, Direction, ErrorKind, Graph, Isolation, Outcome, VertexKey, Writer};
use serde_json::{Value, json};

use crate::support::{World, plain_client};

/// Each makes `Person` a table that Cypher would treat differently from SQL.
const SHAPES: [&str; 10] = [
    r#"ALTER TABLE social."Person" ADD note text"#,
    r#"ALTER TABLE social."Person" ADD start_id text"#,
    r#"ALTER TABLE social."Person" ADD CHECK (agtype_object_field(properties, 'email') IS NOT NULL)"#,
    r#"ALTER TABLE social."Person" ENABLE ROW LEVEL SECURITY"#,
    r#"CREATE TRIGGER each_row AFTER INSERT ON social."Person" FOR EACH ROW EXECUTE FUNCTION nothing()"#,
    r#"CREATE TRIGGER each_statement AFTER INSERT ON social."Person" EXECUTE FUNCTION nothing()"#,
    r#"CREATE RULE announce AS ON INSERT TO social."Person" DO ALSO NOTIFY people"#,
    r#"CREATE UNIQUE INDEX ON social."Person" (coalesce(agtype_object_field_text(properties, 'email'), ''))"#,
    r#"CREATE UNIQUE INDEX ON social."Person" (id); CREATE TABLE photos (person graphid REFERENCES social."Person" (id))"#,
    r#"CREATE PUBLICATION people FOR TABLE social."Person""#,
];

const NOTHING: &str = "CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'";

/// Cypher stores an empty row and then updates it, which SQL does not.
async fn creates_by_cypher(graph: &Graph, world: &World, email: &str) -> bool {
    const UPDATES: &str = r#"SELECT pg_stat_get_xact_tuples_updated('social."Person"'::regclass)"#;
    let mut tx = graph.begin().await.unwrap();
    let before: i64 = tx.sql().query_one(UPDATES, &[]).await.unwrap().get(0);
    tx.upsert_vertex_once(world.people.key(email), json!({})).await.unwrap();
    let after: i64 = tx.sql().query_one(UPDATES, &[]).await.unwrap().get(0);
    tx.commit().await.unwrap();
    after > before
}

async fn texts(world: &World, sql: &str) -> Vec<String> {
    world.plain.query(sql, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
}

/// Adds a plpgsql trigger with this body.
async fn add_trigger(world: &World, when: &str, table: &str, body: &str) {
    world
        .execute(&format!(
            r#"CREATE FUNCTION "on_{table}"() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} END $$;
               CREATE TRIGGER own {when} ON social."{table}" FOR EACH ROW EXECUTE FUNCTION "on_{table}"()"#
        ))
        .await;
}

#[tokio::test]
async fn a_lone_write_is_cypher_until_the_table_changes_under_it() {
    for shape in SHAPES {
        let world = World::with(Graph::builder().pool_size(1)).await;
        let has_cypher = world.has_age_1_8().await;
        assert_eq!(creates_by_cypher(&world.graph, &world, "ada").await, has_cypher);
        world.execute(NOTHING).await;
        world.execute(shape).await;
        assert!(!creates_by_cypher(&world.graph, &world, "bob").await, "{shape}");

        let insisting = async {
            let graph = Graph::builder().writer(Writer::Cypher).connect(world.database.url(), "social").await?;
            graph.upsert_vertex(world.people.key("cy"), json!({})).await
        };
        let refusal = insisting.await.unwrap_err();
        assert!(refusal.kind() == ErrorKind::Setup && refusal.to_string().contains("Writer::Auto"), "{refusal}");
        assert_eq!(world.rows_in(r#"social."Person""#).await, 2);
    }
}

#[tokio::test]
async fn a_trigger_that_is_added_while_a_write_waits_or_after_its_snapshot_still_fires() {
    const REFUSE: &str =
        r#"CREATE TRIGGER own BEFORE INSERT ON social."Person" FOR EACH ROW EXECUTE FUNCTION refuse()"#;
    let world = World::with(Graph::builder().pool_size(1)).await;
    world.execute("CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END'").await;
    let create = async |key: &VertexKey| world.graph.transact(async |tx| tx.upsert_vertex(key, json!({})).await).await;
    create(&world.people.key("ada")).await.unwrap();

    let (owner, bob) = (plain_client(world.database.url()).await, world.people.key("bob"));
    owner.batch_execute(&format!("BEGIN; {REFUSE}")).await.unwrap();
    let (written, ()) = tokio::join!(create(&bob), async {
        world.until_blocked(1).await;
        owner.batch_execute("COMMIT").await.unwrap();
    });
    assert_eq!(written.unwrap_err().server_message(), Some("no"));

    world.execute(r#"DROP TRIGGER own ON social."Person""#).await;
    let mut tx = world.graph.begin_at(Isolation::RepeatableRead).await.unwrap();
    tx.sql().batch_execute("SELECT").await.unwrap();
    world.execute(REFUSE).await;
    assert_eq!(tx.upsert_vertex(&bob, json!({})).await.unwrap_err().server_message(), Some("no"));
    drop(tx);
    assert_eq!(create(&bob).await.unwrap_err().server_message(), Some("no"));
}

#[tokio::test]
async fn further_columns_get_their_defaults_and_keep_their_values() {
    let world = World::new().await;
    let (ada, edge) = (world.people.key("ada"), world.knows.key(&world.people.key("ada"), &world.people.key("bob")));
    for table in ["Person", "KNOWS"] {
        world.execute(&format!(r#"ALTER TABLE social."{table}" ADD note text NOT NULL DEFAULT 'new'"#)).await;
    }
    world.graph.upsert_edge(edge.create_endpoints(), json!({})).await.unwrap();
    let notes = r#"SELECT note FROM social."Person" UNION ALL SELECT note FROM social."KNOWS""#;
    assert_eq!(texts(&world, notes).await, ["new"; 3]);
    world.execute(r#"UPDATE social."Person" SET note = 'kept'; UPDATE social."KNOWS" SET note = 'kept'"#).await;
    assert_eq!(world.graph.upsert_vertex(&ada, json!({"n": 1})).await.unwrap().outcome, Outcome::Updated);
    assert_eq!(world.graph.upsert_edge(&edge, json!({"n": 1})).await.unwrap().outcome, Outcome::Updated);
    assert_eq!(texts(&world, notes).await, ["kept"; 3]);
}

#[tokio::test]
async fn a_trigger_or_a_check_refuses_the_same_writes_however_many_come_together() {
    const IS_BAD: &str = "ag_catalog.agtype_object_field(NEW.properties, 'bad') IS NOT NULL";
    for (by_trigger, sqlstate) in [(true, "P0001"), (false, "23514")] {
        let world = World::new().await;
        if by_trigger {
            let body = format!("IF {IS_BAD} THEN RAISE 'no'; END IF; RETURN NEW;");
            add_trigger(&world, "BEFORE INSERT OR UPDATE", "Person", &body).await;
        } else {
            let is_good =
                format!("agtype_object_field(properties, 'email') IS NOT NULL AND NOT {}", IS_BAD.replace("NEW.", ""));
            world.execute(&format!(r#"ALTER TABLE social."Person" ADD CHECK ({is_good})"#)).await;
        }
        let write = |number: i64| {
            world
                .graph
                .upsert_vertex(world.people.key(number), json!({if number % 4 == 0 { "good" } else { "bad" }: 1}))
        };
        for (number, result) in join_all((0..64).map(write)).await.into_iter().enumerate() {
            assert_eq!(result.as_ref().err().map(|error| error.sqlstate()), (number % 4 > 0).then_some(Some(sqlstate)));
        }
        assert_eq!(world.rows_in(r#"social."Person""#).await, 16);

        // A bad state is refused even where the next write would mend it.
        let (zero, mut batch) = (world.people.key(0), Batch::new());
        batch.upsert_vertex(&zero, json!({"bad": 1})).upsert_vertex(&zero, json!({"bad": null}));
        assert_eq!(world.graph.write(&batch).await.unwrap_err().sqlstate(), Some(sqlstate));
    }
}

#[tokio::test]
async fn triggers_run_under_the_callers_settings_and_see_a_batch_in_its_order() {
    const SETTINGS: &str = "concat_ws(' ', current_setting('search_path'), current_setting('enable_seqscan'), \
        current_setting('enable_nestloop'), current_setting('plan_cache_mode'), current_setting('jit'), \
        current_setting('extra_float_digits'))";
    let world = World::new().await;
    world.execute("CREATE SCHEMA app; CREATE TABLE app.seen (place serial, what text, settings text)").await;
    let body = format!(
        "INSERT INTO seen (what, settings) VALUES (concat_ws(' ', TG_OP, TG_TABLE_NAME, \
         ag_catalog.agtype_object_field_text(NEW.properties, 'n')), {SETTINGS}); RETURN NULL;"
    );
    for table in ["Person", "KNOWS"] {
        add_trigger(&world, "AFTER INSERT OR UPDATE OR DELETE", table, &body).await;
    }

    let mut tx = world.graph.begin().await.unwrap();
    tx.sql().batch_execute("SET LOCAL search_path = app; SET LOCAL extra_float_digits = 2").await.unwrap();
    let (key, mut batch) = (|number: i64| world.people.key(number % 5), Batch::new());
    (0..7).for_each(|number| _ = batch.upsert_vertex(key(number), json!({"n": number})));
    tx.write(&batch).await.unwrap();
    tx.upsert_edge(world.knows.key(&key(0), &world.people.key("stub")).create_endpoints(), json!({})).await.unwrap();
    tx.delete_vertex(key(0)).await.unwrap();
    let callers: String = tx.sql().query_one(&format!("SELECT {SETTINGS}"), &[]).await.unwrap().get(0);
    tx.commit().await.unwrap();

    assert!(callers.starts_with("app on on auto"), "{callers}");
    assert_eq!(texts(&world, "SELECT DISTINCT settings FROM app.seen").await, [callers]);
    assert_eq!(
        texts(&world, "SELECT what FROM app.seen ORDER BY place").await.join(", "),
        "INSERT Person 0, INSERT Person 1, INSERT Person 2, INSERT Person 3, INSERT Person 4, \
         UPDATE Person 5, UPDATE Person 6, INSERT Person, INSERT KNOWS, DELETE KNOWS, DELETE Person"
    );
}

#[tokio::test]
async fn a_policys_function_finds_its_tables_on_the_callers_search_path() {
    let world = World::new().await;
    world.execute("CREATE TABLE switch AS SELECT true AS is_on").await;
    world.execute("CREATE FUNCTION is_open() RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT is_on FROM switch); END'").await;
    for table in [r#"social."Person""#, r#"social."KNOWS""#] {
        world
            .execute(&format!(
                "ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; \
                 CREATE POLICY own ON {table} USING (is_open())"
            ))
            .await;
    }
    let (graph, ada, bob) = (&world.graph, world.people.key("ada"), world.people.key("bob"));
    graph.upsert_edge(world.knows.key(&ada, &bob).create_endpoints(), json!({})).await.unwrap();
    for is_repeat in [false, true] {
        assert_eq!(graph.upsert_vertex_once(&ada, json!({"n": 1})).await.unwrap().replayed, is_repeat);
    }
    assert!(graph.transact(async |tx| tx.lock([&ada]).await).await.unwrap()[0].is_some());
    assert_eq!(graph.edges_of(&ada, &world.knows, Direction::Both).await.unwrap().len(), 1);
    assert_eq!(graph.cypher("MATCH (n:Person) RETURN n", ()).await.unwrap().len(), 2);
    assert_eq!(graph.delete_vertex(&ada).await.unwrap().outcome, Outcome::Deleted);
}

#[tokio::test]
async fn the_answer_the_receipt_and_the_event_hold_what_a_trigger_stored() {
    let world = World::new().await;
    world.graph.vertex_label("Person", ["email"]).change_events(true).await.unwrap();
    let stamp = r#"NEW.properties := NEW.properties OPERATOR(ag_catalog.||) '{"checked": true}'; RETURN NEW;"#;
    add_trigger(&world, "BEFORE INSERT OR UPDATE", "Person", stamp).await;
    let (ada, stored) = (world.people.key("ada"), json!({"email": "ada", "checked": true}));
    for _ in 0..2 {
        assert_eq!(world.graph.upsert_vertex_once(&ada, json!({})).await.unwrap().properties, stored);
    }

    let (sender, mut events) = tokio::sync::mpsc::unbounded_channel::<Value>();
    let topic = world.graph.change_topic().await.unwrap();
    let worker = world
        .graph
        .worker("watch", &topic, Start::Beginning, async move |message| Ok(sender.send(message.payload()?)?));
    drain(&worker).await.unwrap();
    assert_eq!(events.try_recv().unwrap()["after"], stored);
}

#[tokio::test]
async fn a_trigger_that_swallows_the_row_or_changes_its_key_is_an_error() {
    for body in ["RETURN NULL;", r#"NEW.properties := '{"email": "ADA"}'; RETURN NEW;"#] {
        let world = World::new().await;
        add_trigger(&world, "BEFORE INSERT", "Person", body).await;
        let error = world.graph.upsert_vertex_once(world.people.key("ada"), json!({})).await.unwrap_err();
        assert!(error.to_string().contains("a trigger"), "{error}");
        assert_eq!(world.rows_in(r#"social."Person""#).await + world.rows_in("graph_once.receipts").await, 0);
    }
}

#[tokio::test]
async fn an_edges_trigger_may_keep_a_count_on_its_vertices() {
    let world = World::new().await;
    world.execute(r#"ALTER TABLE social."Person" ADD degree integer NOT NULL DEFAULT 0"#).await;
    let count = r#"UPDATE social."Person" SET degree = degree + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END
        WHERE id::text IN (NEW.start_id::text, NEW.end_id::text, OLD.start_id::text, OLD.end_id::text); RETURN NULL;"#;
    add_trigger(&world, "AFTER INSERT OR DELETE", "KNOWS", count).await;
    let (key, mut batch) = (|number: i64| world.people.key(number), Batch::new());
    for (from, to) in [(0, 1), (0, 2), (1, 2), (2, 3)] {
        batch.upsert_edge(world.knows.key(&key(from), &key(to)).create_endpoints(), json!({}));
    }
    world.graph.write(batch.delete_vertex(key(0)).delete_vertex(key(1))).await.unwrap();
    assert_eq!(texts(&world, r#"SELECT degree::text FROM social."Person""#).await, ["1", "1"]);
}

#[tokio::test]
async fn under_the_owners_unique_index_a_batch_frees_and_takes_values_in_its_order() {
    let world = World::new().await;
    world.execute(r#"CREATE UNIQUE INDEX ON social."Person" (agtype_object_field_text(properties, 'handle'))"#).await;
    let (key, mut batch) = (|number: i64| world.people.key(number), Batch::new());
    for number in 0..20 {
        match number % 2 {
            0 => batch.upsert_vertex(key(number), json!({"handle": null})),
            _ => batch.delete_vertex(key(number)),
        };
        batch.upsert_vertex(key(number + 1), json!({"handle": "ada"}));
    }
    world.graph.write(&batch).await.unwrap();
    assert_eq!(world.cypher("MATCH (n:Person {handle: 'ada'}) RETURN n.email").await, [20]);
}

#[tokio::test]
async fn triggers_see_a_batch_of_any_size_and_any_labels_in_its_order() {
    let world = World::new().await;
    let cities = world.graph.vertex_label("City", ["name"]).await.unwrap();
    world.execute("CREATE TABLE seen (place serial, n integer)").await;
    let note =
        "INSERT INTO seen (n) VALUES (ag_catalog.agtype_object_field_text(NEW.properties, 'n')::integer); RETURN NULL;";
    for table in ["Person", "City"] {
        add_trigger(&world, "AFTER INSERT", table, note).await;
    }
    let mut batch = Batch::new();
    for n in 1..=2200 {
        let label = if n < 30 && n % 3 == 0 { &cities } else { &world.people };
        batch.upsert_vertex(label.key(n), json!({"n": n}));
    }
    assert!(world.graph.write_each(&batch).await.unwrap().iter().all(Result::is_ok));
    assert_eq!(world.rows_in("seen WHERE n = place").await, 2200);
}

#[tokio::test]
async fn a_deferred_foreign_key_holds_for_a_whole_batch_and_is_waited_for_like_any_lock() {
    let world = World::new().await;
    let cities = world.graph.vertex_label("City", ["name"]).await.unwrap();
    let column = |name| format!("GENERATED ALWAYS AS (agtype_object_field_text(properties, '{name}')) STORED");
    world.execute(&format!(r#"ALTER TABLE social."City" ADD name text UNIQUE {}"#, column("name"))).await;
    let refers = r#"REFERENCES social."City" (name) DEFERRABLE INITIALLY DEFERRED"#;
    world.execute(&format!(r#"ALTER TABLE social."Person" ADD city text {} {refers}"#, column("city"))).await;
    let (londoner, mut batch) = (json!({"city": "London"}), Batch::new());
    batch.upsert_vertex(world.people.key("ada"), &londoner).upsert_vertex(cities.key("London"), json!({}));
    world.graph.write(&batch).await.unwrap();

    world.execute(r#"BEGIN; SELECT FROM social."City" FOR UPDATE"#).await;
    let (bob, mut batch) = (world.people.key("bob").wait(Duration::from_millis(100)), Batch::new());
    batch.upsert_vertex(bob.clone(), &londoner);
    assert_eq!(world.graph.write(&batch).await.unwrap_err().kind(), ErrorKind::Busy);
    assert_eq!(world.graph.upsert_vertex(bob.clone(), &londoner).await.unwrap_err().kind(), ErrorKind::Busy);
    let impatient =
        Graph::builder().wait(Duration::from_secs(4)).connect(world.database.url(), "social").await.unwrap();
    let at_commit = impatient.transact(async |tx| tx.upsert_vertex(bob.clone(), &londoner).await).await;
    assert_eq!(at_commit.unwrap_err().kind(), ErrorKind::Busy);
}

#[tokio::test]
async fn what_a_trigger_defers_is_checked_after_the_write_alone_and_in_a_group() {
    let world = World::new().await;
    let refers = r#"REFERENCES social."Person" (id) DEFERRABLE INITIALLY DEFERRED"#;
    world.execute(&format!("CREATE TABLE trail (person graphid {refers})")).await;
    add_trigger(&world, "BEFORE INSERT", "Person", "INSERT INTO trail VALUES (NEW.id); RETURN NEW;").await;
    let write = |number| world.graph.upsert_vertex(world.people.key(number), json!({}));
    write(0).await.unwrap();
    try_join_all((1..10).map(write)).await.unwrap();
    assert_eq!(world.rows_in("trail").await, 10);
}

#[tokio::test]
async fn a_deferred_trigger_runs_after_the_others_also_for_writes_that_come_together() {
    let world = World::new().await;
    world
        .execute(
            r#"CREATE TABLE trail (person text); CREATE TABLE seen (entries bigint);
               CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS
                 $$ BEGIN INSERT INTO seen SELECT count(*) FROM trail WHERE person = NEW.id::text; RETURN NULL; END $$;
               CREATE CONSTRAINT TRIGGER first_by_name AFTER INSERT ON social."Person" INITIALLY DEFERRED
                 FOR EACH ROW EXECUTE FUNCTION look()"#,
        )
        .await;
    add_trigger(&world, "AFTER INSERT", "Person", "INSERT INTO trail VALUES (NEW.id::text); RETURN NULL;").await;
    try_join_all((0..20).map(|number| world.graph.upsert_vertex(world.people.key(number), json!({})))).await.unwrap();
    assert_eq!((world.rows_in("seen").await, world.rows_in("seen WHERE entries = 1").await), (20, 20));
}

#[tokio::test]
async fn an_entity_that_a_policy_shows_and_does_not_let_be_updated_is_not_taken_for_absent() {
    let world = World::new().await;
    let ada = world.people.key("ada");
    world.graph.upsert_vertex(&ada, json!({})).await.unwrap();
    world.execute(r#"ALTER TABLE social."Person" ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"#).await;
    world.execute(r#"CREATE POLICY only_reads ON social."Person" FOR SELECT USING (true)"#).await;
    assert_eq!(world.graph.delete_vertex(&ada).await.unwrap_err().sqlstate(), Some("42501"));
}

#[tokio::test]
async fn a_delete_that_a_trigger_takes_back_is_an_error() {
    let world = World::new().await;
    let ada = world.people.key("ada");
    world.graph.upsert_vertex(&ada, json!({})).await.unwrap();
    let again = r#"INSERT INTO social."Person" (properties) VALUES (OLD.properties); RETURN NULL;"#;
    add_trigger(&world, "AFTER DELETE", "Person", again).await;
    assert!(world.graph.delete_vertex(&ada).await.unwrap_err().to_string().contains("made it again"));
}

#[tokio::test]
async fn an_edges_trigger_may_delete_other_edges_of_the_vertex_that_goes() {
    let world = World::new().await;
    let (ada, likes) = (world.people.key("ada"), world.graph.edge_label("LIKES").await.unwrap());
    for label in [&world.knows, &likes] {
        world.graph.upsert_edge(label.key(&ada, &ada).create_endpoints(), json!({})).await.unwrap();
    }
    add_trigger(&world, "AFTER DELETE", "KNOWS", r#"DELETE FROM social."LIKES"; RETURN NULL;"#).await;
    assert_eq!(world.graph.delete_vertex(&ada).await.unwrap().outcome, Outcome::Deleted);
    assert_eq!(world.rows_in("social._ag_label_edge").await, 0);
}

#[tokio::test]
async fn an_edges_trigger_may_change_other_edges_of_the_vertex_that_goes_but_not_add_them_for_ever() {
    let world = World::new().await;
    let (graph, likes) = (&world.graph, world.graph.edge_label("LIKES").await.unwrap());
    let (ada, bob) = (world.people.key("ada"), world.people.key("bob"));
    for edge in [world.knows.key(&ada, &ada), likes.key(&ada, &ada), likes.key(&bob, &bob)] {
        graph.upsert_edge(edge.create_endpoints(), json!({})).await.unwrap();
    }
    let change = r#"UPDATE social."LIKES" SET properties = '{"n": 1}'; RETURN NULL;"#;
    add_trigger(&world, "AFTER DELETE", "KNOWS", change).await;
    graph.delete_vertex(&ada).await.unwrap();
    assert_eq!((world.rows_in("social._ag_label_edge").await, world.dangling_edges().await), (1, 0));

    let again = r#"INSERT INTO social."LIKES" VALUES (OLD.*); RETURN NULL;"#;
    add_trigger(&world, "AFTER DELETE", "LIKES", again).await;
    let error = graph.delete_vertex(&bob).await.unwrap_err();
    assert!(error.to_string().contains("a trigger keeps adding edges"), "{error}");
}

#[tokio::test]
async fn an_edge_that_a_trigger_adds_behind_a_cascading_key_goes_with_its_vertex() {
    let world = World::new().await;
    let ada = world.people.key("ada");
    world.graph.edge_label("LIKES").await.unwrap();
    world.graph.upsert_edge(world.knows.key(&ada, &ada).create_endpoints(), json!({})).await.unwrap();
    world
        .execute(
            r#"CREATE TABLE notes (edge graphid REFERENCES social."KNOWS" (id) ON DELETE CASCADE, person graphid);
               INSERT INTO notes SELECT id, start_id FROM social."KNOWS";
               CREATE FUNCTION link() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 INSERT INTO social."LIKES" (start_id, end_id) VALUES (OLD.person, OLD.person); RETURN NULL; END $$;
               CREATE TRIGGER link AFTER DELETE ON notes FOR EACH ROW EXECUTE FUNCTION link()"#,
        )
        .await;
    world.graph.delete_vertex(&ada).await.unwrap();
    assert_eq!(world.rows_in("social._ag_label_edge").await, 0);
}

#[tokio::test]
async fn a_hub_with_large_edges_under_a_trigger_has_each_edge_read_a_few_times() {
    const EDGES: i64 = 100;
    let world = World::new().await;
    let (hub, mut batch) = (world.people.key("hub"), Batch::new());
    for number in 0..EDGES {
        batch.upsert_edge(world.knows.key(&hub, &world.people.key(number)).create_endpoints(), json!({}));
    }
    world.graph.write(&batch).await.unwrap();
    world.execute(r#"UPDATE social."KNOWS" SET properties = agtype_build_map('text', repeat('x', 1000000))"#).await;
    add_trigger(&world, "AFTER DELETE", "KNOWS", "RETURN NULL;").await;

    let mut tx = world.graph.begin().await.unwrap();
    // Not scans: the planner rightly deletes from a table of one page by scanning it.
    let reads = "SELECT idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'KNOWS'";
    let before: i64 = tx.sql().query_one(reads, &[]).await.unwrap().get(0);
    tx.delete_vertex(&hub).await.unwrap();
    let after: i64 = tx.sql().query_one(reads, &[]).await.unwrap().get(0);
    tx.commit().await.unwrap();
    assert!((EDGES..=3 * EDGES).contains(&(after - before)), "{before} {after}");
    assert_eq!(world.rows_in("social._ag_label_edge").await, 0);
}

#[tokio::test]
async fn in_a_group_no_write_vouches_for_another_and_a_triggers_lost_connection_is_its_own() {
    let world = World::new().await;
    let column = |name| format!("GENERATED ALWAYS AS (agtype_object_field_text(properties, '{name}')) STORED");
    let refers = r#"REFERENCES social."Person" (email) DEFERRABLE INITIALLY DEFERRED"#;
    world.execute(&format!(r#"ALTER TABLE social."Person" ADD email text UNIQUE {}"#, column("email"))).await;
    world.execute(&format!(r#"ALTER TABLE social."Person" ADD partner text {} {refers}"#, column("partner"))).await;
    add_trigger(
        &world,
        "AFTER INSERT",
        "Person",
        "IF NEW.email = 'far' THEN RAISE SQLSTATE '08001'; END IF; RETURN NULL;",
    )
    .await;
    let write = |(email, partner)| world.graph.upsert_vertex(world.people.key(email), json!({"partner": partner}));
    for (writes, expected) in
        [([("a", "b"), ("b", "a")], [Some("23503"); 2]), ([("far", "far"), ("near", "near")], [Some("08001"), None])]
    {
        for (result, sqlstate) in join_all(writes.map(write)).await.iter().zip(expected) {
            let error = result.as_ref().err().map(|error| (error.kind(), error.sqlstate()));
            assert_eq!(error, sqlstate.map(|sqlstate| (ErrorKind::Server, Some(sqlstate))));
        }
    }
}
