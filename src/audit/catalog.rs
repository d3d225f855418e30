//! Graphs and labels as the catalogs show them, and the faults that show there.

use std::collections::BTreeSet;

use postgres_types::Type;
use serde::Serialize;

use super::{Admin, Fault, Finding};
use crate::db::{Call, Session};
use crate::error::{Cause, Error, Result};
use crate::schema::declared::Declared;
use crate::schema::index::Index;
use crate::schema::table::{LabelTable, qualify};
use crate::schema::{self, Survey, rebuild, unique};
use crate::value::name::{self, quote_literal};
use crate::value::{Label, Shape};

/// How far a label is guarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Guard {
    /// It has no declaration, so nothing says what its duplicates are.
    Undeclared,
    /// It is declared, and lacks a unique index on its key or its ids.
    Adopting,
    /// One entity per key.
    Guarded,
}

/// A label of a graph, declared or not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LabelStatus {
    /// Its graph's name.
    pub graph: String,
    /// Its name.
    pub name: String,
    /// Whether it holds edges.
    pub is_edge: bool,
    /// Whether it is declared as undirected.
    pub is_undirected: bool,
    /// Its declared key properties.
    pub key: Vec<String>,
    /// The properties of each of its further [unique keys](crate::Declare::unique).
    pub unique_keys: Vec<Vec<String>>,
    /// How far it is guarded.
    pub guard: Guard,
    /// Whether its writes publish change events.
    pub has_change_events: bool,
    /// Whether it has a GIN index on its properties, such as [`match_index`](crate::Declare::match_index) builds.
    pub has_match_index: bool,
}

pub(super) struct CatalogTable {
    pub graph: String,
    pub name: String,
    pub declared: Option<Declared>,
    unique_keys: Vec<Vec<String>>,
    pub lacks_trigger: bool,
    /// One of the two tables that a graph's labels inherit from.
    is_parent: bool,
    is_edge: bool,
    has_match_index: bool,
    invalid_indexes: Vec<String>,
    agtype_indexes: Vec<String>,
}

/// The tables of one graph or of all, vertices before edges.
pub(super) struct Catalog(pub Vec<CatalogTable>);

impl Catalog {
    pub async fn read(session: &mut Session<'_>, graph: Option<&str>) -> Result<Self> {
        graph.map(name::check_graph).transpose()?;
        let survey = Survey::take(session).await?;
        survey.server()?;
        let call = Call::new(include_str!("../../sql/statements/label_tables.sql")).bind(Type::TEXT, graph);
        let mut catalog = Self(Vec::new());
        for row in session.call(&call).await?.0 {
            catalog.0.push(CatalogTable {
                graph: row.try_get("graph")?,
                name: row.try_get("label")?,
                declared: None,
                unique_keys: Vec::new(),
                lacks_trigger: row.try_get("lacks_trigger")?,
                is_parent: row.try_get("is_parent")?,
                is_edge: row.try_get("is_edge")?,
                has_match_index: row.try_get("has_match_index")?,
                invalid_indexes: row.try_get("invalid_indexes")?,
                agtype_indexes: row.try_get("agtype_indexes")?,
            });
        }
        if let Some(name) = graph.filter(|_| catalog.0.is_empty()) {
            return Err(Error::setup(format!("this database has no graph {name:?}: check the name and the URL")));
        }
        if survey.schema_version > 0 {
            schema::check_version(&survey)?;
            for tables in catalog.0.chunk_by_mut(|a, b| a.graph == b.graph) {
                add_declarations(session, tables).await?;
            }
        }
        Ok(catalog)
    }

    pub fn declared(&self) -> impl Iterator<Item = &Declared> {
        self.0.iter().filter_map(|table| table.declared.as_ref())
    }

    pub fn labels(&self) -> Vec<LabelStatus> {
        self.0.iter().filter(|table| !table.is_parent).map(CatalogTable::status).collect()
    }

    /// Each table in full, with its label if that is declared.
    pub async fn label_tables(&self, session: &mut Session<'_>) -> Result<Vec<(LabelTable, Option<&Label>)>> {
        let mut tables = Vec::new();
        for table in &self.0 {
            tables.push((table.in_full(session).await?, table.declared.as_ref().map(|declared| &*declared.label)));
        }
        Ok(tables)
    }

    /// The faults that need no look at any entity.
    pub async fn findings(&self, session: &mut Session<'_>) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for graph in self.0.iter().map(|table| &table.graph).collect::<BTreeSet<_>>() {
            if has_stale_oid(session, graph).await? {
                let message = "AGE's catalog holds the graph's OID from before a restore, which breaks MATCH";
                let remedy = "set it to the schema's present OID, which takes a superuser";
                findings.push(Finding::new(Fault::StaleGraphOid, message, remedy).repairable().in_graph(graph));
            }
        }
        for table in &self.0 {
            let (mut found, in_full) = (table.findings(), table.in_full(session).await?);
            found.extend(missing_replica_identity(&in_full, table.declared.is_some()));
            if let Some(declared) = &table.declared {
                found.extend(missing_indexes(session, &in_full, declared).await?);
            }
            findings.extend(found.into_iter().map(|finding| finding.in_label(&table.graph, &table.name)));
        }
        Ok(findings)
    }
}

async fn add_declarations(session: &mut Session<'_>, tables: &mut [CatalogTable]) -> Result<()> {
    let Some(graph) = schema::find_graph(session, &tables[0].graph).await? else { return Ok(()) };
    for declared in Declared::list(session, &graph, None).await? {
        if let Some(table) = tables.iter_mut().find(|table| table.name == *declared.label.name) {
            table.unique_keys = unique::list(session, &declared.label).await?;
            table.declared = Some(declared);
        }
    }
    Ok(())
}

impl CatalogTable {
    async fn in_full(&self, session: &mut Session<'_>) -> Result<LabelTable> {
        LabelTable::get(session, &self.graph, &self.name, self.is_edge).await
    }

    fn status(&self) -> LabelStatus {
        let declared = self.declared.as_ref();
        LabelStatus {
            graph: self.graph.clone(),
            name: self.name.clone(),
            is_edge: self.is_edge,
            is_undirected: declared.is_some_and(|it| it.label.shape == Shape::UndirectedEdge),
            key: declared.map_or_default(|it| it.label.key_names.clone()),
            unique_keys: self.unique_keys.clone(),
            guard: match declared {
                None => Guard::Undeclared,
                Some(Declared { is_adopting: true, .. }) => Guard::Adopting,
                Some(_) => Guard::Guarded,
            },
            has_change_events: declared.is_some_and(|it| it.has_change_events),
            has_match_index: self.has_match_index,
        }
    }

    fn findings(&self) -> Vec<Finding> {
        let invalid = self.invalid_indexes.iter().map(|index| {
            let message = format!("the index {index:?} is invalid: its build failed, or is still under way");
            match rebuild::is_ours(index) {
                true => Finding::new(Fault::InvalidIndex, message, "drop it").repairable(),
                false => {
                    // Postgres names so what a rebuild leaves beside the index that it was to replace.
                    let is_spare = index.contains("_ccnew") || index.contains("_ccold");
                    let command = if is_spare { "DROP" } else { "REINDEX" };
                    let remedy = format!("{command} INDEX CONCURRENTLY {};", qualify(&self.graph, index));
                    Finding::new(Fault::InvalidIndex, message, remedy)
                }
            }
        });
        let misleading = self.agtype_indexes.iter().map(|index| {
            let message = format!("the index {index:?} is a btree on an agtype value, so >= and > give wrong answers");
            let remedy = format!("DROP INDEX CONCURRENTLY {};", qualify(&self.graph, index));
            Finding::new(Fault::AgtypeIndex, message, remedy)
        });
        let trigger = self.lacks_trigger.then(|| {
            let message = "the table lacks AGE's cache trigger, so writes in SQL leave variable-length paths stale";
            Finding::new(Fault::MissingTrigger, message, "add the trigger").repairable()
        });
        invalid.chain(misleading).chain(trigger).collect()
    }
}

fn missing_replica_identity(table: &LabelTable, is_declared: bool) -> Option<Finding> {
    let message =
        "the table has no replica identity that fits it, so a publication refuses its updates or halts its subscriber";
    let finding = Finding::new(Fault::MissingReplicaIdentity, message, "give it one").repairable();
    (!table.has_replica_identity && (is_declared || table.is_published)).then_some(finding)
}

async fn missing_indexes(session: &mut Session<'_>, table: &LabelTable, declared: &Declared) -> Result<Vec<Finding>> {
    let label = &declared.label;
    let missing = |message: String, remedy| Finding::new(Fault::MissingIndex, message, remedy).repairable();
    let on_end = |index: &Index| missing(format!("there is no index on {}", index.role), "build it");
    let mut findings: Vec<_> = Index::on_ends(table).iter().map(on_end).collect();
    if !table.has_unique_ids {
        let message = "id has no unique index, so an id can be given twice";
        findings.push(missing(message.into(), "build it once no id is duplicated"));
    }
    let is_unfinished = declared.is_adopting || Index::lookup(label).is_valid(session, label).await?.is_some();
    if Index::key(label).is_valid(session, label).await? != Some(true) {
        let message = "the key has no unique index, so other clients can add duplicates";
        findings.push(missing(message.into(), "build it once there are no duplicates"));
    } else if is_unfinished && table.has_unique_ids {
        findings.push(missing("adoption was interrupted at its last step".into(), "finish it"));
    }
    Ok(findings)
}

/// A plain role may not read AGE's catalog, and can only see whether a `MATCH` fails.
async fn has_stale_oid(session: &mut Session<'_>, graph: &str) -> Result<bool> {
    let compare = Call::new(
        "SELECT EXISTS (SELECT FROM ag_catalog.ag_graph WHERE name = $1::name AND graphid <> namespace::oid)",
    );
    match session.call(&compare.bind(Type::TEXT, graph)).await {
        Err(error) if error.why() == Cause::Denied => {}
        compared => return compared?.value(),
    }
    session.script("SELECT '1'::ag_catalog.agtype").await?;
    let probe = format!(
        "SELECT n FROM ag_catalog.cypher({}, $$ MATCH (n) RETURN n LIMIT 1 $$) AS (n ag_catalog.agtype)",
        quote_literal(graph)
    );
    match session.script(&probe).await {
        Err(error) if error.why() == Cause::MissingObject => Ok(true),
        Err(error) if error.why() == Cause::Denied => Ok(false),
        matched => matched.map(|()| false),
    }
}

impl Admin {
    /// The labels of `graph`, vertices first. It is an error if there is no such graph.
    pub async fn labels(&self, graph: &str) -> Result<Vec<LabelStatus>> {
        Ok(Catalog::read(&mut self.db().session().await?, Some(graph)).await?.labels())
    }
}
