//! The log as a queue, and the `SKIP LOCKED` tables that it is held against.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use graph_once::Graph;
use graph_once::consumer::{Consumer, Start};
use graph_once::log::{Draft, Topic};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Notify;
use tokio_postgres::{Client, Statement};

use crate::data::Shape;
use crate::harness::{Contender, Sample, client, drive};

/// Neither table drops repeats or keeps order, so both do less than the log.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Log,
    /// A read hides a batch for a while, and a delete follows the handler. pgmq works this way.
    Leasing,
    /// A batch is deleted in a transaction that stays open while the handler runs.
    Deleting,
}

#[derive(Serialize, Deserialize)]
struct Payload {
    number: u64,
    /// Since the queue was made.
    sent_at: Duration,
    data: Value,
}

/// The handler of every way.
struct Tally {
    epoch: Instant,
    sent: AtomicU64,
    handled: Mutex<Vec<(u64, Duration)>>,
    progress: Notify,
}

impl Tally {
    fn next_payload(&self) -> Payload {
        let number = self.sent.fetch_add(1, Relaxed);
        Payload { number, sent_at: self.epoch.elapsed(), data: Shape::Text.vertex(number, 0) }
    }

    fn handle(&self, payload: Payload) {
        self.handled.lock().unwrap().push((payload.number, self.epoch.elapsed() - payload.sent_at));
        self.progress.notify_one();
    }

    /// Waits for `count` messages, checks that each came once, and gives their latencies.
    async fn take(&self, count: usize) -> Vec<Duration> {
        while self.handled.lock().unwrap().len() < count {
            self.progress.notified().await;
        }
        let (numbers, latencies): (HashSet<_>, Vec<_>) = self.handled.lock().unwrap().drain(..).unzip();
        assert_eq!((numbers.len(), latencies.len()), (count, count), "each message is handled once");
        latencies
    }
}

enum Sender {
    Log(Graph, Topic),
    /// A connection for each caller, with its statements for one message and for many.
    Table(Vec<(Client, Statement, Statement)>),
}

pub struct Queue {
    way: Way,
    url: String,
    sender: Sender,
    tally: Arc<Tally>,
}

impl Way {
    fn table(self) -> &'static str {
        if self == Self::Leasing { "leasing" } else { "deleting" }
    }
}

impl Queue {
    pub async fn new(url: &str, way: Way) -> Arc<Self> {
        let sender = if way == Way::Log {
            let graph = Graph::connect(url, "queue").await.unwrap();
            Sender::Log(graph.clone(), graph.topic("jobs").await.unwrap())
        } else {
            let table = way.table();
            let create = format!(
                "CREATE TABLE {table} (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                   visible_at timestamptz NOT NULL DEFAULT now(), payload text NOT NULL)"
            );
            client(url).await.batch_execute(&create).await.unwrap();
            let mut connections = Vec::new();
            for _ in 0..64 {
                let client = client(url).await;
                let one = client.prepare(&format!("INSERT INTO {table} (payload) VALUES ($1)")).await.unwrap();
                let many = format!("INSERT INTO {table} (payload) SELECT unnest($1::text[])");
                let many = client.prepare(&many).await.unwrap();
                connections.push((client, one, many));
            }
            Sender::Table(connections)
        };
        let tally = Tally { epoch: Instant::now(), sent: 0.into(), handled: Mutex::default(), progress: Notify::new() };
        Arc::new(Self { way, url: url.into(), sender, tally: Arc::new(tally) })
    }

    async fn send(&self, caller: usize, count: usize) -> usize {
        let payloads = (0..count).map(|_| self.tally.next_payload());
        match &self.sender {
            Sender::Log(graph, topic) => {
                let draft =
                    |it: Payload| Draft::new(topic, &(it.number % 1000).to_string(), &it.number.to_string(), it);
                graph.publish_all(&payloads.map(draft).collect::<Vec<_>>()).await.unwrap().len()
            }
            Sender::Table(connections) => {
                let texts: Vec<_> = payloads.map(|payload| serde_json::to_string(&payload).unwrap()).collect();
                let (client, one, many) = &connections[caller];
                let sent = if count == 1 {
                    client.execute(one, &[&texts[0]]).await
                } else {
                    client.execute(many, &[&texts]).await
                };
                sent.unwrap() as usize
            }
        }
    }

    fn worker(&self, graph: &Graph, topic: &Topic) -> Consumer {
        let tally = self.tally.clone();
        graph.worker("jobs", topic, Start::Beginning, async move |message| {
            tally.handle(message.payload()?);
            Ok(())
        })
    }

    /// Runs `work` while the queue is consumed.
    async fn consuming<T>(&self, work: impl Future<Output = T>) -> T {
        if let Sender::Log(graph, topic) = &self.sender {
            let running = self.worker(graph, topic).start().await.unwrap();
            let result = work.await;
            running.shutdown().await.unwrap();
            return result;
        }
        let (stop, mut readers) = (Arc::new(AtomicBool::new(false)), Vec::new());
        for _ in 0..2 {
            let client = client(&self.url).await;
            client.batch_execute(&format!("VACUUM {}", self.way.table())).await.unwrap();
            readers.push(tokio::spawn(read_table(self.way, client, self.tally.clone(), stop.clone())));
        }
        let result = work.await;
        stop.store(true, Relaxed);
        try_join_all(readers).await.unwrap();
        result
    }

    /// Publishes for `time`. The clock stops when the last message is handled.
    async fn run(self: &Arc<Self>, callers: usize, batch: usize, time: Duration) -> Sample {
        let (queue, before) = (self.clone(), self.tally.sent.load(Relaxed));
        let publish = move |caller| {
            let queue = queue.clone();
            async move { queue.send(caller, batch).await }
        };
        let timed = async {
            let started = Instant::now();
            drive(callers, time, publish).await;
            let count = (self.tally.sent.load(Relaxed) - before) as usize;
            let latencies = self.tally.take(count).await;
            Sample::new(count, started.elapsed(), latencies)
        };
        self.consuming(timed).await
    }

    /// With whichever number of `callers` serves it best. Trying them also warms it up.
    pub async fn contender(self: &Arc<Self>, callers: &[usize], batch: usize, time: Duration) -> Contender<'static> {
        let mut tried = Vec::new();
        for &count in callers {
            tried.push((self.run(count, batch, time / 2).await.rate as u64, count));
        }
        let (queue, (_, callers)) = (self.clone(), tried.into_iter().max().unwrap());
        let name = match self.way {
            Way::Log => "**graph-once**",
            Way::Leasing => "skip locked, lease then delete",
            Way::Deleting => "skip locked, delete in a transaction",
        };
        Contender::new(format!("{name} ×{callers}"), move || {
            let queue = queue.clone();
            async move { queue.run(callers, batch, time).await }
        })
    }

    /// From the call of `publish` to the handler, when the consumer has had nothing to do.
    pub async fn idle_delivery(&self, count: usize) -> Sample {
        let trickle = async {
            let started = Instant::now();
            for _ in 0..count {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(5..80))).await;
                self.send(0, 1).await;
            }
            Sample::new(count, started.elapsed(), self.tally.take(count).await)
        };
        self.consuming(trickle).await
    }
}

async fn read_table(way: Way, client: Client, tally: Arc<Tally>, stop: Arc<AtomicBool>) {
    let table = way.table();
    let batch = format!(
        "ARRAY(SELECT id FROM {table} WHERE visible_at <= now() ORDER BY id LIMIT 1000 FOR UPDATE SKIP LOCKED)"
    );
    let take = match way {
        Way::Leasing => {
            format!("UPDATE {table} SET visible_at = now() + '30 s' WHERE id = ANY ({batch}) RETURNING id, payload")
        }
        _ => format!("DELETE FROM {table} WHERE id = ANY ({batch}) RETURNING id, payload"),
    };
    // The table is empty when these are planned.
    client.batch_execute("SET enable_seqscan = off; SET enable_sort = off").await.unwrap();
    let take = client.prepare(&take).await.unwrap();
    let delete = client.prepare(&format!("DELETE FROM {table} WHERE id = ANY ($1)")).await.unwrap();
    while !stop.load(Relaxed) {
        let rows = match way {
            Way::Leasing => client.query(&take, &[]).await.unwrap(),
            _ => futures_util::try_join!(client.batch_execute("BEGIN"), client.query(&take, &[])).unwrap().1,
        };
        rows.iter().for_each(|row| tally.handle(serde_json::from_str(row.get(1)).unwrap()));
        let ids: Vec<i64> = rows.iter().map(|row| row.get(0)).collect();
        match way {
            Way::Leasing if ids.is_empty() => {}
            Way::Leasing => drop(client.execute(&delete, &[&ids]).await.unwrap()),
            _ => client.batch_execute("COMMIT").await.unwrap(),
        }
        // Lets a batch gather, as the log's consumer does.
        if ids.len() < 1000 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}
