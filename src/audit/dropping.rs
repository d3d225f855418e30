//! Dropping a label or a graph. sql/functions/drops.sql does the work.

use postgres_types::Type;
use serde::Serialize;

use super::Admin;
use super::catalog::Catalog;
use crate::database::{Engine, Swept, sweep_dropped_labels};
use crate::db::{Call, Row, Session};
use crate::error::{Error, Result};
use crate::schema::{self, Survey, begin_alone, commit_ddl};
use crate::telemetry::Operation;

/// What dropping a label or a graph removes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DropPlan {
    /// The labels' names.
    pub labels: Vec<String>,
    /// How many vertices they hold.
    pub vertices: u64,
    /// How many edges they hold, or have an end among those vertices.
    pub edges: u64,
    /// What must change before the drop can be made, each as a sentence.
    pub obstacles: Vec<String>,
}

/// A label of a graph, or with none the whole graph.
#[derive(Clone, Copy)]
struct Subject<'a> {
    graph: &'a str,
    label: Option<&'a str>,
}

impl Subject<'_> {
    fn call(self, sql: &'static str) -> Call {
        Call::new(sql).bind(Type::TEXT, self.graph).bind(Type::TEXT, self.label)
    }

    /// Its plan, but for the counts.
    async fn survey(self, session: &mut Session<'_>) -> Result<DropPlan> {
        let labels = Catalog::read(session, Some(self.graph)).await?.labels().into_iter().map(|label| label.name);
        let labels: Vec<_> = labels.filter(|name| self.label.is_none_or(|label| label == name)).collect();
        if let Some(label) = self.label.filter(|_| labels.is_empty()) {
            return Err(Error::invalid(format!("the graph {:?} has no label {label:?}: check the name", self.graph)));
        }
        Survey::take(session).await?.check_installed()?;
        let obstacles = session.call(&self.call("SELECT graph_once.obstacles_to_drop($1, $2)")).await?.value()?;
        Ok(DropPlan { labels, vertices: 0, edges: 0, obstacles })
    }

    async fn drop(self, engine: &Engine) -> Result<DropPlan> {
        let mut session = begin_alone(&engine.db, self.graph).await?.without_reply_timeout();
        // A drop leaves an entry in AGE's label cache that fails the connection when that cache is next emptied.
        session.retire();
        let plan = self.survey(&mut session).await?;
        if !plan.obstacles.is_empty() {
            return Err(Error::setup(format!("nothing was dropped: {}", plan.obstacles.join("; "))));
        }
        let drop = self.call("SELECT * FROM graph_once.drop_with_all($1, $2, $3)");
        let counts = session.call(&drop.bind(Type::INT8, engine.settings.retention_millis())).await?;
        let graph = schema::find_graph(&mut session, self.graph).await?;
        commit_ddl(session).await?;
        if let Some(refresh) = graph.and_then(|graph| engine.refresh_sql(&graph)) {
            engine.db.call(&Call::new(refresh)).await?;
        }
        plan.with_counts(counts.first()?)
    }
}

impl DropPlan {
    fn with_counts(self, row: &Row) -> Result<Self> {
        let count = |name| row.try_get(name).map(i64::unsigned_abs);
        Ok(Self { vertices: count("vertices")?, edges: count("edges")?, ..self })
    }
}

impl Admin {
    /// What [`drop_label`](Self::drop_label) would remove, or with no label [`drop_graph`](Self::drop_graph).
    pub async fn plan_drop(&self, graph: &str, label: Option<&str>) -> Result<DropPlan> {
        let subject = Subject { graph, label };
        let plan = async {
            let mut session = self.db().session().await?.without_reply_timeout();
            let plan = subject.survey(&mut session).await?;
            let counts = session.call(&subject.call("SELECT * FROM graph_once.count_to_drop($1, $2)")).await?;
            plan.with_counts(counts.first()?)
        };
        Operation::start("plan_drop", graph).run(plan).await
    }

    /// Drops a label, with the edges of its vertices and all that graph-once keeps of it, in one transaction.
    ///
    /// Where change events are on, each entity that goes has one. AGE lets only a superuser drop a label.
    pub async fn drop_label(&self, graph: &str, label: &str) -> Result<DropPlan> {
        Operation::start("drop_label", graph).run(self.run_drop(Subject { graph, label: Some(label) })).await
    }

    /// Drops a graph, with its change events and all else that graph-once keeps of it, in one transaction.
    ///
    /// It is refused while a subscription uses the graph, or a table, view or function of yours would go along.
    pub async fn drop_graph(&self, graph: &str) -> Result<DropPlan> {
        Operation::start("drop_graph", graph).run(self.run_drop(Subject { graph, label: None })).await
    }

    async fn run_drop(&self, subject: Subject<'_>) -> Result<DropPlan> {
        // First, so that a misspelt name installs nothing.
        subject.survey(&mut self.db().session().await?).await?;
        let engine = &self.database.install().await?.engine;
        let dropped = engine.retrying(|| subject.drop(engine)).await?;
        match sweep_dropped_labels(engine, &mut Swept::default()).await {
            Ok(()) => Ok(dropped),
            Err(error) => Err(error.with_remark("after the drop was committed: the next sweep removes its claims")),
        }
    }
}
