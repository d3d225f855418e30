//! Spans and metrics, and the guide that lists them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Mutex};

use graph_once::consumer::{Failure, Start};
use graph_once::testing::drain;
use graph_once::{Error, Isolation};
use metrics::{Counter, CounterFn, Gauge, Histogram, KeyName, Metadata, Recorder, SharedString, Unit};
use serde_json::json;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::support::World;

const GUIDE: &str = include_str!("../../guides/telemetry.md");

/// The first cell of each table row under `heading`.
fn listed(heading: &str) -> BTreeSet<String> {
    let section = GUIDE.split_once(heading).unwrap().1.split("\n## ").next().unwrap();
    section.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0.to_owned())).collect()
}

fn source(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn the_guide_lists_exactly_the_metrics_and_events_in_the_code() {
    let code = source(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    // The `nth` string in each call of these macros.
    let strings = |macros: &[&str], nth: usize| -> BTreeSet<String> {
        let calls = macros.iter().flat_map(|name| code.split(name).skip(1));
        calls.map(|call| call.split('"').nth(nth * 2 + 1).unwrap().to_owned()).collect()
    };
    assert_eq!(strings(&[" count!(", " measure!("], 0), listed("## Metrics"));
    // The first is the target.
    assert_eq!(strings(&["::trace!(", "::debug!(", "::info!(", "::warn!(", "::error!("], 1), listed("## Events"));
}

type Fields = BTreeMap<String, String>;

/// Every span in the order of opening, and every counter's total.
#[derive(Clone, Default)]
struct Seen {
    spans: Arc<Mutex<Vec<(Id, Fields)>>>,
    counters: Arc<Mutex<BTreeMap<String, u64>>>,
}

impl<S: tracing::Subscriber> Layer<S> for Seen {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let names = attributes.fields().iter().map(|field| (field.name().to_owned(), String::new()));
        self.spans.lock().unwrap().push((id.clone(), names.collect()));
        self.on_record(id, &Record::new(attributes.values()), context);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _: Context<'_, S>) {
        let mut spans = self.spans.lock().unwrap();
        let (_, fields) = spans.iter_mut().rfind(|(known, _)| known == id).unwrap();
        values.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            fields.insert(field.name().into(), format!("{value:?}").trim_matches('"').into());
        });
    }
}

struct Tally(Seen, String);

impl CounterFn for Tally {
    fn increment(&self, by: u64) {
        *self.0.counters.lock().unwrap().entry(self.1.clone()).or_default() += by;
    }

    fn absolute(&self, _: u64) {}
}

impl Recorder for Seen {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &metrics::Key, _: &Metadata<'_>) -> Counter {
        let labels: Vec<_> = key.labels().map(|label| label.value()).collect();
        Counter::from_arc(Arc::new(Tally(self.clone(), format!("{} {}", key.name(), labels.join(" ")))))
    }

    fn register_gauge(&self, _: &metrics::Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, key: &metrics::Key, metadata: &Metadata<'_>) -> Histogram {
        self.register_counter(key, metadata).increment(1);
        Histogram::noop()
    }
}

#[tokio::test]
async fn each_operation_reports_its_label_outcome_replay_retries_and_failure() {
    let (world, seen) = (World::new().await, Seen::default());
    // With only one subscriber alive, tracing lets another thread's lack of one switch a span off for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _tracing = tracing::subscriber::set_default(tracing_subscriber::registry().with(seen.clone()));
    let _metrics = metrics::set_default_local_recorder(&seen);
    let (graph, ada) = (&world.graph, world.people.key("SECRET"));
    for props in [json!({}), json!({}), json!({"pin": "SECRET"})] {
        drop(graph.upsert_vertex_once(&ada, props).await);
    }
    let is_first = std::cell::Cell::new(true);
    let stale_at_first = graph.transact_at(Isolation::RepeatableRead, async |tx| {
        tx.vertex(&ada).await?;
        if is_first.replace(false) {
            graph.delete_vertex(&ada).await?;
        }
        tx.lock([&ada]).await?;
        Ok::<_, Error>(())
    });
    stale_at_first.await.unwrap();

    let spans = seen.spans.lock().unwrap();
    assert_eq!(spans[0].1.keys().cloned().collect::<BTreeSet<_>>(), listed("## The span"));
    let shown = ["operation", "label", "outcome", "replayed", "retries", "error"];
    let shown: Vec<_> = spans.iter().map(|(_, fields)| shown.map(|name| &*fields[name]).join(",")).collect();
    let expected = [
        "upsert_vertex_once,Person,created,false,0,",
        "upsert_vertex_once,Person,created,true,0,",
        "upsert_vertex_once,Person,,,0,key_reused",
        "transact,,,,1,",
        "vertex,Person,,,0,",
        "delete_vertex,Person,deleted,false,0,",
        "lock,Person,,,0,conflict",
        "vertex,Person,,,0,",
        "lock,Person,,,0,",
    ];
    assert_eq!(shown, expected);
    assert!(!format!("{spans:?}").contains("SECRET"));

    let counters = seen.counters.lock().unwrap();
    for (name, total) in [
        ("graph_once_operations_total upsert_vertex_once ok", 2),
        ("graph_once_operations_total upsert_vertex_once key_reused", 1),
        ("graph_once_operation_seconds upsert_vertex_once", 3),
        ("graph_once_writes_total Person replayed", 1),
        ("graph_once_retries_total conflict", 1),
    ] {
        assert_eq!(counters.get(name), Some(&total), "{name} in {counters:?}");
    }
}

#[tokio::test]
async fn a_consumer_reports_publishes_steps_retries_lag_and_states_and_logs_no_content() {
    let (world, seen, log) = (World::new().await, Seen::default(), tempfile::NamedTempFile::new().unwrap());
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let text = tracing_subscriber::fmt::layer().with_writer(log.reopen().unwrap());
    let _tracing = tracing::subscriber::set_default(tracing_subscriber::registry().with(text));
    let _metrics = metrics::set_default_local_recorder(&seen);
    let topic = world.graph.topic("jobs").await.unwrap();
    for (id, steps) in [("SECRET 1", ["a", "b"]), ("SECRET 1", ["a", "b"]), ("SECRET 2", ["a", "SECRET"])] {
        world.graph.publish(&topic, "SECRET", id, steps).await.unwrap();
    }
    let worker =
        world.graph.step_worker("w", &topic, Start::Beginning, async |step| match step.payload::<String>()? {
            name if name.len() > 1 => Err(Failure::from(name)),
            _ => Ok(()),
        });
    drain(&worker.retry(crate::log::tries(3))).await.unwrap();

    let counters = seen.counters.lock().unwrap();
    for (name, total) in [
        ("published_total new", 2),
        ("published_total duplicate", 1),
        ("handler_seconds w step ok", 3),
        ("handler_seconds w step failed", 3),
        ("messages_total w handled", 1),
        ("messages_total w retry", 2),
        ("messages_total w dead", 1),
        ("lag_seconds w", 3),
        ("state_changes_total w running", 1),
        ("state_changes_total w stopped", 1),
    ] {
        assert_eq!(counters.get(&format!("graph_once_{name}")), Some(&total), "{name} in {counters:?}");
    }
    let log = std::fs::read_to_string(log.path()).unwrap();
    assert!(log.contains("graph_once.handler") && log.contains("a message failed") && !log.contains("SECRET"), "{log}");
}
