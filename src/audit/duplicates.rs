//! Keys that name several entities, now or once their ends are merged.

use std::sync::Arc;

use postgres_types::Type;

use super::{Fault, Finding, rows};
use crate::db::{Call, Db};
use crate::error::Result;
use crate::schema::heap;
use crate::schema::table::LabelTable;
use crate::value::Label;

#[derive(Default)]
pub(super) struct Duplicates {
    /// For each duplicated key, the ids of its copies, the oldest first.
    pub groups: Vec<Vec<i64>>,
    /// Equal keys that are neither strings nor integers are no duplicates, but a plain unique index refuses them.
    pub has_equal_unusable_keys: bool,
    examples: Vec<String>,
}

impl Duplicates {
    pub async fn find(db: &Arc<Db>, table: &LabelTable, label: &Label) -> Result<Self> {
        let sql = rows::template(table, Some(label))?.render(include_str!("../../sql/templates/duplicates.sql"))?;
        let mut found = Self::default();
        for row in rows::scan(db, sql).await? {
            if row.try_get("is_usable")? {
                found.groups.push(row.try_get("ids")?);
                found.examples.extend(row.try_get::<_, Option<String>>("example")?);
            } else {
                found.has_equal_unusable_keys = true;
            }
        }
        Ok(found)
    }

    pub fn finding(&self, table: &LabelTable) -> Option<Finding> {
        let (keys, copies) = (self.groups.len(), self.groups.iter().map(Vec::len).sum::<usize>());
        let (entities, with_edges) =
            if table.is_edge { ("edges", "") } else { ("vertices", ", and move their edges to it") };
        let finding = Finding::new(
            Fault::DuplicateKeys,
            format!("duplicated keys: {keys}, on {copies} {entities}"),
            format!("merge each key's {entities} into the oldest{with_edges}, which removes {}", copies - keys),
        );
        (keys > 0).then(|| finding.repairable().in_table(table).counting(keys as i64, self.examples.clone()))
    }
}

/// What moving does to the edges of one label.
#[derive(Default)]
pub(super) struct Converging {
    merged: i64,
    /// Whether edges with equal keys that are not usable come to have the same ends.
    pub has_equal_unusable_keys: bool,
}

impl Converging {
    /// `vertex_groups` are the duplicates of every vertex label, as in [`Duplicates::groups`].
    pub async fn find(db: &Arc<Db>, table: &LabelTable, label: &Label, vertex_groups: &[Vec<i64>]) -> Result<Self> {
        if vertex_groups.is_empty() {
            return Ok(Self::default());
        }
        let pairs = vertex_groups.iter().flat_map(|ids| ids.iter().zip(ids.iter().take(1).cycle()));
        let (ids, kept): (Vec<i64>, Vec<i64>) = pairs.map(|(&id, &kept)| (id, kept)).unzip();
        let sql = rows::template(table, Some(label))?.render(include_str!("../../sql/templates/converging.sql"))?;
        let rows = heap::scan(db, &Call::new(sql).bind(Type::INT8_ARRAY, ids).bind(Type::INT8_ARRAY, kept)).await?;
        let row = rows.first()?;
        Ok(Self { merged: row.try_get("merged")?, has_equal_unusable_keys: row.try_get("has_equal_unusable_keys")? })
    }

    pub fn finding(&self, table: &LabelTable) -> Option<Finding> {
        let finding = Finding::new(
            Fault::ConvergingEdges,
            format!("edges that become duplicates once their ends are merged: {}", self.merged),
            format!("merge each into the oldest with its key, which removes {}", self.merged),
        );
        (self.merged > 0).then(|| finding.repairable().in_table(table).counting(self.merged, Vec::new()))
    }
}
