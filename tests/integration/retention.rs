//! Receipts expire, and the sweep removes them.

use std::time::Duration;

use graph_once::{Batch, Error, Graph, Outcome, Scope};
use serde_json::json;

use crate::support::proxy::Proxy;
use crate::support::{World, eventually};

async fn backdate(world: &World, hours: u32) {
    for table in ["receipts", "claims"] {
        world
            .execute(&format!("UPDATE graph_once.{table} SET expires_at = expires_at - interval '{hours} hours'"))
            .await;
    }
}

async fn sweep(world: &World) -> (u64, u64) {
    let swept = world.graph.sweep().await.unwrap();
    (swept.receipts, swept.claims)
}

#[tokio::test]
async fn a_backdated_receipt_goes_a_fresh_one_stays_and_a_late_repeat_makes_no_second_vertex() {
    let world = World::new().await;
    let (graph, ada) = (&world.graph, world.people.key("ada"));
    let write = async |target| graph.upsert_vertex_once(target, json!({})).await.unwrap();
    let week = Scope::new("long").retention(Duration::from_secs(7 * 86_400));
    let block = async |scope| graph.once(scope, "r", &(), async |_| Ok::<_, Error>(())).await.unwrap().replayed;
    write(ada.request("old")).await;
    write((&ada).into()).await;
    assert_eq!((block(week.clone()).await, block("short".into()).await), (false, false));
    backdate(&world, 23).await;
    assert_eq!(sweep(&world).await, (0, 0));
    write(ada.request("fresh")).await;
    backdate(&world, 2).await;
    assert_eq!(sweep(&world).await, (2, 0));

    assert!(write(ada.request("fresh")).await.replayed && write((&ada).into()).await.replayed);
    assert_eq!((block(week).await, block("short".into()).await), (true, false));
    let late = write(ada.request("old")).await;
    assert_eq!((late.replayed, late.outcome, world.count("(:Person)").await), (false, Outcome::Unchanged, 1));
}

#[tokio::test]
async fn the_claims_of_deleted_entities_go_unless_they_hold_a_position() {
    let world = World::new().await;
    let graph = &world.graph;
    let [gone, positioned, back, kept] = ["gone", "positioned", "back", "kept"].map(|email| world.people.key(email));
    graph.upsert_edge(world.knows.key(&gone, &kept).create_endpoints(), json!({})).await.unwrap();
    graph.upsert_vertex(&back, json!({})).await.unwrap();
    for target in [(&gone).into(), (&back).into(), positioned.position(5)] {
        graph.delete_vertex(target).await.unwrap();
    }
    graph.upsert_vertex(&back, json!({})).await.unwrap();
    backdate(&world, 25).await;
    assert_eq!(sweep(&world).await, (0, 2));
    assert_eq!(graph.upsert_vertex(positioned.position(4), json!({})).await.unwrap().outcome, Outcome::Stale);
    assert_eq!(graph.vertex(&back).await.unwrap().unwrap().version, 3);
}

#[tokio::test]
async fn a_sweep_takes_many_batches_and_passes_over_what_a_writer_holds() {
    let world = World::with(Graph::builder().retention(Duration::ZERO)).await;
    let mut batch = Batch::new();
    (0..4100).for_each(|number| _ = batch.delete_vertex_once(world.people.key(number).request("r")));
    world.graph.write(&batch).await.unwrap();
    let mut tx = world.graph.begin().await.unwrap();
    tx.upsert_vertex(world.people.key(7), json!({})).await.unwrap();
    assert_eq!(sweep(&world).await, (4100, 4099));
    tx.commit().await.unwrap();
    assert_eq!(sweep(&world).await, (0, 0));
}

#[tokio::test]
async fn the_background_sweep_outlives_an_outage_and_ends_with_its_graph() {
    let world = World::with(Graph::builder().retention(Duration::ZERO).sweep_interval(None)).await;
    let proxy = Proxy::start(world.database.url(), Duration::ZERO);
    let url = format!("{} application_name=sweeper", proxy.url);
    let sweeping = Graph::builder().sweep_interval(Duration::from_millis(20)).connect(&url, "social").await.unwrap();

    proxy.set_down(true);
    world.graph.upsert_vertex_once(world.people.key("ada").request("r"), json!({})).await.unwrap();
    eventually("sweeps to fail", async || proxy.refused() >= 2).await;
    assert_eq!(world.rows_in("graph_once.receipts").await, 1);
    proxy.set_down(false);
    eventually("a sweep", async || world.rows_in("graph_once.receipts").await == 0).await;

    // The task holds the pool, so the connections close only if it ends.
    drop(sweeping);
    let connections = "pg_stat_activity WHERE datname = current_database() AND application_name = 'sweeper'";
    eventually("the task to end", async || world.rows_in(connections).await == 0).await;
}

#[tokio::test]
async fn what_plain_cypher_deleted_or_rekeyed_leaves_no_claim_or_receipt_for_good() {
    let world = World::new().await;
    let (graph, mut batch) = (&world.graph, Batch::new());
    let near = graph.edge_label("NEAR").undirected().keyed_by(["how"]).await.unwrap();
    let [kept, also, deleted, rekeyed, positioned] =
        ["kept", "also", "deleted", "rekeyed", "positioned"].map(|email| world.people.key(email));
    batch.upsert_vertex_once(positioned.position(5), json!({}));
    for key in [&kept, &also, &deleted, &rekeyed] {
        batch.upsert_vertex_once(key, json!({})).upsert_edge_once(near.key_with(key, &kept, "by foot"), json!({}));
    }
    graph.write(&batch).await.unwrap();
    assert_eq!(sweep(&world).await, (0, 0));

    world.cypher("MATCH (n:Person) WHERE n.email IN ['deleted', 'positioned'] DETACH DELETE n").await;
    world.cypher("MATCH (n:Person {email: 'rekeyed'}) SET n.email = 'other'").await;
    assert_eq!(sweep(&world).await, (5, 0));
    backdate(&world, 25).await;
    assert_eq!(sweep(&world).await, (0, 4));
    assert_eq!((world.rows_in("graph_once.receipts").await, world.rows_in("graph_once.claims").await), (4, 5));
    assert!(graph.upsert_edge_once(near.key_with(&kept, &also, "by foot"), json!({})).await.unwrap().replayed);
    assert_eq!(graph.upsert_vertex(positioned.position(4), json!({})).await.unwrap().outcome, Outcome::Stale);
}

#[tokio::test]
async fn a_sweep_does_not_take_an_entity_that_a_policy_hides_for_deleted() {
    let world = World::new().await;
    let ada = world.people.key("ada");
    world.graph.upsert_vertex_once(&ada, json!({})).await.unwrap();
    world.graph.upsert_edge_once(world.knows.key(&ada, &ada), json!({})).await.unwrap();
    world.execute(r#"ALTER TABLE social."Person" ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"#).await;
    assert_eq!(sweep(&world).await, (0, 0));
}
