//! The log and its consumers.

pub mod changes;
mod crashes;
mod grants;
mod leases;
mod projections;
mod publishing;
mod retention;
mod workers;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use graph_once::consumer::{Consumer, Failure, Retry, Start, Status};
use graph_once::log::{Draft, Message, Topic};
use graph_once::testing::drain;
use graph_once::{Graph, GraphTx};

use crate::support::{World, eventually};

const MOMENT: Duration = Duration::from_millis(10);
const HOUR: Duration = Duration::from_secs(3600);

/// Retries with no pause worth the name.
pub fn tries(max_tries: u32) -> Retry {
    Retry::default().min(Duration::from_millis(1)).max(Duration::from_millis(2)).max_tries(max_tries)
}

/// What a handler saw.
pub struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Seen<T> {
    /// The handler's end, and the test's.
    pub fn pair() -> (Self, Self) {
        let seen = Self(Arc::default());
        (seen.clone(), seen)
    }

    /// Returns how many it has seen, this one included.
    pub fn push(&self, item: T) -> usize {
        let mut items = self.0.lock().unwrap();
        items.push(item);
        items.len()
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    pub async fn until(&self, count: usize) {
        eventually("the handler's calls", async || self.0.lock().unwrap().len() >= count).await;
    }
}

impl<T> Clone for Seen<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A worker that only notes its messages.
fn recorder(graph: &Graph, name: &str, topic: &Topic, start: Start) -> (Consumer, Seen<Message>) {
    let (notes, seen) = Seen::pair();
    let worker = graph.worker(name, topic, start, async move |message| {
        notes.push(message);
        Ok(())
    });
    (worker, seen)
}

/// What the subscription `reader` has not read yet.
async fn read(graph: &Graph, topic: &Topic) -> Vec<Message> {
    let (worker, seen) = recorder(graph, "reader", topic, Start::Oldest);
    drain(&worker).await.unwrap();
    seen.all()
}

fn numbers(messages: &[Message]) -> Vec<i64> {
    messages.iter().map(|message| message.payload().unwrap()).collect()
}

/// A world with the topic `events`, and the table `applied` for projections to write to.
async fn world_with_topic(partitions: u16) -> (World, Topic) {
    with_topic(World::new().await, partitions).await
}

async fn with_topic(world: World, partitions: u16) -> (World, Topic) {
    world.execute("CREATE TABLE public.applied (n bigint)").await;
    let topic = world.graph.topic("events").partitions(partitions).await.unwrap();
    (world, topic)
}

/// Publishes each number as its own key, id and payload.
pub async fn publish(graph: &Graph, topic: &Topic, numbers: impl IntoIterator<Item = i64>) {
    let draft = |n: i64| Draft::new(topic, &n.to_string(), &n.to_string(), n);
    graph.publish_all(&numbers.into_iter().map(draft).collect::<Vec<_>>()).await.unwrap();
}

async fn apply(tx: &mut GraphTx<'_>, messages: &[Message]) -> Result<(), Failure> {
    tx.sql().execute("INSERT INTO public.applied SELECT unnest($1::bigint[])", &[&numbers(messages)]).await?;
    Ok(())
}

/// The projection `copy`, which adds a row to `applied` for each message.
fn copier(graph: &Graph, topic: &Topic) -> Consumer {
    graph.projection("copy", topic, Start::Beginning, async |tx, messages| apply(tx, messages).await)
}

async fn applied(world: &World) -> Vec<i64> {
    world.plain.query_one("SELECT ARRAY(SELECT n FROM public.applied ORDER BY n)", &[]).await.unwrap().get(0)
}

pub async fn status(graph: &Graph, name: &str) -> Status {
    graph.subscriptions().status(name).await.unwrap()
}

pub async fn caught_up(graph: &Graph, name: &str) {
    eventually("a subscription to catch up", async || status(graph, name).await.lag == 0).await;
}
