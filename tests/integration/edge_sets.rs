//! `set_edges`, beside other writers and at its limit.

use graph_once::{Batch, Direction, ErrorKind, Outcome};
use serde_json::json;

use crate::support::{World, race};

#[tokio::test(flavor = "multi_thread")]
async fn racing_sets_leave_one_callers_and_do_not_deadlock() {
    let world = World::without_retries().await;
    let World { graph, people, knows, .. } = &world;
    let mut batch = Batch::new();
    (0..8).for_each(|n| _ = batch.upsert_vertex(people.key(n), json!({})));
    graph.write(&batch).await.unwrap();
    for _ in 0..10 {
        // The two vertices are also among each other's ends.
        race(8, |racer, barrier| {
            let (graph, people, knows) = (graph.clone(), people.clone(), knows.clone());
            async move {
                let (own, ends) = (people.key(racer % 2), [racer, racer + 1, racer + 3]);
                let edges = ends.map(|end| (people.key(end % 8), json!({"racer": racer})));
                barrier.wait().await;
                match racer / 2 % 2 {
                    0 => graph.set_edges(&own, &knows, edges).await.unwrap(),
                    _ => graph.transact(async |tx| tx.set_edges(&own, &knows, edges).await).await.unwrap(),
                }
            }
        })
        .await;
        for own in 0..2 {
            let edges = graph.edges_of(&people.key(own), knows, Direction::Outgoing).await.unwrap();
            let racers = Vec::from_iter(edges.iter().map(|it| &it.edge.properties["racer"]));
            assert_eq!(racers, [racers[0]; 3]);
        }
    }
}

#[tokio::test]
async fn a_missing_end_is_named_and_the_old_edges_stay() {
    let world = World::new().await;
    let World { graph, people, knows, .. } = &world;
    let [ada, bob, typo] = ["ada", "bob", "typo"].map(|email| people.key(email));
    graph.upsert_edge(knows.key(&ada, &bob).create_endpoints(), json!({})).await.unwrap();
    let mut tx = graph.begin().await.unwrap();
    let error = tx.set_edges(&ada, knows, [(&ada, json!({})), (&typo, json!({}))]).await.unwrap_err();
    assert!(error.missing_endpoint() == Some(&typo) && error.to_string().contains("edge 1 of the set"), "{error}");
    tx.commit().await.unwrap();
    assert_eq!(world.cypher("MATCH ()-[]->(b) RETURN b.email").await, ["bob"]);
}

#[tokio::test]
async fn a_one_to_one_edge_moves_under_the_owners_index_and_a_repeat_may_list_its_edges_in_another_order() {
    let world = World::new().await;
    let World { graph, people, knows, .. } = &world;
    let [ada, bob] = ["ada", "bob"].map(|email| people.key(email));
    graph.upsert_edge(knows.key(&ada, &bob).create_endpoints(), json!({})).await.unwrap();
    for (ends, is_repeat) in [([&ada, &bob], false), ([&bob, &ada], true)] {
        let written = graph.set_edges_once(bob.request("r"), knows, ends.map(|end| (end, json!({})))).await.unwrap();
        assert_eq!((written.outcome, written.replayed), (Outcome::Updated, is_repeat));
    }
    graph.delete_edge(knows.key(&bob, &bob)).await.unwrap();

    world.execute(r#"CREATE UNIQUE INDEX ON social."KNOWS" (start_id)"#).await;
    graph.set_edges(&ada, knows, [(&ada, json!({}))]).await.unwrap();
    let both = graph.set_edges(&ada, knows, [(&ada, json!({})), (&bob, json!({}))]).await;
    assert_eq!(both.unwrap_err().kind(), ErrorKind::NotUnique);
    assert_eq!(world.cypher("MATCH ()-[]->(b) RETURN b.email").await, ["ada", "ada"]);
}

#[tokio::test]
async fn ten_thousand_edges_are_set_and_one_more_is_refused() {
    let world = World::new().await;
    let (graph, ada) = (&world.graph, world.people.key("ada"));
    let paid = graph.edge_label("PAID").keyed_by(["n"]).await.unwrap();
    graph.upsert_vertex(&ada, json!({})).await.unwrap();
    let edges = |first: u32| (first..).map(|n| (&ada, json!({"n": n})));
    for first in [0, 5000] {
        graph.set_edges(&ada, &paid, edges(first).take(10_000)).await.unwrap();
    }
    assert!(graph.set_edges(&ada, &paid, edges(0)).await.unwrap_err().to_string().contains("10,000"));
    assert_eq!(world.cypher("MATCH ()-[e]->() RETURN [count(e), min(e.n)]").await, [json!([10_000, 5000])]);
}

#[tokio::test]
async fn a_batch_of_sets_does_not_deadlock_with_the_delete_of_their_old_end() {
    let world = World::without_retries().await;
    let World { graph, people, knows, .. } = &world;
    let [first, middle, last, old] = [1, 2, 3, 0].map(|n| people.key(n));
    for host in [&first, &middle, &last] {
        graph.upsert_edge(knows.key(host, &old).create_endpoints(), json!({})).await.unwrap();
    }
    // The batch would take the edges from the newest on, and the delete takes them from the oldest.
    let mut batch = Batch::new();
    for host in [&last, &middle, &first] {
        batch.set_edges(host, knows, [(host, json!({}))]);
    }
    let [mut holder, mut setter, mut deleter] =
        [graph.begin().await.unwrap(), graph.begin().await.unwrap(), graph.begin().await.unwrap()];
    holder.cypher("MATCH (a)-[e]->() WHERE a.email = 2 SET e.held = true", ()).await.unwrap();
    let set = async { setter.write(&batch).await.and(setter.commit().await) };
    let delete = async {
        world.until_blocked(1).await;
        deleter.delete_vertex(&old).await.and(deleter.commit().await)
    };
    let release = async {
        world.until_blocked(2).await;
        holder.rollback().await
    };
    tokio::try_join!(set, delete, release).unwrap();
    assert_eq!(world.count("()-[]->()").await, 3);
}
