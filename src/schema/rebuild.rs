//! Finding the indexes of a table that lack rows or were left half built, and mending that.

use std::collections::HashMap;
use std::sync::Arc;

use postgres_types::Type;

use super::index_lock::IndexLock;
use super::table::{LabelTable, qualify};
use super::{commit_ddl, heap};
use crate::db::{Call, Db, Session};
use crate::error::Result;

const PREFER_INDEXES: &str = "SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off; \
    SET LOCAL enable_incremental_sort = off; \
    SET LOCAL enable_indexscan = on; SET LOCAL enable_indexonlyscan = on; SET LOCAL enable_bitmapscan = on";

/// Any index of a label's table, whoever made it.
struct StoredIndex {
    name: String,
    is_valid: bool,
    is_exclusion: bool,
    /// Which rows it should hold.
    predicate: String,
    /// What follows the predicate in a query that reads all of it. Some kinds, such as hash, have no such query.
    full_scan: Option<String>,
}

async fn list(session: &mut Session<'_>, table: &LabelTable) -> Result<Vec<StoredIndex>> {
    let call = Call::new(include_str!("../../sql/statements/indexes.sql")).bind(Type::TEXT, table.name());
    let mut indexes = Vec::new();
    for row in session.call(&call).await?.0 {
        indexes.push(StoredIndex {
            name: row.try_get("name")?,
            is_valid: row.try_get("is_valid")?,
            is_exclusion: row.try_get("is_exclusion")?,
            predicate: row.try_get("predicate")?,
            full_scan: row.try_get("full_scan")?,
        });
    }
    Ok(indexes)
}

/// An index that is valid, and still lacks some of its table's rows.
pub(crate) struct Incomplete {
    pub index: String,
    pub missing_rows: i64,
}

/// Counts the rows through each index and without any, in one snapshot.
pub(crate) async fn find_incomplete(db: &Arc<Db>, table: &LabelTable) -> Result<Vec<Incomplete>> {
    let mut session = heap::begin_snapshot(db, &table.name()).await?;
    // The functions in an owner's index may need it.
    session.script("SET LOCAL search_path TO DEFAULT").await?;
    let mut indexes = list(&mut session, table).await?;
    indexes.retain(|index| index.is_valid);
    let count = |predicate: &str, rest: &str| {
        Call::new(format!("SELECT count(*) FROM (SELECT FROM ONLY {} WHERE ({predicate}) {rest}) found", table.name()))
    };

    let mut stored = HashMap::<&str, i64>::new();
    for StoredIndex { predicate, .. } in &indexes {
        if !stored.contains_key(predicate.as_str()) {
            stored.insert(predicate, session.call(&count(predicate, "")).await?.value()?);
        }
    }
    session.script(PREFER_INDEXES).await?;
    let mut incomplete = Vec::new();
    for StoredIndex { name, predicate, full_scan, .. } in &indexes {
        let Some((full_scan, stored)) = full_scan.as_ref().zip(stored.get(predicate.as_str())) else { continue };
        let missing_rows = stored - session.call(&count(predicate, full_scan)).await?.value::<i64>()?;
        incomplete.extend((missing_rows > 0).then(|| Incomplete { index: name.clone(), missing_rows }));
    }
    commit_ddl(session).await.map(|()| incomplete)
}

/// Builds every index anew without blocking writers. A unique one whose values repeat stays as it is.
pub(crate) async fn rebuild_all(db: &Arc<Db>, table: &LabelTable) -> Result<()> {
    let mut lock = IndexLock::take(db, &table.name()).await?;
    let before = list(&mut lock.session, table).await?;
    // Postgres cannot rebuild an exclusion constraint's index concurrently.
    for index in before.iter().filter(|index| index.is_valid && !index.is_exclusion) {
        let reindex = format!("REINDEX INDEX CONCURRENTLY {}", qualify(&table.graph, &index.name));
        match lock.session.script(&reindex).await {
            Err(error) if error.why().is_duplicate() => {
                let is_new = |name: &str| before.iter().all(|index| index.name != name);
                drop_invalid(&mut lock, table, |name| is_new(name) && name.contains("_ccnew")).await?;
            }
            rebuilt => rebuilt?,
        }
    }
    lock.end().await
}

/// Whether graph-once made the index, or began to.
pub(crate) fn is_ours(index: &str) -> bool {
    index.starts_with("graph_once:")
}

/// Drops what our failed builds left, which finds nothing and may still reject writes.
pub(crate) async fn clear_failed_builds(db: &Arc<Db>, table: &LabelTable) -> Result<()> {
    let mut lock = IndexLock::take(db, &table.name()).await?;
    drop_invalid(&mut lock, table, is_ours).await?;
    lock.end().await
}

async fn drop_invalid(lock: &mut IndexLock, table: &LabelTable, may_go: impl Fn(&str) -> bool) -> Result<()> {
    for index in list(&mut lock.session, table).await? {
        if !index.is_valid && may_go(&index.name) {
            let name = qualify(&table.graph, &index.name);
            lock.session.script(&format!("DROP INDEX CONCURRENTLY IF EXISTS {name}")).await?;
        }
    }
    Ok(())
}
