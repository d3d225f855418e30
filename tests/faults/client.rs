//! A client process. It prints each operation's id before it starts, and what it was told after.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use graph_once::consumer::{Consumer, Failure, Start};
use graph_once::log::Message;
use graph_once::{Error, Graph, GraphTx};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::operation::Model;

/// More than its pool has connections, so the pool is exhausted most of the time.
const TASKS: usize = 6;
const POOL: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub url: String,
    pub is_plain: bool,
    /// What a killed client had begun, to be repeated first.
    pub unfinished: Vec<u64>,
    pub first_id: u64,
}

pub async fn connect(url: &str, pool: usize) -> Model {
    let builder = Graph::builder().pool_size(pool).wait(Duration::from_secs(1)).reply_timeout(Duration::from_secs(2));
    let builder = builder.retention(Duration::from_secs(120)).sweep_interval(Duration::from_millis(50));
    retrying(false, async || Model::declare(builder.clone().connect(url, "faults").await?).await).await
}

/// As the guides say: repeat the same request for as long as the error is retryable.
async fn retrying<T>(any_error: bool, call: impl AsyncFn() -> Result<T, Error>) -> T {
    loop {
        match call().await {
            Ok(value) => return value,
            Err(error) if error.is_retryable() || any_error => tokio::time::sleep(Duration::from_millis(20)).await,
            Err(error) => panic!("an error that is neither a refusal nor retryable: {error:?}"),
        }
    }
}

/// Counts each key's messages, and how many of them came out of order.
pub fn projection(model: &Model) -> Consumer {
    let tallies = model.tallies.clone();
    let count = async move |tx: &mut GraphTx<'_>, messages: &[Message]| {
        for message in messages {
            let (k, n): (u64, i64) = message.payload()?;
            let stored = tx.lock([tallies.key(k)]).await?.remove(0).map_or_default(|it| it.properties);
            let [seen, disordered] = ["n", "disordered"].map(|name| stored[name].as_i64().unwrap_or(0));
            tx.upsert_vertex(
                tallies.key(k),
                json!({"n": seen + 1, "disordered": disordered + i64::from(n != seen + 1)}),
            )
            .await?;
        }
        Ok::<_, Failure>(())
    };
    model.graph.projection("tally", &model.topic, Start::Beginning, count).lease(Duration::from_secs(2)).batch_size(20)
}

/// Runs until its input closes, and then finishes what it has begun.
pub async fn run(orders: Orders) {
    let queue = Arc::new(Mutex::new((orders.unfinished, orders.first_id..u64::MAX)));
    let closer = queue.clone();
    std::thread::spawn(move || {
        let _ = std::io::stdin().read_line(&mut String::new());
        closer.lock().unwrap().1 = 0..0;
        // Even if the harness is gone and the server with it.
        std::thread::sleep(crate::PATIENCE);
        std::process::exit(3);
    });
    let model = connect(&orders.url, POOL).await;
    let consumer = projection(&model);
    let _running = retrying(false, async || consumer.start().await).await;
    let next = || {
        let (unfinished, fresh) = &mut *queue.lock().unwrap();
        unfinished.pop().or_else(|| fresh.next())
    };
    let task = async || {
        while let Some(id) = next() {
            println!("{}", json!([id, null]));
            let attempt = async || if orders.is_plain { model.plain(id).await } else { model.guarded(id).await };
            println!("{}", json!([id, retrying(orders.is_plain, attempt).await]));
        }
    };
    futures_util::future::join_all((0..TASKS).map(|_| task())).await;
}
