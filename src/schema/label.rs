//! Declaring a label.

use std::sync::Arc;

use postgres_types::Type;

use super::ddl::{begin_ddl, commit_ddl, despite_races};
use super::declared::Declared;
use super::index::Index;
use super::loaded::check_indexed_to_the_end;
use super::server::Server;
use super::stamp::Owner;
use super::table::LabelTable;
use super::{fit, functions, rights, short_tries, unique};
use crate::db::{Call, Db, Session};
use crate::error::{Error, Result};
use crate::value::name::{self, quote_identifier, quote_literal};
use crate::value::{GraphId, Label, Shape};

const MAX_KEY_NAMES: usize = 32;

/// What a program asks of a label.
#[derive(Debug)]
pub(crate) struct Declaration {
    pub name: String,
    pub shape: Shape,
    pub key_names: Vec<String>,
    /// The names of each are sorted.
    pub unique_keys: Vec<Vec<String>>,
    pub has_match_index: bool,
    /// `None` leaves them as they are.
    pub change_events: Option<bool>,
}

impl Declaration {
    pub(super) fn check(&self) -> Result<()> {
        name::check_label(&self.name)?;
        if self.shape == Shape::Vertex || !self.key_names.is_empty() {
            self.check_key(&self.key_names)?;
        }
        self.unique_keys.iter().try_for_each(|names| self.check_key(names))
    }

    fn check_key(&self, key_names: &[String]) -> Result<()> {
        let name = &self.name;
        if !(1..=MAX_KEY_NAMES).contains(&key_names.len()) {
            return Err(Error::invalid(format!("{name} needs 1 to {MAX_KEY_NAMES} key properties")));
        }
        for (index, key_name) in key_names.iter().enumerate() {
            name::check_id("a key property's name", key_name)?;
            if key_names[..index].contains(key_name) {
                return Err(Error::invalid(format!("the key of {name} names {key_name:?} twice")));
            }
        }
        Ok(())
    }

    pub(super) fn check_matches(&self, label: &Label) -> Result<()> {
        if (self.shape, &self.key_names) == (label.shape, &label.key_names) {
            return Ok(());
        }
        Err(Error::setup(format!(
            "{} is declared as {} with key {:?}, not as {} with key {:?}: declare it the same way, or use another label",
            self.name,
            label.shape.as_str(),
            label.key_names,
            self.shape.as_str(),
            self.key_names
        )))
    }
}

/// The label as it is declared, declaring it first if it is new or empty.
pub(crate) async fn declare(
    db: &Arc<Db>,
    server: Server,
    graph: &Arc<GraphId>,
    wanted: &Declaration,
) -> Result<Arc<Label>> {
    wanted.check()?;
    let declared = match Declared::find(db, graph, &wanted.name).await? {
        Some(declared) => declared,
        None => create(db, graph, wanted, Contents::Empty).await?,
    };
    wanted.check_matches(&declared.label)?;
    check_usable(db, server, &declared).await?;
    apply_options(db, &declared, wanted).await?;
    Ok(declared.label)
}

/// The label as it is declared, which it must be.
pub(crate) async fn open(db: &Arc<Db>, server: Server, graph: &Arc<GraphId>, name: &str) -> Result<Arc<Label>> {
    name::check_label(name)?;
    let missing =
        || Error::setup(format!("the graph {:?} has no declared label {name:?}: declare or adopt it", graph.name));
    let declared = Declared::find(db, graph, name).await?.ok_or_else(missing)?;
    check_usable(db, server, &declared).await.map(|()| declared.label)
}

async fn check_usable(db: &Arc<Db>, server: Server, declared: &Declared) -> Result<()> {
    functions::check(&mut db.session().await?, Owner::Label(&declared.label)).await?;
    if declared.is_adopting {
        check_indexed(db, &declared.label).await?;
    }
    if server.has_loader_that_skips_indexes() {
        check_indexed_to_the_end(db, &declared.label).await?;
    }
    Ok(())
}

/// Until adoption has built its first index on the key, every write would scan the label.
async fn check_indexed(db: &Arc<Db>, label: &Label) -> Result<()> {
    let mut session = db.session().await?;
    for index in [Index::lookup(label), Index::key(label)] {
        if index.is_valid(&mut session, label).await? == Some(true) {
            return Ok(());
        }
    }
    Err(Error::setup(format!("{} is not indexed yet: let `adopt` finish, or run it again", label.name)))
}

pub(super) async fn apply_options(db: &Arc<Db>, declared: &Declared, wanted: &Declaration) -> Result<()> {
    if let Some(change_events) = wanted.change_events.filter(|&wanted| wanted != declared.has_change_events) {
        set_change_events(db, &declared.label, change_events).await?;
    }
    for names in &wanted.unique_keys {
        unique::ensure(db, &declared.label, names).await?;
    }
    if wanted.has_match_index {
        Index::for_match().build_concurrently(db, &declared.label).await?;
    }
    Ok(())
}

async fn set_change_events(db: &Arc<Db>, label: &Label, is_on: bool) -> Result<()> {
    let mut session = begin_ddl(db, &label.graph.name).await?;
    if is_on {
        session.call(&Call::new("SELECT graph_once.open_change_topic($1)").bind(Type::UUID, label.graph.id)).await?;
    }
    set_flag(session, label, "change_events", is_on).await
}

pub(super) async fn set_adopting(db: &Arc<Db>, label: &Label, is_on: bool) -> Result<()> {
    set_flag(begin_ddl(db, &label.graph.name).await?, label, "adopting", is_on).await
}

/// The label's functions are made anew, so that one without the flag pays nothing for it.
async fn set_flag(mut session: Session<'_>, label: &Label, column: &str, is_on: bool) -> Result<()> {
    let update = format!("UPDATE graph_once.labels SET {column} = $2 WHERE id = $1 AND {column} <> $2 RETURNING *");
    for row in session.call(&Call::new(update).bind(Type::INT4, label.id).bind(Type::BOOL, is_on)).await?.0 {
        session.script(&functions::for_label(&Declared::from_row(&label.graph, &row)?)?).await?;
    }
    commit_ddl(session).await
}

/// What a label may hold when it is first declared.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Contents {
    Empty,
    /// Its indexes are left to adoption.
    InUse,
}

/// Indexing a label in a transaction blocks its writers, so it is done only to an empty one.
async fn check_empty(session: &mut Session<'_>, graph: &GraphId, name: &str) -> Result<()> {
    let sql = format!("SELECT FROM {} LIMIT 1", graph.qualify(name));
    if session.drive(async |client| client.execute_typed(&sql, &[]).await).await? > 0 {
        return Err(Error::setup(format!("{name} already holds data: bring it under guard with `adopt`")));
    }
    Ok(())
}

pub(super) async fn create(
    db: &Arc<Db>,
    graph: &Arc<GraphId>,
    wanted: &Declaration,
    contents: Contents,
) -> Result<Declared> {
    short_tries::repeat(db.timeouts.connection, || despite_races(|| try_create(db, graph, wanted, contents))).await
}

async fn try_create(db: &Arc<Db>, graph: &Arc<GraphId>, wanted: &Declaration, contents: Contents) -> Result<Declared> {
    let mut session = begin_ddl(db, &graph.name).await?;
    if let Some(declared) = Declared::list(&mut session, graph, Some(&wanted.name)).await?.pop() {
        return Ok(declared);
    }
    session.script(&format!("SELECT {}::regclass", quote_literal(&graph.marker()))).await?;
    let is_edge = wanted.shape.is_edge();
    let table = match LabelTable::find(&mut session, &graph.name, &wanted.name, is_edge).await? {
        Some(table) if contents == Contents::InUse => table,
        Some(table) => check_empty(&mut session, graph, &wanted.name).await.map(|()| table)?,
        None => LabelTable::create(&mut session, &graph.name, &wanted.name, is_edge).await?,
    };
    let record = Call::new(
        "INSERT INTO graph_once.labels (graph, name, shape, key_names, age_id, adopting, change_events) \
         VALUES ($1, $2, $3, $4, ag_catalog._label_id($5::name, $2::name), $6, false) RETURNING *",
    )
    .bind(Type::UUID, graph.id)
    .bind(Type::TEXT, &wanted.name)
    .bind(Type::TEXT, wanted.shape.as_str())
    .bind(Type::TEXT_ARRAY, &wanted.key_names)
    .bind(Type::TEXT, &graph.name)
    .bind(Type::BOOL, contents == Contents::InUse);
    let declared = Declared::from_row(graph, session.call(&record).await?.first()?)?;

    let label = &declared.label;
    let (marker, owner) = (label.marker(), quote_identifier(&table.owner));
    let mut script = format!(
        "CREATE SEQUENCE {marker}; ALTER SEQUENCE {marker} OWNER TO {owner}; ALTER SEQUENCE {marker} OWNED BY {}.properties;",
        label.table()
    );
    if contents == Contents::Empty {
        script += short_tries::LIMIT_WAIT;
        script += &fit::script_for_empty(label, &table);
        let indexes = [Index::key(label)].into_iter().chain(wanted.has_match_index.then(Index::for_match));
        script.extend(indexes.map(|index| index.create(label, false)));
        for names in &wanted.unique_keys {
            script += &unique::index(&mut session, names).await?.create(label, false);
            unique::record(&mut session, label, names).await?;
        }
    }
    session.script(&(script + &functions::for_label(&declared)?)).await?;
    rights::inherit(&mut session, &table).await?;
    commit_ddl(session).await?;
    Ok(declared)
}
