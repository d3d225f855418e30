//! What a write or a read gives back, from the answers that write.sql describes.

use std::sync::Arc;

use super::Write;
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Identity, Key, Properties, VertexKey};

/// What a write did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// There was nothing to delete.
    Absent,
}

impl Outcome {
    const ALL: [Self; 6] = [Self::Created, Self::Updated, Self::Unchanged, Self::Stale, Self::Deleted, Self::Absent];

    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Updated => "updated",
            Self::Unchanged => "unchanged",
            Self::Stale => "stale",
            Self::Deleted => "deleted",
            Self::Absent => "absent",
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
    /// All of its properties. Empty after a delete.
    pub properties: Properties,
    /// Rises by one with each change, the delete included. 0 where there is no entity.
    pub version: i64,
    /// What the write did, when it first ran.
    pub outcome: Outcome,
    /// Whether this is the stored response to an earlier call, so that nothing was written now.
    pub replayed: bool,
}

/// A vertex or an edge that was read by key.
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

pub(super) fn to_write(answer: &str, write: &Write) -> Result<Written> {
    match answer.strip_prefix("refused ") {
        Some(reason) => Err(refusal(reason, write)),
        None => response(answer, &write.key, write.upsert.as_ref().map(|upsert| &upsert.props)),
    }
}

pub(super) fn to_read(answer: &str, key: &Identity) -> Result<Stored> {
    if answer.starts_with("refused ") {
        return Err(duplicate_key(key));
    }
    let Written { id, label, endpoints, properties, version, .. } = response(answer, key, None)?;
    Ok(Stored { id: id.ok_or_else(malformed)?, label, endpoints, properties, version })
}

pub(super) fn malformed() -> Error {
    Error::decode("the server's answer has a form that this version of graph-once does not know")
}

fn response(answer: &str, key: &Identity, sent: Option<&Properties>) -> Result<Written> {
    let replayed = answer.strip_prefix("replayed ");
    let mut fields = replayed.unwrap_or(answer).splitn(4, ' ');
    let mut field = || fields.next().ok_or_else(malformed);
    let (place, outcome, version, properties) = (field()?, field()?, field()?, field()?);

    let outcome = Outcome::ALL.into_iter().find(|it| it.as_str() == outcome).ok_or_else(malformed)?;
    // Another write in the same statement may have given an id to a key that this one found empty.
    let met_entity = properties != "-" || outcome == Outcome::Deleted;
    let mut ids = place.split(',').filter(|_| met_entity).map_while(|id| id.parse().ok());
    Ok(Written {
        id: ids.next(),
        endpoints: ids.next().zip(ids.next()),
        label: key.label.name.clone(),
        properties: match properties {
            "-" => Properties::default(),
            "=" => sent.ok_or_else(malformed)?.clone(),
            text => Properties::from_agtype(text.parse()?)?,
        },
        version: version.parse().map_err(|_| malformed())?,
        outcome,
        replayed: replayed.is_some(),
    })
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

fn refusal(reason: &str, write: &Write) -> Error {
    let label = &write.key.label.name;
    match reason.split_once(' ').unwrap_or((reason, "")) {
        ("key_reused", _) if write.receipt.is_some_and(|receipt| receipt.key == write.key.claim) => Error::new(
            ErrorKind::KeyReused,
            format!(
                "this {label} was already written once, with other props or options: to update it, \
                 pass key.request(id) or use the call without _once"
            ),
        ),
        ("key_reused", _) => Error::new(
            ErrorKind::KeyReused,
            format!(
                "this request id was already used on this {label} for another write: give each change a new request id"
            ),
        ),
        ("version_conflict", actual) => Error::new(
            ErrorKind::VersionConflict,
            format!("this {label} is at version {actual}, not {}: read it again", write.expected_version.unwrap_or(0)),
        ),
        ("missing_endpoint", side) => {
            let Some(vertex) = write.key.endpoints().get(usize::from(side == "1")) else { return malformed() };
            let message = format!(
                "the {} of this {label} edge, a {} keyed by {}, does not exist: write it first, or use create_endpoints() \
                 (which makes no vertex that was deleted at a source position)",
                if side == "1" { "end" } else { "start" },
                vertex.label.name,
                vertex.label.key_names.join(", ")
            );
            Error::new(ErrorKind::MissingEndpoint, message).with_missing_endpoint(VertexKey(Key(Ok(vertex.clone()))))
        }
        ("duplicate_key", _) => duplicate_key(&write.key),
        ("isolation", _) => {
            Error::invalid("delete_vertex needs READ COMMITTED: at a higher isolation level it could miss a newer edge")
        }
        _ => malformed(),
    }
}
