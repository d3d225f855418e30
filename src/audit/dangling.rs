//! Edges whose start or end does not exist.

use std::sync::Arc;

use super::{Fault, Finding, rows};
use crate::db::{Call, Db, Row, Template};
use crate::error::Result;
use crate::schema::heap;
use crate::schema::table::qualify;

const SQL: &str = include_str!("../../sql/templates/dangling.sql");

fn template(graph: &str) -> Template {
    Template::default()
        .value("edges", qualify(graph, "_ag_label_edge"))
        .value("vertices", qualify(graph, "_ag_label_vertex"))
}

/// One for each label that has some.
pub(super) async fn findings(db: &Arc<Db>, graph: &str) -> Result<Vec<Finding>> {
    let finding = |row: &Row| {
        let count = row.try_get("count")?;
        let finding =
            Finding::new(Fault::DanglingEdges, format!("edges that have lost an end: {count}"), "remove them");
        Ok(finding.repairable().in_label(graph, row.try_get("label")?).counting(count, row.try_get("examples")?))
    };
    rows::scan(db, template(graph).flag("lost_ends", false).render(SQL)?).await?.iter().map(finding).collect()
}

/// The ids that edges end at and no vertex has.
pub(super) async fn lost_ends(db: &Arc<Db>, graph: &str) -> Result<Vec<i64>> {
    let rows = heap::scan(db, &Call::new(template(graph).flag("lost_ends", true).render(SQL)?)).await?;
    rows.0.iter().map(|row| row.try_get(0)).collect()
}
