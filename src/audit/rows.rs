//! What the scans of one label's rows share.

use std::sync::Arc;

use postgres_types::Type;

use super::finding::EXAMPLES;
use crate::db::{Call, Db, Row, Template};
use crate::error::Result;
use crate::schema::heap;
use crate::schema::index::{endpoint_pair, has_usable_key, key_text};
use crate::schema::table::LabelTable;
use crate::value::{Label, Shape};

/// A template that reads `table`. `label` is its declaration: without one, no row has a usable key.
pub(super) fn template(table: &LabelTable, label: Option<&Label>) -> Result<Template> {
    let shape = label.map_or(if table.is_edge { Shape::Edge } else { Shape::Vertex }, |label| label.shape);
    let template = Template::default()
        .value("table", table.name())
        .value("edges", table.all_edges())
        .value("ends", endpoint_pair(shape, "start_id", "end_id").unwrap_or_else(|| "''::bytea".into()))
        .value("key_text", label.and_then(key_text).unwrap_or_else(|| "''::text".into()))
        .value("has_usable_key", label.map_or_else(|| "false".into(), |label| has_usable_key(&label.key_names)))
        .flag("edge", table.is_edge);
    let keyed_rows = template.render(include_str!("../../sql/templates/keyed_rows.sql"))?;
    Ok(template.value("keyed_rows", keyed_rows))
}

/// Runs a statement whose parameter is how many examples it gives.
pub(super) async fn scan(db: &Arc<Db>, sql: String) -> Result<Vec<Row>> {
    Ok(heap::scan(db, &Call::new(sql).bind(Type::INT4, EXAMPLES)).await?.0)
}
