//! Page views are counted in a graph exactly once, through failures, a handover and a rebuild.

use std::collections::BTreeMap;
use std::time::Duration;

use graph_once::consumer::{Failure, Retry, Start};
use graph_once::log::{Draft, Message};
use graph_once::testing::TestDatabase;
use graph_once::{Batch, Graph, GraphTx, Result, VertexLabel};
use serde_json::json;

const VIEWS: usize = 3000;
const PAGES: [&str; 3] = ["/", "/docs", "/pricing"];
const PAUSE: Duration = Duration::from_millis(5);

/// Adding is not idempotent, so any message that applied twice or never would show.
async fn count_views(tx: &mut GraphTx<'_>, pages: &VertexLabel, views: &[Message]) -> Result<(), Failure> {
    let mut added = BTreeMap::new();
    for view in views {
        *added.entry(view.payload::<String>()?).or_insert(0) += 1;
    }
    let stored = tx.lock(added.keys().map(|path| pages.key(path))).await?;
    let mut batch = Batch::new();
    for ((path, more), page) in added.iter().zip(stored) {
        let before = page.and_then(|page| page.properties["views"].as_i64()).unwrap_or(0);
        batch.upsert_vertex(pages.key(path), json!({"views": before + more}));
    }
    tx.write(&batch).await?;
    if fastrand::u8(..4) == 0 {
        return Err("a failure after the write".into());
    }
    Ok(())
}

async fn check(graph: &Graph, pages: &VertexLabel) -> Result<()> {
    while graph.subscriptions().status("views").await?.lag > 0 {
        tokio::time::sleep(PAUSE).await;
    }
    for path in PAGES {
        let page = graph.vertex(&pages.key(path)).await?.expect("the page was counted");
        println!("  {path:<9}{} views", page.properties["views"]);
        assert_eq!(page.properties["views"], VIEWS / PAGES.len());
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    println!("Starting Apache AGE...");
    let database = TestDatabase::for_example().await?;
    let graph = Graph::connect(database.url(), "site").await?;
    let (pages, views) = (graph.vertex_label("Page", ["path"]).await?, graph.topic("views").await?);
    let label = pages.clone();
    let projection = graph
        .projection("views", &views, Start::Beginning, async move |tx, views| count_views(tx, &label, views).await)
        .retry(Retry::default().min(PAUSE).max(PAUSE))
        .batch_size(100);

    println!(
        "\n{VIEWS} views are each published twice. A quarter of the batches fail, and one of two consumers leaves."
    );
    let (first, second) = (projection.start().await?, projection.start().await?);
    let view = |n: usize| Draft::new(&views, &format!("visitor {}", n % 50), &n.to_string(), PAGES[n % PAGES.len()]);
    let drafts: Vec<_> = (0..VIEWS).map(view).collect();
    graph.publish_all(&drafts[..VIEWS / 2]).await?;
    graph.publish_all(&drafts).await?;
    first.shutdown().await?;
    graph.publish_all(&drafts[VIEWS / 2..]).await?;
    check(&graph, &pages).await?;

    println!("\nThe counts are deleted, and rebuilt from the log.");
    let subscriptions = graph.subscriptions();
    subscriptions.pause("views").await?;
    subscriptions.reset("views", Start::Beginning).await?;
    for path in PAGES {
        graph.delete_vertex(pages.key(path)).await?;
    }
    subscriptions.resume("views").await?;
    check(&graph, &pages).await?;
    second.shutdown().await
}
