//! The faults that only reading every entity shows.

use std::sync::Arc;

use super::catalog::Catalog;
use super::duplicates::{Converging, Duplicates};
use super::ids::SharedIds;
use super::{Admin, Fault, Finding, dangling, rows};
use crate::db::Db;
use crate::error::Result;
use crate::schema::rebuild;
use crate::schema::sequence::{self, Behind, Used};
use crate::schema::table::LabelTable;
use crate::telemetry::Operation;
use crate::value::Label;

impl Admin {
    /// Everything that is wrong with `graph`. It reads every entity, trusts no index, and changes nothing.
    ///
    /// Only declared labels have keys to check. The findings that are
    /// [`is_repairable`](Finding::is_repairable) are the plan of [`repair`](Self::repair).
    pub async fn audit(&self, graph: &str) -> Result<Vec<Finding>> {
        let db = self.db();
        let audit = async {
            let mut session = db.session().await?;
            let catalog = Catalog::read(&mut session, Some(graph)).await?;
            let in_catalog = catalog.findings(&mut session).await?;
            let tables = catalog.label_tables(&mut session).await?;
            drop(session);

            let (mut findings, mut vertex_groups) = (Vec::new(), Vec::new());
            for (table, label) in &tables {
                if let Some(label) = label {
                    let duplicates = Duplicates::find(db, table, label).await?;
                    findings.extend(duplicates.finding(table));
                    if table.is_edge {
                        findings.extend(Converging::find(db, table, label, &vertex_groups).await?.finding(table));
                    } else {
                        vertex_groups.extend(duplicates.groups);
                    }
                    findings.extend(missing_keys(db, table, label).await?);
                }
                findings.extend(SharedIds::find(db, table, *label).await?.findings(table));
                findings.extend(sequence_behind(db, table).await?);
                findings.extend(unindexed_rows(db, table).await?);
            }
            findings.extend(dangling::findings(db, graph).await?);
            findings.extend(in_catalog);
            Ok(findings)
        };
        Operation::start("audit", graph).run(audit).await
    }
}

async fn missing_keys(db: &Arc<Db>, table: &LabelTable, label: &Label) -> Result<Option<Finding>> {
    let sql = rows::template(table, Some(label))?.render(include_str!("../../sql/templates/keyless.sql"))?;
    let rows = rows::scan(db, sql).await?;
    let Some(row) = rows.first().filter(|row| row.try_get("count").is_ok_and(|count: i64| count > 0)) else {
        return Ok(None);
    };
    let count = row.try_get("count")?;
    let message = format!(
        "entities with no string or integer in each of {:?}, or a key of over 2,000 bytes: {count}",
        label.key_names
    );
    let finding = Finding::new(Fault::MissingKeys, message, "give each a key, or delete it");
    Ok(Some(finding.in_table(table).counting(count, row.try_get("examples")?)))
}

async fn sequence_behind(db: &Arc<Db>, table: &LabelTable) -> Result<Option<Finding>> {
    Ok(sequence::find_behind(db, table, Used::ByRows).await?.map(|Behind { last_drawn, highest_used }| {
        let message =
            format!("the id sequence is at {last_drawn} and ids reach {highest_used}, so new ones repeat old ones");
        Finding::new(Fault::SequenceBehind, message, "move it past them").repairable().in_table(table)
    }))
}

async fn unindexed_rows(db: &Arc<Db>, table: &LabelTable) -> Result<Option<Finding>> {
    let incomplete = rebuild::find_incomplete(db, table).await?;
    let Some(most) = incomplete.iter().map(|it| it.missing_rows).max() else { return Ok(None) };
    let names: Vec<_> = incomplete.iter().map(|it| &it.index).collect();
    let message = format!("rows that are missing from the indexes {names:?}, so that lookups miss them: {most}");
    let remedy = "rebuild the table's indexes, except a unique one of yours while its values repeat";
    Ok(Some(
        Finding::new(Fault::UnindexedRows, message, remedy).repairable().in_table(table).counting(most, Vec::new()),
    ))
}
