//! The faults that only reading every entity shows.

use std::sync::Arc;

use postgres_types::Type;
use tokio_postgres::Row;

use super::catalog::{Catalog, qualify};
use super::finding::EXAMPLES;
use super::{Admin, Fault, Finding, run_over_all_rows};
use crate::db::{Call, Db, Template};
use crate::error::Result;
use crate::schema::index::{has_usable_key, key_columns, key_text};
use crate::telemetry::Operation;
use crate::value::Label;
use crate::value::name::quote_literal;

impl Admin {
    /// Everything that is wrong with `graph`. It reads every entity, and changes nothing.
    ///
    /// Only declared labels have keys to check. The findings that are
    /// [`is_repairable`](Finding::is_repairable) are the plan of [`repair`](Self::repair).
    pub async fn audit(&self, graph: &str) -> Result<Vec<Finding>> {
        let audit = async {
            let mut session = self.db.session().await?;
            let catalog = Catalog::read(&mut session, Some(graph)).await?;
            let in_catalog = catalog.findings(&mut session).await?;
            drop(session);

            let mut findings = Vec::new();
            for declared in catalog.declared() {
                findings.extend(Duplicates::find(&self.db, &declared.label).await?.map(|found| found.finding));
                findings.extend(missing_keys(&self.db, &declared.label).await?);
            }
            findings.extend(dangling_edges(&self.db, graph, Dangling::Find).await?);
            findings.extend(in_catalog);
            Ok(findings)
        };
        Operation::start("audit", graph).run(audit).await
    }
}

fn label_template(label: &Label) -> Template {
    Template::default().value("table", label.table()).flag("edge", label.shape.is_edge())
}

async fn scan(db: &Arc<Db>, sql: String) -> Result<Vec<Row>> {
    Ok(run_over_all_rows(db, &Call::new(sql).bind(Type::INT4, EXAMPLES)).await?.0)
}

pub(super) struct Duplicates {
    /// One entity of each duplicated key.
    pub ids: Vec<i64>,
    pub finding: Finding,
}

impl Duplicates {
    pub async fn find(db: &Arc<Db>, label: &Label) -> Result<Option<Self>> {
        let template = label_template(label)
            .value("key_columns", key_columns(label).join(", "))
            .value("key_text", key_text(label).unwrap_or_else(|| "NULL".into()));
        let rows = scan(db, template.render(include_str!("../../sql/templates/duplicates.sql"))).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        let (ids, copies): (Vec<i64>, i64) = (row.try_get("ids")?, row.try_get("copies")?);
        let keys = ids.len() as i64;
        let (entities, with_edges) =
            if label.shape.is_edge() { ("edges", "") } else { ("vertices", ", and move their edges to it") };
        let finding = Finding::new(
            Fault::DuplicateKeys,
            format!("duplicated keys: {keys}, on {copies} {entities}"),
            format!("merge each key's {entities} into the oldest{with_edges}, which removes {}", copies - keys),
        );
        let finding = finding.repairable().in_label(&label.graph.name, &label.name);
        Ok((keys > 0).then_some(Self { ids, finding: finding.counting(keys, row.try_get("examples")?) }))
    }
}

async fn missing_keys(db: &Arc<Db>, label: &Label) -> Result<Option<Finding>> {
    let template = label_template(label).value("has_usable_key", has_usable_key(&label.key_names));
    let rows = scan(db, template.render(include_str!("../../sql/templates/keyless.sql"))).await?;
    let Some(row) = rows.first().filter(|row| row.try_get("count").is_ok_and(|count: i64| count > 0)) else {
        return Ok(None);
    };
    let count = row.try_get("count")?;
    let message = format!("entities with no string or integer in each of {:?}: {count}", label.key_names);
    let finding = Finding::new(Fault::MissingKeys, message, "give each a key, or delete it");
    Ok(Some(finding.in_label(&label.graph.name, &label.name).counting(count, row.try_get("examples")?)))
}

#[derive(PartialEq)]
pub(super) enum Dangling {
    Find,
    Remove,
}

pub(super) async fn dangling_edges(db: &Arc<Db>, graph: &str, action: Dangling) -> Result<Vec<Finding>> {
    let template = Template::default()
        .value("graph_name", quote_literal(graph))
        .value("edges", qualify(graph, "_ag_label_edge"))
        .value("vertices", qualify(graph, "_ag_label_vertex"))
        .flag("remove", action == Dangling::Remove);
    let finding = |row: &Row| {
        let count = row.try_get("count")?;
        let finding =
            Finding::new(Fault::DanglingEdges, format!("edges that have lost an end: {count}"), "remove them");
        Ok(finding.repairable().in_label(graph, row.try_get("label")?).counting(count, row.try_get("examples")?))
    };
    scan(db, template.render(include_str!("../../sql/templates/dangling.sql"))).await?.iter().map(finding).collect()
}
