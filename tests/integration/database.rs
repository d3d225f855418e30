//! The handle on a database.

use graph_once::consumer::Start;
use graph_once::testing::{TestDatabase, drain};
use graph_once::{Database, ErrorKind};
use serde_json::json;

use crate::support::bare_client;

async fn has_schema(url: &str) -> bool {
    let sql = "SELECT to_regnamespace('graph_once') IS NOT NULL";
    bare_client(url).await.query_one(sql, &[]).await.unwrap().get(0)
}

#[tokio::test]
async fn looking_installs_nothing_and_the_same_handle_sees_a_later_installation() {
    let empty = TestDatabase::new().await.unwrap();
    let database = Database::new(empty.url()).unwrap();
    assert_eq!(database.admin().doctor(None).await.unwrap().schema_version, None);
    assert_eq!(database.admin().status().await.unwrap().labels, []);
    for refused in [
        database.admin().audit("social").await.map(drop),
        database.subscriptions().list().await.map(drop),
        database.webhooks().list().await.map(drop),
        database.sweep().await.map(drop),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Setup);
    }
    assert!(!has_schema(empty.url()).await);

    Database::new(empty.url()).unwrap().migrate().await.unwrap();
    assert_eq!(database.subscriptions().list().await.unwrap(), []);
}

#[tokio::test]
async fn a_topic_and_a_sender_each_install_the_schema() {
    let (for_topic, for_sender) = (TestDatabase::new().await.unwrap(), TestDatabase::new().await.unwrap());
    Database::new(for_topic.url()).unwrap().topic("orders").await.unwrap();
    let sender = Database::new(for_sender.url()).unwrap().webhooks().sender();
    sender.start().await.unwrap().shutdown().await.unwrap();
    assert!(has_schema(for_topic.url()).await && has_schema(for_sender.url()).await);
}

#[tokio::test]
async fn all_that_it_gives_shares_one_pool() {
    let empty = TestDatabase::new().await.unwrap();
    let database = Database::builder().pool_size(1).build(empty.url()).unwrap();
    let orders = database.topic("orders").await.unwrap();
    let (shop, billing) = (database.graph("shop").await.unwrap(), database.graph("billing").await.unwrap());
    let items = shop.vertex_label("Item", ["id"]).await.unwrap();
    shop.upsert_vertex(items.key(7), json!({})).await.unwrap();
    shop.publish(&orders, "order-7", "placed", 250).await.unwrap();
    let worker = billing.worker("invoices", &orders, Start::Beginning, async |_| Ok(()));
    assert_eq!(drain(&worker).await.unwrap(), 1);
    let status = database.admin().status().await.unwrap();
    assert_eq!((status.labels.len(), status.subscriptions.len()), (1, 1));
    assert_eq!(database.webhooks().list().await.unwrap(), []);

    let ours = "SELECT count(*) FROM pg_stat_activity WHERE usename = current_user AND application_name = 'graph-once'";
    assert_eq!(bare_client(empty.url()).await.query_one(ours, &[]).await.unwrap().get::<_, i64>(0), 1);
}
