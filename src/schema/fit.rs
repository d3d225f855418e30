//! Making a label's table fit for guarded writes: no id is given twice, and a publication can follow it.

use std::sync::Arc;

use super::index::Index;
use super::table::LabelTable;
use super::{sequence, short_tries};
use crate::db::Db;
use crate::error::{Cause, Result};
use crate::value::Label;
use crate::value::name::quote_identifier;

/// What the build of the unique index on ids met.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ids {
    Unique,
    Duplicated,
}

/// Does what the table lacks, without blocking its writers for long. It may be run again.
pub(crate) async fn fit(db: &Arc<Db>, label: &Label) -> Result<Ids> {
    let table = LabelTable::of(db, label).await?;
    match sequence::advance(db, &table).await {
        // A row policy may bind even the owner. A repeated id is then still an error, by the unique index.
        Err(error) if error.why() == Cause::Denied => {}
        advanced => advanced?,
    }
    let ids = index_ids(db, label).await?;
    for index in Index::on_ends(&table) {
        index.build_concurrently(db, label).await?;
    }
    give_replica_identity(db, &LabelTable::of(db, label).await?).await.map(|()| ids)
}

/// The same for an empty table, as statements for the transaction that declares its label.
pub(super) fn script_for_empty(label: &Label, table: &LabelTable) -> String {
    let indexes = (!table.has_unique_ids).then(Index::unique_id).into_iter().chain(Index::on_ends(table));
    indexes.map(|index| index.create(label, false)).chain(replica_identity_sql(table)).collect()
}

/// Builds the unique index on ids, or a plain one while some are duplicated.
pub(super) async fn index_ids(db: &Arc<Db>, label: &Label) -> Result<Ids> {
    let table = LabelTable::of(db, label).await?;
    if table.has_unique_ids || Index::unique_id().build_unless_duplicated(db, label).await? {
        return Index::on_column("id").drop_concurrently(db, label).await.map(|()| Ids::Unique);
    }
    if !table.indexed_columns.iter().any(|column| column == "id") {
        Index::on_column("id").build_concurrently(db, label).await?;
    }
    Ok(Ids::Duplicated)
}

pub(crate) async fn give_replica_identity(db: &Arc<Db>, table: &LabelTable) -> Result<()> {
    let Some(sql) = replica_identity_sql(table) else { return Ok(()) };
    short_tries::alter(db, &sql).await
}

/// `FULL` where it works, since a subscriber's table would have to have the index too.
fn replica_identity_sql(table: &LabelTable) -> Option<String> {
    let by_index = table.identifying_index.as_ref().map(|index| format!("USING INDEX {}", quote_identifier(index)));
    let identity = by_index.unwrap_or_else(|| "FULL".into());
    (!table.has_replica_identity).then(|| format!("ALTER TABLE ONLY {} REPLICA IDENTITY {identity};", table.name()))
}
