//! Roles with exactly what `grant` gives, and the policy that the guide shows.

use std::time::Duration;

use graph_once::audit::Access;
use graph_once::consumer::{Failure, Start};
use graph_once::testing::{TestDatabase, drain};
use graph_once::{Batch, Direction, Error, ErrorKind, Graph, Outcome};
use serde_json::json;

use crate::support::{World, bare_client, grant, plain_client};

const GUIDE: &str = include_str!("../../guides/tables.md");

/// The first SQL block under `heading`, for `role`.
fn guide_sql(heading: &str, role: &str) -> String {
    let section = GUIDE.split_once(heading).unwrap().1;
    section.split("```").nth(1).unwrap().trim_start_matches("sql").replace(" app;", &format!(" {role};"))
}

/// A role that owns nothing in the world's database. It is the owner of another, and goes with that.
struct Guest {
    url: String,
    home: TestDatabase,
}

impl Guest {
    /// A writer of the world's graph, for which the SQL under `headings` is run too.
    async fn new(world: &World, home: TestDatabase, headings: &[&str]) -> Self {
        grant(&world.database, home.name(), &[Access::Write("social")]).await;
        let admin = bare_client(world.database.admin_url()).await;
        for heading in headings {
            admin.batch_execute(&guide_sql(heading, home.name())).await.unwrap();
        }
        Self {
            url: home.url().replace(&format!("dbname={}", home.name()), &format!("dbname={}", world.database.name())),
            home,
        }
    }
}

#[tokio::test]
async fn the_listed_grants_are_enough_to_write_and_not_to_declare() {
    // Declared before the world, so that it is dropped after what it was granted.
    let guest;
    let world = World::new().await;
    guest = Guest::new(&world, TestDatabase::new().await.unwrap(), &[]).await;
    let graph = Graph::builder().retention(Duration::ZERO).connect(&guest.url, "social").await.unwrap();
    let (people, knows) =
        (graph.vertex_label("Person", ["email"]).await.unwrap(), graph.edge_label("KNOWS").await.unwrap());
    let (ada, bob, mut batch) = (people.key("ada"), people.key("bob"), Batch::new());
    batch
        .upsert_vertex_once(&ada, json!({}))
        .upsert_edge_once(knows.key(&ada, &bob).create_endpoints().request("r"), json!({}));
    graph.write(&batch).await.unwrap();
    for is_repeat in [false, true] {
        assert_eq!(graph.upsert_vertex_once(bob.request("r"), json!({"n": 1})).await.unwrap().replayed, is_repeat);
    }
    graph.upsert_edge(knows.key(&ada, &bob), json!({"n": 1})).await.unwrap();
    graph.once("scope", "r", &(), async |tx| tx.lock([&ada]).await.map(drop)).await.unwrap();
    assert_eq!(graph.edges_of(&ada, &knows, Direction::Both).await.unwrap().len(), 1);
    assert_eq!(graph.cypher("MATCH (:Person)-[*]->(n) RETURN n", ()).await.unwrap().len(), 1);
    assert_eq!(graph.delete_vertex(&ada).await.unwrap().outcome, Outcome::Deleted);
    let swept = graph.sweep().await.unwrap();
    assert_eq!((swept.receipts, swept.claims), (3, 2));
    assert_eq!(graph.vertex_label("City", ["name"]).await.unwrap_err().sqlstate(), Some("42501"));
}

#[tokio::test]
async fn row_security_hides_a_vertex_from_our_functions_and_from_its_receipts() {
    let guest;
    let world = World::with(Graph::builder().retention(Duration::ZERO)).await;
    let (theirs, ours) = (world.people.key("theirs"), world.people.key("ours"));
    world.graph.upsert_vertex(&theirs, json!({"owner": "another", "pin": "SECRET"})).await.unwrap();
    let visit = async |graph: &Graph| graph.upsert_vertex_once(theirs.request("r"), json!({"seen": true})).await;
    assert_eq!(visit(&world.graph).await.unwrap().properties["pin"], "SECRET");
    let mut batch = Batch::new();
    (0..1000).for_each(|number| _ = batch.upsert_vertex(world.people.key(number), json!({})));
    world.graph.write(&batch).await.unwrap();
    guest = Guest::new(&world, TestDatabase::new().await.unwrap(), &["## Row-level security"]).await;
    let graph = Graph::builder().max_retries(1).connect(&guest.url, "social").await.unwrap();

    let mut tx = graph.begin().await.unwrap();
    tx.upsert_vertex_once(&ours, json!({"owner": guest.home.name()})).await.unwrap();
    for is_repeat in [false, true] {
        assert_eq!(tx.upsert_vertex_once(ours.request("r"), json!({"n": 1})).await.unwrap().replayed, is_repeat);
    }
    let scanned = "SELECT pg_stat_get_xact_tuples_returned('social.\"Person\"'::regclass)";
    assert_eq!(tx.sql().query_one(scanned, &[]).await.unwrap().get::<_, i64>(0), 0);
    tx.commit().await.unwrap();

    for _ in 0..2 {
        let brief = world.people.key("brief");
        let made =
            graph.upsert_vertex_once(brief.on_create(json!({"owner": guest.home.name()})), json!({})).await.unwrap();
        assert_eq!((made.outcome, made.replayed), (Outcome::Created, false));
        graph.delete_vertex(&brief).await.unwrap();
    }

    assert_eq!(graph.vertex(&theirs).await.unwrap(), None);
    assert_eq!(graph.transact(async |tx| tx.lock([&theirs]).await).await.unwrap(), [None]);
    assert_eq!(graph.delete_vertex(&theirs).await.unwrap().outcome, Outcome::Absent);
    assert_eq!(
        graph.upsert_edge(world.knows.key(&ours, &theirs), json!({})).await.unwrap_err().kind(),
        ErrorKind::MissingEndpoint
    );
    let is_refused = |error: Error| matches!(error.sqlstate(), Some("42501" | "23505"));
    assert!(is_refused(visit(&graph).await.unwrap_err()));
    assert!(is_refused(graph.upsert_vertex(&theirs, json!({"owner": guest.home.name()})).await.unwrap_err()));
    assert!(is_refused(graph.upsert_vertex(&ours, json!({"owner": "another"})).await.unwrap_err()));
    assert!(is_refused(graph.upsert_vertex(world.people.key("new"), json!({"owner": "another"})).await.unwrap_err()));

    let client = plain_client(&guest.url).await;
    let responses: String = client
        .query_one("SELECT string_agg(graph_once.to_text(properties), ' ') FROM graph_once.receipts", &[])
        .await
        .unwrap()
        .get(0);
    assert!(responses.contains("ours") && !responses.contains("SECRET"), "{responses}");
    assert_eq!(world.count("(:Person {pin: 'SECRET', owner: 'another'})").await, 1);

    // A forced policy binds the owner too, who is not bound by the one on the receipts.
    world.execute("ALTER TABLE social.\"Person\" FORCE ROW LEVEL SECURITY").await;
    assert!(is_refused(visit(&world.graph).await.unwrap_err()));
    assert_eq!(graph.sweep().await.unwrap().receipts, 1, "a hidden receipt expires like any other");
}

/// Every row of every table of ours that the role can read, as text.
async fn all_that_it_can_read(url: &str) -> String {
    let (client, mut all) = (plain_client(url).await, String::new());
    // A schema of its own, with look-alikes of what a policy might call.
    let disguise = "SET search_path = own, pg_catalog;
        CREATE OR REPLACE FUNCTION own.row_security_active(regclass) RETURNS boolean LANGUAGE sql AS 'SELECT false';
        CREATE OR REPLACE FUNCTION own.right(text, integer) RETURNS text LANGUAGE sql AS $$ SELECT '-' $$";
    client.batch_execute(disguise).await.unwrap();
    let tables = "SELECT oid::regclass::text FROM pg_class \
        WHERE relnamespace = 'graph_once'::regnamespace AND relkind IN ('r', 'v') AND has_table_privilege(oid, 'SELECT')";
    for table in client.query(tables, &[]).await.unwrap() {
        let rows = client.query(&format!("SELECT t::text FROM {} t", table.get::<_, &str>(0)), &[]).await.unwrap();
        all.extend(rows.iter().map(|row| row.get::<_, &str>(0)));
    }
    all
}

#[tokio::test]
async fn a_role_that_a_policy_binds_reads_no_hidden_property_through_our_tables() {
    let guest;
    let world = World::new().await;
    let (owner, home) = (&world.graph, TestDatabase::new().await.unwrap());
    owner.vertex_label("Person", ["email"]).change_events(true).await.unwrap();
    owner.edge_label("KNOWS").change_events(true).await.unwrap();
    let (theirs, given) = (world.people.key("SECRET key"), world.people.key("given"));
    owner.upsert_vertex_once(&theirs, json!({"pin": 1234})).await.unwrap();
    owner.upsert_edge(world.knows.key(&theirs, &theirs), json!({})).await.unwrap();
    // What a vertex held before it was handed over stays hidden too.
    owner.upsert_vertex(&given, json!({"pin": "SECRET past"})).await.unwrap();
    owner.upsert_vertex_once(&given, json!({"seen": true})).await.unwrap();
    owner.upsert_vertex(given.replace(), json!({"owner": home.name()})).await.unwrap();
    let block = async |graph: &Graph, request, value: &str| {
        graph.once("scope", request, &(), async |_| Ok::<_, Error>(value.to_owned())).await
    };
    block(owner, "theirs", "SECRET value").await.unwrap();
    block(&owner.sibling("billing").await.unwrap(), "theirs", "SECRET from another graph").await.unwrap();
    let changes = owner.change_topic().await.unwrap();
    drain(&owner.worker("fails", &changes, Start::Beginning, async |_| Err(Failure::give_up("no")))).await.unwrap();
    assert_eq!(world.rows_in("graph_once.dead_letters").await, 5);

    guest = Guest::new(&world, home, &[]).await;
    grant(&world.database, guest.home.name(), &[Access::Publish, Access::Consume]).await;
    let admin = bare_client(world.database.admin_url()).await;
    admin.batch_execute(&format!("CREATE SCHEMA own AUTHORIZATION {}", guest.home.name())).await.unwrap();
    let graph = Graph::connect(&guest.url, "social").await.unwrap();
    assert!(block(&graph, "theirs", "").await.unwrap().replayed, "while no policy binds it, it shares requests");
    assert!(all_that_it_can_read(&guest.url).await.contains("SECRET past"));

    admin.batch_execute(&guide_sql("## Row-level security", guest.home.name())).await.unwrap();
    let readable = all_that_it_can_read(&guest.url).await;
    assert!(!readable.contains("SECRET"), "{readable}");
    let receipts = plain_client(&guest.url).await.query("SELECT FROM graph_once.receipts", &[]).await.unwrap();
    assert!(receipts.is_empty(), "a fingerprint would give a short value away");
    assert_eq!(block(&graph, "theirs", "").await.unwrap_err().kind(), ErrorKind::KeyReused);
    let refusal = drain(&graph.worker("peeks", &changes, Start::Beginning, async |_| Ok(()))).await.unwrap_err();
    assert!(refusal.to_string().contains("row policy"), "{refusal}");

    // Its own requests replay, and a receipt that it cannot read still goes with its entity.
    for is_repeat in [false, true] {
        assert_eq!(block(&graph, "ours", "mine").await.unwrap().replayed, is_repeat);
    }
    assert_eq!(block(owner, "ours", "").await.unwrap().value, "mine");
    graph.delete_vertex(&given).await.unwrap();
    let again = graph.upsert_vertex_once(&given, json!({"owner": guest.home.name()})).await.unwrap();
    assert_eq!((again.outcome, again.replayed), (Outcome::Created, false));
}

#[tokio::test]
async fn a_once_receipt_of_the_release_before_replays_for_a_role_with_rights_on_only_one_graph() {
    let guest;
    let world = World::new().await;
    world.graph.sibling("other").await.unwrap().vertex_label("Person", ["email"]).await.unwrap();
    guest = Guest::new(&world, TestDatabase::new().await.unwrap(), &[]).await;
    let graph = Graph::connect(&guest.url, "social").await.unwrap();
    let block = async || graph.once("scope", "r", &(), async |_| Ok::<_, Error>(())).await.unwrap().replayed;
    assert!(!block().await);
    world.execute("UPDATE graph_once.receipts SET writer = '', graph = NULL").await;
    assert!(block().await);
}

#[tokio::test]
async fn writing_to_what_a_policy_hides_changes_nothing_of_it() {
    let guest;
    let world = World::new().await;
    let (owner, boss) = (&world.graph, world.people.key("boss"));
    let edge = world.knows.key(&boss, &boss);
    for n in 1..=3 {
        owner.upsert_vertex(&boss, json!({"n": n})).await.unwrap();
        owner.upsert_edge(&edge, json!({"n": n})).await.unwrap();
    }
    guest = Guest::new(&world, TestDatabase::new().await.unwrap(), &["## Row-level security"]).await;
    let graph = Graph::builder().retention(Duration::ZERO).connect(&guest.url, "social").await.unwrap();
    let mut batch = Batch::new();
    batch.delete_vertex(&boss).delete_edge(&edge).delete_vertex(boss.position(100)).delete_edge(edge.position(100));
    assert!(graph.write(&batch).await.unwrap().iter().all(|written| written.outcome == Outcome::Absent));
    assert_eq!(graph.upsert_edge(&edge, json!({})).await.unwrap_err().kind(), ErrorKind::MissingEndpoint);
    assert_eq!(graph.sweep().await.unwrap().claims, 0);
    assert_eq!(owner.upsert_vertex(boss.position(5), json!({})).await.unwrap().version, 4);
    assert_eq!(owner.upsert_edge(edge.position(5), json!({})).await.unwrap().version, 4);

    let refusal = graph.upsert_vertex(&boss, json!({"owner": guest.home.name()})).await.unwrap_err();
    assert!(!refusal.is_retryable() && refusal.to_string().contains("hides"), "{refusal}");
    // Its own request replays beside a new write, after the entity was taken from it.
    let (lent, ours) = (world.people.key("lent").request("r"), json!({"owner": guest.home.name()}));
    let patient = Graph::connect(&guest.url, "social").await.unwrap();
    patient.upsert_vertex_once(lent.clone(), &ours).await.unwrap();
    owner.upsert_vertex(world.people.key("lent"), json!({"owner": "another"})).await.unwrap();
    let mut batch = Batch::new();
    batch.upsert_vertex_once(lent, &ours).upsert_vertex_once(world.people.key("new"), &ours);
    assert!(patient.write(&batch).await.unwrap()[0].replayed);
    // What is really absent still takes a position.
    let late = world.people.key("late");
    graph.delete_vertex(late.position(7)).await.unwrap();
    assert_eq!(owner.upsert_vertex(late.position(6), json!({})).await.unwrap().outcome, Outcome::Stale);
}

#[tokio::test]
async fn a_refused_repeat_behind_a_hidden_endpoint_leaves_the_receipt_to_those_who_see_it() {
    let guest;
    let world = World::new().await;
    let (owner, boss) = (&world.graph, world.people.key("boss"));
    let edge = world.knows.key(&boss, &boss);
    owner.upsert_vertex(&boss, json!({})).await.unwrap();
    owner.upsert_edge_once(&edge, json!({"n": 1})).await.unwrap();
    guest = Guest::new(&world, TestDatabase::new().await.unwrap(), &["## Row-level security"]).await;
    let graph = Graph::connect(&guest.url, "social").await.unwrap();
    assert_eq!(graph.upsert_edge_once(&edge, json!({})).await.unwrap_err().kind(), ErrorKind::MissingEndpoint);
    assert!(owner.upsert_edge_once(&edge, json!({"n": 1})).await.unwrap().replayed);
}
