//! A database that the release before made. tests/fixtures/upgrade/make.rs shows what it holds.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::HeaderMap;
use graph_once::consumer::{Letters, Start};
use graph_once::log::{ChangeKind, Message, Published, Topic};
use graph_once::testing::{TestDatabase, drain};
use graph_once::webhook::Allow;
use graph_once::{Database, Error, ErrorKind, Graph, Outcome, Written, migrations};
use serde_json::{Value, json};

use super::{assert_functions, functions, migrate};
use crate::log::Seen;
use crate::support::bare_client;
use crate::webhook::serve;

const RELEASED_VERSION: i32 = 4;
const SECRET: &str = "whsec_YSBzZWNyZXQgZm9yIHRlc3RzIGFuZCBubyBtb3Jl";

/// Moves every time forward, as if the dump had been made just now.
const MAKE_RECENT: &str = "DO $$
    DECLARE age interval := now() - (SELECT max(applied_at) FROM graph_once.migrations); time_column record;
    BEGIN
      FOR time_column IN
        SELECT table_name, column_name FROM information_schema.columns JOIN pg_tables ON tablename = table_name
        WHERE table_schema = 'graph_once' AND schemaname = table_schema AND udt_name = 'timestamptz'
      LOOP
        EXECUTE format('UPDATE graph_once.%I SET %2$I = %2$I + $1', time_column.table_name, time_column.column_name) USING age;
      END LOOP;
    END $$";

const MEND_GRAPH_OID: &str = "WITH labels AS (UPDATE ag_catalog.ag_label SET graph = 'social'::regnamespace)
    UPDATE ag_catalog.ag_graph SET graphid = 'social'::regnamespace";

/// The database as a restore leaves it.
async fn restore() -> TestDatabase {
    let database = TestDatabase::new().await.unwrap();
    let superuser = bare_client(database.admin_url()).await;
    let is_recent = superuser.query_one("SELECT extversion >= '1.8' FROM pg_extension WHERE extname = 'age'", &[]);
    let dump = match is_recent.await.unwrap().get(0) {
        true => include_str!("../../fixtures/upgrade/age-1.8.sql"),
        false => include_str!("../../fixtures/upgrade/age-1.5.sql"),
    };
    // The dump brings AGE's schema with it.
    superuser.batch_execute("DROP SCHEMA ag_catalog CASCADE").await.unwrap();
    let superuser = bare_client(database.admin_url()).await;
    superuser.batch_execute(&dump.replace("fixture_owner", database.name())).await.unwrap();
    superuser.batch_execute(MAKE_RECENT).await.unwrap();
    database
}

/// The database as the release left it.
async fn released() -> TestDatabase {
    let database = restore().await;
    bare_client(database.admin_url()).await.batch_execute(MEND_GRAPH_OID).await.unwrap();
    database
}

async fn assert_asks_for_migrate(database: &TestDatabase) {
    let error = Graph::connect(database.url(), "social").await.unwrap_err();
    assert!(error.kind() == ErrorKind::Setup && error.to_string().contains("graph-once migrate"), "{error:?}");
}

fn pending() -> impl Iterator<Item = &'static graph_once::Migration> {
    migrations().iter().filter(|step| step.version > RELEASED_VERSION)
}

#[tokio::test]
async fn after_migrate_a_graphs_functions_are_open_to_those_who_could_run_them_before() {
    let database = released().await;
    let owner = bare_client(database.url()).await;
    let harden = "ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
        REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA social FROM PUBLIC;
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA social TO pg_monitor";
    owner.batch_execute(harden).await.unwrap();
    migrate(database.url()).await;
    let rights = "SELECT bool_and(has_function_privilege('pg_monitor', oid, 'EXECUTE')),
        bool_or(has_function_privilege('public', oid, 'EXECUTE')) FROM pg_proc WHERE pronamespace = 'social'::regnamespace";
    let rights = owner.query_one(rights, &[]).await.unwrap();
    assert_eq!((rights.get(0), rights.get(1)), (true, false));
}

#[tokio::test]
async fn after_migrate_a_writer_may_use_the_new_tables_and_an_erasure_finds_what_the_release_stored() {
    let database = released().await;
    let owner = bare_client(database.url()).await;
    owner.batch_execute("GRANT SELECT, INSERT, UPDATE ON graph_once.claims TO pg_monitor").await.unwrap();
    migrate(database.url()).await;
    let holds =
        async |condition: &str| owner.query_one(&format!("SELECT {condition}"), &[]).await.unwrap().get::<_, bool>(0);
    assert!(holds("has_table_privilege('pg_monitor', 'graph_once.snapshots', 'INSERT')").await);

    let graph = Graph::connect(database.url(), "social").await.unwrap();
    let (people, accounts) =
        (graph.vertex_label("Person", ["email"]).await.unwrap(), graph.vertex_label("Account", ["id"]).await.unwrap());
    let in_receipts = "EXISTS (SELECT FROM graph_once.receipts WHERE concat(properties) ~ 'Bob|1843')";
    let in_events = r#"EXISTS (SELECT FROM graph_once.messages WHERE concat(before, after) ~ '"balance": 6')"#;
    assert!(holds(in_receipts).await && holds(in_events).await);
    graph.erase_vertex(people.key("bob")).await.unwrap();
    graph.erase_vertex(accounts.key(2)).await.unwrap();
    assert!(!holds(in_receipts).await && !holds(in_events).await);
    let retry = graph.upsert_vertex_once(people.key("bob").request("signup"), json!({"name": "Bob"})).await.unwrap();
    assert_eq!(retry.outcome, Outcome::Erased);
}

#[tokio::test]
async fn after_migrate_everything_replays_and_carries_on() {
    let database = released().await;
    assert_asks_for_migrate(&database).await;
    assert_eq!(migrate(database.url()).await, pending().map(|step| step.name).chain(["functions"]).collect::<Vec<_>>());
    assert_carries_on(&database).await;
}

#[tokio::test]
async fn after_the_printed_sql_migrate_remakes_the_labels_functions_and_everything_carries_on() {
    let database = released().await;
    for step in pending() {
        bare_client(database.url()).await.batch_execute(step.sql).await.unwrap();
    }
    assert_asks_for_migrate(&database).await;
    assert_eq!(migrate(database.url()).await, ["functions"]);
    assert_carries_on(&database).await;
}

#[tokio::test]
async fn a_superuser_upgrades_an_old_dump_for_its_owner() {
    let database = restore().await;
    migrate(database.admin_url()).await;
    let repaired = Database::new(database.admin_url()).unwrap().admin().repair("social").await.unwrap();
    assert!(repaired.merged_vertices == 1 && repaired.remaining.is_empty(), "{repaired:?}");
    assert!(functions(&database).await.iter().all(|(_, is_owned, _)| *is_owned));
    let graph = Graph::connect(database.url(), "social").await.unwrap();
    assert_receipts_replay(&graph).await;
    assert_log_carries_on(&graph).await;
}

#[tokio::test]
async fn an_upgraded_database_has_the_functions_of_a_fresh_one_and_no_others() {
    let (upgraded, fresh) = (released().await, TestDatabase::new().await.unwrap());
    migrate(upgraded.url()).await;
    let graph = Graph::connect(fresh.url(), "social").await.unwrap();
    graph.vertex_label("Person", ["email"]).await.unwrap();
    graph.edge_label("KNOWS").await.unwrap();
    graph.edge_label("NEAR").undirected().await.unwrap();
    graph.edge_label("PAID").keyed_by(["invoice"]).await.unwrap();
    graph.vertex_label("Account", ["id"]).change_events(true).await.unwrap();
    graph.cypher("CREATE (:Town {code: 'twice'}), (:Town {code: 'twice'})", ()).await.unwrap();
    graph.vertex_label("Town", ["code"]).adopt().await.unwrap();
    assert_functions(&upgraded, &functions(&fresh).await).await;
}

async fn assert_carries_on(database: &TestDatabase) {
    assert_eq!(migrate(database.url()).await, [""; 0]);
    let graph = Graph::builder().sweep_interval(None).connect(database.url(), "social").await.unwrap();
    // Nothing that is still needed may look expired or orphaned.
    let swept = graph.sweep().await.unwrap();
    assert_eq!((swept.receipts, swept.claims, swept.messages), (0, 0, 0));
    assert_receipts_replay(&graph).await;
    assert_receipts_replay_from_sql(database).await;
    assert_writes_carry_on(&graph).await;
    assert_positions_and_events_carry_on(&graph).await;
    assert_log_carries_on(&graph).await;
    assert_endpoint_delivers(&graph).await;
    assert_adoption_finishes(&graph, database).await;
}

/// AGE's id for the `number`th entity of its `label`th label.
const fn id(label: i64, number: i64) -> i64 {
    label << 48 | number
}

#[track_caller]
fn assert_replay(written: Result<Written, Error>, (id, outcome, version): (i64, Outcome, i64), properties: Value) {
    let written = written.unwrap();
    assert_eq!((written.replayed, written.id, written.outcome, written.version), (true, Some(id), outcome, version));
    assert_eq!(written.properties.parse::<Value>().unwrap(), properties);
}

async fn assert_receipts_replay(graph: &Graph) {
    use Outcome::{Created, Deleted, Updated};
    let people = graph.vertex_label("Person", ["email"]).await.unwrap();
    let [ada, bob, cy] = ["ada", "bob", "cy"].map(|email| people.key(email));
    let knows = graph.edge_label("KNOWS").await.unwrap().key(&ada, &bob);
    let near = graph.edge_label("NEAR").undirected().await.unwrap().key(&ada, &bob);
    let paid = graph.edge_label("PAID").keyed_by(["invoice"]).await.unwrap();

    let by_key = graph.upsert_vertex_once(&ada, json!({"name": "Ada", "lat": 0.1 + 0.2})).await;
    assert_replay(by_key, (id(3, 1), Created, 1), json!({"email": "ada", "name": "Ada", "lat": 0.1 + 0.2}));
    let signup = graph.upsert_vertex_once(bob.request("signup"), json!({"name": "Bob"})).await;
    assert_replay(signup, (id(3, 2), Created, 1), json!({"email": "bob", "name": "Bob"}));
    let moved = graph.upsert_vertex_once(bob.request("move"), json!({"city": "Paris"})).await;
    assert_replay(moved, (id(3, 2), Updated, 2), json!({"email": "bob", "name": "Bob", "city": "Paris"}));
    let joined = graph.upsert_vertex_once(cy.request("join"), json!({"name": "Cy"})).await;
    assert_replay(joined, (id(3, 3), Created, 1), json!({"email": "cy", "name": "Cy"}));
    assert_replay(graph.delete_vertex_once(cy.request("leave")).await, (id(3, 3), Deleted, 2), json!({}));
    assert!(graph.vertex(&cy).await.unwrap().is_none());

    let edge = graph.upsert_edge_once(&knows, json!({"since": 1843})).await;
    assert_eq!(edge.as_ref().unwrap().endpoints, Some((id(3, 1), id(3, 2))));
    assert_replay(edge, (id(4, 1), Created, 1), json!({"since": 1843}));
    let weighed = graph.upsert_edge_once(knows.request("weigh"), json!({"weight": 2})).await;
    assert_replay(weighed, (id(4, 1), Updated, 2), json!({"since": 1843, "weight": 2}));
    assert_replay(graph.upsert_edge_once(&near, json!({"km": 3})).await, (id(5, 1), Created, 1), json!({"km": 3}));
    let invoice = graph.upsert_edge_once(paid.key_with(&ada, &bob, 17), json!({"total": 250})).await;
    assert_replay(invoice, (id(6, 1), Created, 1), json!({"invoice": 17, "total": 250}));
    let refund = graph.delete_edge_once(paid.key_with(&ada, &bob, 18).request("refund")).await;
    assert_replay(refund, (id(6, 2), Deleted, 2), json!({}));

    let charge = graph.once("billing", "invoice-7", &250, async |_| Ok::<_, Error>(json!("again"))).await.unwrap();
    assert_eq!((charge.replayed, charge.value), (true, json!({"charged": 250})));
    let reused = graph.upsert_vertex_once(bob.request("move"), json!({"city": "Oslo"})).await;
    assert_eq!(reused.unwrap_err().kind(), ErrorKind::KeyReused);
}

async fn assert_receipts_replay_from_sql(database: &TestDatabase) {
    let client = bare_client(database.url()).await;
    let ends = r#"'Person', '"ada"', 'Person', '"bob"'"#;
    for (call, expected) in [
        (
            r#"upsert_vertex_once('social', 'Person', '{"email": "ada", "name": "Ada", "lat": 0.30000000000000004}')"#
                .into(),
            json!([id(3, 1), "created", 1, {"email": "ada", "name": "Ada", "lat": 0.1 + 0.2}]),
        ),
        (
            r#"upsert_vertex_once('social', 'Person', '{"email": "bob", "city": "Paris"}', 'move')"#.into(),
            json!([id(3, 2), "updated", 2, {"email": "bob", "name": "Bob", "city": "Paris"}]),
        ),
        (r#"delete_vertex_once('social', 'Person', '"cy"', 'leave')"#.into(), json!([id(3, 3), "deleted", 2, {}])),
        (
            format!(r#"upsert_edge_once('social', 'NEAR', {ends}, '{{"km": 3}}')"#),
            json!([id(5, 1), "created", 1, {"km": 3}]),
        ),
        (format!("delete_edge_once('social', 'PAID', {ends}, 'refund', '18')"), json!([id(6, 2), "deleted", 2, {}])),
    ] {
        let sql = format!(
            "SELECT json_build_array(id, outcome, version, properties)::text FROM graph_once.{call} WHERE replayed"
        );
        let answer: String = client.query_one(&sql, &[]).await.unwrap().get(0);
        assert_eq!(serde_json::from_str::<Value>(&answer).unwrap(), expected, "{call}");
    }
}

async fn assert_writes_carry_on(graph: &Graph) {
    let people = graph.vertex_label("Person", ["email"]).await.unwrap();
    let bob = graph.upsert_vertex(people.key("bob").expect_version(3), json!({"age": 40})).await.unwrap();
    assert_eq!((bob.version, &bob.properties["city"]), (4, &json!("Rome")));
    let cy = graph.upsert_vertex(people.key("cy"), json!({})).await.unwrap();
    assert_eq!((cy.id, cy.outcome, cy.version), (Some(id(3, 5)), Outcome::Created, 3));
    let stub = graph.upsert_vertex(people.key("stub").first_write_wins(), json!({"name": "Stu"})).await.unwrap();
    assert_eq!((stub.id, &stub.properties["name"]), (Some(id(3, 4)), &json!("Stu")));

    graph.delete_vertex(people.key("ada")).await.unwrap();
    let edges = graph.cypher("MATCH (a)-[]->(b) RETURN [a.email, b.email]", ()).await.unwrap();
    assert_eq!(edges.iter().map(|row| row.get(0).unwrap()).collect::<Vec<Value>>(), [json!(["bob", "stub"])]);
}

/// What the subscription has not handled yet.
async fn unread(graph: &Graph, name: &str, topic: &Topic) -> Vec<Message> {
    let (notes, seen) = Seen::pair();
    let worker = graph.worker(name, topic, Start::Beginning, async move |message| {
        notes.push(message);
        Ok(())
    });
    drain(&worker).await.unwrap();
    seen.all()
}

async fn assert_positions_and_events_carry_on(graph: &Graph) {
    let accounts = graph.vertex_label("Account", ["id"]).await.unwrap();
    for (account, position, outcome) in [(1, 10, Outcome::Stale), (2, 19, Outcome::Stale), (1, 21, Outcome::Updated)] {
        let written = graph.upsert_vertex(accounts.key(account).position(position), json!({"balance": 7})).await;
        assert_eq!(written.unwrap().outcome, outcome, "{account} at {position}");
    }
    let advance = graph.transact(async |tx| tx.advance_cursor("ledger", 21).await).await.unwrap();
    assert_eq!((advance.moved, advance.previous), (true, Some(20)));

    let events = unread(graph, "audit", &graph.change_topic().await.unwrap()).await;
    let changes = events.iter().map(|message| (message.position(), message.change().unwrap()));
    let changes: Vec<_> = changes.map(|(at, it)| (at, it.kind, it.before.unwrap()["balance"].clone())).collect();
    assert_eq!(changes, [(3, ChangeKind::Deleted, json!(6)), (4, ChangeKind::Updated, json!(5))]);
}

async fn assert_log_carries_on(graph: &Graph) {
    let orders = graph.topic("orders").partitions(1).await.unwrap();
    let repeat = Published::Duplicate { payload_differs: false };
    for (step, expected) in [("placed", repeat), ("shipped", repeat), ("delivered", Published::New)] {
        assert_eq!(graph.publish(&orders, "order-7", step, json!({"step": step})).await.unwrap(), expected, "{step}");
    }
    let steps = async |name| -> Vec<Value> {
        unread(graph, name, &orders).await.iter().map(|it| it.payload::<Value>().unwrap()["step"].take()).collect()
    };
    assert_eq!(steps("mail").await, ["paid", "shipped", "delivered"]);
    assert_eq!(steps("billing").await, ["shipped", "delivered"]);

    let letters = graph.subscriptions().dead_letters("mail", 0, 10).await.unwrap();
    let letters: Vec<_> =
        letters.iter().map(|it| (it.message.id(), &*it.error, it.message.metadata().unwrap())).collect();
    assert_eq!(letters, [("poison", "no such address", Some(json!({"trace": 1})))]);
    graph.subscriptions().retry_dead_letters("mail", Letters::All).await.unwrap();
    assert_eq!(steps("mail").await, ["poison"]);
}

async fn assert_endpoint_delivers(graph: &Graph) {
    let (notes, seen) = Seen::pair();
    let url = serve(axum::Router::new().fallback(async move |headers: HeaderMap, body: Bytes| {
        let is_signed = standardwebhooks::Webhook::new(SECRET).unwrap().verify(&body, &headers).is_ok();
        notes.push((serde_json::from_slice::<Value>(&body).unwrap()["id"].take(), is_signed));
    }));
    let webhooks = graph.webhooks().allow(Allow::LOCAL);
    assert_eq!(webhooks.list().await.unwrap()[0].url, "http://127.0.0.1:1/hook");
    webhooks.set_url("hook", &url.await).await.unwrap();
    let sending = webhooks.sender().poll_interval(Duration::from_millis(50)).start().await.unwrap();
    seen.until(5).await;
    sending.shutdown().await.unwrap();
    assert_eq!(seen.all(), ["placed", "poison", "paid", "shipped", "delivered"].map(|id| (json!(id), true)));
}

async fn assert_adoption_finishes(graph: &Graph, database: &TestDatabase) {
    let towns = graph.vertex_label("Town", ["code"]).await.unwrap();
    assert_eq!(graph.upsert_vertex(towns.key("once"), json!({"c": 3})).await.unwrap().id, Some(id(8, 3)));
    assert_eq!(graph.upsert_vertex(towns.key("twice"), json!({})).await.unwrap_err().kind(), ErrorKind::DuplicateKey);

    let admin = Database::new(database.url()).unwrap().admin();
    let repaired = admin.repair("social").await.unwrap();
    assert!(repaired.merged_vertices == 1 && repaired.remaining.is_empty(), "{repaired:?}");
    let merged = graph.upsert_vertex(towns.key("twice"), json!({})).await.unwrap();
    assert_eq!(merged.properties.parse::<Value>().unwrap(), json!({"code": "twice", "a": 1, "b": 2}));
    let findings = admin.doctor(None).await.unwrap().findings;
    assert!(findings.is_empty(), "{findings:?}");
}
