//! Mending what an audit finds.

use super::adopt::finish_if_clean;
use super::catalog::Catalog;
use super::duplicates::{Converging, Duplicates};
use super::mend_rows::RowMender;
use super::{Admin, Fault, Finding, Repaired};
use crate::error::{Cause, ErrorKind, Result};
use crate::schema::table::{LabelTable, qualify};
use crate::schema::{adoption, begin_ddl, commit_ddl, fit, rebuild, sequence, short_tries};
use crate::telemetry::Operation;
use crate::value::Label;

const OF_IDS: &[Fault] = &[Fault::DuplicateIds, Fault::AmbiguousIds];

/// The faults that only changing rows can mend.
const OF_ROWS: &[Fault] = &[Fault::DanglingEdges, Fault::DuplicateKeys, Fault::DuplicateIds, Fault::AmbiguousIds];

/// The faults after which a declared label's adoption must be finished.
const OF_GUARD: &[Fault] =
    &[Fault::DuplicateKeys, Fault::DuplicateIds, Fault::AmbiguousIds, Fault::UnindexedRows, Fault::MissingIndex];

/// A label's table, and what the audit found in it.
struct Audited<'a> {
    table: LabelTable,
    /// `None` if it is not declared.
    label: Option<&'a Label>,
    faults: Vec<Fault>,
}

impl Audited<'_> {
    fn has(&self, faults: &[Fault]) -> bool {
        self.faults.iter().any(|fault| faults.contains(fault))
    }
}

impl Admin {
    /// Mends every repairable finding of [`audit`](Self::audit), saving first what it removes or overwrites.
    ///
    /// It is safe beside guarded writers. It commits as it goes, so if it is interrupted, call it again.
    pub async fn repair(&self, graph: &str) -> Result<Repaired> {
        let repair = async {
            let found = self.audit(graph).await?;
            let mut repaired = Repaired::default();
            if !found.iter().any(|finding| finding.is_repairable) {
                return Ok(Repaired { remaining: found.clone(), found, ..repaired });
            }
            if found.iter().any(|finding| finding.fault == Fault::StaleGraphOid) {
                self.mend_graph_oids().await?;
            }
            let catalog = Catalog::read(&mut self.db().session().await?, Some(graph)).await?;
            self.add_triggers(&catalog).await?;

            let mut tables = self.audited_tables(&catalog, &found).await?;
            // Opening checks that the server's functions are this build's. It installs them, so only where needed.
            let needs_functions = |audited: &Audited<'_>| audited.label.is_some() || audited.has(OF_ROWS);
            let opened = match tables.iter().any(needs_functions) {
                true => Some(self.database.graph(graph).await?),
                false => None,
            };
            for audited in &tables {
                self.mend_table(audited).await?;
            }
            if let Some(opened) = opened.filter(|_| tables.iter().any(|audited| audited.has(OF_ROWS))) {
                self.make_way_for_moved_edges(&mut tables).await?;
                mend_rows(
                    RowMender { graph: &opened, repaired: &mut repaired, ambiguous_vertices: Vec::new() },
                    &tables,
                )
                .await?;
            }
            for audited in &tables {
                self.finish_indexes(audited).await?;
            }
            Ok(Repaired { found, remaining: self.audit(graph).await?, ..repaired })
        };
        Operation::start("repair", graph).run(repair).await
    }

    async fn audited_tables<'a>(&self, catalog: &'a Catalog, found: &[Finding]) -> Result<Vec<Audited<'a>>> {
        let audited = |(table, label): (LabelTable, _)| {
            let own = found.iter().filter(|finding| finding.label.as_ref() == Some(&table.label));
            Audited { faults: own.map(|finding| finding.fault).collect(), table, label }
        };
        Ok(catalog.label_tables(&mut self.db().session().await?).await?.into_iter().map(audited).collect())
    }

    /// Mends what needs no change of a row, and what would stand in the way of one.
    async fn mend_table(&self, audited: &Audited<'_>) -> Result<()> {
        let (db, table) = (self.db(), &audited.table);
        if audited.has(&[Fault::SequenceBehind]) {
            sequence::advance(db, table).await?;
        }
        if audited.has(&[Fault::MissingReplicaIdentity]) {
            fit::give_replica_identity(db, table).await?;
        }
        if audited.has(&[Fault::InvalidIndex]) {
            rebuild::clear_failed_builds(db, table).await?;
        }
        if let Some(label) = audited.label.filter(|_| audited.has(OF_GUARD)) {
            adoption::index(db, label).await?;
        }
        if audited.has(&[Fault::UnindexedRows]) && audited.has(OF_ROWS) {
            self.finish_indexes(audited).await?;
        }
        Ok(())
    }

    /// Edges whose keys are not usable are moved and never merged, so their label's unique index must let them meet.
    async fn make_way_for_moved_edges(&self, tables: &mut [Audited<'_>]) -> Result<()> {
        if !tables.iter().any(|audited| audited.table.is_edge && audited.has(&[Fault::MissingKeys])) {
            return Ok(());
        }
        let mut vertex_groups = Vec::new();
        for Audited { table, label, faults } in tables {
            let Some(label) = label else { continue };
            if !table.is_edge {
                vertex_groups.extend(Duplicates::find(self.db(), table, label).await?.groups);
            } else if Converging::find(self.db(), table, label, &vertex_groups).await?.has_equal_unusable_keys {
                adoption::allow_duplicate_keys(self.db(), label).await?;
                faults.push(Fault::MissingIndex);
            }
        }
        Ok(())
    }

    /// Brings the indexes as far as the rows allow.
    async fn finish_indexes(&self, audited: &Audited<'_>) -> Result<()> {
        match audited.label {
            Some(label) if audited.has(OF_GUARD) => finish_if_clean(self.db(), label).await.map(drop),
            None if audited.has(&[Fault::UnindexedRows]) => rebuild::rebuild_all(self.db(), &audited.table).await,
            _ => Ok(()),
        }
    }

    async fn mend_graph_oids(&self) -> Result<()> {
        let mut session = begin_ddl(self.db(), "").await?;
        match session.script(include_str!("../../sql/statements/mend_graph_oids.sql")).await {
            Err(error) if error.why() == Cause::Denied => {
                Err(error.leads_to(ErrorKind::Setup, "only a superuser can mend a stale graph OID: repair as one"))
            }
            Err(error) => Err(error),
            Ok(()) => commit_ddl(session).await,
        }
    }

    async fn add_triggers(&self, catalog: &Catalog) -> Result<()> {
        for table in catalog.0.iter().filter(|table| table.lacks_trigger) {
            let create = format!(
                "CREATE OR REPLACE TRIGGER _age_cache_invalidate AFTER INSERT OR DELETE OR UPDATE OR TRUNCATE ON {} \
                 FOR EACH STATEMENT EXECUTE FUNCTION ag_catalog.age_invalidate_graph_cache()",
                qualify(&table.graph, &table.name)
            );
            short_tries::alter(self.db(), &create).await?;
        }
        Ok(())
    }
}

/// Ids come before keys, as edges name their ends by id. Vertices come first, as their merges merge edges too.
async fn mend_rows(mut mender: RowMender<'_>, tables: &[Audited<'_>]) -> Result<()> {
    if tables.iter().any(|audited| audited.has(&[Fault::DanglingEdges])) {
        mender.remove_dangling_edges().await?;
    }
    for audited in tables.iter().filter(|audited| audited.has(OF_IDS)) {
        mender.separate_ids(&audited.table, audited.label).await?;
    }
    for audited in tables {
        if let Some(label) = audited.label.filter(|_| audited.has(&[Fault::DuplicateKeys])) {
            mender.merge_keys(&audited.table, label).await?;
        }
    }
    Ok(())
}
