//! `graph-once label`.

use clap::{Args, Subcommand, ValueEnum};
use graph_once::audit::LabelStatus;
use graph_once::{Database, Declare};
use serde_json::json;

use crate::arguments::Kind;
use crate::output::{Exit, Failure, Report, table};
use crate::removing;

#[derive(Subcommand)]
pub enum Label {
    /// Declare a new or empty label, or change a declared one's options; harmless to repeat
    Add(Add),
    /// Show a graph's labels, declared or not
    List {
        /// The graph
        graph: String,
    },
    /// Show what dropping a label would remove, or drop it
    Drop {
        /// The graph
        graph: String,
        /// The label
        label: String,
        /// Drop it, with the edges of its vertices; AGE lets only a superuser do so
        #[arg(long)]
        apply: bool,
    },
}

#[derive(Args)]
pub struct Add {
    /// The graph, which is made if it is missing
    graph: String,
    /// What the label holds
    kind: Kind,
    /// The label
    label: String,
    /// The properties that name a vertex, or that tell parallel edges apart
    #[arg(long, value_delimiter = ',', value_name = "PROPERTY", required_if_eq("kind", "vertices"))]
    key: Vec<String>,
    /// Properties that no two vertices may share; repeat it for several such keys
    #[arg(long, value_name = "PROPERTY,...")]
    unique: Vec<String>,
    /// Make A to B and B to A the same edge
    #[arg(long)]
    undirected: bool,
    /// Publish each change to the log [default: as declared, or else off]
    #[arg(long, value_name = "STATE")]
    change_events: Option<Switch>,
    /// Also build the GIN index that your own MATCH on properties needs; it slows writes
    #[arg(long)]
    match_index: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    On,
    Off,
}

impl Label {
    pub async fn run(self, database: &Database) -> Result<Report, Failure> {
        match self {
            Self::Add(add) => add.run(database).await,
            Self::List { graph } => {
                let labels = database.admin().labels(&graph).await?;
                Ok(Report::new(json!({"labels": labels}), describe(&labels)))
            }
            Self::Drop { graph, label, apply } => removing::drop(database, &graph, Some(&label), apply).await,
        }
    }
}

impl Add {
    async fn run(self, database: &Database) -> Result<Report, Failure> {
        if self.kind == Kind::Vertices && self.undirected {
            return Err(Failure::new(Exit::Usage, "vertices cannot be --undirected"));
        }
        if self.kind == Kind::Edges && !self.unique.is_empty() {
            return Err(Failure::new(Exit::Usage, "only vertices can have a --unique key"));
        }
        let graph = database.graph(&self.graph).await?;
        match self.kind {
            Kind::Vertices => {
                let vertices = graph.vertex_label(&self.label, &self.key);
                self.with_options(self.unique.iter().fold(vertices, |it, names| it.unique(names.split(',')))).await?;
            }
            Kind::Edges => {
                let edges = graph.edge_label(&self.label).keyed_by(&self.key);
                self.with_options(if self.undirected { edges.undirected() } else { edges }).await?;
            }
        }
        let mut labels = database.admin().labels(&self.graph).await?;
        labels.retain(|label| label.name == self.label);
        Ok(Report::new(json!({"label": labels.first()}), describe(&labels)))
    }

    fn with_options<L>(&self, mut declare: Declare<L>) -> Declare<L> {
        if let Some(switch) = self.change_events {
            declare = declare.change_events(switch == Switch::On);
        }
        if self.match_index { declare.match_index() } else { declare }
    }
}

pub fn describe(labels: &[LabelStatus]) -> Vec<String> {
    table(["GRAPH", "LABEL", "HOLDS", "KEY", "GUARD", "EVENTS", "MATCH INDEX"], labels.iter().map(row))
}

fn row(label: &LabelStatus) -> [String; 7] {
    let holds = match (label.is_edge, label.is_undirected) {
        (false, _) => "vertices",
        (true, false) => "edges",
        (true, true) => "undirected edges",
    };
    let unique_keys = label.unique_keys.iter().map(|names| format!(" (unique: {})", names.join(",")));
    let key: String = [label.key.join(",")].into_iter().chain(unique_keys).collect();
    let guard = format!("{:?}", label.guard).to_lowercase();
    let events = if label.has_change_events { "on" } else { "off" };
    let match_index = if label.has_match_index { "yes" } else { "no" };
    [&label.graph, &label.name, holds, &key, &guard, events, match_index].map(String::from)
}
