//! `erase_vertex`. webhook/mirroring.rs has a mirror's side.

use graph_once::audit::{Access, Traces};
use graph_once::consumer::{Failure, Start};
use graph_once::log::ChangeKind;
use graph_once::testing::{TestDatabase, drain};
use graph_once::{Batch, Graph, Outcome};
use serde_json::json;

use crate::log::changes::emit_changes;
use crate::log::{Seen, status};
use crate::support::container::{own_server, shell};
use crate::support::{World, bare_client, eventually, grant, race};

/// Every value of the person, and of the edges, has this in it.
const SECRET: &str = "s3cret";

/// A person's whole history: copies that a repair merges, an earlier life, an alias, and edges.
async fn write_history(world: &World) -> Batch {
    let graph = &world.graph;
    let copies = "CREATE (:User {id: 's3cret', a: 's3cret-a'})-[:LOOSE {why: 's3cret-why'}]->(:User {id: 's3cret', b: 's3cret-b'})";
    graph.cypher(copies, ()).await.unwrap();
    let users = graph.vertex_label("User", ["id"]).change_events(true).adopt().await.unwrap().label;
    graph.database().admin().repair("social").await.unwrap();
    let paid = graph.edge_label("PAID").keyed_by(["ref"]).change_events(true).await.unwrap();
    let [person, alias, bob] = ["s3cret", "s3cret-alias", "bob"].map(|id| users.key(id));
    let payment = |from, reference: &str| paid.key_with(from, &bob, reference).create_endpoints();

    let mut requests = Batch::new();
    requests.upsert_vertex_once(person.request("first life"), json!({"name": "s3cret-name"}));
    requests.upsert_edge_once(payment(&person, "s3cret-1").request("a"), json!({"memo": "s3cret-memo"}));
    requests.upsert_edge_once(payment(&person, "s3cret-1").request("b"), json!({"total": 5}));
    requests.delete_vertex_once(person.request("leave"));
    requests.upsert_vertex_once(&person, json!({"name": "s3cret-again"}));
    requests.upsert_vertex_once(alias.request("a"), json!({"phone": "s3cret-phone"}));
    requests.upsert_vertex_once(alias.request("b").union("seen", ["s3cret-ip"]), json!({}));
    requests.upsert_edge_once(payment(&alias, "s3cret-2").request("a").add("total", 1), json!({}));
    requests.merge_vertices_once(alias.request("c"), &person);
    requests.upsert_edge_once(payment(&person, "s3cret-3"), json!({"memo": "s3cret-memo"}));
    graph.write(&requests).await.unwrap();
    graph.upsert_vertex_once(bob.request("a"), json!({"name": "Bob"})).await.unwrap();
    requests
}

#[tokio::test]
async fn no_value_is_left_in_a_dump_no_retry_brings_one_back_and_consumers_carry_on() {
    let server = own_server(&["fsync=off"]).await;
    let world = World::in_database(TestDatabase::on(&server.url()).await.unwrap(), Graph::builder()).await;
    let graph = &world.graph;
    let dump = || shell(&server, &format!("pg_dump {}", world.database.name()));
    let requests = write_history(&world).await;
    let (topic, person) =
        (graph.change_topic().await.unwrap(), graph.vertex_label("User", ["id"]).await.unwrap().key(SECRET));

    let quote = |message: &graph_once::log::Message| message.payload::<serde_json::Value>().unwrap().to_string();
    let dead =
        graph.worker("dead", &topic, Start::Beginning, async move |message| Err(Failure::give_up(quote(&message))));
    drain(&dead).await.unwrap();
    let stuck = graph.worker("stuck", &topic, Start::Beginning, async move |message| match quote(&message) {
        text if text.contains(SECRET) => Err(std::io::Error::other(text).into()),
        _ => Ok(()),
    });
    let running = stuck.start().await.unwrap();
    eventually("a failure", async || world.rows_in("graph_once.cursors WHERE error IS NOT NULL").await == 1).await;
    running.shutdown().await.unwrap();

    let admin = graph.database().admin();
    let Traces { is_stored, edges, receipts, events, dead_letters, repairs, .. } = admin.traces(&person).await.unwrap();
    assert_eq!((is_stored, edges, receipts, repairs), (true, 2, 9, 3));
    assert!(events > 10 && dead_letters == events && dump().contains(SECRET));

    // By a role that can read none of those tables but the receipts.
    let role = format!("{}_writer", world.database.name());
    let superuser = bare_client(world.database.admin_url()).await;
    superuser.batch_execute(&format!("CREATE ROLE {role}")).await.unwrap();
    grant(&world.database, &role, &[Access::Write("social")]).await;
    let erase = format!(r#"SET ROLE {role}; SELECT graph_once.erase_vertex('social', 'User', '"{SECRET}"')"#);
    superuser.batch_execute(&erase).await.unwrap();

    let replays = graph.write(&requests).await.unwrap();
    assert!(replays.iter().all(|it| it.replayed && it.properties.is_empty()), "{replays:?}");
    assert_eq!(replays.iter().filter(|it| it.outcome == Outcome::Erased).count(), 9);
    assert_eq!(dump().lines().filter(|line| line.contains(SECRET)).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(admin.traces(&person).await.unwrap(), Traces::default());
    assert_eq!(world.cypher("MATCH (n) RETURN n.name").await, ["Bob"]);

    drain(&stuck).await.unwrap();
    assert_eq!((status(graph, "stuck").await.lag, status(graph, "dead").await.dead_letters), (0, 2));
    let (notes, seen) = Seen::pair();
    let late = graph.projection("late", &topic, Start::Beginning, async move |_, messages| {
        let changes = messages.iter().map(|message| message.change().unwrap());
        changes.for_each(|change| _ = notes.push((change.entity.label, change.kind, change.entity.is_erased)));
        Ok(())
    });
    drain(&late).await.unwrap();
    let (erased, others): (Vec<_>, Vec<_>) = seen.all().into_iter().partition(|(.., is_erased)| *is_erased);
    assert_eq!(Vec::from_iter(others.into_iter().map(|it| it.1)), [ChangeKind::Created, ChangeKind::Updated]);
    assert!(erased.iter().all(|(_, kind, _)| *kind == ChangeKind::Deleted));
    assert_eq!(erased.iter().filter(|(label, ..)| label == "User").count(), 4);
}

#[tokio::test]
async fn a_vertex_that_was_deleted_before_is_erased_and_its_key_can_be_used_anew() {
    let world = World::new().await;
    let World { graph, people, knows, .. } = &world;
    emit_changes(graph).await;
    let [ada, bob] = ["ada", "bob"].map(|email| people.key(email));
    let weigh = knows.key(&bob, &ada).request("r").create_endpoints().add("weight", 7);
    graph.upsert_edge_once(weigh.clone(), json!({})).await.unwrap();
    graph.delete_vertex(&ada).await.unwrap();
    graph.sweep().await.unwrap();
    assert_eq!(graph.erase_vertex(&ada).await.unwrap().outcome, Outcome::Absent);
    assert_eq!(graph.upsert_edge_once(weigh, json!({})).await.unwrap().outcome, Outcome::Erased);
    assert_eq!(world.rows_in("graph_once.messages m WHERE concat(change, before, after) ~ 'ada|weight'").await, 0);

    for (name, outcome) in [("Ada", Outcome::Created), ("Ada", Outcome::Erased), ("Another", Outcome::Created)] {
        assert_eq!(graph.upsert_vertex_once(&ada, json!({"name": name})).await.unwrap().outcome, outcome);
        graph.erase_vertex(&ada).await.unwrap();
    }
}

#[tokio::test]
async fn a_handler_that_fails_after_the_erasure_on_what_it_read_before_leaves_no_letter() {
    let world = World::new().await;
    let World { graph, people, .. } = &world;
    emit_changes(graph).await;
    let ada = people.key("ada");
    graph.upsert_vertex(&ada, json!({"name": SECRET})).await.unwrap();
    let (eraser, topic) = (graph.clone(), graph.change_topic().await.unwrap());
    let worker = graph.worker("late", &topic, Start::Beginning, async move |message| {
        let Some(after) = message.change()?.after else { return Ok(()) };
        eraser.erase_vertex(&ada).await?;
        Err(Failure::give_up(after["name"].to_string()))
    });
    let _running = worker.start().await.unwrap();
    eventually("the erasure to be read", async || world.rows_in("graph_once.cursors WHERE position = 2").await == 1)
        .await;
    assert_eq!(world.rows_in("graph_once.dead_letters").await, 0);
}

#[tokio::test]
async fn a_vertex_that_a_policy_hides_is_not_reported_as_erased() {
    let world = World::new().await;
    let ada = world.people.key("ada");
    world.graph.upsert_vertex_once(ada.request("r").add("n", 1), json!({})).await.unwrap();
    world.execute(r#"ALTER TABLE social."Person" ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"#).await;
    assert_eq!(world.graph.erase_vertex(&ada).await.unwrap_err().sqlstate(), Some("42501"));
    assert_eq!(world.rows_in("graph_once.receipts WHERE outcome = 'created'").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn neighbors_that_are_erased_and_deleted_at_once_do_not_deadlock_and_leave_events_that_can_be_read() {
    let world = World::without_retries().await;
    let World { graph, people, knows, .. } = &world;
    emit_changes(graph).await;
    for round in 0..8 {
        // Half of the edges are gone before, so that only their events are shared.
        let (key, mut batch) = (|n: usize| people.key(format!("{round} {n}")), Batch::new());
        for (a, b) in (0..6).flat_map(|a| (0..6).map(move |b| (a, b))) {
            batch.upsert_edge_once(knows.key(&key(a), &key(b)).create_endpoints(), json!({"why": SECRET}));
            if (a + b) % 2 == 1 {
                batch.delete_edge(knows.key(&key(a), &key(b)));
            }
        }
        graph.write(&batch).await.unwrap();
        race(6, |racer, barrier| {
            let (graph, own) = (graph.clone(), key(racer));
            async move {
                let mut tx = graph.begin().await.unwrap();
                barrier.wait().await;
                if racer < 4 { tx.erase_vertex(&own).await } else { tx.delete_vertex(&own).await }.unwrap();
                tx.commit().await.unwrap();
                graph.erase_vertex(&own).await.unwrap();
            }
        })
        .await;
    }
    let reader = graph.worker("reader", &graph.change_topic().await.unwrap(), Start::Beginning, async |message| {
        let change = message.change()?;
        let (start, end) = change.endpoints.unwrap_or_else(|| (change.entity.clone(), change.entity));
        if start.is_erased && end.is_erased { Ok(()) } else { Err(Failure::give_up("not erased")) }
    });
    drain(&reader).await.unwrap();
    let status = status(graph, "reader").await;
    assert_eq!((status.lag, status.dead_letters), (0, 0));
}

#[tokio::test]
async fn under_a_policy_another_role_can_use_an_erased_key_anew_and_still_cannot_repeat_its_write() {
    let world = World::new().await;
    let superuser = bare_client(world.database.admin_url()).await;
    let role = format!("{}_tenant", world.database.name());
    let write = |name| {
        format!(r#"SELECT graph_once.upsert_vertex_once('social', 'Person', '{{"email": "ada", "name": "{name}"}}')"#)
    };
    world.execute(&write("Ada")).await;
    world.graph.erase_vertex(world.people.key("ada")).await.unwrap();
    world.execute(r#"ALTER TABLE social."Person" ENABLE ROW LEVEL SECURITY; CREATE POLICY open ON social."Person" USING (true)"#).await;
    superuser.batch_execute(&format!("CREATE ROLE {role}")).await.unwrap();
    grant(&world.database, &role, &[Access::Write("social")]).await;

    superuser.batch_execute(&format!("SET ROLE {role}")).await.unwrap();
    assert_eq!(superuser.batch_execute(&write("Ada")).await.unwrap_err().code().unwrap().code(), "GO101");
    superuser.batch_execute(&write("Another")).await.unwrap();
    assert_eq!(world.cypher("MATCH (p) RETURN p.name").await, ["Another"]);
}

#[tokio::test]
async fn a_former_key_is_announced_as_erased_unless_a_vertex_has_that_key_or_its_id_now() {
    let world = World::new().await;
    let World { graph, people, .. } = &world;
    emit_changes(graph).await;
    let last_event = async || world.number("SELECT max(serial) FROM graph_once.arrivals").await;
    let events_of_erasure = async |key: &str| {
        let before = last_event().await;
        graph.erase_vertex(people.key(key)).await.unwrap();
        world.number(&format!("SELECT coalesce(sum(size), 0) FROM graph_once.arrivals WHERE serial > {before}")).await
    };
    for name in ["free", "loaded", "racing", "renamed"] {
        graph.upsert_vertex(people.key(name).position(5), json!({})).await.unwrap();
        graph.merge_vertices(people.key(name), &people.key(format!("{name} 2"))).await.unwrap();
    }
    assert_eq!(events_of_erasure("free 2").await, 2);
    world.cypher("CREATE (:Person {email: 'loaded'}) RETURN 1").await;
    assert_eq!(events_of_erasure("loaded 2").await, 1);
    assert_eq!(events_of_erasure("renamed").await, 0);

    let mut writer = graph.begin().await.unwrap();
    writer.upsert_vertex(people.key("racing"), json!({})).await.unwrap();
    let commit_once_met = async {
        world.until_blocked(1).await;
        writer.commit().await.unwrap();
    };
    // Its own delete, and the writer's event.
    assert_eq!(tokio::join!(events_of_erasure("racing 2"), commit_once_met).0, 2);
}
