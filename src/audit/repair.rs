//! Mending what an audit finds.

use postgres_types::Type;
use serde::Serialize;

use super::adopt::finish_if_clean;
use super::catalog::{Catalog, qualify};
use super::scan::{Dangling, Duplicates, dangling_edges};
use super::{Admin, Fault, Finding};
use crate::db::{Call, Template, wait_millis};
use crate::error::{ErrorKind, Result};
use crate::graph::Graph;
use crate::schema::index::key_columns;
use crate::schema::{adoption, begin_ddl, commit_ddl};
use crate::telemetry::Operation;
use crate::value::Label;
use crate::value::name::quote_literal;

/// How many keys one transaction merges. Their guarded writers wait for it.
const KEYS_AT_ONCE: usize = 500;

/// What a repair did. The table `graph_once.repairs` holds each entity as it was before.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Repaired {
    /// Vertices that were merged into an older one, and removed.
    pub merged_vertices: u64,
    /// Edges that were merged into an older one, and removed.
    pub merged_edges: u64,
    /// How often an edge was moved from a removed vertex to the kept one.
    pub moved_edges: u64,
    /// Dangling edges that were removed.
    pub removed_edges: u64,
    /// What an audit found beforehand.
    pub found: Vec<Finding>,
    /// What an audit finds now.
    pub remaining: Vec<Finding>,
}

impl Admin {
    /// Mends every repairable finding of [`audit`](Self::audit), saving first what it removes or overwrites.
    ///
    /// It is safe beside guarded writers. It commits as it goes, so if it is interrupted, call it again.
    pub async fn repair(&self, graph: &str) -> Result<Repaired> {
        let repair = async {
            let found = self.audit(graph).await?;
            let has = |faults: &[Fault]| found.iter().any(|it| it.is_repairable && faults.contains(&it.fault));
            let mut repaired = Repaired::default();
            if has(&[Fault::StaleGraphOid]) {
                self.mend_graph_oids().await?;
            }
            let catalog = Catalog::read(&mut self.db.session().await?, Some(graph)).await?;
            self.add_triggers(&catalog).await?;
            if has(&[Fault::DanglingEdges]) {
                repaired.removed_edges = self.remove_dangling_edges(graph).await?;
            }
            if has(&[Fault::DuplicateKeys, Fault::MissingIndex, Fault::InvalidIndex]) {
                self.make_keys_unique(graph, &catalog, &mut repaired).await?;
            }
            let has_changed = found.iter().any(|finding| finding.is_repairable);
            let remaining = if has_changed { self.audit(graph).await? } else { found.clone() };
            Ok(Repaired { found, remaining, ..repaired })
        };
        Operation::start("repair", graph).run(repair).await
    }

    async fn open(&self, graph: &str) -> Result<Graph> {
        Graph::builder().sweep_interval(None).open(self.db.clone(), graph).await
    }

    async fn mend_graph_oids(&self) -> Result<()> {
        let mut session = begin_ddl(&self.db, "").await?;
        match session.script(include_str!("../../sql/statements/mend_graph_oids.sql")).await {
            Err(error) if error.sqlstate() == Some("42501") => {
                Err(error.leads_to(ErrorKind::Setup, "only a superuser can mend a stale graph OID: repair as one"))
            }
            Err(error) => Err(error),
            Ok(()) => commit_ddl(session).await,
        }
    }

    async fn add_triggers(&self, catalog: &Catalog) -> Result<()> {
        for table in catalog.0.iter().filter(|table| table.lacks_trigger) {
            let mut session = begin_ddl(&self.db, &table.graph).await?;
            let create = format!(
                "CREATE OR REPLACE TRIGGER _age_cache_invalidate AFTER INSERT OR DELETE OR UPDATE OR TRUNCATE ON {} \
                 FOR EACH STATEMENT EXECUTE FUNCTION age_invalidate_graph_cache()",
                qualify(&table.graph, &table.name)
            );
            session.script(&create).await?;
            commit_ddl(session).await?;
        }
        Ok(())
    }

    async fn remove_dangling_edges(&self, name: &str) -> Result<u64> {
        let graph = self.open(name).await?;
        let removed = graph.engine().retrying(|| dangling_edges(&self.db, name, Dangling::Remove)).await?;
        graph.refresh_paths().await?;
        Ok(removed.iter().map(|finding| finding.count).sum())
    }

    /// Vertices come first, since merging them merges most of the duplicated edges too.
    async fn make_keys_unique(&self, name: &str, catalog: &Catalog, repaired: &mut Repaired) -> Result<()> {
        let graph = self.open(name).await?;
        for declared in catalog.declared() {
            adoption::index(&self.db, &declared.label).await?;
        }
        for declared in catalog.declared() {
            let Some(Duplicates { ids, .. }) = finish_if_clean(&self.db, &declared.label).await? else { continue };
            for ids in ids.chunks(KEYS_AT_ONCE) {
                let [vertices, edges, moved] = graph.engine().retrying(|| self.merge(&declared.label, ids)).await?;
                repaired.merged_vertices += vertices;
                repaired.merged_edges += edges;
                repaired.moved_edges += moved;
                graph.refresh_paths().await?;
            }
            finish_if_clean(&self.db, &declared.label).await?;
        }
        Ok(())
    }

    /// Merges the duplicates of `ids` in one transaction. Gives the vertices and edges removed, and the edges moved.
    async fn merge(&self, label: &Label, ids: &[i64]) -> Result<[u64; 3]> {
        let (graph, function) = (&label.graph, label.object("merge"));
        let template = Template::default()
            .value("merge", &function)
            .value("graph_id", format!("'{}'::uuid", graph.id.hex()))
            .value("graph_name", quote_literal(&graph.name))
            .value("edges", if label.shape.is_edge() { label.table() } else { graph.qualify("_ag_label_edge") })
            .value("label_id", label.id)
            .value("table", label.table())
            .value("first_column", key_columns(label).swap_remove(0))
            .flag("vertex", !label.shape.is_edge());
        let call = Call::new(format!("SELECT ARRAY[vertices, edges, moved] FROM {function}($1, $2)"))
            .bind(Type::INT8_ARRAY, ids)
            .bind(Type::INT4, wait_millis(self.db.timeouts.connection));

        let mut session = begin_ddl(&self.db, &format!("repair {}", graph.name)).await?.without_reply_timeout();
        session.script(&template.render(include_str!("../../sql/templates/merge.sql"))).await?;
        let counts: Vec<i64> = session.call(&call).await?.value()?;
        session.script(&format!("DROP FUNCTION {function}")).await?;
        commit_ddl(session).await?;
        Ok(std::array::from_fn(|index| counts.get(index).map_or(0, |count| count.unsigned_abs())))
    }
}
