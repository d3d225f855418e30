//! What a write or a read gives back.

use std::sync::Arc;

use super::Write;
use super::action::Action;
use crate::db::Row;
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Identity, Key, Properties, VertexKey};

/// What a write did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The entity did not exist, and now does.
    Created,
    /// Its properties changed.
    Updated,
    /// It was left as it was: no new version and no event.
    Unchanged,
    /// The write's source position was not above the entity's, so it did nothing.
    Stale,
    /// The entity existed, and now does not.
    Deleted,
    /// There was nothing to delete or to merge.
    Absent,
    /// Another vertex was merged into it.
    Merged,
    /// The write was applied before, and a vertex that it wrote to has since been erased. Only a replay has this.
    Erased,
}

impl Outcome {
    const ALL: [Self; 8] = [
        Self::Created,
        Self::Updated,
        Self::Unchanged,
        Self::Stale,
        Self::Deleted,
        Self::Absent,
        Self::Merged,
        Self::Erased,
    ];

    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Updated => "updated",
            Self::Unchanged => "unchanged",
            Self::Stale => "stale",
            Self::Deleted => "deleted",
            Self::Absent => "absent",
            Self::Merged => "merged",
            Self::Erased => "erased",
        }
    }
}

/// The response to a write: the entity as the write left it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Written {
    /// AGE's id. `None` only where a `Stale` or `Absent` write met no entity.
    pub id: Option<i64>,
    /// The label's name.
    pub label: Arc<str>,
    /// The ids of an edge's start and end.
    pub endpoints: Option<(i64, i64)>,
    /// All of its properties. Empty after a delete, an erasure or `set_edges`.
    pub properties: Properties,
    /// Rises by one with each change, the delete included. 0 where there is no entity.
    pub version: i64,
    /// What the write did, when it first ran.
    pub outcome: Outcome,
    /// Whether this is the stored response to an earlier call, so that nothing was written now.
    pub replayed: bool,
}

/// A vertex or an edge that was read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stored {
    /// AGE's id.
    pub id: i64,
    /// The label's name.
    pub label: Arc<str>,
    /// The ids of an edge's start and end.
    pub endpoints: Option<(i64, i64)>,
    /// All of its properties.
    pub properties: Properties,
    /// At least 1. Only guarded writes raise it.
    pub version: i64,
}

/// The result of `write`, from a row of `graph_once.answer` as `statement::ANSWER` selects it.
pub(super) fn read_answer(row: &Row, write: &Write) -> Result<Written> {
    let (outcome, refused): (Option<&str>, Option<&str>) = (row.try_get(1)?, row.try_get(2)?);
    let (id, version): (Option<i64>, Option<i64>) = (row.try_get(4)?, row.try_get(7)?);
    if let Some(reason) = refused {
        let (version, subject) = (version.unwrap_or(0), row.try_get::<_, Option<&str>>(9)?.unwrap_or_default());
        let place = row.try_get::<_, Option<i32>>(10)?.and_then(|place| usize::try_from(place).ok());
        return Err(match (&write.action, place) {
            (Action::SetEdges { edges, .. }, Some(place)) => {
                refusal(reason, version, subject, edges.get(place).ok_or_else(malformed)?)
                    .with_remark(&format!("for edge {place} of the set"))
            }
            _ => refusal(reason, version, subject, write),
        });
    }
    let outcome = Outcome::ALL.into_iter().find(|it| Some(it.as_str()) == outcome).ok_or_else(malformed)?;
    let sent = write.upsert_part().filter(|_| id.is_some()).map(|upsert| &upsert.props);
    Ok(Written {
        id,
        label: write.key.label.name.clone(),
        endpoints: Option::zip(row.try_get(5)?, row.try_get(6)?),
        properties: match row.try_get(8)? {
            Some(text) => Properties::from_text(text)?,
            None => sent.cloned().unwrap_or_default(),
        },
        version: version.ok_or_else(malformed)?,
        outcome,
        replayed: row.try_get(3)?,
    })
}

pub(super) fn malformed() -> Error {
    Error::decode("the server's answer has a form that this version of graph-once does not know")
}

pub(super) fn duplicate_key(key: &Identity) -> Error {
    let what = if key.endpoints.is_some() { ", or that of one of its endpoints," } else { "" };
    let label = &key.label.name;
    Error::new(
        ErrorKind::DuplicateKey,
        format!(
            "this {label} key{what} names several entities, or one whose id another has too: `audit` shows them, and `repair` merges copies"
        ),
    )
}

/// `reason` is a `graph_once.refusal`, `version` the entity's, and `subject` the property or index at fault.
fn refusal(reason: &str, version: i64, subject: &str, write: &Write) -> Error {
    let label = &write.key.label.name;
    match reason {
        "key_reused" if write.receipt.is_some_and(|receipt| receipt.key == write.key.claim) => Error::new(
            ErrorKind::KeyReused,
            format!(
                "this {label} was already written once, with other props or options: to update it, \
                 pass key.request(id) or use the call without _once"
            ),
        ),
        "key_reused" => Error::new(
            ErrorKind::KeyReused,
            format!(
                "this request id was already used on this {label} for another write: give each change a new request id"
            ),
        ),
        "version_conflict" => Error::new(
            ErrorKind::VersionConflict,
            format!("this {label} is at version {version}, not {}: read it again", write.expected_version.unwrap_or(0)),
        ),
        "missing_start" => missing_endpoint(&write.key, "start", write.key.endpoints().first()),
        "missing_end" => missing_endpoint(&write.key, "end", write.key.endpoints().last()),
        "duplicate_key" => duplicate_key(&write.key),
        "isolation" => {
            Error::invalid("this call needs READ COMMITTED: at a higher isolation level it could miss a newer edge")
        }
        "wrong_type" => Error::invalid(format!(
            "the property {subject:?} of this {label} has a type that its option cannot change: add needs a number, union and without a list, and max and min the type that is sent"
        )),
        "overflow" => Error::invalid(format!("the sum would overflow the property {subject:?} of this {label}")),
        "not_unique" => Error::new(
            ErrorKind::NotUnique,
            format!(
                "this write to {label} clashes with another entity under the unique {subject}: change the value, or free it first"
            ),
        ),
        _ => malformed(),
    }
}

fn missing_endpoint(edge: &Identity, side: &str, vertex: Option<&Arc<Identity>>) -> Error {
    let Some(vertex) = vertex else { return malformed() };
    let message = format!(
        "the {side} of this {} edge, a {} keyed by {}, does not exist: write it first, or upsert the edge with create_endpoints() \
         (which makes no vertex that was deleted at a source position)",
        edge.label.name,
        vertex.label.name,
        vertex.label.key_names.join(", ")
    );
    Error::new(ErrorKind::MissingEndpoint, message).with_missing_endpoint(VertexKey(Key(Ok(vertex.clone()))))
}
