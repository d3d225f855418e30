//! One `Graph` on several runtimes.

use std::time::Duration;

use graph_once::testing::TestDatabase;
use graph_once::{Graph, Outcome};
use serde_json::json;
use tokio::runtime::Builder;

use crate::support::{bare_client, eventually};

#[test]
fn a_graph_outlives_any_runtime_that_used_it_and_needs_none_to_keep_running() {
    let runtime = || Builder::new_current_thread().enable_all().build().unwrap();
    for (connects_on_other, drops_other) in [(false, false), (false, true), (true, false), (true, true)] {
        let (main, other) = (runtime(), runtime());
        let database = main.block_on(TestDatabase::new()).unwrap();
        let (graph, people, topic) = if connects_on_other { &other } else { &main }.block_on(async {
            let graph = Graph::connect(database.url(), "social").await.unwrap();
            let people = graph.vertex_label("Person", ["email"]).await.unwrap();
            (graph.clone(), people, graph.topic("news").await.unwrap())
        });
        let ada = people.key("ada");
        // It leaves tasks behind that wait for a claim, and connections of its own.
        other.block_on(async {
            let mut holder = graph.begin().await.unwrap();
            holder.lock([&ada]).await.unwrap();
            let watcher = bare_client(database.url()).await;
            // For longer than a group tries, since a group's commit is sent with it.
            let waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() \
                AND wait_event_type = 'Lock' AND query_start < clock_timestamp() - interval '100 ms'";
            tokio::select! {
                ended = graph.upsert_vertex(&ada, json!({})) => panic!("it did not wait: {ended:?}"),
                () = eventually("its turn", async || watcher.execute(waiting, &[]).await.unwrap() > 0) => {}
            }
            graph.publish(&topic, "key", "first", json!({})).await.unwrap();
            holder.rollback().await.unwrap();
            eventually("the pool to be idle", async || graph.pool().status().available == graph.pool().status().size)
                .await;
        });
        let _stopped = (!drops_other).then_some(other);

        let calls = async {
            assert_eq!(graph.upsert_vertex(&ada, json!({"n": 1})).await.unwrap().outcome, Outcome::Created);
            graph.publish(&topic, "key", "second", json!({})).await.unwrap();
            assert!(graph.vertex(&ada).await.unwrap().is_some());
        };
        main.block_on(async { tokio::time::timeout(Duration::from_secs(25), calls).await }).unwrap();
    }
}
