//! Bringing a label that is in use under guard.

use std::sync::Arc;

use super::Finding;
use super::scan::Duplicates;
use crate::db::Db;
use crate::error::Result;
use crate::graph::{Declare, Graph};
use crate::schema::adoption;
use crate::value::{EdgeLabel, Label, VertexLabel};

/// A label that was adopted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Adopted<L> {
    /// The label. Its clean keys can be written, and a duplicated one is a `DuplicateKey` error.
    pub label: L,
    /// `None` once the label has its unique index. Otherwise, what [`repair`](super::Admin::repair) must merge first.
    pub duplicates: Option<Finding>,
}

macro_rules! adoptable {
    ($($label:ident)*) => {$(
        impl Declare<$label> {
            /// Declares a label that already holds data, without blocking its writers.
            ///
            /// It waits for the transactions that are open, as `CREATE INDEX CONCURRENTLY` does. If
            /// it is interrupted, call it again.
            pub async fn adopt(self) -> Result<Adopted<$label>> {
                let Adopted { label, duplicates } = self.run_adoption().await?;
                Ok(Adopted { label: $label(label), duplicates })
            }
        }
    )*};
}

adoptable!(VertexLabel EdgeLabel);

impl<L> Declare<L> {
    async fn run_adoption(self) -> Result<Adopted<Arc<Label>>> {
        let Self { graph, wanted, .. } = self;
        let (operation, db) = (graph.operation("adopt"), &graph.engine().db);
        operation.record("label", &*wanted.name);
        let adopt = async {
            let label = adoption::begin(db, &graph.id, &wanted).await?;
            let duplicates = finish_if_clean(db, &label).await?;
            Ok(Adopted { label, duplicates: duplicates.map(|found| found.finding) })
        };
        operation.run(adopt).await
    }
}

/// Builds the unique index, or gives the duplicates that are in its way.
pub(super) async fn finish_if_clean(db: &Arc<Db>, label: &Label) -> Result<Option<Duplicates>> {
    loop {
        let duplicates = Duplicates::find(db, label).await?;
        // The build fails if another client has added a duplicate since.
        if duplicates.is_some() || adoption::finish(db, label, crate::schema::index::Index::key(label)).await? {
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
