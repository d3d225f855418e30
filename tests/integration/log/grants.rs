//! A role with exactly what `grant` gives, and what the guide to webhooks adds.

use std::time::Duration;

use graph_once::Graph;
use graph_once::audit::Access;
use graph_once::consumer::Start;
use graph_once::log::Published;
use graph_once::webhook::{Allow, NewEndpoint, Secret};
use serde_json::json;

use super::changes::emit_changes;
use super::{caught_up, publish, read, with_topic};
use crate::support::{World, bare_client, grant};

#[tokio::test]
async fn the_listed_grants_are_enough_and_a_publisher_reads_no_payload() {
    let (world, topic) = with_topic(World::with(Graph::builder().retention(Duration::ZERO)).await, 2).await;
    let (graph, role, admin) = (&world.graph, world.database.name(), bare_client(world.database.admin_url()).await);
    emit_changes(graph).await;
    admin.batch_execute(&format!("REASSIGN OWNED BY {role} TO current_user")).await.unwrap();

    grant(&world.database, role, &[Access::Write("social"), Access::Publish]).await;
    assert_eq!(graph.topic("events").await.unwrap(), topic);
    graph.upsert_vertex(world.people.key("ada"), json!({})).await.unwrap();
    publish(graph, &topic, 0..2).await;
    assert_ne!(graph.publish(&topic, "1", "1", 1).await.unwrap(), Published::New);
    assert_eq!(graph.sweep().await.unwrap().messages, 2);
    world.plain.query("SELECT payload FROM graph_once.messages", &[]).await.unwrap_err();

    grant(&world.database, role, &[Access::Consume]).await;
    let changes = graph.change_topic().await.unwrap();
    assert_eq!(read(graph, &changes).await.len(), 1);
    assert!(graph.transact(async |tx| tx.advance_cursor("stream", 1).await).await.unwrap().moved);

    let for_webhooks = include_str!("../../../guides/webhooks.md").split_once("```sql").unwrap().1;
    let for_webhooks = for_webhooks.split_once("```").unwrap().0;
    admin.batch_execute(&for_webhooks.replace(" app;", &format!(" {role};"))).await.unwrap();
    let url = crate::webhook::serve(axum::Router::new().fallback(async || ())).await;
    let webhooks = graph.webhooks().allow(Allow::LOCAL);
    webhooks.add(NewEndpoint::new("hook", &url, [changes], Start::Beginning)).await.unwrap();
    webhooks.rotate("hook", &Secret::generate().unwrap(), Duration::ZERO).await.unwrap();
    let sending = webhooks.sender().start().await.unwrap();
    caught_up(graph, "hook").await;
    sending.shutdown().await.unwrap();
    assert_eq!(webhooks.list().await.unwrap()[0].last_status, Some(200));
    webhooks.remove("hook").await.unwrap();
}
