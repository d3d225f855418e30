//! Servers, timing and the table.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::{LocalBoxFuture, try_join_all};
use graph_once::testing::{Image, TestDatabase, TestServer};

/// Commits are durable. The rest is what a small production server would have.
const SETTINGS: &[&str] =
    &["shared_buffers=2GB", "max_wal_size=16GB", "checkpoint_timeout=30min", "max_connections=600"];

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    /// Only shows that everything runs.
    Smoke,
    Quick,
    Full,
}

/// One timed run.
#[derive(Clone, Copy)]
pub struct Sample {
    /// Writes, rows or messages a second.
    pub rate: f64,
    /// Of one call.
    pub p50: Duration,
    pub p99: Duration,
}

impl Sample {
    /// `units` of work took `elapsed`, in calls that took `latencies`.
    pub fn new(units: usize, elapsed: Duration, mut latencies: Vec<Duration>) -> Self {
        latencies.sort_unstable();
        let at = |percent: usize| latencies.get(latencies.len() * percent / 100).copied().unwrap_or(elapsed);
        Self { rate: units as f64 / elapsed.as_secs_f64(), p50: at(50), p99: at(99) }
    }
}

/// Has `callers` tasks call `call` until `time` is up or it does no work. It returns the units of work that it did.
pub async fn drive<F>(callers: usize, time: Duration, call: impl Fn(usize) -> F + Clone + Send + 'static) -> Sample
where
    F: Future<Output = usize> + Send,
{
    let started = Instant::now();
    let tasks = (0..callers).map(|caller| {
        let call = call.clone();
        tokio::spawn(async move {
            let (mut units, mut latencies) = (0, Vec::new());
            while latencies.is_empty() || started.elapsed() < time {
                let began = Instant::now();
                match call(caller).await {
                    0 => break,
                    done => units += done,
                }
                latencies.push(began.elapsed());
            }
            (units, latencies)
        })
    });
    let (units, latencies): (Vec<_>, Vec<_>) = try_join_all(tasks).await.expect("a caller failed").into_iter().unzip();
    Sample::new(units.iter().sum(), started.elapsed(), latencies.concat())
}

/// One way to do a piece of work.
pub struct Contender<'a> {
    name: String,
    /// How many times this rate the product must reach.
    target: Option<f64>,
    run: Box<dyn Fn() -> LocalBoxFuture<'a, Sample> + 'a>,
}

impl<'a> Contender<'a> {
    pub fn new<F: Future<Output = Sample> + 'a>(name: impl ToString, run: impl Fn() -> F + 'a) -> Self {
        Self { name: name.to_string(), target: None, run: Box::new(move || Box::pin(run())) }
    }

    pub fn named(self, name: impl ToString) -> Self {
        Self { name: name.to_string(), ..self }
    }

    pub fn target(self, ratio: impl Into<Option<f64>>) -> Self {
        Self { target: ratio.into(), ..self }
    }
}

/// Calls `call` with 0, 1, 2 and so on. Each call does `units` of work, and `prepare` runs untimed before it.
pub fn timed<'a>(
    name: &str,
    units: usize,
    time: Duration,
    prepare: impl AsyncFn(u64) + 'a,
    call: impl AsyncFn(u64) + 'a,
) -> Contender<'a> {
    let shared = std::rc::Rc::new((prepare, call, AtomicU64::new(0)));
    Contender::new(name, move || {
        let shared = shared.clone();
        async move {
            let (started, mut latencies) = (Instant::now(), Vec::new());
            while latencies.is_empty() || started.elapsed() < time {
                let number = shared.2.fetch_add(1, Relaxed);
                shared.0(number).await;
                let began = Instant::now();
                shared.1(number).await;
                latencies.push(began.elapsed());
            }
            Sample::new(units * latencies.len(), latencies.iter().sum(), latencies)
        }
    })
}

pub struct Bench {
    size: Size,
    targets: Vec<String>,
    servers: HashMap<String, TestServer>,
    lines: Vec<String>,
    notes: Vec<String>,
}

impl Bench {
    pub fn new(size: Size, targets: Vec<String>) -> Self {
        Self { size, targets, servers: HashMap::new(), lines: Vec::new(), notes: Vec::new() }
    }

    pub fn wants(&self, target: &str) -> bool {
        self.targets.is_empty() || self.targets.iter().any(|wanted| wanted == target)
    }

    pub fn by_size<T>(&self, smoke: T, quick: T, full: T) -> T {
        match self.size {
            Size::Smoke => smoke,
            Size::Quick => quick,
            Size::Full => full,
        }
    }

    /// How long one contender runs in one round.
    pub fn time(&self) -> Duration {
        Duration::from_millis(self.by_size(20, 250, 1000))
    }

    /// A database at `GRAPH_ONCE_TEST_URL`, or else on the image that the environment names, AGE 1.8 by default.
    pub async fn database(&mut self) -> TestDatabase {
        match std::env::var("GRAPH_ONCE_TEST_URL") {
            Ok(url) if !url.is_empty() => TestDatabase::on(&url).await.unwrap(),
            _ => self.database_on(Image::from_env()).await,
        }
    }

    pub async fn database_on(&mut self, image: Image) -> TestDatabase {
        let name = format!("{image:?}");
        if !self.servers.contains_key(&name) {
            self.servers.insert(name.clone(), TestServer::start(image, SETTINGS).await.unwrap());
        }
        TestDatabase::on(&self.servers[&name].url()).await.unwrap()
    }

    /// The container of a server that `database_on` has started.
    pub fn container_of(&self, image: &Image) -> &str {
        self.servers[&format!("{image:?}")].container()
    }

    /// Runs the contenders in turn, three times, and records each one's median. The first is the product.
    pub async fn compare(&mut self, target: &str, work: &str, contenders: Vec<Contender<'_>>) -> Vec<Sample> {
        let mut samples = vec![Vec::new(); contenders.len()];
        for _ in 0..self.by_size(1, 3, 3) {
            for (contender, samples) in contenders.iter().zip(&mut samples) {
                samples.push((contender.run)().await);
            }
        }
        let median = |mut samples: Vec<Sample>| {
            samples.sort_by(|a, b| a.rate.total_cmp(&b.rate));
            samples[samples.len() / 2]
        };
        let medians: Vec<_> = samples.into_iter().map(median).collect();
        for (place, (Contender { name, target: goal, .. }, sample)) in contenders.iter().zip(&medians).enumerate() {
            let ratio = medians[0].rate / sample.rate;
            let verdict = goal.map(|goal| format!("{goal}× {}", if ratio >= goal { "met" } else { "MISSED" }));
            let (heading, ratio) = if place == 0 {
                (format!("{target} | {work}"), String::new())
            } else {
                (" | ".into(), format!("{ratio:.2}×"))
            };
            let [p50, p99] = [sample.p50, sample.p99].map(|time| time.as_secs_f64() * 1000.0);
            let line = format!(
                "| {heading} | {name} | {:.0} | {p50:.2} | {p99:.2} | {ratio} | {} |",
                sample.rate,
                verdict.unwrap_or_default()
            );
            eprintln!("{line}");
            self.lines.push(line);
        }
        medians
    }

    /// Records a finding that is no rate.
    pub fn note(&mut self, target: &str, finding: String) {
        eprintln!("{target}: {finding}");
        self.notes.push(format!("- {target}: {finding}"));
    }

    pub fn print(&self) {
        println!("\n| | work | way | per second | p50 ms | p99 ms | our ratio | target |");
        println!("| --- | --- | --- | ---: | ---: | ---: | ---: | --- |");
        println!("{}\n\n{}", self.lines.join("\n"), self.notes.join("\n"));
    }
}

/// A connection that is set up for plain Cypher.
pub async fn client(url: &str) -> tokio_postgres::Client {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute("SET search_path = public, ag_catalog; SET jit = off; SELECT '1'::agtype").await.unwrap();
    client
}
