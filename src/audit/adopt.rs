//! Bringing a label that is in use under guard.

use std::sync::Arc;

use super::Finding;
use super::duplicates::Duplicates;
use super::ids::SharedIds;
use crate::db::Db;
use crate::error::Result;
use crate::graph::{Declare, Graph};
use crate::schema::index::Index;
use crate::schema::table::LabelTable;
use crate::schema::{adoption, rebuild};
use crate::value::{EdgeLabel, Label, VertexLabel};

/// A label that was adopted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Adopted<L> {
    /// The label. Its clean keys can be written, and a duplicated one is a `DuplicateKey` error.
    pub label: L,
    /// `None` once the label has its unique indexes. Otherwise the duplicated keys, or else ids,
    /// that [`repair`](super::Admin::repair) must see to first.
    pub duplicates: Option<Finding>,
}

impl Declare<VertexLabel> {
    /// Declares a label that already holds data, without blocking its writers for long.
    ///
    /// It waits for the transactions that are open, as `CREATE INDEX CONCURRENTLY` does. If
    /// it is interrupted, or another program has loaded rows past the indexes, call it again.
    pub async fn adopt(self) -> Result<Adopted<VertexLabel>> {
        self.run_adoption(VertexLabel).await
    }
}

impl Declare<EdgeLabel> {
    /// Declares a label that already holds edges, in the same way as one that holds vertices.
    pub async fn adopt(self) -> Result<Adopted<EdgeLabel>> {
        self.run_adoption(EdgeLabel).await
    }
}

impl<L> Declare<L> {
    async fn run_adoption(self, typed: fn(Arc<Label>) -> L) -> Result<Adopted<L>> {
        let Self { graph, wanted, .. } = self;
        let (operation, db) = (graph.operation("adopt"), &graph.engine().db);
        operation.record("label", &*wanted.name);
        let adopt = async {
            let label = adoption::begin(db, &graph.id, &wanted).await?;
            let duplicates = finish_if_clean(db, &label).await?;
            Ok(Adopted { label: typed(label), duplicates })
        };
        operation.run(adopt).await
    }
}

/// Completes the label's indexes and builds the unique ones, or gives the duplicates that are in their way.
///
/// A guarded label that turns out to hold duplicates goes back to being adopted.
pub(super) async fn finish_if_clean(db: &Arc<Db>, label: &Label) -> Result<Option<Finding>> {
    let table = LabelTable::of(db, label).await?;
    loop {
        let keys = Duplicates::find(db, &table, label).await?;
        let shared_ids = SharedIds::find(db, &table, Some(label)).await?.findings(&table);
        let lacks_rows = !rebuild::find_incomplete(db, &table).await?.is_empty();
        if !keys.groups.is_empty() || (lacks_rows && keys.has_equal_unusable_keys) {
            adoption::allow_duplicate_keys(db, label).await?;
        }
        if !shared_ids.is_empty() {
            adoption::allow_duplicate_ids(db, label).await?;
        }
        if lacks_rows {
            rebuild::rebuild_all(db, &table).await?;
        }

        let duplicates = keys.finding(&table).into_iter().chain(shared_ids).next();
        let key_index = if keys.has_equal_unusable_keys { Index::lenient_key(label) } else { Index::key(label) };
        // A build fails if another client has added a duplicate since.
        if duplicates.is_some() || adoption::finish(db, label, key_index).await? {
            return Ok(duplicates);
        }
    }
}

impl Graph {
    /// Takes back an adoption that has not finished, such as one with the wrong key. No entity is touched.
    pub async fn abandon_adoption(&self, label: &str) -> Result<()> {
        self.operation("abandon_adoption").run(adoption::abandon(&self.engine().db, &self.id, label)).await
    }
}
