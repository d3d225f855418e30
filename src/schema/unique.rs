//! A vertex label's further unique keys. sql/functions/unique.sql says what their indexes hold.

use std::sync::Arc;

use postgres_types::Type;
use serde_json::json;

use super::index::Index;
use crate::db::{Call, Db, Session};
use crate::error::{Error, Result};
use crate::value::Label;
use crate::value::name::quote_literal;

pub(super) async fn index(session: &mut Session<'_>, names: &[String]) -> Result<Index> {
    let call = Call::new("SELECT graph_once.unique_role(to_jsonb($1))").bind(Type::TEXT_ARRAY, names);
    let role: String = session.call(&call).await?.value()?;
    let definition = format!("(graph_once.unique_value(properties, {}))", quote_literal(&json!(names).to_string()));
    Ok(Index { role: role.into(), is_unique: true, definition })
}

/// Writers must know of the key before its index can refuse them.
pub(super) async fn record(session: &mut Session<'_>, label: &Label, names: &[String]) -> Result<()> {
    let call = Call::new(
        "UPDATE graph_once.labels SET unique_keys = unique_keys || jsonb_build_array($2) \
         WHERE id = $1 AND to_jsonb($2) NOT IN (SELECT jsonb_array_elements(unique_keys))",
    );
    session.call(&call.bind(Type::INT4, label.id).bind(Type::TEXT_ARRAY, names)).await.map(drop)
}

/// Puts the key in force, unless it is, without blocking the label's writers.
pub(super) async fn ensure(db: &Arc<Db>, label: &Label, names: &[String]) -> Result<()> {
    let mut session = db.session().await?;
    let index = index(&mut session, names).await?;
    if index.is_valid(&mut session, label).await? == Some(true) {
        return Ok(());
    }
    record(&mut session, label, names).await?;
    drop(session);
    if index.build_unless_duplicated(db, label).await? {
        return Ok(());
    }
    Err(Error::setup(format!(
        "{names:?} cannot be a unique key of {}, as some vertices share it: merge or change those first",
        label.name
    )))
}

/// Those that are in force.
pub(crate) async fn list(session: &mut Session<'_>, label: &Label) -> Result<Vec<Vec<String>>> {
    let call =
        Call::new("SELECT ARRAY(SELECT jsonb_array_elements_text(names)) FROM graph_once.unique_keys_of($1) names");
    session.call(&call.bind(Type::INT4, label.id)).await?.0.iter().map(|row| row.try_get(0)).collect()
}
