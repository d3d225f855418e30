//! Consuming on demand.

use crate::consumer::Consumer;
use crate::error::Result;

/// Handles everything that is committed for the subscription, and returns how many messages that was.
///
/// It never sleeps: a failing message is tried again at once, until it succeeds, becomes a dead
/// letter or halts the subscription. A paused or halted one gives 0. It makes the subscription if
/// that is missing, and is an error while another consumer holds it.
///
/// ```
/// use graph_once::{Graph, consumer::Start, testing};
///
/// # #[tokio::main]
/// # async fn main() -> graph_once::Result<()> {
/// let database = testing::TestDatabase::new().await?;
/// let graph = Graph::connect(database.url(), "shop").await?;
/// let orders = graph.topic("orders").await?;
/// graph.publish(&orders, "order-7", "placed", 250).await?;
///
/// let worker = graph.worker("billing", &orders, Start::Beginning, async |_message| Ok(()));
/// assert_eq!(testing::drain(&worker).await?, 1);
/// # Ok(()) }
/// ```
pub async fn drain(consumer: &Consumer) -> Result<u64> {
    consumer.join().await?.drain().await
}
