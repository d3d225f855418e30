//! The indexes of a label, and the conditions that use them.

use std::borrow::Cow;
use std::sync::Arc;

use postgres_types::Type;

use super::index_lock::IndexLock;
use super::table::LabelTable;
use crate::db::{Call, Db, Session};
use crate::error::Result;
use crate::value::name::{quote_identifier, quote_literal};
use crate::value::{Label, Shape};

/// Each key property as text, null where it is missing.
pub(crate) fn key_parts(key_names: &[String]) -> Vec<String> {
    let part = |name: &String| {
        let value = format!("ag_catalog.agtype_object_field(properties, {}::text)", quote_literal(name));
        format!("nullif(textin(ag_catalog.agtype_out({value})), 'null')")
    };
    key_names.iter().map(part).collect()
}

/// An entity's key as text, null if a part is missing.
///
/// The index is on this text because a btree on the agtype value makes `>=` answer wrongly.
pub(crate) fn key_text(label: &Label) -> Option<String> {
    let parts = key_parts(&label.key_names);
    (!parts.is_empty()).then(|| format!("({}) COLLATE \"C\"", parts.join(" || ',' || ")))
}

/// The expressions that together name an entity.
fn key_columns(label: &Label) -> Vec<String> {
    endpoint_pair(label.shape, "start_id", "end_id").into_iter().chain(key_text(label)).collect()
}

/// Whether a row has a key that a guarded write could name: every part a string or an integer.
pub(crate) fn has_usable_key(key_names: &[String]) -> String {
    let pattern = quote_literal(r#"^("|-?[0-9]+\Z)"#);
    let is_usable = |part| format!(" AND coalesce({part} COLLATE \"C\" ~ {pattern}, false)");
    format!("(true{})", key_parts(key_names).into_iter().map(is_usable).collect::<String>())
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
    pub role: Cow<'static, str>,
    pub is_unique: bool,
    /// What follows the table's name.
    pub definition: String,
}

impl Index {
    /// Finds an entity by key, and rejects other clients' duplicates.
    pub fn key(label: &Label) -> Self {
        Self { role: "key".into(), is_unique: true, definition: format!("({})", key_columns(label).join(", ")) }
    }

    /// The same for a label that holds equal keys which are not usable. A null lets those repeat.
    pub fn lenient_key(label: &Label) -> Self {
        let null_unless_usable = format!("nullif({}, false)", has_usable_key(&label.key_names));
        Self { definition: format!("({}, {null_unless_usable})", key_columns(label).join(", ")), ..Self::key(label) }
    }

    /// Finds entities by key while the label may still hold duplicates.
    pub fn lookup(label: &Label) -> Self {
        Self { role: "lookup".into(), is_unique: false, ..Self::key(label) }
    }

    /// Makes a repeated id an error.
    pub fn unique_id() -> Self {
        Self { role: "unique_id".into(), is_unique: true, ..Self::on_column("id") }
    }

    pub fn on_column(column: &'static str) -> Self {
        Self { role: column.into(), is_unique: false, definition: format!("({column})") }
    }

    /// Those on an edge's ends that the table lacks.
    pub fn on_ends(table: &LabelTable) -> Vec<Self> {
        let is_missing = |end: &&str| table.is_edge && !table.indexed_columns.iter().any(|column| column == end);
        ["start_id", "end_id"].into_iter().filter(is_missing).map(Self::on_column).collect()
    }

    /// The only kind that Cypher's `MATCH (n {k: v})` and `MERGE` use.
    pub fn for_match() -> Self {
        Self {
            role: "match".into(),
            is_unique: false,
            definition: "USING gin (properties) WITH (fastupdate = off)".into(),
        }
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
        session.call(&call.bind(Type::TEXT, label.object(&self.role))).await?.value()
    }

    /// Builds it, unless it exists, without blocking the label's writers.
    pub async fn build_concurrently(&self, db: &Arc<Db>, label: &Label) -> Result<()> {
        if self.is_valid(&mut db.session().await?, label).await? == Some(true) {
            return Ok(());
        }
        let mut lock = IndexLock::take(db, &label.table()).await?;
        self.drop_if_invalid(&mut lock.session, label).await?;
        let built = lock.session.script(&self.create(label, true)).await;
        if built.as_ref().is_err_and(|error| !error.why().is_disconnection()) {
            self.drop_if_invalid(&mut lock.session, label).await?;
        }
        built.and(lock.end().await)
    }

    /// Likewise, and says false if it is unique and met a duplicate.
    pub async fn build_unless_duplicated(&self, db: &Arc<Db>, label: &Label) -> Result<bool> {
        match self.build_concurrently(db, label).await {
            Err(error) if error.why().is_duplicate() => Ok(false),
            built => built.map(|()| true),
        }
    }

    /// Drops it, if it exists, without blocking the label's writers.
    pub async fn drop_concurrently(&self, db: &Arc<Db>, label: &Label) -> Result<()> {
        if self.is_valid(&mut db.session().await?, label).await?.is_none() {
            return Ok(());
        }
        let mut lock = IndexLock::take(db, &label.table()).await?;
        lock.session.script(&self.drop_sql(label)).await?;
        lock.end().await
    }

    async fn drop_if_invalid(&self, session: &mut Session<'_>, label: &Label) -> Result<()> {
        if self.is_valid(session, label).await? == Some(false) {
            session.script(&self.drop_sql(label)).await?;
        }
        Ok(())
    }

    fn drop_sql(&self, label: &Label) -> String {
        format!("DROP INDEX CONCURRENTLY IF EXISTS {}", label.object(&self.role))
    }
}
