//! The steps that bring a label with data under guard. None blocks its writers, and each may be run again.

use std::sync::Arc;

use super::despite_races;
use super::index::{Index, has_usable_key};
use super::label::{self, Declaration, Declared, LabelTable, Start, missing_id_indexes};
use crate::db::{Call, Db};
use crate::error::{Error, Result};
use crate::value::{GraphId, Label};

/// Records the declaration and indexes the label, so that its clean keys can be written.
pub(crate) async fn begin(db: &Arc<Db>, graph: &Arc<GraphId>, wanted: &Declaration) -> Result<Arc<Label>> {
    wanted.check()?;
    let declared = match Declared::find(db, graph, &wanted.name).await? {
        Some(declared) => declared,
        None => {
            check_key_occurs(db, graph, wanted).await?;
            despite_races(|| label::create(db, graph, wanted, Start::InUse)).await?
        }
    };
    wanted.check_matches(&declared.label)?;
    index(db, &declared.label).await?;
    label::apply_options(db, &declared, wanted).await?;
    Ok(declared.label)
}

/// A misspelt key would show no duplicates, and so be declared for good.
async fn check_key_occurs(db: &Arc<Db>, graph: &GraphId, wanted: &Declaration) -> Result<()> {
    let Declaration { name, key_names, shape, .. } = wanted;
    let mut session = db.session().await?.without_reply_timeout();
    if LabelTable::find(&mut session, graph, name, *shape).await?.is_none() {
        return Ok(());
    }
    let (table, has_key) = (graph.qualify(name), has_usable_key(key_names));
    let sql = format!("SELECT EXISTS (SELECT FROM {table}) AND NOT EXISTS (SELECT FROM {table} WHERE {has_key})");
    if session.call(&Call::new(sql)).await?.value()? {
        return Err(Error::invalid(format!(
            "no {name} has a string or an integer in each of {key_names:?}: check the key's spelling and letter case"
        )));
    }
    Ok(())
}

/// Builds every index but the unique one. Where that is missing, writes start to check for duplicates.
pub(crate) async fn index(db: &Arc<Db>, label: &Label) -> Result<()> {
    Index::key(label).clear_failed_build(db, label).await?;
    Index::for_match().clear_failed_build(db, label).await?;
    if !is_unique(db, label).await? {
        label::set_adopting(db, label, true).await?;
        Index::lookup(label).build_concurrently(db, label).await?;
    }
    let missing = missing_id_indexes(&mut db.session().await?, label).await?;
    for index in missing {
        index.build_concurrently(db, label).await?;
    }
    Ok(())
}

pub(crate) async fn is_unique(db: &Arc<Db>, label: &Label) -> Result<bool> {
    Ok(Index::key(label).is_valid(&mut db.session().await?, label).await? == Some(true))
}

/// Builds the unique index and ends the adoption. False if the build met a duplicate.
pub(crate) async fn finish(db: &Arc<Db>, label: &Label) -> Result<bool> {
    match Index::key(label).build_concurrently(db, label).await {
        Err(error) if error.sqlstate() == Some("23505") => return Ok(false),
        built => built?,
    }
    label::set_adopting(db, label, false).await?;
    Index::lookup(label).drop_concurrently(db, label).await.map(|()| true)
}

/// Takes back an adoption that has not finished, so that the label can be adopted with another key.
pub(crate) async fn abandon(db: &Arc<Db>, graph: &Arc<GraphId>, name: &str) -> Result<()> {
    let Some(Declared { label, is_adopting: true, .. }) = Declared::find(db, graph, name).await? else {
        return Err(Error::setup(format!("{name:?} is not being adopted, so there is nothing to abandon")));
    };
    for index in [Index::key(&label), Index::lookup(&label)] {
        index.drop_concurrently(db, &label).await?;
    }
    db.session().await?.script(&format!("DROP SEQUENCE IF EXISTS {}", label.marker())).await
}
