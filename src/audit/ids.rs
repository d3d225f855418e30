//! Ids that several rows have.

use std::sync::Arc;

use super::{Fault, Finding, rows};
use crate::db::Db;
use crate::error::Result;
use crate::schema::table::LabelTable;
use crate::value::Label;

struct SharedId {
    id: i64,
    rows: i64,
    /// How many rows are left once the copies among them are merged.
    entities: i64,
    /// Whether edges end at it, and could belong to any of several vertices.
    is_ambiguous: bool,
    example: Option<String>,
}

pub(super) struct SharedIds(Vec<SharedId>);

impl SharedIds {
    pub async fn find(db: &Arc<Db>, table: &LabelTable, label: Option<&Label>) -> Result<Self> {
        let sql = rows::template(table, label)?.render(include_str!("../../sql/templates/shared_ids.sql"))?;
        let mut shared = Vec::new();
        for row in rows::scan(db, sql).await? {
            shared.push(SharedId {
                id: row.try_get("id")?,
                rows: row.try_get("row_count")?,
                entities: row.try_get("entities")?,
                is_ambiguous: row.try_get("is_ambiguous")?,
                example: row.try_get("example")?,
            });
        }
        Ok(Self(shared))
    }

    pub fn ids(&self) -> impl Iterator<Item = i64> {
        self.0.iter().map(|shared| shared.id)
    }

    pub fn findings(&self, table: &LabelTable) -> Vec<Finding> {
        let (ambiguous, separable): (Vec<_>, Vec<_>) = self.0.iter().partition(|shared| shared.is_ambiguous);
        let findings = [(duplicate_ids(&separable), separable), (ambiguous_ids(&ambiguous, table), ambiguous)];
        let counted = |(finding, ids): (Finding, Vec<&SharedId>)| {
            let examples = ids.iter().filter_map(|shared| shared.example.clone()).collect();
            (!ids.is_empty()).then(|| finding.in_table(table).counting(ids.len() as i64, examples))
        };
        findings.into_iter().filter_map(counted).collect()
    }
}

fn duplicate_ids(ids: &[&SharedId]) -> Finding {
    let rows: i64 = ids.iter().map(|shared| shared.rows).sum();
    let entities: i64 = ids.iter().map(|shared| shared.entities).sum();
    let (removed, renumbered) = (rows - entities, entities - ids.len() as i64);
    let remedy = format!("merge the copies among them, which removes {removed}, and give {renumbered} others a new id");
    Finding::new(Fault::DuplicateIds, format!("duplicated ids: {}, on {rows} rows", ids.len()), remedy).repairable()
}

fn ambiguous_ids(ids: &[&SharedId], table: &LabelTable) -> Finding {
    let remedy = format!(
        "only you know whose the edges are. Give all but one of each id's vertices a new id, with \
         UPDATE {} SET id = DEFAULT WHERE ctid = '(..)' RETURNING id; set it as start_id or end_id of their edges, \
         and repair again",
        table.name()
    );
    Finding::new(
        Fault::AmbiguousIds,
        format!("ids that different vertices share, and edges end at: {}", ids.len()),
        remedy,
    )
}
