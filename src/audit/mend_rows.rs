//! The repairs that change rows. Each commits in batches, through the functions of `sql/functions/repair`.

use std::collections::HashSet;

use postgres_types::Type;

use super::duplicates::Duplicates;
use super::ids::SharedIds;
use super::{Repaired, dangling};
use crate::db::{Call, Rows, Step, wait_millis};
use crate::error::Result;
use crate::graph::Graph;
use crate::schema::table::LabelTable;
use crate::schema::{begin_alone, commit_ddl, heap};
use crate::value::Label;

/// Each batch scans its tables, so there are few. Guarded writers wait for one, so none is huge.
fn batches<T>(items: &[T]) -> impl Iterator<Item = &[T]> {
    items.chunks((items.len() / 20).clamp(500, 20_000))
}

pub(super) struct RowMender<'a> {
    pub graph: &'a Graph,
    pub repaired: &'a mut Repaired,
    /// Ids that several vertices still have.
    pub ambiguous_vertices: Vec<i64>,
}

impl RowMender<'_> {
    pub async fn remove_dangling_edges(&mut self) -> Result<()> {
        let lost_ends = dangling::lost_ends(&self.graph.engine().db, self.graph.name()).await?;
        for ids in batches(&lost_ends) {
            let call = Call::new("SELECT * FROM graph_once.remove_dangling($1, $2::text[]::ag_catalog.graphid[])");
            let done = self.commit(&[call.bind(Type::TEXT, self.graph.name()).bind(Type::INT8_ARRAY, ids)]).await?;
            self.repaired.removed_edges += count(&done, "removed")?;
        }
        Ok(())
    }

    pub async fn separate_ids(&mut self, table: &LabelTable, label: Option<&Label>) -> Result<()> {
        let shared: Vec<_> = SharedIds::find(&self.graph.engine().db, table, label).await?.ids().collect();
        for ids in batches(&shared) {
            let done = self.under_claims("separate_ids", table, ids).await?;
            self.repaired.renumbered += count(&done, "renumbered")?;
        }
        if !table.is_edge {
            self.ambiguous_vertices.extend(SharedIds::find(&self.graph.engine().db, table, label).await?.ids());
        }
        Ok(())
    }

    /// Leaves the keys that have a row whose id is still shared, as its edges may be another's, and edges that end at such an id.
    pub async fn merge_keys(&mut self, table: &LabelTable, label: &Label) -> Result<()> {
        let db = &self.graph.engine().db;
        let mut shared: HashSet<_> = SharedIds::find(db, table, Some(label)).await?.ids().collect();
        if table.is_edge && !self.ambiguous_vertices.is_empty() {
            let ends = "ANY ($1::text[]::graphid[])";
            let edges = format!(
                "SELECT ARRAY(SELECT id::text::bigint FROM ONLY {} WHERE start_id = {ends} OR end_id = {ends})",
                table.name()
            );
            let edges = Call::new(edges).bind(Type::INT8_ARRAY, &self.ambiguous_vertices);
            shared.extend(heap::scan(db, &edges).await?.value::<Vec<i64>>()?);
        }
        let mut groups = Duplicates::find(db, table, label).await?.groups;
        groups.retain(|ids| !ids.iter().any(|id| shared.contains(id)));
        for groups in batches(&groups) {
            let done = self.under_claims("merge_keys", table, &groups.concat()).await?;
            self.repaired.merged_edges += count(&done, "merged_edges")?;
            self.repaired.moved_edges += count(&done, "moved_edges")?;
        }
        Ok(())
    }

    /// Claims the entities and calls `function` on them. Counts the rows of `table` that it merged.
    async fn under_claims(&mut self, function: &str, table: &LabelTable, ids: &[i64]) -> Result<Rows> {
        let entities = "$2::regclass, $3::text[]::ag_catalog.graphid[]";
        let with_entities = |call: Call| call.bind(Type::TEXT, table.name()).bind(Type::INT8_ARRAY, ids);
        let claim = Call::new(format!("SELECT graph_once.claim_copies($1, {entities}, $4)"));
        let claim = with_entities(claim.bind(Type::UUID, self.graph.id.id))
            .bind(Type::INT4, wait_millis(self.graph.engine().db.timeouts.connection));
        let mend = Call::new(format!("SELECT * FROM graph_once.{function}($1, {entities})"));
        let done = self.commit(&[claim, with_entities(mend.bind(Type::TEXT, &table.graph))]).await?;

        let Repaired { merged_edges, merged_vertices, .. } = self.repaired;
        *if table.is_edge { merged_edges } else { merged_vertices } += count(&done, "merged_here")?;
        Ok(done)
    }

    /// Runs `calls` as one transaction, and gives the last one's rows.
    async fn commit(&self, calls: &[Call]) -> Result<Rows> {
        let (engine, subject) = (self.graph.engine(), format!("repair {}", self.graph.name()));
        let steps: Vec<_> = calls.iter().map(Step::Call).collect();
        let attempt = || async {
            let mut session = begin_alone(&engine.db, &subject).await?.without_reply_timeout();
            let limit_silence = engine.heartbeat.start(&mut session);
            session.script(&limit_silence).await?;
            let done = session.run(&steps).await?.pop().unwrap_or_default();
            commit_ddl(session).await.map(|()| done)
        };
        let done = engine.retrying(attempt).await?;
        self.graph.refresh_paths().await.map(|()| done)
    }
}

fn count(done: &Rows, column: &str) -> Result<u64> {
    Ok(done.first()?.try_get::<_, Option<i64>>(column)?.map_or(0, i64::unsigned_abs))
}
