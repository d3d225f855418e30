//! The commands that remove things: `label drop`, `graph drop` and `erase`. Each acts only with `--apply`.

use clap::{Args, Subcommand};
use graph_once::audit::{DropPlan, Guard, Traces};
use graph_once::{Database, Outcome, VertexKey, VertexLabel};
use serde_json::{Value, json};

use crate::output::{self, Exit, Failure, Report};

const INSUFFICIENT_PRIVILEGE: &str = "42501";

#[derive(Subcommand)]
pub enum Graph {
    /// Show what dropping a graph would remove, or drop it
    Drop {
        /// The graph
        graph: String,
        /// Drop it, with its change events and all else that graph-once keeps of it
        #[arg(long)]
        apply: bool,
    },
}

#[derive(Args)]
pub struct Erase {
    /// The graph
    graph: String,
    /// The vertex's label
    label: String,
    /// A value for each key property; an integer is taken as one, and '"7"' is the string 7
    #[arg(required = true, allow_negative_numbers = true, value_name = "VALUE")]
    key: Vec<String>,
    /// Erase it
    #[arg(long)]
    apply: bool,
}

impl Graph {
    pub async fn run(self, database: &Database) -> Result<Report, Failure> {
        let Self::Drop { graph, apply } = self;
        drop(database, &graph, None, apply).await
    }
}

/// With no `label`, the whole graph.
pub async fn drop(database: &Database, graph: &str, label: Option<&str>, apply: bool) -> Result<Report, Failure> {
    let admin = database.admin();
    let plan = match label {
        _ if !apply => output::busy("counting", admin.plan_drop(graph, label)).await?,
        Some(label) => output::busy("dropping", admin.drop_label(graph, label)).await?,
        None => output::busy("dropping", admin.drop_graph(graph)).await?,
    };
    let DropPlan { labels, vertices, edges, obstacles, .. } = &plan;
    let subject = match label {
        Some(label) => format!("the label {graph}.{label}"),
        None => format!("the graph {graph} (labels: {})", labels.len()),
    };
    let summary = format!(
        "{} {subject}, with vertices: {vertices}, edges: {edges}",
        if apply { "dropped" } else { "would drop" }
    );
    let lines = [summary].into_iter().chain(obstacles.iter().cloned()).chain(reminder(apply, "drop it"));
    Ok(Report::new(json!({"applied": apply, "plan": plan}), lines).with_faults(!obstacles.is_empty()))
}

impl Erase {
    pub async fn run(self, database: &Database) -> Result<Report, Failure> {
        let Self { graph, label, key, apply } = self;
        let admin = database.admin();
        // Opening the graph would make one that was misspelt.
        let labels = admin.labels(&graph).await?;
        if !labels.iter().any(|it| it.name == label && !it.is_edge && it.guard != Guard::Undeclared) {
            return Err(Failure::new(Exit::BadInput, format!("{graph} has no declared vertex label {label:?}")));
        }
        let graph = database.graph(&graph).await?;
        let vertex =
            graph.label::<VertexLabel>(&label).await?.key(Vec::from_iter(key.iter().map(|text| key_value(text))));

        let traces = match output::busy("searching", admin.traces(&vertex)).await {
            Err(error) if error.sqlstate() == Some(INSUFFICIENT_PRIVILEGE) => {
                return erase_uncounted(&graph, &vertex, apply).await;
            }
            traces => traces?,
        };
        let json = json!({"applied": apply, "traces": traces});
        if traces == Traces::default() {
            let hint =
                key.iter().any(|text| key_value(text).is_number()).then_some(r#" (write the string 7 as '"7"')"#);
            return Ok(Report::new(json, [format!("nothing of this {label} is stored{}", hint.unwrap_or_default())]));
        }
        if apply {
            output::busy("erasing", graph.erase_vertex(&vertex)).await?;
        }
        let Traces { is_stored, edges, receipts, events, dead_letters, repairs, .. } = traces;
        let summary = format!(
            "{} vertices: {}, edges: {edges}, and their values in receipts: {receipts}, events: {events}, \
             dead letters: {dead_letters}, repairs: {repairs}",
            if apply { "erased" } else { "would erase" },
            u8::from(is_stored)
        );
        Ok(Report::new(json, [summary].into_iter().chain(reminder(apply, "erase them"))))
    }
}

/// A role that may write can erase, and cannot read what that removes.
async fn erase_uncounted(graph: &graph_once::Graph, vertex: &VertexKey, apply: bool) -> Result<Report, Failure> {
    if !apply {
        let message =
            "only the owner of the schema graph_once can count what is stored: connect as it, or pass --apply";
        return Err(Failure::new(Exit::Failed, message));
    }
    let vertices = u8::from(output::busy("erasing", graph.erase_vertex(vertex)).await?.outcome == Outcome::Deleted);
    let summary =
        format!("erased vertices: {vertices}, and whatever else held its values, which this role cannot count");
    Ok(Report::new(json!({"applied": true, "traces": null}), [summary]))
}

/// An integer only where it is written as one prints, so `007` stays a string.
fn key_value(text: &str) -> Value {
    let integer = text.parse::<i64>().ok().filter(|integer| integer.to_string() == text);
    integer.map_or_else(|| serde_json::from_str(text).unwrap_or_else(|_| text.to_owned()).into(), Value::from)
}

fn reminder(apply: bool, act: &str) -> Option<String> {
    (!apply).then(|| format!("nothing was changed: pass --apply to {act}"))
}
