//! The steps that bring a label with data under guard. None blocks its writers for long, and each may be run again.

use std::sync::Arc;

use super::declared::Declared;
use super::fit::{self, Ids};
use super::index::{Index, has_usable_key};
use super::label::{self, Contents, Declaration};
use super::table::LabelTable;
use super::{heap, rebuild};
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
            label::create(db, graph, wanted, Contents::InUse).await?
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
    if LabelTable::find(&mut db.session().await?, &graph.name, name, shape.is_edge()).await?.is_none() {
        return Ok(());
    }
    let (table, has_key) = (graph.qualify(name), has_usable_key(key_names));
    let sql = format!("SELECT EXISTS (SELECT FROM {table}) AND NOT EXISTS (SELECT FROM {table} WHERE {has_key})");
    if heap::scan(db, &Call::new(sql)).await?.value()? {
        return Err(Error::invalid(format!(
            "no {name} has a string or an integer in each of {key_names:?}: check the key's spelling and letter case"
        )));
    }
    Ok(())
}

/// Makes the table fit, and its keys quick to find. While a unique index is missing, writes check for duplicates.
pub(crate) async fn index(db: &Arc<Db>, label: &Label) -> Result<()> {
    rebuild::clear_failed_builds(db, &LabelTable::of(db, label).await?).await?;
    if fit::fit(db, label).await? == Ids::Duplicated {
        label::set_adopting(db, label, true).await?;
    }
    if !exists(db, label, &Index::key(label)).await? {
        label::set_adopting(db, label, true).await?;
        Index::lookup(label).build_concurrently(db, label).await?;
    }
    Ok(())
}

async fn exists(db: &Arc<Db>, label: &Label, index: &Index) -> Result<bool> {
    Ok(index.is_valid(&mut db.session().await?, label).await? == Some(true))
}

/// Goes back to adopting, since keys repeat despite their unique index or are about to.
pub(crate) async fn allow_duplicate_keys(db: &Arc<Db>, label: &Label) -> Result<()> {
    replace_unique(db, label, Index::key(label), Index::lookup(label)).await
}

/// Likewise for ids.
pub(crate) async fn allow_duplicate_ids(db: &Arc<Db>, label: &Label) -> Result<()> {
    replace_unique(db, label, Index::unique_id(), Index::on_column("id")).await
}

async fn replace_unique(db: &Arc<Db>, label: &Label, unique: Index, plain: Index) -> Result<()> {
    label::set_adopting(db, label, true).await?;
    if exists(db, label, &unique).await? {
        plain.build_concurrently(db, label).await?;
        unique.drop_concurrently(db, label).await?;
    }
    Ok(())
}

/// Builds the unique indexes, of which `key` is one, and ends the adoption. False if a build met a duplicate.
pub(crate) async fn finish(db: &Arc<Db>, label: &Label, key: Index) -> Result<bool> {
    if fit::index_ids(db, label).await? == Ids::Duplicated || !key.build_unless_duplicated(db, label).await? {
        return Ok(false);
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
