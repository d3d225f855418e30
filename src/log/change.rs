//! Change events, from what `graph_once.emit_changes` stores.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::value::{Properties, from_json};

/// What happened to an entity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// It did not exist, and now does.
    Created,
    /// Its properties changed.
    Updated,
    /// It was deleted, by itself or with an endpoint.
    Deleted,
}

impl ChangeKind {
    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Updated => "updated",
            Self::Deleted => "deleted",
        }
    }
}

impl std::str::FromStr for ChangeKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let kind = [Self::Created, Self::Updated, Self::Deleted].into_iter().find(|kind| kind.as_str() == name);
        kind.ok_or_else(|| Error::invalid(format!("{name:?} is no kind of change: use created, updated or deleted")))
    }
}

/// A vertex or an edge, as a change event names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entity {
    /// The label's name.
    pub label: String,
    /// AGE's id.
    pub id: i64,
    /// Its key properties, which a label's `key` takes as they are.
    pub key: Properties,
    /// Whether it was erased, or is an edge of a vertex that was. Then its key has stand-ins for values, and
    /// [`find_erased`](crate::GraphTx::find_erased) finds a copy of such a vertex.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_erased: bool,
}

/// One change to one vertex or edge. `Debug` shows no property value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// The graph's name.
    pub graph: String,
    /// What happened.
    pub kind: ChangeKind,
    /// What it happened to.
    pub entity: Entity,
    /// An edge's start and end. `None` for a vertex.
    pub endpoints: Option<(Entity, Entity)>,
    /// The entity's version after the change.
    pub version: i64,
    /// All of its properties before. `None` if it was created, and empty if it was erased.
    pub before: Option<Properties>,
    /// All of its properties after. `None` if it was deleted.
    pub after: Option<Properties>,
}

/// A `graph_once.named_entity`.
#[derive(Deserialize)]
struct NamedEntity {
    label: String,
    id: i64,
    key_names: Vec<String>,
    key: Vec<Value>,
    is_erased: Option<bool>,
}

impl From<NamedEntity> for Entity {
    fn from(NamedEntity { label, id, key_names, key, is_erased }: NamedEntity) -> Self {
        let key = key_names.into_iter().zip(key).collect::<Map<_, _>>().into();
        Self { label, id, key, is_erased: is_erased == Some(true) }
    }
}

/// A `graph_once.change_heading`.
#[derive(Deserialize)]
struct Heading {
    entity: NamedEntity,
    version: i64,
    start: Option<NamedEntity>,
    end: Option<NamedEntity>,
}

/// A change event's columns, which are read only when somebody asks for the change.
#[derive(Serialize)]
pub(super) struct RawChange {
    /// As JSON.
    pub heading: String,
    /// As AGE prints them.
    pub before: Option<String>,
    pub after: Option<String>,
}

impl RawChange {
    pub fn read(&self, graph: &str) -> Result<Change> {
        let Heading { entity, version, start, end } =
            from_json(&mut serde_json::Deserializer::from_str(&self.heading))?;
        let before = self.before.as_deref().map(Properties::from_text).transpose()?;
        let after = self.after.as_deref().map(Properties::from_text).transpose()?;
        let kind = match (&before, &after) {
            (None, _) => ChangeKind::Created,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Updated,
        };
        let endpoints = start.map(Entity::from).zip(end.map(Entity::from));
        Ok(Change { graph: graph.into(), kind, entity: entity.into(), endpoints, version, before, after })
    }
}
