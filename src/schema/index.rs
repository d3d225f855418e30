//! The indexes of a label, and the conditions that use them.

use postgres_types::Type;

use crate::db::{Call, Session};
use crate::error::Result;
use crate::value::name::{quote_identifier, quote_literal};
use crate::value::{Label, Shape};

/// An entity's key as text, null if a part is missing.
///
/// The index is on this text because a btree on the agtype value makes `>=` answer wrongly.
pub(crate) fn key_text(label: &Label) -> Option<String> {
    let part = |name: &String| {
        let value = format!("ag_catalog.agtype_object_field(properties, {}::text)", quote_literal(name));
        format!("nullif(textin(ag_catalog.agtype_out({value})), 'null')")
    };
    let parts: Vec<_> = label.key_names.iter().map(part).collect();
    (!parts.is_empty()).then(|| format!("({}) COLLATE \"C\"", parts.join(" || ',' || ")))
}

/// An edge's two ends as one value. No index on one end can serve it, so a plan never walks a hub's edges.
pub(crate) fn endpoint_pair(shape: Shape, start: &str, end: &str) -> Option<String> {
    let pair = |a: &str, b: &str| format!("(ag_catalog.graphid_send({a}) || ag_catalog.graphid_send({b}))");
    match shape {
        Shape::Vertex => None,
        Shape::Edge => Some(pair(start, end)),
        Shape::UndirectedEdge => Some(pair(&format!("least({start}, {end})"), &format!("greatest({start}, {end})"))),
    }
}

pub(crate) struct Index {
    /// The last part of its name.
    pub role: &'static str,
    pub is_unique: bool,
    /// What follows the table's name.
    pub definition: String,
}

impl Index {
    /// Finds an entity by key, and rejects other clients' duplicates.
    pub fn key(label: &Label) -> Self {
        let columns: Vec<_> =
            endpoint_pair(label.shape, "start_id", "end_id").into_iter().chain(key_text(label)).collect();
        Self { role: "key", is_unique: true, definition: format!("({})", columns.join(", ")) }
    }

    /// Those on ids that the label needs and lacks.
    pub fn on_ids(label: &Label, indexed_columns: &[String]) -> Vec<Self> {
        let columns: &[_] = if label.shape.is_edge() { &["id", "start_id", "end_id"] } else { &["id"] };
        let missing = columns.iter().filter(|column| !indexed_columns.iter().any(|indexed| indexed == *column));
        missing.map(|&role| Self { role, is_unique: false, definition: format!("({role})") }).collect()
    }

    /// The only kind that Cypher's `MATCH (n {k: v})` and `MERGE` use.
    pub fn for_match() -> Self {
        Self { role: "match", is_unique: false, definition: "USING gin (properties) WITH (fastupdate = off)".into() }
    }

    pub fn create(&self, label: &Label, concurrently: bool) -> String {
        format!(
            "CREATE {}INDEX {}IF NOT EXISTS {} ON {} {};",
            if self.is_unique { "UNIQUE " } else { "" },
            if concurrently { "CONCURRENTLY " } else { "" },
            quote_identifier(&format!("graph_once:{}:{}", label.id, self.role)),
            label.table(),
            self.definition
        )
    }

    /// `None` if it does not exist, and false if a build of it was interrupted or is under way.
    pub async fn is_valid(&self, session: &mut Session<'_>, label: &Label) -> Result<Option<bool>> {
        let call = Call::new("SELECT (SELECT indisvalid FROM pg_catalog.pg_index WHERE indexrelid = to_regclass($1))");
        session.call(&call.bind(Type::TEXT, label.object(self.role))).await?.value()
    }

    /// Builds it, unless it exists, without blocking the label's writers.
    pub async fn build_concurrently(&self, session: &mut Session<'_>, label: &Label) -> Result<()> {
        match self.is_valid(session, label).await? {
            Some(true) => return Ok(()),
            Some(false) => session.script(&format!("DROP INDEX CONCURRENTLY {}", label.object(self.role))).await?,
            None => {}
        }
        session.script(&self.create(label, true)).await
    }
}
