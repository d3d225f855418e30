//! A label's table, declared or not, as the catalogs show it.

use std::sync::Arc;

use postgres_types::Type;

use crate::db::{Call, Db, Session};
use crate::error::{Error, Result};
use crate::value::Label;
use crate::value::name::{quote_identifier, quote_literal};

/// The SQL name of something in a graph's schema.
pub(crate) fn qualify(graph: &str, name: &str) -> String {
    format!("{}.{}", quote_identifier(graph), quote_identifier(name))
}

pub(crate) struct LabelTable {
    pub graph: String,
    pub label: String,
    pub is_edge: bool,
    pub owner: String,
    /// Those that lead a btree index.
    pub indexed_columns: Vec<String>,
    /// Whether a unique index or a primary key is on `id` alone.
    pub has_unique_ids: bool,
    /// One that works with its columns and publications.
    pub has_replica_identity: bool,
    /// The unique index on ids, where the whole row cannot be the replica identity.
    pub identifying_index: Option<String>,
    /// Whether a publication sends its updates or deletes.
    pub is_published: bool,
    /// The SQL name of the sequence that its ids come from.
    pub sequence: Option<String>,
}

impl LabelTable {
    pub async fn find(session: &mut Session<'_>, graph: &str, label: &str, is_edge: bool) -> Result<Option<Self>> {
        let call = Call::new(include_str!("../../sql/statements/label_table.sql"));
        let rows = session.call(&call.bind(Type::TEXT, graph).bind(Type::TEXT, label)).await?;
        let Some(row) = rows.0.first() else { return Ok(None) };
        let kind = if is_edge { "edge" } else { "vertex" };
        if row.try_get::<_, &str>("root")? != format!("_ag_label_{kind}") {
            return Err(Error::setup(format!("{label} exists in the graph and is no {kind} label: use another name")));
        }
        Ok(Some(Self {
            graph: graph.into(),
            label: label.into(),
            is_edge,
            owner: row.try_get("owner")?,
            indexed_columns: row.try_get("indexed_columns")?,
            has_unique_ids: row.try_get("has_unique_ids")?,
            has_replica_identity: row.try_get("has_replica_identity")?,
            identifying_index: row.try_get("identifying_index")?,
            is_published: row.try_get("is_published")?,
            sequence: row.try_get::<_, Option<&str>>("sequence")?.map(|name| qualify(graph, name)),
        }))
    }

    /// An error if there is none.
    pub async fn get(session: &mut Session<'_>, graph: &str, label: &str, is_edge: bool) -> Result<Self> {
        let table = Self::find(session, graph, label, is_edge).await?;
        table.ok_or_else(|| Error::setup(format!("the label {label} has no table: it was dropped meanwhile")))
    }

    pub async fn of(db: &Arc<Db>, label: &Label) -> Result<Self> {
        Self::get(&mut db.session().await?, &label.graph.name, &label.name, label.shape.is_edge()).await
    }

    pub(super) async fn create(session: &mut Session<'_>, graph: &str, label: &str, is_edge: bool) -> Result<Self> {
        let function = if is_edge { "create_elabel" } else { "create_vlabel" };
        session.script(&format!("SELECT {function}({}, {})", quote_literal(graph), quote_literal(label))).await?;
        Self::get(session, graph, label, is_edge).await
    }

    /// Its SQL name.
    pub fn name(&self) -> String {
        qualify(&self.graph, &self.label)
    }

    /// The SQL name of the table that every edge label of its graph inherits from.
    pub fn all_edges(&self) -> String {
        qualify(&self.graph, "_ag_label_edge")
    }
}
